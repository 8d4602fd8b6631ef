"""All that a fit is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import torch

from plantlit.data.augment import Augmenter
from plantlit.data.prepare import check_classes
from plantlit.embeddings.network import Network
from plantlit.errors import PlantlitError
from plantlit.training.datamodule import DataModule
from plantlit.training.method import Method


@dataclass(frozen=True)
class Job:
    data: DataModule
    method: Method
    trainer: Mapping[str, Any]
    """The arguments of Lightning's Trainer."""
    config: Mapping[str, Any]
    """What `config.yaml` will hold."""
    seed: int
    xgboost: bool
    folds: int | Literal["group"] | None
    max_error: float

    def check(self) -> type[Network]:
        """Find what can be found wrong before any photo is read. Returns the class of the method's network."""
        data = self.data
        if not 0 < self.max_error < 1:
            raise PlantlitError(f"--max_error must be between 0 and 1, as in 0.01, not {self.max_error}.")
        if not 0 <= self.seed < 2**32:
            raise PlantlitError(f"--seed_everything must be from 0 to {2**32 - 1}, not {self.seed}.")
        if isinstance(self.folds, int) and self.folds < 2:
            raise PlantlitError(f"--folds must be at least 2, or `group`, not {self.folds}.")
        for name in ("max_epochs", "max_steps", "limit_val_batches", "limit_train_batches"):
            if self.trainer.get(name) == 0:
                raise PlantlitError(
                    f"--trainer.{name} can't be 0: the weights are chosen on validation, after training."
                )
        check_classes(data.listing, data.root)
        data.serve(self.method.input)
        Augmenter(data.input.augmentation, data.input.geometry.size)
        if not self.method.learning_rate > 0:
            raise PlantlitError(f"The learning rate must be above 0, not {self.method.learning_rate}.")
        size = data.input.geometry.size
        try:
            network = self.method.new_network(len(data.listing.classes), size).eval()
            with torch.no_grad():
                network(torch.zeros(1, 3, size, size, dtype=torch.uint8))
        except (ValueError, RuntimeError, AssertionError, IndexError) as error:
            raise PlantlitError(
                f"The method's network doesn't work with these settings at {size} pixels ({type(error).__name__}: "
                f"{' '.join(str(error).split())}); check them, and --data.image_size."
            ) from error
        return type(network)
