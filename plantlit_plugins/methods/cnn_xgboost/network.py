"""The CNN whose last hidden layer is XGBoost's input."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from plantlit import Backbone, Network, PlantlitError


class CnnXgboostNetwork(Network):
    def __init__(
        self, classes: int, size: int, backbone: str | None, widths: Sequence[int], hidden: int, dropout: float
    ) -> None:
        super().__init__()
        self.body: nn.Module
        if backbone:
            self.body = Backbone(backbone, size, "pooled")
            self.body.freeze_stages(0)
            width = self.body.width
        else:
            if size < 2 ** len(widths):
                raise PlantlitError(
                    f"{len(widths)} blocks need an image size of {2 ** len(widths)} or more, not {size}."
                )
            blocks = (_block(before, after, dropout / 4) for before, after in pairwise([3, *widths]))
            self.body, width = nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten()), widths[-1]
        self.hidden = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, hidden), nn.BatchNorm1d(hidden), nn.Sigmoid())
        self.output = nn.Linear(hidden, classes)

    def embed(self, pixels: Tensor) -> Tensor:
        features = self.body(pixels if isinstance(self.body, Backbone) else pixels / 255)
        return self.hidden(features)  # type: ignore[no-any-return]

    def classify(self, embeddings: Tensor) -> Tensor:
        return self.output(embeddings)  # type: ignore[no-any-return]


def _block(before: int, after: int, dropout: float) -> nn.Module:
    convolution = nn.Conv2d(before, after, 3, padding=1, bias=False)
    return nn.Sequential(
        convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Dropout2d(dropout)
    )
