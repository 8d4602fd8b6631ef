"""The paper's recipe for the small CNN."""

from lightning.pytorch.utilities.types import OptimizerLRScheduler

from plantlit import Geometry, Input, Method, Network, Range, Space
from plantlit_plugins.methods.keras import generator_augmentation, rmsprop
from plantlit_plugins.methods.small_cnn.network import SmallCnnNetwork


class SmallCnn(Method):
    epochs = 50
    description = (
        "A small convolutional network with two dense layers was trained (Cotton image classification in southern "
        "Xinjiang with a small convolutional network, 2023, article 2096-9902(2023)08-0017-07)."
    )

    def __init__(
        self,
        depth: int = 4,
        dropout: float = 0.5,
        learning_rate: float = 5e-5,
        steps_per_epoch: int | None = 417,
        centre: float | None = 2400 / 2448,
    ) -> None:
        """A CNN of a million parameters, trained from random weights.

        Args:
            depth: The number of convolution blocks. Past five, they are padded.
            dropout: Before the dense layers.
            learning_rate: Of RMSprop.
            steps_per_epoch: The paper's 417, however many photos there are; null for one pass over them.
            centre: Keep a central square of this share of the short side; null for the whole frame.
        """
        super().__init__(
            Input(Geometry(150, centre), generator_augmentation(), batch_size=50, steps_per_epoch=steps_per_epoch)
        )
        self.depth, self.dropout, self.learning_rate = depth, dropout, learning_rate

    def build_network(self, classes: int, size: int) -> Network:
        return SmallCnnNetwork(classes, size, self.depth, self.dropout)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return rmsprop([{"params": self.trainable_parameters(), "lr": self.learning_rate}])

    def search_space(self) -> Space:
        return {"learning_rate": Range(1e-5, 1e-3, log=True), "dropout": Range(0.2, 0.7)}
