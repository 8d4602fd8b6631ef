"""Repeat shots of one leaf or scene, from how alike their embeddings are."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from plantlit.data.neighbours import nearest_pairs

ALIKE = 0.5
_CANDIDATES = 6
_PROJECTED = 256
_BLOCK = 512


class Likeness:
    """Cosines between embeddings, after taking out what a whole class shares.

    Only the later two thirds of an embedding count: the early stages tell the light, not the leaf.
    """

    def __init__(self, embeddings: NDArray[np.float16], labels: Sequence[str]) -> None:
        self._embeddings = torch.from_numpy(embeddings)[:, embeddings.shape[1] // 3 :]
        members = defaultdict(list)
        for index, label in enumerate(labels):
            members[label].append(index)
        self._members = [torch.tensor(members[label]) for label in sorted(members)]
        self._class = torch.from_numpy(np.unique(labels, return_inverse=True)[1])
        self._means = torch.stack([self._mean(rows) for rows in self._members])
        squares = torch.zeros(self._means.shape[1])
        for rows in torch.arange(len(labels)).split(_BLOCK):
            squares += self._centred(rows).square().sum(0)
        self._spread = (squares / len(labels)).sqrt() + 1e-6

    def pairs(self) -> list[tuple[float, int, int]]:
        """Each pair of one class that is alike: its cosine, and the two indices."""
        projection = torch.randn(len(self._spread), _PROJECTED, generator=torch.Generator().manual_seed(0))
        found = []
        for rows in self._members:
            short = functional.normalize(torch.cat([self._units(part) @ projection for part in rows.split(_BLOCK)]))
            for near in torch.from_numpy(nearest_pairs(short.numpy(), _CANDIDATES)).split(_BLOCK):
                likely = rows[near[(short[near[:, 0]] * short[near[:, 1]]).sum(1) > ALIKE - 0.15]]
                cosines = (self._units(likely[:, 0]) * self._units(likely[:, 1])).sum(1)
                found += [(c, a, b) for c, (a, b) in zip(cosines.tolist(), likely.tolist(), strict=True) if c >= ALIKE]
        return found

    def between(self, first: Sequence[int], second: Sequence[int]) -> float:
        """The mean cosine over all pairs across two sets."""
        return float(self._units(torch.tensor(first)).mean(0) @ self._units(torch.tensor(second)).mean(0))

    def _mean(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.stack([self._embeddings[part].float().sum(0) for part in rows.split(_BLOCK)]).sum(0) / len(rows)

    def _centred(self, rows: torch.Tensor) -> torch.Tensor:
        return self._embeddings[rows].float() - self._means[self._class[rows]]

    def _units(self, rows: torch.Tensor) -> torch.Tensor:
        return functional.normalize(self._centred(rows) / self._spread)
