"""Telling that a folder as a whole comes from elsewhere.

There no single photo shows whether its answer is wrong. But nearly all lie further from the learnt photos than is
usual, where at home a tenth do, or up to a third of one class. A few strays can't bring that about.
"""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

_AT_HOME, _AWAY = 0.3, 0.75
"""The shares of far photos that the two readings expect."""
_ODDS = math.log(30)


class Folders:
    """Counts the photos below each folder, over as many calls as there are."""

    def __init__(self) -> None:
        self._odds = Counter[PurePath]()

    def elsewhere(self, photos: Sequence[tuple[str, bool]]) -> list[bool]:
        """For each path, with whether it lies far. The nearest folder above it that leaves no doubt decides."""
        folders = [PurePath(path).parent for path, _ in photos]
        for (folder, far), count in Counter(zip(folders, (far for _, far in photos), strict=True)).items():
            step = math.log(_AWAY / _AT_HOME if far else (1 - _AWAY) / (1 - _AT_HOME))
            self._odds.update(dict.fromkeys(_upwards(folder), count * step))
        verdicts = {
            folder: next((odds > 0 for up in _upwards(folder) if abs(odds := self._odds[up]) > _ODDS), False)
            for folder in set(folders)
        }
        return [verdicts[folder] for folder in folders]


def _upwards(folder: PurePath) -> list[PurePath]:
    return [folder, *folder.parents]
