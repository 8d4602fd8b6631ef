"""The plain torch side of a method: pixels to an embedding to class scores."""

import torch
from torch import Tensor, nn

from plantlit.arguments import RemembersArguments
from plantlit.features.backbone import Backbone, Pooling


class Network(RemembersArguments, nn.Module):
    """Subclass this with a constructor whose arguments are plain JSON values: a saved model is rebuilt from them."""

    visible: float = 1.0
    """The central share of its input that the network looks at."""

    def embed(self, pixels: Tensor) -> Tensor:
        """uint8 [batch, 3, size, size] to [batch, width]. Normalisation happens here."""
        raise NotImplementedError

    def classify(self, embeddings: Tensor) -> Tensor:
        """[batch, width] to logits, [batch, classes]."""
        raise NotImplementedError

    def forward(self, pixels: Tensor) -> Tensor:
        return self.classify(self.embed(pixels))

    def members(self, embeddings: Tensor) -> dict[str, tuple[float, Tensor]]:
        """For an ensemble, each member's weight and logits, so that the members are scored too."""
        return {}

    def backbones(self) -> list[Backbone]:
        return [module for module in self.modules() if isinstance(module, Backbone)]


class LinearNetwork(Network):
    """A backbone, and a linear head on its standardised embedding."""

    centre: Tensor
    spread: Tensor

    def __init__(self, classes: int, backbone: str, size: int, pooling: Pooling = "stages") -> None:
        super().__init__()
        self.backbone = Backbone(backbone, size, pooling)
        self.register_buffer("centre", torch.zeros(self.backbone.width))
        self.register_buffer("spread", torch.ones(self.backbone.width))
        self.head = nn.Linear(self.backbone.width, classes)

    def embed(self, pixels: Tensor) -> Tensor:
        return self.backbone(pixels)  # type: ignore[no-any-return]

    def classify(self, embeddings: Tensor) -> Tensor:
        with torch.autocast(embeddings.device.type, enabled=False):
            return self.head((embeddings.float() - self.centre) / self.spread)  # type: ignore[no-any-return]
