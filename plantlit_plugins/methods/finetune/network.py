"""A backbone under a new linear head."""

from torch import Tensor, nn

from plantlit import Backbone, Network


class FinetuneNetwork(Network):
    """The head reads what the backbone's own would. The embedding adds every stage, where other crops stand out."""

    def __init__(self, classes: int, backbone: str, size: int) -> None:
        super().__init__()
        self.backbone = Backbone(backbone, size, "both")
        self.head = nn.Linear(self.backbone.pooled_width, classes)
        for weight in self.head.parameters():
            nn.init.zeros_(weight)

    def embed(self, pixels: Tensor) -> Tensor:
        return self.backbone(pixels)  # type: ignore[no-any-return]

    def classify(self, embeddings: Tensor) -> Tensor:
        return self.head(embeddings[:, -self.head.in_features :])  # type: ignore[no-any-return]

    def forward(self, pixels: Tensor) -> Tensor:
        return self.classify(self.backbone.pooled(pixels))
