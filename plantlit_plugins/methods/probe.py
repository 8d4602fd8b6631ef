"""The default method: a kernel head on a frozen backbone."""

from plantlit import (
    DEFAULT_BACKBONE,
    DataModule,
    Frozen,
    Geometry,
    Input,
    KernelNetwork,
    Method,
    Network,
    Pooling,
    fit_kernel,
)


class Probe(Method):
    network: KernelNetwork
    epochs = 0
    description = (
        "Each photo was described by channel statistics from the backbone's layers, of which at most the 4,096 that "
        "best part the classes were kept. The head was kernel ridge regression with a Gaussian kernel."
    )
    any_task = True

    def __init__(self, backbone: str = DEFAULT_BACKBONE, pooling: Pooling = "blocks") -> None:
        """Kernel ridge regression on the statistics of a frozen backbone's layers, from all but the test photos.

        Args:
            backbone: A timm name.
            pooling: `blocks` reads inside every block of a ConvNeXt, `stages` every stage, and `pooled` the last layer.
        """
        frozen = Frozen(backbone, pooling)
        super().__init__(Input(Geometry(frozen.size), frozen=(frozen,), batch_size=256))
        self.backbone, self.pooling = backbone, pooling

    def build_network(self, classes: int, size: int) -> Network:
        return KernelNetwork(classes, self.backbone, size, self.pooling)

    def initialise(self, data: DataModule) -> None:
        self.kernel_fit = fit_kernel(data)
        self.network.head.load_state_dict(self.kernel_fit.trained.state_dict())
