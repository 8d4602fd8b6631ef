"""What the two papers that used Keras took from it."""

from typing import Any

import torch

from plantlit import Augmentation

_NEAREST_PIXEL = 1  # OpenCV's BORDER_REPLICATE


def generator_augmentation() -> Augmentation:
    """Both papers' settings for `ImageDataGenerator`, whose shear is in degrees."""
    spans = {"rotate": (-40, 40), "translate_percent": (-0.2, 0.2), "shear": (-0.2, 0.2), "scale": (0.8, 1.2)}
    return {"name": "Affine", **spans, "border_mode": _NEAREST_PIXEL, "p": 1.0}, {"name": "HorizontalFlip"}


def rmsprop(groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
    return torch.optim.RMSprop(groups, alpha=0.9, eps=1e-7)
