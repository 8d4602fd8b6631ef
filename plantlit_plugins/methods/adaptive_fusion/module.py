"""Training adaptive feature fusion."""

import math

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from plantlit import Geometry, Input, Method, Network, Range, Space
from plantlit_plugins.methods.adaptive_fusion.network import AdaptiveFusionNetwork

_SIZE = 146  # For a crop of 128.
_LEAST_EPOCHS, _LEAST_STEPS = 5, 3000
_MIRRORED_EDGE = 4  # OpenCV's BORDER_REFLECT_101
_AUGMENTATION = (
    {"name": "HorizontalFlip"},
    {"name": "VerticalFlip"},
    {"name": "ColorJitter", "brightness": 0.2, "contrast": 0.2, "saturation": 0.2, "hue": 0.02},
    {"name": "Rotate", "limit": 30, "border_mode": _MIRRORED_EDGE},
    {"name": "Perspective", "scale": (0.02, 0.08), "p": 0.25},
)


class AdaptiveFusion(Method):
    description = (
        "The backbone's last three stages were enhanced, fused with learned weights, and classified apart and "
        "together (Yang, Pan, Lei, Zhang and Qian, 2024, article 2095-5553(2024)10-0241-06)."
    )
    network: AdaptiveFusionNetwork
    epochs = 50

    def __init__(
        self,
        backbone: str = "resnet50.tv_in1k",
        pretrained: bool = True,
        augment: bool = True,
        enhancement: bool = True,
        fusion: bool = True,
        bands: tuple[int, int, int] = (8, 4, 2),
        omega: float = 0.5,
        beta: float = 0.0,
        mu: float = 1.0,
        k: int = 5,
        alpha: float = 1.0,
        widths: tuple[int, int] = (128, 256),
        learning_rate: float = 0.02,
        frozen_stages: int = 2,
    ) -> None:
        """Enhances a CNN's last three stages, fuses them, and classifies from each and from all.

        Args:
            backbone: A timm CNN with stages.
            pretrained: Whether it starts from pretrained weights.
            augment: Augment the training photos, and oversample rare classes.
            enhancement: Boost each stage's most telling bands.
            fusion: Fuse the stages in pairs. With neither this nor enhancement, it is the plain backbone.
            bands: How many bands each stage is cut into.
            omega: The size of the boost.
            beta: Its offset.
            mu: The size of the fused maps.
            k: How many of a channel's largest values are pooled.
            alpha: The weight of the joined classifier's loss.
            widths: The channels after each stage's 1x1 convolution and after its 3x3.
            learning_rate: For new layers. Pretrained ones get a tenth.
            frozen_stages: How many of a pretrained backbone's first stages keep their weights.
        """
        super().__init__(Input(Geometry(_SIZE), _AUGMENTATION if augment else (), batch_size=16, oversample=augment))
        self.pretrained, self.alpha, self.learning_rate = pretrained, alpha, learning_rate
        self._shape = (backbone, enhancement, fusion, bands, omega, beta, mu, k, widths)
        self.frozen_stages = frozen_stages if pretrained else 0

    def build_network(self, classes: int, size: int) -> Network:
        network = AdaptiveFusionNetwork(classes, size, *self._shape)
        network.backbone.freeze_stages(self.frozen_stages, maps_only=not network.plain)
        return network

    def epochs_for(self, steps: int) -> int:
        needed = max(_LEAST_EPOCHS, math.ceil(_LEAST_STEPS / steps))
        return min(self.epochs, needed) if self.pretrained else self.epochs

    def loss(self, inputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 10 to 12."""
        logits = self.network.all_logits(self.network.embed(inputs))
        *stages, joined = (self.cross_entropy(own, labels) for own in logits)
        return sum(stages, self.alpha * joined), logits.mean(0)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        old = set(self.network.backbone.parameters()) if self.pretrained else set()
        groups = [
            {"params": [p for p in self.trainable_parameters() if p in old], "lr": self.learning_rate / 10},
            {"params": [p for p in self.trainable_parameters() if p not in old], "lr": self.learning_rate},
        ]
        return self.cosine_schedule(torch.optim.SGD(groups, momentum=0.9, weight_decay=1e-5, fused=self.may_fuse))

    def search_space(self) -> Space:
        return {"omega": Range(0.1, 2.0), "mu": Range(0.25, 4.0, log=True), "k": Range(1, 9), "alpha": Range(0.5, 3.0)}
