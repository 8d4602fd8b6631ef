"""One pass of Lightning's Trainer over a method, set up the way a run wants it."""

import copy
import random
import signal
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar, TQDMProgressBar
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins.environments import LightningEnvironment

from plantlit import distributed, registry
from plantlit.errors import PlantlitError
from plantlit.run.devices import alone_under_slurm
from plantlit.run.job import Job, listed
from plantlit.training.boosting import XGBoost
from plantlit.training.checkpoints import LastCheckpoint, SafeCheckpointIO
from plantlit.training.datamodule import DataModule
from plantlit.training.method import Method
from plantlit.training.norms import SharedNorms
from plantlit.training.stopping import StepLimit

_MIXED = {"bf16-true": "bf16-mixed", "16-true": "16-mixed", "64-true": "32-true", "64": "32-true"}
"""A model is calibrated and saved in single precision, so its weights are trained in that."""


def train(
    job: Job, method: Method, data: DataModule, folder: Path | None, extra: Sequence[Callback] | None = None
) -> None:
    """Train, going on from the folder's last checkpoint if there is one.

    Without a folder, nothing is logged or saved. With `extra` callbacks it is a trial: silent, and without trees.
    """
    distributed.TOGETHER.once(lambda: None)  # The long wait for the first rank is here, and not in Lightning's group.
    for seed in (random.seed, np.random.seed, torch.manual_seed):  # `seed_everything` would set the environment too.
        seed(job.seed)
    kept = (
        folder / "checkpoints"
        if folder and method.epochs and job.trainer.get("enable_checkpointing") is not False
        else None
    )
    last = kept / "last.ckpt" if kept and (kept / "last.ckpt").is_file() else None
    arguments = _arguments(job, method, data, folder, extra)
    if kept:
        arguments["callbacks"].append(LastCheckpoint(kept))
    if last and (steps := arguments.pop("max_steps", -1)) > 0:
        arguments["callbacks"].append(StepLimit(steps))
        arguments["max_epochs"] = steps if arguments["max_epochs"] < 0 else arguments["max_epochs"]
    arguments["enable_checkpointing"] = any(isinstance(callback, Checkpoint) for callback in arguments["callbacks"])
    trainer = Trainer(**arguments)
    trainer.fit(method, datamodule=data, ckpt_path=last, weights_only=True)
    if not method.history:
        raise PlantlitError("Training ended before its first validation; raise the trainer's limit on steps or time.")
    if kept:  # The method now holds its best weights.
        trainer.save_checkpoint(kept / "best.ckpt", weights_only=True)


def _arguments(
    job: Job, method: Method, data: DataModule, folder: Path | None, extra: Sequence[Callback] | None
) -> Any:
    arguments = {name: value for name, value in job.trainer.items() if value is not None}
    callbacks = listed(arguments.get("callbacks"))
    if extra is not None or not job.xgboost:
        callbacks = [callback for callback in callbacks if not isinstance(callback, XGBoost)]
    elif not any(isinstance(callback, XGBoost) for callback in callbacks):
        callbacks.append(registry.find("callbacks", "xgboost").load()())
    if folder is None:
        callbacks = copy.deepcopy([one for one in callbacks if not isinstance(one, Checkpoint | ProgressBar)])
        arguments["logger"] = False
    else:
        arguments.setdefault("default_root_dir", folder)
        if arguments.get("logger", True) is True:
            arguments["logger"] = CSVLogger(folder, "logs")
    epochs = method.epochs_for(data.feed.training_draws().steps)
    arguments.setdefault("max_epochs", -1 if arguments.get("max_steps", -1) > 0 else epochs)
    if extra is not None or not method.epochs:
        arguments["enable_progress_bar"] = False
    if not arguments.get("enable_progress_bar", True):
        callbacks = [callback for callback in callbacks if not isinstance(callback, ProgressBar)]
    elif not any(isinstance(callback, ProgressBar) for callback in callbacks):
        callbacks.append(TQDMProgressBar(refresh_rate=20 if data.input.frozen else 1))
    engine, plugins = data.feed.store.engine, listed(arguments.get("plugins"))
    if not distributed.joined():  # Perhaps the first rank of many, now alone.
        devices = [engine.device.index] if engine.device.type == "cuda" else 1
        arguments |= {"accelerator": engine.device.type, "devices": devices, "num_nodes": 1, "strategy": "auto"}
    if not distributed.joined() or alone_under_slurm():
        plugins.append(LightningEnvironment())
    if arguments.pop("sync_batchnorm", False) and distributed.joined() and engine.device.type == "cuda":
        plugins.append(SharedNorms())
    if "precision" not in arguments or engine.device.type == "cpu":  # Half precision without hardware for it crawls.
        arguments["precision"] = "bf16-mixed" if engine.bf16 and not data.input.frozen else "32-true"
    arguments["precision"] = _MIXED.get(str(arguments["precision"]), arguments["precision"])
    return {"num_sanity_val_steps": 0, "enable_model_summary": False, **arguments} | {
        "callbacks": [*callbacks, *(extra or ()), _KeepSigterm()],
        "plugins": [*plugins, SafeCheckpointIO()],
    }


class _KeepSigterm(Callback):
    """Lightning's own handler would end the run with status 0, as if it had succeeded."""

    def setup(self, trainer: Trainer, method: LightningModule, stage: str) -> None:
        self._handler = signal.getsignal(signal.SIGTERM)

    def on_fit_start(self, trainer: Trainer, method: LightningModule) -> None:
        if threading.current_thread() is threading.main_thread() and self._handler is not None:
            signal.signal(signal.SIGTERM, self._handler)
