"""All that a fit is asked to do."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import torch

from plantlit import registry
from plantlit.data.photos.augment import Augmenter
from plantlit.data.prepare import check_classes
from plantlit.errors import PlantlitError
from plantlit.evaluation.calibration import Caution
from plantlit.features.engine import Engine
from plantlit.features.network import Network
from plantlit.features.store import EmbeddingStore
from plantlit.features.weights import Uninitialised
from plantlit.run.update import Update
from plantlit.tasks.kinds import task_of
from plantlit.training.boosting import XGBoost
from plantlit.training.datamodule import DataModule
from plantlit.training.method import Method


def listed(value: Any) -> list[Any]:
    """A Trainer's callbacks, or plugins."""
    return list(value) if isinstance(value, list) else [value] if value else []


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
    caution: Caution
    refit: bool
    update: Update | None = None

    @property
    def photos(self) -> DataModule | Update:
        """What lists them, and divides them."""
        return self.update or self.data

    @property
    def name(self) -> str:
        return f"{registry.name_of('datamodules', type(self.data))}-{registry.name_of('methods', type(self.method))}"

    def store_on(self, device: torch.device) -> EmbeddingStore:
        full = str(self.trainer.get("precision")).startswith(("32", "64"))
        return EmbeddingStore(self.data.root, Engine.on(device, allow_bf16=not full, allow_int8=not full))

    def check(self) -> type[Network]:
        """Find what can be found wrong before any photo is read. Returns the class of the method's network."""
        data = self.data
        if not 0 <= self.seed < 2**32:
            raise PlantlitError(f"--seed_everything must be from 0 to {2**32 - 1}, not {self.seed}.")
        if isinstance(self.folds, int) and self.folds < 2:
            raise PlantlitError(f"--folds must be at least 2, or `group`, not {self.folds}.")
        for name in ("max_epochs", "max_steps", "limit_val_batches", "limit_train_batches"):
            if self.trainer.get(name) == 0 and self.method.epochs:
                raise PlantlitError(
                    f"--trainer.{name} can't be 0: the weights are chosen on validation, after training."
                )
        check_classes(self.photos.listing)
        given = [callback for callback in listed(self.trainer.get("callbacks")) if isinstance(callback, XGBoost)]
        # It takes half a second, and on Linux with its own settings it has nothing to fail on.
        for callback in (given or [XGBoost()] * (sys.platform != "linux")) * self.xgboost:
            callback.head.check()
        wanted = data.overridden(self.method.input)
        Augmenter(wanted.augmentation, wanted.geometry.size)
        if not self.method.learning_rate > 0:
            raise PlantlitError(f"The learning rate must be above 0, not {self.method.learning_rate}.")
        size, task = wanted.geometry.size, task_of(self.photos.listing)
        pixels = (torch.arange(3 * size * size) % 251).byte().view(1, 3, size, size)
        try:
            with Uninitialised():
                self.method.check_task(task, size)
                network = self.method.new_network(task.width, size).eval()
            with torch.no_grad():
                network.classify(embedding := network.embed(pixels))
        except (ValueError, RuntimeError, AssertionError, LookupError, AttributeError, TypeError) as error:
            raise PlantlitError(
                f"The method's network doesn't work with these settings at {size} pixels ({type(error).__name__}: "
                f"{' '.join(str(error).split())}); check them, and --data.image_size."
            ) from error
        if wanted.frozen:
            with torch.no_grad():
                frozen = torch.cat([part(pixels) for part in wanted.features.parts_of(network)], 1)
            if frozen.shape != embedding.shape or not torch.allclose(frozen, embedding.float(), 1e-3, 1e-4):
                raise PlantlitError(
                    "The method's network must embed as its input's frozen backbones do, side by side and in that "
                    "order: it is trained on their embeddings, and predicts from its own."
                )
        return type(network)
