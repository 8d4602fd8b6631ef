"""How far a photo lies from those that the model learnt from."""

from typing import Self

import torch
from torch import Tensor, nn

from plantlit.embeddings.moments import centre_and_spread

MAX_REFERENCES = 2000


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
    def of(cls, embeddings: Tensor, labels: Tensor) -> Self:
        """The sample takes from each class in turn, so that rare classes stay familiar."""
        centre, spread = centre_and_spread(embeddings)
        order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
        turn = torch.empty_like(order)
        for label in labels.unique():
            members = order[labels[order] == label]
            turn[members] = torch.arange(len(members))
        chosen = order[turn[order].argsort(stable=True)[:MAX_REFERENCES]]
        return cls(centre, spread, (embeddings[chosen].float() - centre) / spread)

    def forward(self, embeddings: Tensor) -> Tensor:
        """[batch, width] to [batch]: root mean square, in standard deviations."""
        points = (embeddings - self.centre) / self.spread
        nearest = (torch.linalg.vector_norm(self.references, dim=1) ** 2 - 2 * points @ self.references.T).amin(1)
        return ((nearest + points.square().sum(1)).clamp(min=0) / points.shape[1]).sqrt()  # type: ignore[no-any-return]
