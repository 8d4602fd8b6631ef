"""Training the small CNN."""

from lightning.pytorch.utilities.types import OptimizerLRScheduler

from plantlit import Geometry, Input, Method, Network, Range, Space
from plantlit_plugins.methods.keras import generator_augmentation, rmsprop
from plantlit_plugins.methods.small_cnn.network import SmallCnnNetwork


class SmallCnn(Method):
    epochs, least_steps, most_epochs = 40, 3000, 200
    description = (
        "A small convolutional network with two dense layers was trained (Cotton image classification in southern "
        "Xinjiang with a small convolutional network, 2023, article 2096-9902(2023)08-0017-07)."
    )

    def __init__(
        self,
        depth: int = 4,
        dropout: float = 0.2,
        learning_rate: float = 1e-3,
        steps_per_epoch: int | None = None,
        centre: float | None = 2400 / 2448,
        batch_norm: bool = True,
        anneal: bool = True,
    ) -> None:
        """A CNN of a million parameters, trained from random weights.

        Args:
            depth: The number of convolution blocks. Past five, they are padded.
            dropout: Before the dense layers.
            learning_rate: Of RMSprop.
            steps_per_epoch: However many photos there are, as the paper's 417. By default, one pass over them.
            centre: Keep a central square of this share of the short side; null for the whole frame.
            batch_norm: Normalise after each pooling.
            anneal: Raise the learning rate over the first tenth of the fit, and then lower it to nothing.
        """
        super().__init__(Input(Geometry(150, centre), generator_augmentation(), steps_per_epoch=steps_per_epoch))
        self.depth, self.dropout, self.learning_rate = depth, dropout, learning_rate
        self.batch_norm, self.anneal = batch_norm, anneal

    def build_network(self, classes: int, size: int) -> Network:
        return SmallCnnNetwork(classes, size, self.depth, self.dropout, self.batch_norm)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = rmsprop([{"params": self.trainable_parameters(), "lr": self.learning_rate}])
        return self.cosine_schedule(optimizer, warm_up=0.1) if self.anneal else optimizer

    def search_space(self) -> Space:
        return {"learning_rate": Range(1e-5, 5e-3, log=True), "dropout": Range(0.0, 0.7)}
