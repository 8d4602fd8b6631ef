"""Repeat shots of one leaf or scene, from how alike their embeddings are."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

_SURE = 0.6
"""Of PlantVillage's tomato photos this alike, most pairs show one leaf."""
ALIKE = 0.5
"""Of those this alike, many do."""
_NARROW, _SURE_IF_NARROW = 1000, 0.8
"""Narrow embeddings agree more by chance."""
_MOST_COLUMNS = 5376
_BLOCK = 1024


def late_columns(embeddings: NDArray[np.float16]) -> NDArray[np.float16]:
    """The later two thirds, or the default backbone's last stage: the early stages tell the light, not the leaf."""
    return embeddings[:, max(embeddings.shape[1] // 3, embeddings.shape[1] - _MOST_COLUMNS) :]


@dataclass(frozen=True)
class Resemblance:
    """Cosines between embeddings, after taking out what a whole class shares."""

    means: Tensor
    """[classes, width]"""
    spread: Tensor

    @classmethod
    def of(cls, embeddings: Tensor, labels: Tensor) -> "Resemblance":
        counts = labels.bincount().clamp(min=1)[:, None]
        sums = torch.zeros(len(counts), embeddings.shape[1])
        blocks = list(zip(embeddings.split(_BLOCK), labels.split(_BLOCK), strict=True))
        for block, own in blocks:
            sums.index_add_(0, own, block.float())
        means, squares = sums / counts, torch.zeros(embeddings.shape[1])
        for block, own in blocks:
            squares += (block.float() - means[own]).square().sum(0)
        return cls(means, (squares / len(labels)).sqrt() + 1e-6)

    @property
    def sure(self) -> float:
        """The cosine from which two photos are taken for repeat shots."""
        return _SURE if len(self.spread) >= _NARROW else _SURE_IF_NARROW

    def units(self, embeddings: Tensor, label: int) -> Tensor:
        """Of photos of one class: vectors whose products are the cosines."""
        centred = embeddings.float() - self.means[label]
        return functional.normalize(centred.div_(self.spread), out=centred)


def nearest(
    units: Tensor, pool: Tensor, k: int, groups: tuple[Tensor, Tensor] | None = None
) -> list[list[tuple[float, int]]]:
    """The cosine and index of each unit's `k` nearest in the pool; given their `groups`, outside its own."""
    k, mutual = min(k, len(pool)), units is pool
    best, places = torch.full((len(units), k), -2.0), torch.zeros(len(units), k, dtype=torch.long)

    def keep(rows: slice, cosines: Tensor, first: int) -> None:
        top = cosines.topk(min(k, cosines.shape[1]))
        values, order = torch.cat([best[rows], top.values], 1).sort(descending=True, stable=True)
        places[rows] = torch.cat([places[rows], top.indices + first], 1).gather(1, order[:, :k])
        best[rows] = values[:, :k]

    for start in range(0, len(units), _BLOCK):
        own, first = slice(start, start + _BLOCK), start * mutual
        cosines = units[own] @ pool[first:].T
        if groups:
            cosines.masked_fill_(groups[0][own, None] == groups[1][first:], -2)
        keep(own, cosines, first)
        if mutual:  # Each pair is compared once, for both.
            keep(slice(own.stop, None), cosines[:, _BLOCK:].T, start)
    rows = zip(best.tolist(), places.tolist(), strict=True)
    return [[(value, index) for value, index in zip(*row, strict=True) if value > -2] for row in rows]
