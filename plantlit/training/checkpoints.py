"""Checkpoints that are whole or absent, and that can't run code."""

import pickle
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from plantlit.errors import PlantlitError
from plantlit.files import atomic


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
        return read_checkpoint(Path(path))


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


class LastCheckpoint(ModelCheckpoint):
    """`last.ckpt`, after every epoch. It has a name of its own so that its state can lie beside that of a user's."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "last", save_on_train_epoch_end=True, enable_version_counter=False)
