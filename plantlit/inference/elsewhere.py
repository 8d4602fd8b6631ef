"""Telling that a folder as a whole comes from elsewhere.

There no single photo shows whether its answer is wrong. But nearly all lie further from the learnt photos than is
usual, where at home a tenth do, or up to a third of one class. A few strays can't bring that about.
"""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

_AT_HOME, _AWAY = 0.3, 0.75
"""The shares of far photos that the two readings expect."""
SURE = math.log(30)


def odds_of(far: Any) -> Any:
    """What one photo adds to the log odds of being elsewhere. It takes a tensor too."""
    return far * math.log(_AWAY / _AT_HOME) + (1 - far) * math.log((1 - _AWAY) / (1 - _AT_HOME))


class Folders:
    """Counts the photos below each folder, over as many calls as there are."""

    def __init__(self) -> None:
        self._odds = Counter[PurePath]()

    def elsewhere(self, photos: Sequence[tuple[str, bool]]) -> list[bool]:
        """For each path, with whether it lies far. The nearest folder above it that leaves no doubt decides."""
        folders = [PurePath(path).parent for path, _ in photos]
        for (folder, far), count in Counter(zip(folders, (far for _, far in photos), strict=True)).items():
            self._odds.update(dict.fromkeys(_upwards(folder), count * odds_of(far)))
        verdicts = {
            folder: next((odds > 0 for up in _upwards(folder) if abs(odds := self._odds[up]) > SURE), False)
            for folder in set(folders)
        }
        return [verdicts[folder] for folder in folders]


def _upwards(folder: PurePath) -> list[PurePath]:
    return [folder, *folder.parents]
