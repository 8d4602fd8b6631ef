"""One pass of Lightning's Trainer over a method, set up the way a run wants it."""

import copy
import logging
import signal
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer, seed_everything
from lightning.pytorch.callbacks import Checkpoint, ProgressBar, TQDMProgressBar
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins.environments import LightningEnvironment

from plantlit import ranks, registry
from plantlit.embeddings.store import EmbeddingStore
from plantlit.errors import PlantlitError
from plantlit.machine import has_bf16
from plantlit.run.job import Job
from plantlit.training.boosting import XGBoost
from plantlit.training.checkpoints import BestAndLast, SafeCheckpointIO
from plantlit.training.datamodule import DataModule
from plantlit.training.method import Method

# Lightning's advice on things that plantlit has already settled.
_SETTLED = (
    ".*does not have many workers",
    ".*smaller than the logging interval",
    ".*in eval mode at the start of training",
    ".*sync_dist=True",
    ".*LeafSpec",
    ".*Grad strides do not match",
    ".*GPU available but not used",
)


def use_device(job: Job, device: torch.device) -> None:
    """Have the job's photos embedded on this device."""
    full = str(job.trainer.get("precision")).startswith(("32", "64"))
    job.data.store = EmbeddingStore(job.data.root, device, has_bf16(device) and not full)


def train(
    job: Job, method: Method, data: DataModule, folder: Path | None, extra: Sequence[Callback] | None = None
) -> None:
    """Train, going on from the folder's last checkpoint if there is one.

    Without a folder, nothing is logged or saved. With `extra` callbacks it is a trial: silent, and without trees.
    """
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    for message in _SETTLED:
        warnings.filterwarnings("ignore", message)
    seed_everything(job.seed, verbose=False)
    trainer = Trainer(**_arguments(job, method, data, folder, extra))
    last = folder / "checkpoints" / "last.ckpt" if folder else None
    trainer.fit(method, datamodule=data, ckpt_path=last if last and last.is_file() else None, weights_only=True)
    if not method.history:
        raise PlantlitError("Training ended before its first validation; raise the trainer's limit on steps or time.")


def _arguments(
    job: Job, method: Method, data: DataModule, folder: Path | None, extra: Sequence[Callback] | None
) -> Any:
    arguments = {name: value for name, value in job.trainer.items() if value is not None}
    callbacks = copy.deepcopy(_listed(arguments.get("callbacks")))
    if extra is not None or not job.xgboost:
        callbacks = [callback for callback in callbacks if not isinstance(callback, XGBoost)]
    elif not any(isinstance(callback, XGBoost) for callback in callbacks):
        callbacks.append(registry.find("callbacks", "xgboost").load()())
    if folder is None:
        callbacks = [callback for callback in callbacks if not isinstance(callback, Checkpoint | ProgressBar)]
        arguments |= {"logger": False, "enable_checkpointing": False}
    else:
        arguments.setdefault("default_root_dir", folder)
        if arguments.get("logger", True) is True:
            arguments["logger"] = CSVLogger(folder, "logs")
        if arguments.get("enable_checkpointing", True):
            callbacks.append(BestAndLast(folder / "checkpoints"))
    if "max_steps" not in arguments or arguments["max_steps"] < 0:
        arguments.setdefault("max_epochs", method.epochs)
    arguments.setdefault("max_epochs", -1)
    if extra is not None or method.epochs == 1:
        arguments["enable_progress_bar"] = False
    shown = arguments.get("enable_progress_bar", True)
    if not shown:
        callbacks = [callback for callback in callbacks if not isinstance(callback, ProgressBar)]
    elif not any(isinstance(callback, ProgressBar) for callback in callbacks):
        callbacks.append(TQDMProgressBar(refresh_rate=20 if data.input.frozen else 1))
    device, plugins = data.store.device, _listed(arguments.get("plugins"))
    if not ranks.joined():  # Perhaps the first rank of many, now alone.
        devices = [device.index] if device.type == "cuda" else 1
        arguments |= {"accelerator": device.type, "devices": devices, "num_nodes": 1, "strategy": "auto"}
        plugins.append(LightningEnvironment())
    if "precision" not in arguments or device.type == "cpu":  # On a CPU, half precision without hardware for it crawls.
        arguments["precision"] = "bf16-mixed" if data.store.bf16 and not data.input.frozen else "32-true"
    return {"num_sanity_val_steps": 0, "enable_model_summary": False, **arguments} | {
        "callbacks": [*callbacks, *(extra or ()), _KeepSigterm()],
        "plugins": [*plugins, SafeCheckpointIO()],
    }


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list) else [value] if value else []


class _KeepSigterm(Callback):
    """Lightning's own handler would end the run with status 0, as if it had succeeded."""

    def setup(self, trainer: Trainer, method: LightningModule, stage: str) -> None:
        self._handler = signal.getsignal(signal.SIGTERM)

    def on_fit_start(self, trainer: Trainer, method: LightningModule) -> None:
        signal.signal(signal.SIGTERM, self._handler)
