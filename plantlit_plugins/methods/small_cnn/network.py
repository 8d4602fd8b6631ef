"""Four convolutions and two dense layers."""

from torch import Tensor, nn

from plantlit import Network, PlantlitError

_MOST_UNPADDED = 5


class SmallCnnNetwork(Network):
    def __init__(
        self, classes: int, size: int = 150, depth: int = 4, dropout: float = 0.5, batch_norm: bool = False
    ) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        padding, width, side = int(depth > _MOST_UNPADDED), 3, size
        for block in range(depth):
            wider = min(32 << block, 128)
            # Pooling before ReLU gives the same result as after it, for a quarter of the work.
            layers += [nn.Conv2d(width, wider, 3, padding=padding), nn.MaxPool2d(2)]
            layers += [nn.BatchNorm2d(wider), nn.ReLU()] if batch_norm else [nn.ReLU()]
            width, side = wider, (side - 2 + 2 * padding) // 2
        if side < 1:
            raise PlantlitError(
                f"{depth} blocks leave nothing of {size} pixels; raise --data.image_size, or lower --model.depth."
            )
        self.body = nn.Sequential(
            *layers, nn.Flatten(), nn.Dropout(dropout), nn.Linear(width * side**2, 128), nn.ReLU()
        )
        self.output = nn.Linear(128, classes)
        for layer in self.modules():  # Keras's defaults.
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def embed(self, pixels: Tensor) -> Tensor:
        return self.body(pixels / 255)  # type: ignore[no-any-return]

    def classify(self, embeddings: Tensor) -> Tensor:
        return self.output(embeddings)  # type: ignore[no-any-return]
