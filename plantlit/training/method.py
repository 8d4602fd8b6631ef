"""The base of every method."""

import inspect
import json
import math
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, Self

import numpy as np
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from plantlit.errors import PlantlitError
from plantlit.features.backbone import Backbone
from plantlit.features.network import Network
from plantlit.heads.trees import Boosted
from plantlit.inference.model import Head
from plantlit.tasks.kinds import restored
from plantlit.tasks.task import Task
from plantlit.training import norms
from plantlit.training.batches import Batch
from plantlit.training.datamodule import DataModule
from plantlit.training.held_out import KernelFit
from plantlit.training.input import Input
from plantlit.training.judged import Judged
from plantlit.training.space import Search, Space
from plantlit.training.stopping import step_limit

_CHECK_EVERY = 50
_TRAINING_SAMPLE = 512


class Method(Judged):
    """A way to train a network. After a fit, it holds the weights that did best on validation.

    A subclass passes its `Input` to this constructor, and defines `build_network`.
    """

    description: str = ""
    """For the report's paragraph on methods: what the network and its head are, and where that is published."""
    epochs: int = 10
    """Used unless the trainer sets `max_epochs`. With 0, `initialise` does all the fitting, and no step is taken."""
    least_steps: int = 0
    most_epochs: int = 0
    """A small set gets more than `epochs`, up to this many, until it has had `least_steps`."""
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
    any_task: bool | None = None
    """Whether it can learn several labels and grades. By default, if only `cross_entropy` reads its targets."""

    def __init__(self, input: Input | None = None) -> None:
        super().__init__()
        self.save_hyperparameters(ignore="input", logger=False)
        self.input = input or Input()
        self.boosted: Boosted | None = None
        self.kernel_fit: KernelFit | None = None
        self.epochs_done = 0
        self._initialised = False
        self._weights: Tensor
        self._step_offset = 0
        self._recent: deque[Tensor] = deque(maxlen=norms.BATCHES)

    @property
    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments by name, defaults included."""
        own = inspect.signature(type(self)).parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in own.values())
        return {name: value for name, value in self.hparams_initial.items() if takes_any or name in own}

    def rebuilt(self, **changes: Any) -> Self:
        """A new, untrained method of the same class and arguments, but for `changes`."""
        return type(self)(**self.arguments | changes)

    def build_network(self, classes: int, size: int) -> Network:
        """The network, for this side of the input. `classes` is how many logits it must give."""
        raise NotImplementedError

    def epochs_for(self, steps: int) -> int:
        """How long a fit trains unless told, where an epoch has so many steps."""
        return max(self.epochs, min(self.most_epochs, math.ceil(self.least_steps / steps)))

    def initialise(self, data: DataModule) -> None:
        """Called once the network is built, before training."""

    def loss(self, inputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The training loss of a batch, and its logits."""
        logits = self(inputs)
        return self.cross_entropy(logits, labels), logits

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return torch.optim.AdamW(self.trainable_parameters(), self.learning_rate) if self.epochs else None

    def configure_callbacks(self) -> Sequence[Callback]:
        if self.patience is None:
            return []
        # Lightning drops a user's callback of the same class, so those are handed back.
        stoppers = self.trainer.early_stopping_callbacks
        # A logged score would be rounded to single precision, which loses its tie-break; the best epoch's number isn't.
        ours = EarlyStopping("best_epoch", patience=self.patience, mode="max", check_on_train_epoch_end=False)
        return [ours, *(stopper for stopper in stoppers if stopper.monitor != ours.monitor)]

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
        return (self.task.losses(logits.float(), labels, self.label_smoothing) * self.weights_of(labels)).mean()

    def weights_of(self, labels: Tensor) -> Tensor:
        return (self.task.members(labels) * self._weights.to(labels.device)).sum(1)

    def trainable_parameters(self) -> list[torch.nn.Parameter]:
        return [weight for weight in self.parameters() if weight.requires_grad]

    @property
    def total_steps(self) -> int:
        """The number of optimiser steps in the whole fit, for a schedule."""
        epochs, limit = self.trainer.max_epochs or -1, step_limit(self.trainer)
        if epochs < 0:
            return limit or self._epoch_steps * self.epochs
        return min(self._epoch_steps * epochs, limit) if limit else self._epoch_steps * epochs

    @property
    def may_fuse(self) -> bool:
        """For an optimiser's `fused`: under mixed precision, Lightning can't clip a fused one's gradients."""
        return not self.trainer.gradient_clip_val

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
        steps, limit = self.data.feed.training_draws().steps, self.trainer.limit_train_batches
        steps = min(steps, limit) if isinstance(limit, int) else max(1, int(steps * limit))
        return math.ceil(steps / self.trainer.accumulate_grad_batches)

    @property
    def data(self) -> DataModule:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, DataModule):
            raise PlantlitError("A plantlit method needs a plantlit data module: trainer.fit(method, datamodule=data).")
        return data

    def new_network(self, classes: int, size: int) -> Network:
        network = self.build_network(classes, size).to(memory_format=torch.channels_last)
        for backbone in network.backbones() if self.pretrained or self.input.frozen else ():
            backbone.load_pretrained()
        for backbone in network.backbones() if self.input.frozen else ():
            backbone.requires_grad_(False)
        return network

    def build(self, data: DataModule, to_fit: bool = True) -> Self:
        """Build the network for a data module's task, unless there is one. One from a checkpoint is left as it is."""
        if "network" not in self._modules:
            self.check_task(data.task, data.input.geometry.size)
            self._build_for(data.task, data.input.geometry.size)
        elif self.task != data.task:
            raise PlantlitError(f"This method was built for the classes {self.task.classes}, not {data.task.classes}.")
        elif not to_fit:
            return self
        if not self._initialised:
            self._weights = self.task.balance(data.targets("train")) if self.class_weights else self._weights
            self._load_other_backbones()
            self.initialise(data)
            self._load_other_backbones()
            self._initialised = True
        return self

    def _load_other_backbones(self) -> None:
        """Those that the method holds beside its network, such as a teacher, if they have no weights yet."""
        inside = set(self.network.modules())
        for part in self.modules() if self.pretrained else ():
            if isinstance(part, Backbone) and part not in inside and not part.loaded:
                part.load_pretrained()

    def check_task(self, task: Task, size: int) -> None:
        """Refuse a task that it would mistake for one class's index."""
        if not (task.indexed or self.any_task or (self.any_task is None and self._shares_loss(task, size))):
            raise PlantlitError(
                f"The method {type(self).__name__} learns one label for each photo, not several or a grade; choose "
                "--model probe or --model finetune."
            )

    def _shares_loss(self, task: Task, size: int) -> bool:
        if any(getattr(type(self), hook) is not getattr(Method, hook) for hook in ("initialise", "training_step")):
            return False
        if type(self).loss is Method.loss:
            return True
        # A loss of its own gets targets that fail at any use, and a `cross_entropy` that doesn't use them.
        trial: Any = self.rebuilt()
        trial.task, trial.network = task, trial.build_network(task.width, size)
        trial.cross_entropy = lambda logits, labels: logits.mean()
        pixels = torch.zeros(2, 3, size, size, dtype=torch.uint8)
        try:
            trial.loss(trial.network.embed(pixels) if self.input.frozen else pixels, None)
        except (TypeError, AttributeError, RuntimeError):
            return False
        return True

    def _build_for(self, task: Task, size: int) -> None:
        self.task, self._size, self.network = task, size, self.new_network(task.width, size)
        self.register_buffer("_weights", torch.ones(1), persistent=False)

    def add_head(self, boosted: Boosted) -> None:
        """Trees on this method's embeddings, to be saved with it."""
        self.boosted = boosted

    def setup(self, stage: str) -> None:
        self.build(self.data, to_fit=stage == "fit")
        # Validation can't choose an epoch for an update's new photos if it has none of them.
        trained, validated = ({p.source for p in self.data.manifest.part(split)} for split in ("train", "val"))
        self._keeps_last = not trained <= validated

    def on_fit_start(self) -> None:
        if self.device.type == "mps":  # There, batch norm's gradients are wrong in channels-last (pytorch#175189).
            self.to(memory_format=torch.contiguous_format)
        if not self.epochs:
            self._measure()

    @torch.no_grad()
    def _measure(self) -> None:
        """A method that is fitted already is measured once, for the history and the loggers. Training is sampled."""
        self.trainer.should_stop, found = True, dict[str, float]()
        for split, metrics in (("train", self._train), ("val", self._val)):
            batches = self.data.feed.loader(split, 0)  # type: ignore[arg-type]
            most = math.ceil(_TRAINING_SAMPLE / (batches.batch_size or 1)) if split == "train" else None
            for inputs, labels in islice(batches, most):
                self._evaluate(metrics, self.eval()(inputs.to(self.device)), labels.to(self.device))
            found |= self._drained(metrics, split)
        self._record(found)
        for logger in self.loggers:
            logger.log_metrics(self.history[-1], 0)

    def on_train_epoch_start(self) -> None:
        # With dropout seeded by the epoch, a resumed run takes the same steps as one left alone.
        entropy = [self.data.feed.seed, self.current_epoch, self.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))
        self._train.reset()
        self._recent.clear()

    def training_step(self, batch: Batch, index: int) -> Tensor:
        loss, logits = self.loss(*batch)
        self._train["loss"].update(loss.detach())
        self._train["accuracy"].update(self.task.credit(logits.detach(), batch[1]))
        # Looking at the loss at every step would stall a GPU.
        self.log("loss", loss, prog_bar=self.device.type == "cpu")
        if index % _CHECK_EVERY == _CHECK_EVERY - 1:
            self._finite(self._train)
        return loss

    def on_train_batch_end(self, outputs: Any, batch: Batch, index: int) -> None:
        if self.global_step <= norms.LAGGING_STEPS:
            self._recent.append(batch[0])
        if self._at_limit(self.global_step):
            self.trainer.should_stop = True  # Only then does Lightning validate an epoch that is cut short.

    def on_validation_model_eval(self) -> None:
        if self._recent and self.global_step <= norms.LAGGING_STEPS:
            with self.trainer.precision_plugin.forward_context():
                norms.measure_norms(self, self._recent)
        self._recent.clear()
        super().on_validation_model_eval()

    def on_fit_end(self) -> None:
        self.restore_best()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = self._changing()
        # Any others couldn't be opened safely; `load_from_checkpoint` takes them as arguments.
        checkpoint["hyper_parameters"] = {name: value for name, value in self.arguments.items() if _is_plain(value)}
        checkpoint["plantlit"] = {"task": self.task.saved(), "size": self._size}
        if "optimizer_states" in checkpoint:
            best = {} if self.history and self.best_epoch is self.history[-1] else self._best
            stopped = self.trainer.should_stop and not self._at_limit(self.global_step)  # The limit may be raised.
            checkpoint["plantlit"] |= {"history": self.history, "best": best, "stopped": stopped}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = checkpoint.get("plantlit", {})
        if "network" not in self._modules:  # By `load_from_checkpoint`.
            if "task" not in saved:
                raise PlantlitError("This checkpoint is from plantlit 0.1; open its run with `plantlit.load`.")
            self._build_for(restored(saved["task"]), saved["size"])
            self.history = saved.get("history", [])
        elif "history" in saved and self.trainer.state.fn == "fit":
            self.history, self._best = saved["history"], saved["best"] or dict(checkpoint["state_dict"])
            self.epochs_done = checkpoint["epoch"] + 1
            # Lightning's early stopping would train for one more epoch before it stopped again.
            self.trainer.should_stop = saved["stopped"] or self._at_limit(checkpoint["global_step"])
            # With another batch size or other devices, the epochs so far count for another number of steps.
            self._step_offset = self.epochs_done * self._epoch_steps - checkpoint["global_step"]
        state = checkpoint["state_dict"]
        if not self._initialised:  # What `initialise` adds serves only training.
            state = {name: tensor for name, tensor in state.items() if name.startswith("network.")}
        checkpoint["state_dict"] = self.state_dict() | state

    def _at_limit(self, steps: int) -> bool:
        return steps >= (step_limit(self.trainer) or math.inf)


def _is_plain(value: Any) -> bool:
    try:
        return bool(json.dumps(value))
    except TypeError:
        return False
