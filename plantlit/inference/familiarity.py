"""How far a photo lies from those that the model learnt from."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from plantlit.data.dataset import Photo
from plantlit.features.moments import centre_and_spread

MAX_REFERENCES = 2000


def reference_photos(training: Sequence[Photo]) -> list[Photo]:
    """A sample that takes from each class in turn, so that rare classes stay familiar."""
    taken, turns = Counter[str](), []
    for photo in sorted(training, key=lambda photo: photo.key):
        turns.append((taken[photo.label], photo))
        taken[photo.label] += 1
    return [photo for _, photo in sorted(turns, key=lambda turn: turn[0])[:MAX_REFERENCES]]


class Familiarity(nn.Module):
    """The distance from a standardised embedding to the nearest of a sample of the training embeddings."""

    centre: Tensor
    spread: Tensor
    references: Tensor

    def __init__(self, centre: Tensor, spread: Tensor, references: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("spread", spread)
        self.register_buffer("references", references.half().float())  # They are saved in half precision.

    @classmethod
    def of(cls, references: Tensor) -> Self:
        centre, spread = centre_and_spread(references)
        return cls(centre, spread, (references.float() - centre) / spread)

    def forward(self, embeddings: Tensor) -> Tensor:
        """[batch, width] to [batch]: root mean square, in standard deviations."""
        points = (embeddings - self.centre) / self.spread
        nearest = (torch.linalg.vector_norm(self.references, dim=1) ** 2 - 2 * points @ self.references.T).amin(1)
        return ((nearest + points.square().sum(1)).clamp(min=0) / points.shape[1]).sqrt()  # type: ignore[no-any-return]
