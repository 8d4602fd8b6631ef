"""A model's answers on labelled photos, and the scores that `metrics.json` gives for them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from plantlit.data.crop import Crop
from plantlit.data.dataset import Photo
from plantlit.evaluation import metrics
from plantlit.evaluation.metrics import Floats, Indices
from plantlit.features.rows import Rows, blocks
from plantlit.files import write_csv
from plantlit.inference.model import STATUSES, Model
from plantlit.inference.predictor import Prediction, columns, placed, predictions
from plantlit.tasks.causes import cause_scores
from plantlit.tasks.intervals import share_interval
from plantlit.tasks.task import Scores, Task

_MOST_GROUPS = 100


@dataclass(frozen=True)
class Answers:
    task: Task
    photos: Sequence[Photo]
    predictions: Sequence[Prediction]

    @classmethod
    def of(cls, model: Model, photos: Sequence[Photo], embeddings: Rows) -> "Answers":
        return cls(model.card.task, photos, placed(predictions(model, [photo.path for photo in photos], embeddings)))

    @cached_property
    def true(self) -> Indices:
        return self.task.encode(self.photos).numpy()

    @cached_property
    def predicted(self) -> Indices:
        return self.task.encode(self.predictions).numpy()

    @cached_property
    def confidence(self) -> Floats:
        return np.array([prediction.confidence for prediction in self.predictions], np.float64)

    @cached_property
    def right(self) -> NDArray[np.bool_]:
        return self.task.same(torch.from_numpy(self.predicted), torch.from_numpy(self.true)).numpy()

    def write(self, file: Path) -> None:
        task, pairs = self.task, zip(self.predictions, self.photos, strict=True)
        rows = ([*prediction.cells(task).values(), *task.truth(photo).values()] for prediction, photo in pairs)
        write_csv(file, [*columns(task), *(f"true_{name}" for name in task.truth(Photo("", "")))], rows)

    def scores(self, crop: Crop) -> Scores:
        if not self.photos:
            return self.task.scores(self.true, self.predicted)
        names, groups = np.unique([photo.group or photo.path for photo in self.photos], return_inverse=True)
        statuses = np.array([prediction.status for prediction in self.predictions])
        shares = np.array([list(prediction.probabilities.values()) for prediction in self.predictions])
        found = self.task.assessed(self.true, self.predicted, shares, groups) | {
            "photos": len({photo.file for photo in self.photos}),
            "boxes": any(photo.box for photo in self.photos),
            "groups": len(names),
            "elsewhere": sum(prediction.elsewhere for prediction in self.predictions),
            "calibration_error": metrics.calibration_error(self.confidence, self.right),
            "per_status": {status: _tally(self.right[statuses == status]) for status in STATUSES},
        }
        if found["groups"] == 1:
            # Its photos count as independent there, but the boxes of one photo, and copies, still don't.
            inside = share_interval(self.right, [photo.original or photo.file for photo in self.photos])
            found["one_group"] = {"name": self.photos[0].given_group, "accuracy_interval": inside}
        if len(set(causes := [crop.causes.get(name, "other") for name in self.task.classes])) > 1:
            found["causes"] = cause_scores(self.task, causes, self.photos, self.predictions)
        given = Counter(photo.given_group for photo in self.photos if photo.given_group)
        if 0 < len(given) <= _MOST_GROUPS:
            named = np.array([photo.given_group or "" for photo in self.photos])
            found["per_group"] = {name: _tally(self.right[named == name]) for name in sorted(given)}
        return found


def _tally(right: NDArray[np.bool_]) -> Scores:
    return {"n": len(right), "accuracy": float(right.mean()) if len(right) else None}


@dataclass(frozen=True)
class Scored:
    """A model's answers on some photos, with the scores of each of its heads, and of each member of an ensemble."""

    answers: Answers
    heads: Scores
    members: Scores


@torch.no_grad()
def scored(model: Model, photos: Sequence[Photo], embeddings: Rows) -> Scored:
    task, answers = model.card.task, Answers.of(model, photos, embeddings)
    plain, chosen = task.unsettled, model.card.decision.head  # Only the head that predicts was calibrated.
    guesses: dict[Any, list[Any]] = defaultdict(list)
    for block in (block.to(model.device) for block in blocks(embeddings)):
        logits: dict[Any, Tensor] = {head: model.logits(block, head) for head in model.heads if head != chosen}
        logits |= {(name, weight): own for name, (weight, own) in model.network.members(model.own(block)).items()}
        for key, own in logits.items():
            guesses[key] += plain.answers(plain.link(own)).tolist()

    def scores(key: Any) -> Scores:
        found = answers.predicted if key == chosen else np.array(guesses[key], np.int64).reshape(answers.true.shape)
        return task.scores(answers.true, found)

    members = {key[0]: {"weight": key[1], "scores": scores(key)} for key in guesses if isinstance(key, tuple)}
    return Scored(answers, {head: scores(head) for head in model.heads}, members)


def score_model(model: Model, parts: Mapping[str, Scored]) -> Scores:
    """The scores of `metrics.json`, on each part."""
    found: Scores = {"classes": list(model.card.task.classes), "head": model.card.decision.head}
    found["heads"] = {head: {name: part.heads[head] for name, part in parts.items()} for head in model.heads}
    members: Scores = defaultdict(dict)
    for name, part in parts.items():
        found[name] = part.answers.scores(model.card.crop)
        for member, own in part.members.items():
            members[member] |= {"weight": own["weight"], name: own["scores"]}
    return found | ({"members": members} if members else {})


def weakest_class(scores: Scores) -> tuple[str, Scores] | None:
    """The scored class whose photos are recognised least often."""
    scored = ((name, row) for name, row in scores["per_class"].items() if row["n"])
    return min(scored, key=lambda pair: pair[1]["recall"], default=None)
