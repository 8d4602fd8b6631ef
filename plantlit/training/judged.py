"""The side of a method that measures each epoch, and keeps the weights that did best."""

import math
from collections.abc import Mapping

from lightning.pytorch import LightningModule
from torch import Tensor
from torchmetrics import MeanMetric, MetricCollection

from plantlit.errors import PlantlitError
from plantlit.features.network import Network
from plantlit.tasks.task import Task
from plantlit.training.batches import Batch, unpadded
from plantlit.training.input import Input


def ranking(accuracy: float, loss: float) -> float:
    """Higher is better: accuracy, with the loss to break ties. A loss that isn't a number counts as the worst."""
    return accuracy - 1e-6 * (loss if loss < 10 else 10.0)


class Judged(LightningModule):
    network: Network
    task: Task
    input: Input

    def __init__(self) -> None:
        super().__init__()
        self.history: list[dict[str, float]] = []
        self._keeps_last = False
        self._best: dict[str, Tensor] = {}
        self._train, self._val, self._test = (
            MetricCollection({name: MeanMetric("disable") for name in ("loss", "accuracy")}, compute_groups=False)
            for _ in range(3)
        )

    @property
    def best_epoch(self) -> Mapping[str, float]:
        return self.history[-1] if self._keeps_last else max(self.history, key=lambda epoch: epoch["val_score"])

    def validation_score(self, accuracy: float, loss: float) -> float:
        """What the best epoch is chosen by."""
        return ranking(accuracy, loss)

    def restore_best(self) -> None:
        self.load_state_dict(self._best, strict=False)

    def validation_step(self, batch: Batch, index: int) -> None:
        self._evaluate(self._val, self(batch[0]), batch[1])

    def test_step(self, batch: Batch, index: int) -> None:
        self._evaluate(self._test, self(batch[0]), batch[1])

    def predict_step(self, batch: Batch, index: int) -> Tensor:
        return self.task.link(unpadded(self(batch[0]), batch[1])[0].float())

    def on_validation_epoch_end(self) -> None:
        found = self._drained(self._val, "val")
        if self.trainer.sanity_checking:
            return
        if self.trainer.state.fn == "fit":
            found |= {f"train_{name}": value for name, value in self._finite(self._train).items()}
            self._record(found)
            found |= {"val_score": self.history[-1]["val_score"], "best_epoch": float(self.best_epoch["epoch"])}
        for name, value in found.items():
            self.log(name, value, prog_bar=name == "val_accuracy")

    def on_test_epoch_end(self) -> None:
        self.log_dict(self._drained(self._test, "test"))

    def _changing(self) -> dict[str, Tensor]:
        """The state, without frozen backbones: they would make each checkpoint large and slow."""
        frozen = self.network.backbones() if self.input.frozen else []
        prefixes = tuple(f"{name}." for name, module in self.named_modules() if module in frozen)
        return {name: tensor for name, tensor in self.state_dict().items() if not name.startswith(prefixes)}

    def _record(self, found: Mapping[str, float]) -> None:
        score = self.validation_score(found["val_accuracy"], found["val_loss"])
        self.history.append({"epoch": self.current_epoch + 1, **found, "val_score": score})
        if self.best_epoch is self.history[-1]:
            self._best = {name: tensor.to("cpu", copy=True) for name, tensor in self._changing().items()}

    def _evaluate(self, metrics: MetricCollection, logits: Tensor, labels: Tensor) -> None:
        logits, labels = unpadded(logits, labels)
        metrics["loss"].update(self.task.losses(logits.float(), labels))
        metrics["accuracy"].update(self.task.credit(logits, labels))

    def _drained(self, metrics: MetricCollection, split: str) -> dict[str, float]:
        found = {f"{split}_{name}": value for name, value in self._finite(metrics).items()}
        metrics.reset()
        return found

    def _finite(self, metrics: MetricCollection) -> dict[str, float]:
        found = {name: float(value) for name, value in metrics.compute().items()}
        if not math.isfinite(found["loss"]):
            raise PlantlitError(
                f"The loss stopped being finite in epoch {self.current_epoch + 1}; lower the learning rate."
            )
        return found
