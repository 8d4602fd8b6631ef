"""Series: several views of each leaf, shot one after another.

They are often too unalike to be told by their looks alone. But where the files' names keep the order of shooting, it is
enough to find where one leaf ends and the next begins.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import minimum_filter1d
from scipy.special import bdtrc
from torch import Tensor

_NEAR = 3
"""Within so many places of a photo lie the other views of its leaf."""
_SESSION = 9
"""Up to here lie other leaves in the same light, which are alike too."""
_ASKED, _SHARE, _CHANCE = 500, 0.15, 1e-3
_APART = 2
"""A series ends at a step that is the weakest of so many to either side: no photo far away has a say."""
_UPLOADED = re.compile(r"(?<![^/])[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(frozen=True)
class Shots:
    """The photos of one class, by index, in the order of their names. The tensors have a row for each."""

    order: list[int]
    units: Tensor
    groups: Tensor
    """As they are known so far. Likeness within one says nothing new."""
    held_out: Tensor | None = None
    """If given, only series that reach from these photos to the others are looked for."""


def by_name(files: Mapping[int, str], folders: bool) -> list[int]:
    """With numbers as numbers, and without the UUID that an upload may have put in front."""

    def key(index: int) -> tuple[str, int]:
        name = _UPLOADED.sub("", files[index] if folders else files[index].rpartition("/")[2])
        return re.sub(r"\d+", lambda number: number[0].zfill(20), name), index

    return sorted(files, key=key)


def series(classes: Iterable[Shots]) -> list[list[int]]:
    """Those of the classes that show themselves to be shot so, on their own or with the rest."""
    found = [(_evidence(shots), np.split(shots.order, _starts(shots.units))) for shots in classes if shots.order[1:]]
    whole = _shown(*sum((own for own, _ in found), np.zeros(3, int)))
    shown = (runs for own, runs in found if _shown(*own) or (whole and own[1] >= own[2]))
    return [run.tolist() for runs in shown for run in runs if len(run) > 1]


def _evidence(shots: Shots) -> NDArray[np.int64]:
    """How many photos were asked, how many have their nearest look-alike close by, and how many a little further."""
    asked = pool = torch.tensor(shots.order).argsort()
    if shots.held_out is not None:
        asked, pool = asked[shots.held_out[asked]], pool[~shots.held_out[pool]]
    asked = asked[:_ASKED]
    if not len(pool):
        return np.zeros(3, int)
    steps, strange = (asked[:, None] - pool).abs(), shots.groups[asked, None] != shots.groups[pool]
    near, further = strange & (steps <= _NEAR), strange & (steps > _NEAR) & (steps <= _SESSION)
    best = (shots.units[asked] @ shots.units.T)[:, pool].masked_fill(~strange, -2).argmax(1, keepdim=True)
    fair = further.sum(1) >= near.sum(1)  # In a small class, every other photo is close by.
    return np.array([int(own[fair].sum()) for own in (fair, near.gather(1, best), further.gather(1, best))])


def _shown(asked: int, near: int, further: int) -> bool:
    return bool(near - further > _SHARE * asked and bdtrc(near - 1, near + further, 0.5) < _CHANCE)


def _starts(units: Tensor) -> NDArray[np.int64]:
    """Where the photos just before are least like those just after, by their mean cosine."""
    sums, counts = torch.zeros(2, len(units) - 1)
    for apart in range(1, min(2 * _NEAR, len(units))):
        cosines = (units[:-apart, None] @ units[apart:, :, None]).flatten()
        for before in range(max(0, apart - _NEAR), min(apart, _NEAR)):
            sums[before : before + len(cosines)] += cosines
            counts[before : before + len(cosines)] += 1
    across = (sums / counts).numpy()
    return np.flatnonzero(across == minimum_filter1d(across, 2 * _APART + 1)) + 1
