"""Predicting from photo files."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from plantlit.data.decode import UnreadableError
from plantlit.data.geometry import Pixels
from plantlit.data.sources.listing import may_be_photo, walk
from plantlit.embeddings.forward import Embeddings, Forward
from plantlit.embeddings.network import Network
from plantlit.errors import PlantlitError
from plantlit.inference.model import STATUSES, Model, Status
from plantlit.inference.saved import load_model
from plantlit.machine import best_device, has_bf16
from plantlit.ranks import chunks, shared_out

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_JUDGED_AT_ONCE = 64
_MANY_UNFAMILIAR = 0.1


@dataclass(frozen=True)
class Prediction:
    """`label` is the best guess whatever the status. An unreadable photo has none, and `reason` says why."""

    path: str
    label: str | None
    confidence: float | None
    status: Status
    probabilities: dict[str, float]
    reason: str = ""

    def row(self, classes: Sequence[str]) -> list[object]:
        numbers = [self.confidence, *(self.probabilities.get(name) for name in classes)]
        confidence, *shares = (None if number is None else round(number, 6) for number in numbers)
        return [self.path, self.label, confidence, self.status, *shares]


def columns(classes: Sequence[str]) -> list[str]:
    return ["path", "label", "confidence", "status", *(f"p_{name}" for name in classes)]


def predictions(model: Model, paths: Sequence[str], embeddings: Embeddings) -> list[Prediction]:
    classes, found = model.card.classes, list[Prediction]()
    for start in range(0, len(paths), 1024):
        with torch.no_grad():
            block = torch.from_numpy(embeddings[start : start + 1024]).to(model.familiarity.centre.device).float()
            probabilities, statuses = model.judge(block)
        for path, row, status in zip(paths[start:], probabilities.tolist(), statuses.tolist(), strict=False):
            best = row.index(max(row))
            found.append(
                Prediction(path, classes[best], row[best], STATUSES[status], dict(zip(classes, row, strict=True)))
            )
    return found


def unfamiliar_warning(unfamiliar: int, total: int) -> str | None:
    if unfamiliar <= _MANY_UNFAMILIAR * total:
        return None
    return (
        f"{unfamiliar} of {total} photos are unfamiliar: they are unlike those that the model learnt from (another "
        "crop, setting or camera), so don't rely on their labels."
    )


def photo_files(paths: Paths) -> Iterator[Path]:
    """The files given, and all that may be a photo below the folders given. All must exist."""
    given = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    for path in given:
        if not path.exists():
            raise PlantlitError(f"There is no photo or folder at {path}.")
        if path.is_dir() and not any(map(may_be_photo, walk(path))):
            raise PlantlitError(f"There are no photos in {path}.")
    return (file for path in given for file in (filter(may_be_photo, walk(path)) if path.is_dir() else [path]))


class Predictor:
    def __init__(self, model: Model, device: torch.device | None = None) -> None:
        device = device or best_device()
        self.model = model.to(device)
        self.classes = list(model.card.classes)
        self.forward = Forward(model.network.embedders(), device, model.card.allow_bf16 and has_bf16(device))

    def predict(self, paths: Paths) -> list[Prediction]:
        """One prediction for each file, and for each photo below each folder, in order."""
        return list(self.stream(paths))

    def stream(self, paths: Paths) -> Iterator[Prediction]:
        """As `predict`, in constant memory."""
        return self._predict(photo_files(paths))

    def stream_on_all_ranks(self, paths: Paths) -> Iterator[Prediction]:
        return shared_out(self._predict, photo_files(paths))

    def _predict(self, files: Iterable[Path]) -> Iterator[Prediction]:
        reasons: dict[Path, str] = {}

        def load(file: Path) -> Pixels | None:
            try:
                return self.model.card.geometry.read(file)
            except UnreadableError as error:
                reasons[file] = error.reason
                return None

        for batch in chunks(self.forward(files, load), _JUDGED_AT_ONCE):
            read = [(str(file), row) for file, row in batch if row is not None]
            judged = iter(predictions(self.model, [path for path, _ in read], np.array([row for _, row in read])))
            for file, row in batch:
                yield (
                    Prediction(str(file), None, None, "unreadable", {}, reasons[file]) if row is None else next(judged)
                )


def load(run: str | Path, device: str | None = None, network: type[Network] | None = None) -> Predictor:
    """Open a run folder, or its `model/` alone. `network` is needed only for a method that isn't registered."""
    return Predictor(load_model(run, network), torch.device(device) if device else None)
