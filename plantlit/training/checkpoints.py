"""Checkpoints that are whole or absent, and that can't run code."""

import pickle
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from plantlit.errors import PlantlitError
from plantlit.files import atomic
from plantlit.training.method import Method


class SafeCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if "://" in str(path):
            return super().save_checkpoint(checkpoint, path, storage_options)
        with atomic(Path(path)) as scratch, scratch.open("wb") as out:
            try:
                torch.save(checkpoint, out)
            except RuntimeError as error:  # How torch passes on a full disk.
                raise error.__context__ if isinstance(error.__context__, OSError) else error from None

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        checkpoint = read_checkpoint(Path(path))
        if loop := checkpoint.get("loops", {}).get("fit_loop"):
            _close_epoch(loop)
        return checkpoint


def _close_epoch(loop: dict[str, Any]) -> None:
    """Under a step limit, Lightning would re-enter the epoch that has just ended, and count it twice."""
    epochs, batches = loop["epoch_progress"], loop["epoch_loop.batch_progress"]
    if epochs["total"]["processed"] == epochs["total"]["started"]:
        for counts in epochs["total"], epochs["current"]:
            counts["completed"] = counts["processed"]
        batches.update(current=dict.fromkeys(batches["current"], 0), is_last_batch=False)


def read_checkpoint(file: Path) -> dict[str, Any]:
    try:
        checkpoint = torch.load(file, map_location="cpu", weights_only=True)
        if not {"_instantiator", "_class_path"}.isdisjoint(checkpoint.get("hyper_parameters", ())):
            raise pickle.UnpicklingError
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, IndexError, KeyError) as error:
        raise PlantlitError(
            f"The checkpoint {file} is damaged, or holds more than weights and could run code, so it wasn't opened; "
            "delete it to train from the start."
        ) from error
    return checkpoint  # type: ignore[no-any-return]


class BestAndLast(Checkpoint):
    """Lightning's own callback refreshes `last.ckpt` only along with a new best, which would lose epochs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def on_train_epoch_end(self, trainer: Trainer, method: LightningModule) -> None:
        assert isinstance(method, Method)
        if method.history and method.best_epoch["epoch"] == trainer.current_epoch + 1:
            trainer.save_checkpoint(self.folder / "best.ckpt", weights_only=True)
        trainer.save_checkpoint(self.folder / "last.ckpt", weights_only=False)
