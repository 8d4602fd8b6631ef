"""A model's answers on labelled photos, and the scores that `metrics.json` gives for them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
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
from plantlit.features.rows import Rows, blocks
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
    def of(cls, model: Model, photos: Sequence[Photo], embeddings: Rows) -> "Answers":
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


@dataclass(frozen=True)
class Scored:
    """A model's answers on some photos, with the scores of each of its heads, and of each member of an ensemble."""

    answers: Answers
    heads: Scores
    members: Scores


@torch.no_grad()
def scored(model: Model, photos: Sequence[Photo], embeddings: Rows) -> Scored:
    task, answers = model.card.task, Answers.of(model, photos, embeddings)
    heads: dict[str, list[int]] = {head: [] for head in model.heads}
    members: dict[tuple[str, float], list[int]] = defaultdict(list)
    for block in (block.to(model.device) for block in blocks(embeddings)):
        for head in model.heads:
            heads[head] += task.answers(model.logits(block, head)).tolist()
        for name, (weight, logits) in model.network.members(model.own(block)).items():
            members[name, weight] += task.answers(logits).tolist()
    return Scored(
        answers,
        {head: task.scores(answers.true, np.array(guesses, np.int64)) for head, guesses in heads.items()},
        {
            name: {"weight": weight, "scores": task.scores(answers.true, np.array(guesses, np.int64))}
            for (name, weight), guesses in members.items()
        },
    )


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


def weakest_class(scores: Scores) -> tuple[str, Scores]:
    """The scored class whose photos are recognised least often."""
    return min(
        ((name, row) for name, row in scores["per_class"].items() if row["n"]), key=lambda pair: pair[1]["recall"]
    )
