"""Standardising embeddings without holding them all in full precision."""

import torch
from torch import Tensor

BLOCK = 4096


def centre_and_spread(embeddings: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's mean and deviation. The deviation has a floor, so that a dead column amplifies no noise."""
    blocks = embeddings.split(BLOCK)
    centre = torch.stack([block.float().sum(0) for block in blocks]).sum(0) / len(embeddings)
    squares = torch.stack([(block.float() - centre).square().sum(0) for block in blocks]).sum(0)
    spread = (squares / len(embeddings)).sqrt()
    live = spread[spread > 0]
    return centre, spread.clamp(min=0.05 * float(live.median()) if len(live) else 1.0)
