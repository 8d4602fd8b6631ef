"""A model's answers on labelled photos, and the scores that `metrics.json` gives for them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from plantlit.data.crop import Crop
from plantlit.data.dataset import Photo
from plantlit.evaluation import metrics
from plantlit.evaluation.metrics import Floats, Indices
from plantlit.features.engine import Embeddings
from plantlit.files import write_csv
from plantlit.inference.model import STATUSES, Model
from plantlit.inference.predictor import Prediction, columns, predictions
from plantlit.tasks.single_label import SingleLabel
from plantlit.tasks.task import Scores, Task

_MOST_GROUPS = 100


@dataclass(frozen=True)
class Answers:
    task: Task
    photos: Sequence[Photo]
    predictions: Sequence[Prediction]

    @classmethod
    def of(cls, model: Model, photos: Sequence[Photo], embeddings: Embeddings) -> "Answers":
        return cls(model.card.task, photos, predictions(model, [photo.path for photo in photos], embeddings))

    @cached_property
    def true(self) -> Indices:
        return self.task.encode(self.photos).numpy()

    @cached_property
    def predicted(self) -> Indices:
        shares = [[found.probabilities[name] for name in self.task.classes] for found in self.predictions]
        return self.task.answers(torch.tensor(shares).view(-1, len(self.task.classes))).numpy()

    @cached_property
    def confidence(self) -> Floats:
        return np.array([prediction.confidence for prediction in self.predictions], np.float64)

    @property
    def right(self) -> NDArray[np.bool_]:
        return np.asarray(self.true == self.predicted)

    def write(self, file: Path) -> None:
        pairs = zip(self.predictions, self.photos, strict=True)
        rows = ([*prediction.row(self.task.classes), photo.label] for prediction, photo in pairs)
        write_csv(file, [*columns(self.task), "true_label"], rows)

    def scores(self, crop: Crop) -> Scores:
        found = self.task.scores(self.true, self.predicted)
        if not self.photos:
            return found
        groups = [photo.group or photo.path for photo in self.photos]
        statuses = np.array([prediction.status for prediction in self.predictions])
        found |= {
            "photos": len({photo.file for photo in self.photos}),
            "boxes": any(photo.box for photo in self.photos),
            "groups": len(set(groups)),
            "accuracy_interval": metrics.accuracy_interval(self.right, groups),
            "macro_f1_interval": metrics.macro_f1_interval(
                self.task.tallies(self.true, self.predicted), self.right, groups
            ),
            "calibration_error": metrics.calibration_error(self.confidence, self.right),
            "per_status": {status: _tally(self.right[statuses == status]) for status in STATUSES},
        }
        if found["groups"] == 1:
            # Its photos count as independent there, but the boxes of one photo, and copies, still don't.
            inside = metrics.accuracy_interval(self.right, [photo.original or photo.file for photo in self.photos])
            found["one_group"] = {"name": self.photos[0].given_group, "accuracy_interval": inside}
        causes = [crop.causes.get(name, "other") for name in self.task.classes]
        if len(set(causes)) > 1:
            names, cause = np.unique(causes, return_inverse=True)
            found["causes"] = SingleLabel(tuple(names.tolist())).scores(cause[self.true], cause[self.predicted])
        given = Counter(photo.given_group for photo in self.photos if photo.given_group)
        if 0 < len(given) <= _MOST_GROUPS:
            named = np.array([photo.given_group or "" for photo in self.photos])
            found["per_group"] = {name: _tally(self.right[named == name]) for name in sorted(given)}
        return found


def _tally(right: NDArray[np.bool_]) -> Scores:
    return {"n": len(right), "accuracy": float(right.mean()) if len(right) else None}


@torch.no_grad()
def score_model(model: Model, parts: dict[str, tuple[Answers, Embeddings]]) -> Scores:
    """Each part's scores for the model as it predicts, for each of its heads, and for each member of an ensemble."""
    task, device = model.card.task, model.familiarity.centre.device
    found: Scores = {"classes": list(task.classes), "head": model.card.decision.head, "heads": defaultdict(dict)}
    members: Scores = defaultdict(dict)
    for part, (answers, embeddings) in parts.items():
        found[part] = answers.scores(model.card.crop)
        guesses: dict[tuple[bool, str], list[int]] = {(False, head): [] for head in model.heads}
        for start in range(0, len(embeddings), 1024):
            block = torch.from_numpy(embeddings[start : start + 1024]).to(device).float()
            for head in model.heads:
                guesses[False, head] += task.answers(model.logits(block, head)).tolist()
            for name, (weight, logits) in model.network.members(block).items():
                members[name]["weight"] = weight
                guesses.setdefault((True, name), []).extend(task.answers(logits).tolist())
        for (is_member, name), guessed in guesses.items():
            section = members if is_member else found["heads"]
            section[name][part] = task.scores(answers.true, np.array(guessed, np.int64))
    return found | ({"members": members} if members else {})


def weakest_class(scores: Scores) -> tuple[str, Scores]:
    """The scored class whose photos are recognised least often."""
    return min(
        ((name, row) for name, row in scores["per_class"].items() if row["n"]), key=lambda pair: pair[1]["recall"]
    )
