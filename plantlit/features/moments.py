"""Standardising embeddings without holding them all in full precision."""

import torch
from torch import Tensor

from plantlit.features.rows import Rows, blocks


def centre_and_spread(embeddings: Rows) -> tuple[Tensor, Tensor]:
    """Each column's mean and deviation. The deviation has a floor, so that a dead column amplifies no noise."""
    centre = torch.stack([block.sum(0) for block in blocks(embeddings)]).sum(0) / len(embeddings)
    squares = torch.stack([block.sub_(centre).square_().sum(0) for block in blocks(embeddings)]).sum(0)
    spread = (squares / len(embeddings)).sqrt()
    live = spread[spread > 0]
    return centre, spread.clamp(min=0.05 * float(live.median()) if len(live) else 1.0)


def contrasts(embeddings: Rows, members: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`centre_and_spread`, and each class's standardised mean. `members` is [photos, classes], from 0 to 1."""
    centre, spread = centre_and_spread(embeddings)
    sums = sum(own.T @ block.sub_(centre) for block, own in zip(blocks(embeddings), blocks(members), strict=True))
    return centre, spread, sums / members.sum(0).clamp(min=1)[:, None] / spread
