"""Fine-tuning any backbone."""

from typing import Self

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from timm.optim import param_groups_weight_decay
from torch import nn

from plantlit import (
    DEFAULT_BACKBONE,
    DataModule,
    Frozen,
    Input,
    LinearNetwork,
    Method,
    Network,
    Pooling,
    Range,
    Space,
    fit_linear,
)

_AUGMENTATION = (
    {"name": "RandomResizedCrop", "scale": (0.5, 1.0)},
    {"name": "HorizontalFlip"},
    {"name": "VerticalFlip"},
    {"name": "RandomBrightnessContrast", "brightness_limit": 0.1, "contrast_limit": 0.1},
)


class Finetune(Method):
    def __init__(
        self,
        backbone: str = DEFAULT_BACKBONE,
        pretrained: bool = True,
        pooling: Pooling = "stages",
        frozen_stages: int = 2,
        learning_rate: float = 1e-4,
        weight_decay: float = 0.05,
        label_smoothing: float = 0.05,
        class_weights: bool = True,
        patience: int | None = 4,
    ) -> None:
        """Starts from the probe's head, and trains the later stages with AdamW on a one-cycle schedule.

        Args:
            backbone: A timm name, or alexnet or googlenet.
            pretrained: With false, the whole network is trained from random weights.
            pooling: `stages` reads every stage; `pooled` reads only the last layer, as the plain network does.
            frozen_stages: How many of the backbone's first stages stay as they are.
            learning_rate: At the peak of the cycle.
            weight_decay: For weights other than biases and norms.
            label_smoothing: The share of each target that is spread over all classes.
            class_weights: Weigh the classes by inverse frequency.
            patience: Stop after this many epochs with no gain on validation.
        """
        super().__init__(Input(augmentation=_AUGMENTATION, batch_size=16))
        self.backbone, self.pretrained, self.pooling, self.frozen_stages = backbone, pretrained, pooling, frozen_stages
        self.learning_rate, self.weight_decay, self.label_smoothing = learning_rate, weight_decay, label_smoothing
        self.class_weights, self.patience = class_weights, patience
        self.epochs = 6 if pretrained else 30

    def build_network(self, classes: int, size: int) -> Network:
        network = LinearNetwork(classes, self.backbone, size, self.pooling)
        network.backbone.freeze_stages(self.frozen_stages if self.pretrained else 0)
        return network

    def initialise(self, data: DataModule) -> None:
        if self.pretrained:
            assert isinstance(self.network, LinearNetwork)
            frozen = [Frozen(self.backbone, self.pooling)]
            fit_linear(data.embedded("train", frozen), data.embedded("val", frozen), len(data.classes)).copy_to(
                self.network
            )
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # The head was fitted to the pretrained statistics, and small batches would only add noise to them.
        for module in self.modules() if self.pretrained else ():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = torch.optim.AdamW(param_groups_weight_decay(self.network, self.weight_decay), fused=True)
        steps = max(self.total_steps, 10)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, self.learning_rate, steps, pct_start=0.25)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def search_space(self) -> Space:
        return {
            "learning_rate": Range(1e-5, 5e-4, log=True),
            "frozen_stages": Range(0, 3),
            "label_smoothing": Range(0.0, 0.15),
        }
