"""Standardising embeddings without holding them all in full precision."""

import torch
from torch import Tensor

from plantlit.features.rows import Rows, blocks

_BLOCK = 64
"""So few rows stay in the processor's cache from one sum to the next."""


def centre_and_spread(embeddings: Rows) -> tuple[Tensor, Tensor]:
    """Each column's mean and deviation. The deviation has a floor, so that a dead column amplifies no noise."""
    return contrasts(embeddings, torch.zeros(len(embeddings), 0))[:2]


def contrasts(embeddings: Rows, members: Tensor, weights: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """`centre_and_spread`, and each class's standardised mean. `members` is [photos, classes], from 0 to 1."""
    # Sums of differences from one photo lose no digits to a large mean.
    (origin,) = next(blocks(embeddings, torch.arange(1)))
    weights = torch.ones(len(members)) if weights is None else weights
    shares = torch.cat([weights[:, None], members * weights[:, None]], 1).to(origin)
    sums, squares = origin.new_zeros(shares.shape[1], len(origin)), torch.zeros_like(origin)
    for block, own in zip(blocks(embeddings, size=_BLOCK), shares.split(_BLOCK), strict=True):
        sums.addmm_(own.T, block.sub_(origin))
        squares.addmv_(block.square_().T, own[:, 0])
    totals = shares.sum(0)[:, None]
    mean = sums[0] / totals[0]
    spread = (squares / totals[0] - mean.square()).clamp(min=0).sqrt()
    live = spread[spread > 0]
    spread = spread.clamp(min=0.05 * float(live.median()) if len(live) else 1.0)
    return origin + mean, spread, (sums - totals * mean)[1:] / totals[1:].clamp(min=1) / spread
