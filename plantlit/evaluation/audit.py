"""What is wrong with a set of photos, before any model is trusted on it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from plantlit.data.dataset import Dataset, Photo
from plantlit.data.leaks.apart import CONFLICT, LEAK, RELATED, keep_apart
from plantlit.data.prepare import Survey
from plantlit.data.splits import deal
from plantlit.features.rows import Rows
from plantlit.heads.kernel import looks, solve_kernel
from plantlit.progress import progress
from plantlit.tasks.task import Task

Kind = Literal["leak", "conflict", "copy", "look_alike", "unreadable", "left_out", "mislabel", "shortcut", "rare_class"]

_FOLDS = 5
_STRENGTH = 0.3
"""Ten times the usual, so that one wrong label does little to its neighbours."""
_VALUES = 4_000_000
"""In a head's references. A large set so gets a quarter of the usual columns, which is enough to rank suspects."""
_RARE = 0.2
_LARGEST_SAMPLE = 4000


@dataclass(frozen=True)
class Finding:
    kind: Kind
    path: str = ""
    label: str = ""
    other: str = ""
    """The photo that it copies or, for a mislabel, the likelier class."""
    score: float | None = None
    detail: str = ""


@dataclass(frozen=True)
class Shortcut:
    """How well something that is no symptom predicts the label."""

    name: str
    accuracy: float
    chance: float

    @property
    def matters(self) -> bool:
        return self.accuracy - self.chance > 0.25 * (1 - self.chance)

    def __str__(self) -> str:
        return f"{self.name} alone predicts {self.accuracy:.0%} of the labels, against {self.chance:.0%} by chance."


def file_findings(found: Survey, listed: Dataset) -> Iterator[Finding]:
    """`listed` is the photos before any was read."""
    labels = {photo.path: photo.label for photo in found.readable.photos}
    apart, unlabelled = keep_apart(keep_apart(found.grouped, "test", True), "val", True), listed.left_out()
    for path, reason in apart.left_out().items():
        kind: Kind = "copy" if path in labels else "left_out" if path in unlabelled else "unreadable"
        kind = "conflict" if reason.startswith(CONFLICT) else "leak" if reason.startswith((LEAK, RELATED)) else kind
        other = reason.partition(" photo ")[2] if kind == "leak" else ""
        yield Finding(kind, path, labels.get(path, ""), other, detail=reason)
    members = defaultdict(list)
    for photo in apart.photos:
        if photo.counts:
            members[photo.group].append(photo)
        else:
            yield Finding("copy", photo.path, photo.label, photo.original, detail="confirmed on its pixels")
    for first, *others in members.values():
        for photo in others:
            if photo.file != first.file and not photo.given_group:
                yield Finding(
                    "look_alike", photo.path, photo.label, first.path, detail="kept on the same side of a split"
                )


def balance_findings(photos: Sequence[Photo]) -> Iterator[Finding]:
    sizes = Counter(label for photo in photos for label in photo.labels)
    for label, size in sorted(sizes.items()):
        if size < max(10, _RARE * max(sizes.values())):
            yield Finding(
                "rare_class", label=label, detail=f"{size} photos; the largest class has {max(sizes.values())}"
            )


def mislabel_findings(photos: Sequence[Photo], embeddings: Rows, task: Task, seed: int) -> list[Finding]:
    """Photos that a head which never saw their group puts in another class, the surest first."""
    labels, fold_of = task.encode(photos), deal(photos, _FOLDS, seed)
    folds = torch.tensor([fold_of[photo.group] for photo in photos])
    if len(folds.unique()) < 2:
        return []
    scores = task.dense(labels)
    for fold in progress(folds.unique(), "Checking labels", unit="fold"):
        held, rest = (side.nonzero()[:, 0] for side in (folds == fold, folds != fold))
        head = solve_kernel(embeddings, labels, task, rest, [_STRENGTH], values=_VALUES)
        scores[held] = looks(head.look, embeddings, held)[0]
    scores += task.offsets(scores, labels)
    probabilities = task.settled(logits := scores / task.temperature(scores, labels), labels).link(logits)
    guess = task.answers(probabilities)
    margin = task.confidence(probabilities) - task.chance(probabilities, labels)
    return [
        Finding(
            "mislabel",
            photos[i].path,
            task.worded(labels[i]),
            task.worded(guess[i]),
            round(float(margin[i]), 4),
            "out of fold",
        )
        for i in margin.argsort(descending=True, stable=True).tolist()
        if margin[i] > 0
    ]


def shortcuts(photos: Sequence[Photo], facts: dict[str, NDArray[np.float64]]) -> list[Shortcut]:
    """Predict each label from the photos of other groups that are nearest in one fact, [photos, values], alone."""
    chosen = np.random.default_rng(0).permutation(len(photos))[:_LARGEST_SAMPLE]
    labels, groups = (
        torch.from_numpy(np.unique([getattr(photos[index], name) for index in chosen], return_inverse=True)[1])
        for name in ("label", "group")
    )
    chance, related, found = float(labels.bincount().max() / len(labels)), groups[:, None] == groups, []
    for name, values in facts.items():
        points = torch.from_numpy(values[chosen])
        distances = torch.cdist(points, points, p=1).masked_fill_(related, math.inf)
        reach = distances.topk(min(15, max(1, len(labels) // 10)), largest=False).values[:, -1:]
        votes = ((distances <= reach) & ~related).float() @ functional.one_hot(labels).float()
        found.append(Shortcut(name, float((votes.argmax(1) == labels).float().mean()), chance))
    return found
