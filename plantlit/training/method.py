"""The base of every method."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn import functional
from torchmetrics import MeanMetric, MetricCollection

from plantlit.arguments import RemembersArguments
from plantlit.embeddings.backbone import pretrained_backbones
from plantlit.embeddings.network import Network
from plantlit.errors import PlantlitError
from plantlit.inference.model import Head
from plantlit.machine import keep_freed_memory
from plantlit.training import norms
from plantlit.training.batches import PADDING, Batch
from plantlit.training.datamodule import DataModule
from plantlit.training.input import Input
from plantlit.training.space import Search, Space

_CHECK_EVERY = 50


def ranking(accuracy: float, loss: float) -> float:
    """Higher is better: accuracy, with the loss to break ties. A loss that isn't a number counts as the worst."""
    return accuracy - 1e-6 * (loss if loss < 10 else 10.0)


class Method(RemembersArguments, LightningModule):
    """A way to train a network. After a fit, it holds the weights that did best on validation.

    A subclass passes its `Input` to this constructor, and defines `build_network`.
    """

    network: Network
    epochs: int = 10
    """Used unless the trainer sets `max_epochs`."""
    learning_rate: float = 1e-3
    patience: int | None = None
    """Stop after this many epochs with no gain on validation."""
    pretrained: bool = True
    """Whether the network's backbones start from pretrained weights."""
    class_weights: bool = False
    """Weigh the classes by inverse frequency, in the loss and in XGBoost."""
    label_smoothing: float = 0.0
    head: Head | None = None
    """The head that predicts. If None, validation decides."""

    def __init__(self, input: Input | None = None) -> None:
        super().__init__()
        self.input = input or Input()
        self.trees: dict[str, str] = {}
        self.history: list[dict[str, float]] = []
        self._best: dict[str, Tensor] = {}
        self._weights: Tensor
        self._step_offset = 0
        self._recent: deque[Tensor] = deque(maxlen=norms.BATCHES)
        self._train, self._val, self._test = (
            MetricCollection({name: MeanMetric("disable") for name in ("loss", "accuracy")}, compute_groups=False)
            for _ in range(3)
        )

    def build_network(self, classes: int, size: int) -> Network:
        """The network, for this many classes and this side of the input."""
        raise NotImplementedError

    def initialise(self, data: DataModule) -> None:
        """Called once the network is built, before training."""

    def loss(self, inputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The training loss of a batch, and its logits."""
        logits = self(inputs)
        return self.cross_entropy(logits, labels), logits

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return torch.optim.AdamW(self.trainable_parameters(), self.learning_rate)

    def search_space(self) -> Space:
        """The constructor's arguments that `plantlit tune` varies."""
        return {}

    def searches(self) -> Sequence[Search]:
        """The searches that `plantlit tune` runs. An ensemble has one for each member."""
        return [Search("all", self.search_space())]

    def tuned(self, winners: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        """The constructor's arguments to change, given each search's best settings."""
        return {name: value for winner in winners.values() for name, value in winner.items()}

    def forward(self, inputs: Tensor) -> Tensor:
        """Logits, from what the data module serves."""
        return self.network.classify(inputs) if inputs.ndim == 2 else self.network(inputs)

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The mean over the batch, with the method's class weights and label smoothing."""
        losses = functional.cross_entropy(
            logits.float(), labels, reduction="none", label_smoothing=self.label_smoothing
        )
        return (losses * self._weights[labels]).mean()

    def weights_of(self, labels: Tensor) -> Tensor:
        return self._weights.cpu()[labels]

    def trainable_parameters(self) -> list[torch.nn.Parameter]:
        return [weight for weight in self.parameters() if weight.requires_grad]

    @property
    def total_steps(self) -> int:
        """The number of optimiser steps in the whole fit, for a schedule."""
        trainer = self.trainer
        if trainer.max_epochs and trainer.max_epochs > 0:
            total = self._epoch_steps * trainer.max_epochs
            return min(total, trainer.max_steps) if trainer.max_steps > 0 else total
        return trainer.max_steps if trainer.max_steps > 0 else self._epoch_steps * self.epochs

    def cosine_schedule(self, optimizer: torch.optim.Optimizer, warm_up: float = 0.0) -> OptimizerLRScheduler:
        """For `configure_optimizers`: the rates rise for the share `warm_up` of the fit, and then fall to nothing."""
        total = self.total_steps

        def factor(step: int) -> float:
            done = min(1.0, (step + self._step_offset) / total)
            if done < warm_up:
                return 1 - 0.96 * math.cos(math.pi / 2 * done / warm_up) ** 2
            return math.cos(math.pi / 2 * (done - warm_up) / (1 - warm_up)) ** 2

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    @property
    def _epoch_steps(self) -> int:
        steps, limit = self.data.training_draws().steps, self.trainer.limit_train_batches
        steps = min(steps, limit) if isinstance(limit, int) else max(1, int(steps * limit))
        return math.ceil(steps / self.trainer.accumulate_grad_batches)

    @property
    def data(self) -> DataModule:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, DataModule):
            raise PlantlitError("A plantlit method needs a plantlit data module: trainer.fit(method, datamodule=data).")
        return data

    @property
    def best_epoch(self) -> Mapping[str, float]:
        return max(self.history, key=lambda epoch: epoch["val_score"])

    def new_network(self, classes: int, size: int) -> Network:
        with pretrained_backbones(self.pretrained):
            return self.build_network(classes, size)

    def build(self, data: DataModule) -> Self:
        """Build the network for a data module's classes, unless there is one."""
        if "network" not in self._modules:
            keep_freed_memory()
            self.network = self.new_network(len(data.classes), data.input.geometry.size)
            self.network.to(memory_format=torch.channels_last)
            for backbone in self.network.backbones() if self.input.frozen else ():
                backbone.requires_grad_(False)
            counts = data.targets("train").bincount(minlength=len(data.classes))
            weights = counts.sum() / (counts.clamp(min=1) * (counts > 0).sum())
            self.register_buffer("_weights", weights if self.class_weights else torch.ones(len(counts)), False)
            self.classes = list(data.classes)
            self.initialise(data)
        elif self.classes != data.classes:
            raise PlantlitError(f"This method was built for the classes {self.classes}, not {data.classes}.")
        return self

    def restore_best(self) -> None:
        self.load_state_dict(self._best, strict=False)

    def setup(self, stage: str) -> None:
        self.build(self.data)

    def on_train_epoch_start(self) -> None:
        # With dropout seeded by the epoch, a resumed run takes the same steps as one left alone.
        entropy = [self.data.run_seed, self.current_epoch, self.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))
        self._train.reset()
        self._recent.clear()

    def training_step(self, batch: Batch, index: int) -> Tensor:
        loss, logits = self.loss(*batch)
        self._train["loss"].update(loss.detach())
        self._train["accuracy"].update((logits.argmax(1) == batch[1]).float())
        # Looking at the loss at every step would stall a GPU.
        self.log("loss", loss, prog_bar=self.device.type == "cpu")
        if index % _CHECK_EVERY == _CHECK_EVERY - 1:
            self._finite(self._train)
        return loss

    def on_train_batch_end(self, outputs: Any, batch: Batch, index: int) -> None:
        if self.global_step <= norms.LAGGING_STEPS:
            self._recent.append(batch[0])
        if 0 < self.trainer.max_steps <= self.global_step:
            self.trainer.should_stop = True  # Only then does Lightning validate an epoch that is cut short.

    def on_validation_model_eval(self) -> None:
        if self._recent and self.global_step <= norms.LAGGING_STEPS:
            with self.trainer.precision_plugin.forward_context():
                norms.measure_norms(self, self._recent)
        self._recent.clear()
        super().on_validation_model_eval()

    def validation_step(self, batch: Batch, index: int) -> None:
        self._evaluate(self._val, self(batch[0]), batch[1])

    def test_step(self, batch: Batch, index: int) -> None:
        self._evaluate(self._test, self(batch[0]), batch[1])

    def predict_step(self, batch: Batch, index: int) -> Tensor:
        return self(batch[0])[batch[1] != PADDING].float().softmax(1)  # type: ignore[no-any-return]

    def validation_score(self, accuracy: float, loss: float) -> float:
        """What the best epoch is chosen by."""
        return ranking(accuracy, loss)

    def on_validation_epoch_end(self) -> None:
        found = {f"val_{name}": value for name, value in self._finite(self._val).items()}
        self._val.reset()
        if self.trainer.sanity_checking:
            return
        fitting = self.trainer.state.fn == "fit"
        if fitting:
            found |= {f"train_{name}": value for name, value in self._finite(self._train).items()}
            found["val_score"] = self.validation_score(found["val_accuracy"], found["val_loss"])
        for name, value in found.items():
            self.log(name, value, prog_bar=name == "val_accuracy")
        if fitting:
            self.history.append({"epoch": self.current_epoch + 1, **found})
            if self.best_epoch is self.history[-1]:
                self._best = {name: tensor.to("cpu", copy=True) for name, tensor in self._changing().items()}
            self._stop_if_out_of_patience()

    def on_test_epoch_end(self) -> None:
        self.log_dict({f"test_{name}": value for name, value in self._finite(self._test).items()})
        self._test.reset()

    def on_fit_end(self) -> None:
        self.restore_best()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = self._changing()
        if "optimizer_states" in checkpoint:
            best = {} if self.history and self.best_epoch is self.history[-1] else self._best
            at_limit = 0 < self.trainer.max_steps <= self.global_step  # A resumed run may have a higher one.
            stopped = self.trainer.should_stop and not at_limit
            checkpoint["plantlit"] = {"history": self.history, "best": best, "stopped": stopped}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if saved := checkpoint.get("plantlit"):
            self.history, self._best = saved["history"], saved["best"] or dict(checkpoint["state_dict"])
            self.trainer.should_stop = saved["stopped"]
            # With another batch size or other devices, the epochs so far count for another number of steps.
            self._step_offset = (checkpoint["epoch"] + 1) * self._epoch_steps - checkpoint["global_step"]
        checkpoint["state_dict"] = self.state_dict() | checkpoint["state_dict"]

    def _changing(self) -> dict[str, Tensor]:
        """The state, without frozen backbones: they would make each checkpoint large and slow."""
        frozen = self.network.backbones() if self.input.frozen else []
        prefixes = tuple(f"{name}." for name, module in self.named_modules() if module in frozen)
        return {name: tensor for name, tensor in self.state_dict().items() if not name.startswith(prefixes)}

    def _stop_if_out_of_patience(self) -> None:
        if self.patience is not None and self.history[-1]["epoch"] - self.best_epoch["epoch"] >= self.patience:
            self.trainer.should_stop = True

    @staticmethod
    def _evaluate(metrics: MetricCollection, logits: Tensor, labels: Tensor) -> None:
        logits, labels = logits[labels != PADDING], labels[labels != PADDING]
        metrics["loss"].update(functional.cross_entropy(logits.float(), labels, reduction="none"))
        metrics["accuracy"].update((logits.argmax(1) == labels).float())

    def _finite(self, metrics: MetricCollection) -> dict[str, float]:
        found = {name: float(value) for name, value in metrics.compute().items()}
        if not math.isfinite(found["loss"]):
            raise PlantlitError(
                f"The loss stopped being finite in epoch {self.current_epoch + 1}; lower the learning rate."
            )
        return found
