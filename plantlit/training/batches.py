"""Samplers and data sets. All chance comes from the seed and the epoch, never from a worker's or a rank's state."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, DistributedSampler

from plantlit.data.dataset import Photo
from plantlit.data.photos.augment import Augmenter
from plantlit.data.photos.pixels import PixelCache
from plantlit.features.engine import as_batch
from plantlit.features.rows import Rows
from plantlit.training.input import Input

PADDING = -100
"""The label of a sample that only fills a rank's share. Losses and scores ignore it."""

Draw = tuple[int, int]
"""A photo's index (or -1, for padding) and the seed of its augmentation."""
Batch = tuple[Tensor, Tensor]


def unpadded(outputs: Tensor, labels: Tensor) -> Batch:
    real = labels.view(len(labels), -1)[:, 0] != PADDING
    return outputs[real], labels[real]


# Lightning leaves a subclass of DistributedSampler in place, and tells it the epoch.
class TrainingDraws(DistributedSampler[Draw]):
    """Fills every batch, by going round again: a last batch of one would break batch norm."""

    def __init__(
        self, labels: Tensor, wanted: Input, seed: int, rank: int, ranks: int, repeats: Tensor | None = None
    ) -> None:
        super().__init__(labels, ranks, rank, seed=seed)  # type: ignore[arg-type]
        self._members = [np.flatnonzero(labels.numpy() == label) for label in np.unique(labels.numpy())]
        least = int(np.median([len(members) for members in self._members])) if wanted.oversample else 0
        self._counts = [max(least, len(own) if repeats is None else int(repeats[own].sum())) for own in self._members]
        self.batch_size = min(wanted.batch_size, max(2, math.ceil(sum(self._counts) / ranks)))
        self.steps = wanted.steps_per_epoch or math.ceil(sum(self._counts) / (self.batch_size * ranks))

    def __len__(self) -> int:
        return self.steps * self.batch_size

    def __iter__(self) -> Iterator[Draw]:
        random = np.random.default_rng([self.seed, self.epoch])
        total = len(self) * self.num_replicas

        def one_pass() -> np.ndarray:
            pairs = zip(self._members, self._counts, strict=True)
            return random.permutation(np.concatenate([np.resize(random.permutation(m), count) for m, count in pairs]))

        order = np.concatenate([one_pass() for _ in range(math.ceil(total / sum(self._counts)))])[:total]
        draws = list(zip(order.tolist(), random.integers(1 << 62, size=total).tolist(), strict=True))
        return iter(draws[self.rank :: self.num_replicas])


class EvaluationDraws(DistributedSampler[Draw]):
    """Each photo exactly once across the ranks. The shares are evened out with padding, not with repeats."""

    def __init__(self, count: int, rank: int, ranks: int) -> None:
        super().__init__(range(count), ranks, rank, shuffle=False)  # type: ignore[arg-type]
        self._count = count

    def __iter__(self) -> Iterator[Draw]:
        return (
            (index if index < self._count else -1, 0) for index in range(self.rank, self.total_size, self.num_replicas)
        )


class _Batches(Dataset[Batch]):
    def __init__(self, labels: Tensor) -> None:
        self._labels = torch.cat([labels, labels.new_full((1, *labels.shape[1:]), PADDING)])

    def __len__(self) -> int:
        return len(self._labels) - 1

    def __getitem__(self, draw: Draw | int) -> Batch:
        inputs, labels = self.__getitems__([draw if isinstance(draw, tuple) else (draw, 0)])
        return inputs[0], labels[0]

    def __getitems__(self, draws: Sequence[Draw]) -> Batch:
        return self._inputs(draws), self._labels[[index for index, _ in draws]]

    def _inputs(self, draws: Sequence[Draw]) -> Tensor:
        raise NotImplementedError


class PixelBatches(_Batches):
    def __init__(self, photos: Sequence[Photo], labels: Tensor, pixels: PixelCache, augment: Augmenter) -> None:
        super().__init__(labels)
        self._photos, self._pixels, self._augment = photos, pixels, augment

    def _inputs(self, draws: Sequence[Draw]) -> Tensor:
        return as_batch([self._augment(self._pixels[self._photos[index]], seed) for index, seed in draws])


class EmbeddingBatches(_Batches):
    def __init__(self, views: Sequence[Rows], labels: Tensor) -> None:
        super().__init__(labels)
        self._views = views

    def _inputs(self, draws: Sequence[Draw]) -> Tensor:
        rows = [self._views[seed % len(self._views)][[index]] for index, seed in draws]
        return torch.from_numpy(np.concatenate(rows)).float()


def as_collated(device: str, batch: Batch) -> Batch:
    """The data sets build whole batches themselves. An Apple GPU trains in plain order, not channels-last."""
    return (batch[0].contiguous(), batch[1]) if device == "mps" else batch
