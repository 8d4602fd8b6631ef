"""The recipe for fine-tuning."""

from statistics import median
from typing import Self

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from timm.optim import param_groups_weight_decay
from torch import nn

from plantlit import DEFAULT_BACKBONE, DataModule, Input, Method, Network, Range, Space
from plantlit_plugins.methods.finetune.network import FinetuneNetwork

_AUGMENTATION = (
    {"name": "RandomResizedCrop", "scale": (0.9, 1.0)},  # A closer crop would change a grade.
    {"name": "D4"},
    {"name": "RandomBrightnessContrast", "brightness_limit": 0.1, "contrast_limit": 0.1},
)
_HEAD_FASTER = 10
_USUAL_RATE, _RATE_PER_WEIGHT = 2e-4, 3e-3


class Finetune(Method):
    network: FinetuneNetwork
    description = (
        "A new linear head on the backbone's last layer was trained together with its unfrozen stages, by AdamW on a "
        "cosine schedule. Where no learning rate is given, it followed from the size of the pretrained weights."
    )
    any_task = True
    least_steps, most_epochs = 144, 36

    def __init__(
        self,
        backbone: str = DEFAULT_BACKBONE,
        pretrained: bool = True,
        frozen_stages: int = 2,
        learning_rate: float | None = None,
        weight_decay: float = 0.05,
        label_smoothing: float = 0.05,
        class_weights: bool = True,
        patience: int | None = None,
    ) -> None:
        """Trains a backbone's later stages and a new head, with AdamW on a cosine schedule.

        Args:
            backbone: A timm name, or alexnet or googlenet.
            pretrained: With false, the whole network is trained from random weights.
            frozen_stages: How many of the backbone's first stages keep their weights.
            learning_rate: The backbone's, at its peak; the head's is ten times that. By default it suits the
                size of the backbone's weights.
            weight_decay: For the backbone's weights other than biases and norms.
            label_smoothing: The share of each target that is spread over all classes.
            class_weights: Weigh the classes by inverse frequency.
            patience: Stop after this many epochs with no gain on validation. The last epochs usually gain most.
        """
        super().__init__(Input(augmentation=_AUGMENTATION, batch_size=16))
        self.backbone, self.pretrained, self.frozen_stages = backbone, pretrained, frozen_stages
        self.learning_rate = _USUAL_RATE if learning_rate is None else learning_rate
        self._scales_rate = learning_rate is None and pretrained
        self.weight_decay, self.label_smoothing = weight_decay, label_smoothing
        self.class_weights, self.patience = class_weights, patience
        self.epochs = 12 if pretrained else 30

    def build_network(self, classes: int, size: int) -> Network:
        network = FinetuneNetwork(classes, self.backbone, size)
        network.backbone.freeze_stages(self.frozen_stages if self.pretrained else 0)
        return network

    def initialise(self, data: DataModule) -> None:
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # Running statistics lag behind in a short fit, and small batches only add noise to the pretrained ones.
        for module in self.modules() if self.pretrained else ():
            if isinstance(module, nn.BatchNorm2d | nn.SyncBatchNorm):
                module.eval()
        return self

    def configure_optimizers(self) -> OptimizerLRScheduler:
        rate = _rate_for(self.network.backbone) if self._scales_rate else self.learning_rate
        head = {"params": list(self.network.head.parameters()), "lr": _HEAD_FASTER * max(rate, self.learning_rate)}
        groups = [*param_groups_weight_decay(self.network.backbone, self.weight_decay), head]
        optimizer = torch.optim.AdamW(groups, rate, weight_decay=0, fused=self.may_fuse)
        return self.cosine_schedule(optimizer, warm_up=0.25)

    def search_space(self) -> Space:
        return {
            "learning_rate": Range(3e-5, 1e-3, log=True),
            "frozen_stages": Range(0, 3),
            "label_smoothing": Range(0.0, 0.15),
        }


def _rate_for(backbone: nn.Module) -> float:
    """AdamW's steps ignore the size of the weights, which differs fifteenfold between pretrained backbones."""
    size = median(float(weight.detach().square().mean().sqrt()) for weight in backbone.parameters() if weight.ndim > 1)
    rate = float(f"{_RATE_PER_WEIGHT * size:.0e}")
    normed = any(isinstance(part, nn.BatchNorm2d | nn.SyncBatchNorm) for part in backbone.modules())
    return max(rate, _USUAL_RATE) if normed else rate  # Those with batch norm learn too little at a lower one.
