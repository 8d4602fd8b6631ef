"""Predicting from photos."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, tee
from typing import TYPE_CHECKING

import numpy as np
import torch

from plantlit.data.photos.decode import Source, UnreadableError
from plantlit.data.photos.geometry import Pixels
from plantlit.features.network import Network
from plantlit.features.rows import Rows, blocks
from plantlit.files import Place
from plantlit.inference.elsewhere import Folders
from plantlit.inference.inputs import Photos, in_lots
from plantlit.inference.model import STATUSES, Model, Status
from plantlit.inference.saved import load_model
from plantlit.machine import ALONE, Workers, chunks
from plantlit.progress import progress
from plantlit.tasks.task import Task

if TYPE_CHECKING:
    import pandas

_JUDGED_AT_ONCE, _PLACED_AT_ONCE = 64, 5000
_MANY_UNFAMILIAR = 0.1

Onlooker = Callable[[str, Pixels], None]
"""Is shown each photo that this process reads, as the model sees it, on any thread."""


@dataclass(frozen=True)
class Prediction:
    """`label` is the best guess whatever the status. An unreadable photo has none, and `reason` says why."""

    path: str
    label: str | None
    confidence: float | None
    status: Status
    probabilities: dict[str, float]
    reason: str = ""
    grade: str | None = None
    """Beside the label."""
    expected_grade: float | None = None
    grade_probabilities: dict[str, float] = field(default_factory=dict)
    far: bool = False
    """Whether it lies further from the learnt photos than nine in ten photos from home do."""
    elsewhere: bool = False
    """Whether its folder as a whole comes from elsewhere. Then it isn't `ok`."""

    def cells(self, task: Task) -> dict[str, object]:
        """By column."""
        found = {name: getattr(self, name) for name in ("path", "label", "confidence", "status")} | task.cells(self)
        return {name: round(cell, 6) if isinstance(cell, float) else cell for name, cell in found.items()}


class Predictions(list[Prediction]):
    def __init__(self, predictions: Iterable[Prediction], task: Task) -> None:
        super().__init__(predictions)
        self._task = task

    def to_dataframe(self) -> "pandas.DataFrame":
        """A row for each photo, in the columns of `plantlit predict` and `reason`."""
        import pandas  # Slow to import.

        rows = [[*prediction.cells(self._task).values(), prediction.reason] for prediction in self]
        return pandas.DataFrame(rows, columns=[*columns(self._task), "reason"])


def columns(task: Task) -> list[str]:
    return list(Prediction("", None, None, "unreadable", {}).cells(task))


def predictions(model: Model, paths: Iterable[str], embeddings: Rows) -> list[Prediction]:
    task, found, names = model.card.task, list[Prediction](), iter(paths)
    for block in blocks(embeddings):
        with torch.no_grad():
            shares, statuses, far = model.judge(block.to(model.device))
        for fields, status, is_far in zip(task.described(shares), statuses.tolist(), far.tolist(), strict=True):
            found.append(Prediction(next(names), status=STATUSES[status], far=is_far, **fields))
    return found


def placed(found: Sequence[Prediction], folders: Folders | None = None) -> list[Prediction]:
    """With no photo `ok` in a folder that comes from elsewhere."""
    away = iter((folders or Folders()).elsewhere([(one.path, one.far) for one in found if one.label is not None]))
    return [
        replace(one, elsewhere=True, status="uncertain" if one.status == "ok" else one.status)
        if one.label is not None and next(away)
        else one
        for one in found
    ]


def elsewhere_warning(away: int, total: int, run: object = "RUN", photos: object = "PHOTOS") -> str | None:
    if not away:
        return None
    run, photos = shlex.quote(str(run)), shlex.quote(str(photos))
    return (
        f"{away} of {total} photos are in folders that come from elsewhere (another farm, season or camera). The model "
        "is often wrong there, and can't tell where, so none of them is `ok`. A few labels teach it the place:\n"
        f"  plantlit label {photos} --run {run} --out new-labels.csv\n"
        f"  plantlit fit --from {run} --data.root {photos} --data.labels new-labels.csv"
    )


def unfamiliar_warning(unfamiliar: int, total: int) -> str | None:
    if unfamiliar <= _MANY_UNFAMILIAR * total:
        return None
    return (
        f"{unfamiliar} of {total} photos are unfamiliar: they are unlike those that the model learnt from (another "
        "crop, setting or camera), so don't rely on their labels."
    )


class Predictor:
    def __init__(self, model: Model, device: torch.device | None = None) -> None:
        engine = model.engine(device)
        self.model, self.classes = model.to(engine.device), list(model.card.task.classes)
        self.embedder = engine.load(model.parts)

    def predict(self, paths: Photos) -> Predictions:
        """One prediction for each photo, in order: a file, those below a folder, bytes, a PIL image or an array."""
        return Predictions(self.stream(paths), self.model.card.task)

    def stream(
        self, paths: Photos, workers: Workers = ALONE, shown: bool = False, onlooker: Onlooker | None = None
    ) -> Iterator[Prediction]:
        """As `predict`, in constant memory. A status waits for its folder, or for 5,000 photos of it."""
        lots, photos = tee(in_lots(paths))
        found: Iterable[Prediction] = workers.spread(partial(self._predict, onlooker), (photo for _, photo in photos))
        pairs = zip(progress(found, "Predicting") if shown else found, lots, strict=True)
        return (
            prediction
            for lot, own in groupby(pairs, lambda pair: pair[1][0])
            for folders in [Folders()]
            for part in chunks((found for found, _ in own), _JUDGED_AT_ONCE if lot == "memory" else _PLACED_AT_ONCE)
            for prediction in placed(part, folders)
        )

    def _predict(self, onlooker: Onlooker | None, photos: Iterable[tuple[str, Source]]) -> Iterator[Prediction]:
        reasons: dict[str, str] = {}

        def load(photo: tuple[str, Source]) -> Pixels | None:
            try:
                pixels = self.model.card.features.geometry.read(photo[1])
            except UnreadableError as error:
                reasons[photo[0]] = error.reason
                return None
            if onlooker:
                onlooker(photo[0], pixels)
            return pixels

        for batch in chunks(((name, row) for (name, _), row in self.embedder(photos, load)), _JUDGED_AT_ONCE):
            read = [(name, row) for name, row in batch if row is not None]
            judged = iter(predictions(self.model, (name for name, _ in read), np.array([row for _, row in read])))
            for name, row in batch:
                yield Prediction(name, None, None, "unreadable", {}, reasons[name]) if row is None else next(judged)


def load(run: Place, device: str | None = None, network: type[Network] | None = None) -> Predictor:
    """Open a run folder, or its `model/` alone. `network` is needed only for a method that isn't registered."""
    return Predictor(load_model(run, network), torch.device(device) if device else None)
