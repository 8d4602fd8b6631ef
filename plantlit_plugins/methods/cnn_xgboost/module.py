"""Training the CNN. The shared callback then fits the trees, and the model predicts with the sum."""

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler

from plantlit import DEFAULT_BACKBONE, Input, Method, Network, PlantlitError, Range, Space
from plantlit_plugins.methods.cnn_xgboost.network import CnnXgboostNetwork

_AUGMENTATION = (
    {"name": "HorizontalFlip"},
    {"name": "VerticalFlip"},
    {"name": "GaussianBlur", "sigma_limit": (0.5, 1.2), "p": 0.15},
    {"name": "Sharpen", "p": 0.15},
    {"name": "ToGray", "p": 0.05},
)
_WIDTHS = (16, 32, 64, 128, 256)


class CnnXgboost(Method):
    head = "sum"
    description = (
        "A convolutional network was trained, XGBoost was fitted on its last hidden layer, and their scores were "
        "added (Multi-type cotton leaf disease recognition with a CNN-XGBoost model, Jiangsu Agricultural Sciences, "
        "2024)."
    )

    def __init__(
        self,
        backbone: str | None = DEFAULT_BACKBONE,
        pretrained: bool = True,
        widths: tuple[int, ...] = _WIDTHS,
        hidden: int = 256,
        dropout: float = 0.2,
        class_weights: bool = True,
        learning_rate: float = 2e-3,
    ) -> None:
        """A CNN trained with class weights, whose score is added to that of XGBoost on its last hidden layer.

        Args:
            backbone: A timm name, or null for the paper's own blocks.
            pretrained: Whether that backbone starts from pretrained weights. It then learns ten times slower.
            widths: The channels of each of the paper's blocks.
            hidden: The width of the embedding.
            dropout: Before the hidden layer; a quarter of it in each block.
            class_weights: Weigh the classes by inverse frequency, in the loss and in XGBoost.
            learning_rate: At the peak of the cycle.
        """
        super().__init__(Input(augmentation=_AUGMENTATION, batch_size=16))
        if backbone and tuple(widths) != _WIDTHS:
            raise PlantlitError("--model.widths shapes the paper's own blocks; add --model.backbone null to use those.")
        self.backbone, self.widths, self.hidden, self.dropout = backbone, widths, hidden, dropout
        self.pretrained, self.class_weights, self.learning_rate = pretrained, class_weights, learning_rate
        self.epochs = 8 if backbone and pretrained else 40

    def build_network(self, classes: int, size: int) -> Network:
        return CnnXgboostNetwork(classes, size, self.backbone, self.widths, self.hidden, self.dropout)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        rates = [self.learning_rate / (10 if self.backbone and self.pretrained else 1), *[self.learning_rate] * 2]
        groups = [
            {"params": [weight for weight in part.parameters() if weight.requires_grad], "lr": rate}
            for part, rate in zip(self.network.children(), rates, strict=True)
        ]
        return self.cosine_schedule(torch.optim.AdamW(groups, fused=self.may_fuse), warm_up=0.25)

    def search_space(self) -> Space:
        return {"learning_rate": Range(2e-4, 1e-2, log=True), "dropout": Range(0.0, 0.5), "hidden": [128, 256, 512]}
