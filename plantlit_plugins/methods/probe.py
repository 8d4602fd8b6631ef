"""The default method: a linear head on a frozen backbone."""

from plantlit import DEFAULT_BACKBONE, DataModule, Frozen, Input, LinearNetwork, Method, Network, Pooling, fit_linear


class Probe(Method):
    epochs = 0

    def __init__(self, backbone: str = DEFAULT_BACKBONE, pooling: Pooling = "stages") -> None:
        """A ridge classifier on the statistics of all a frozen backbone's stages. Its strength is chosen on validation.

        Args:
            backbone: A timm name.
            pooling: `stages` reads every stage; `pooled` reads only the last layer.
        """
        super().__init__(Input(frozen=(Frozen(backbone, pooling),), batch_size=256))
        self.backbone, self.pooling = backbone, pooling

    def build_network(self, classes: int, size: int) -> Network:
        return LinearNetwork(classes, self.backbone, size, self.pooling)

    def initialise(self, data: DataModule) -> None:
        assert isinstance(self.network, LinearNetwork)
        fit_linear(data.embedded("train"), data.embedded("val"), data.task).copy_to(self.network)
