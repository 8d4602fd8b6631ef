"""What is settled on validation once the weights are fixed: the head, the temperature, and the thresholds."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from plantlit.data.dataset import Photo
from plantlit.errors import PlantlitError
from plantlit.evaluation.metrics import paired_test
from plantlit.inference.model import Decision, Head, strangeness
from plantlit.tasks.task import Task

_OWN_PHOTOS_KEPT = 0.98
_BEYOND_NOISE = 0.05
_STRAY = 3.0
"""In deviations of the logarithm, as the median gives them."""
_LEAST_DEVIATION = 0.1


@dataclass(frozen=True)
class Caution:
    """The settings of `fit` that say how hard it is for a photo to be `ok`."""

    max_error: float = 0.01
    doubt: float = 0.13
    watcher: bool = True

    def __post_init__(self) -> None:
        if not 0 < self.max_error < 1:
            raise PlantlitError(f"--max_error must be between 0 and 1, as in 0.01, not {self.max_error}.")
        if not 0 <= self.doubt < 1:
            raise PlantlitError(f"--doubt must be at least 0 and below 1, as in 0.1, not {self.doubt}.")


@dataclass(frozen=True)
class Evidence:
    """What a model made of photos that it hadn't learnt from: its logits, and what its kernel's `look` gave."""

    photos: Sequence[Photo]
    logits: Tensor
    scores: Tensor
    distances: Tensor
    sources: int
    """How many the model learnt from. Some may have no photos here."""


def choose_head(right: dict[Head, Tensor], groups: Sequence[str]) -> Head:
    """The network, unless a head with trees is right on more validation photos than chance explains."""
    chances = {
        head: paired_test(hits.numpy(), right["network"].numpy(), groups)
        for head, hits in right.items()
        if hits.sum() > right["network"].sum()
    }
    better = sorted((chance, head) for head, chance in chances.items() if chance < _BEYOND_NOISE)
    return better[0][1] if better else "network"


def least_confidence(confidence: Tensor, right: Tensor, max_error: float, group: float = 1) -> tuple[float, float]:
    """The lowest confidence above which the error rate is within `max_error`, and the rate that validation supports.

    A rate is supported if it would hold with one more `group` of photos, all wrong. Where `max_error` isn't, the
    threshold goes by the rate as seen.
    """
    confidence, order = confidence.sort(descending=True)
    errors, kept = (~right[order]).cumsum(0).double(), torch.arange(1, len(order) + 1).double()
    ends_a_tie = functional.pad(confidence[:-1] > confidence[1:], (0, 1), value=True)
    for extra in (group, 0):
        fitting = (((errors + extra) <= max_error * (kept + extra)) & ends_a_tie).nonzero()
        if len(fitting):
            last = int(fitting.max())
            # Where every photo passes, nothing is known of lower confidences but that under a half is a guess.
            below = float(confidence[last + 1]) if last + 1 < len(order) else min(0.5, float(confidence[last]))
            threshold = max(0.5, (float(confidence[last]) + below) / 2)
            passing = confidence >= threshold
            return threshold, (int((~right[order][passing]).sum()) + group) / (int(passing.sum()) + group)
    return min(1.0, float(confidence[0]) + 1e-6), 1.0


def most_distance(distances: Tensor) -> float:
    """The distance that 98% of photos like the validation ones stay within. Strays among those don't count."""
    logs = distances.clamp(min=1e-6).log()
    middle = logs.quantile(0.5)
    deviation = max(1.4826 * float((logs - middle).abs().quantile(0.5)), _LEAST_DEVIATION)
    distances = distances[logs <= middle + _STRAY * deviation]
    place = math.ceil(_OWN_PHOTOS_KEPT * (len(distances) + 1))
    if place <= len(distances):
        return float(distances.kthvalue(place).values)
    return max(float(distances.max()), float(distances.mean() + 2.5 * distances.std(correction=0)))


def most_strangeness(values: Tensor, doubt: float) -> float | None:
    """The strangeness that all but the share `doubt` of photos like these stay within. None if they are too few."""
    place = math.ceil((1 - doubt) * (len(values) + 1))
    if place > len(values):
        return None
    # Midway to the next, so that rounding tips none of these photos.
    return float(torch.cat([values.sort().values, 1.1 * values.max()[None]])[place - 1 : place + 1].mean())


def decide(task: Task, head: Head, evidence: Evidence, caution: Caution) -> tuple[Task, Decision]:
    """The task is `settled`."""
    targets = task.encode(evidence.photos)
    temperature = task.temperature(evidence.logits, targets)
    task = task.settled(evidence.logits / temperature, targets)
    probabilities, distance = task.link(evidence.logits / temperature), most_distance(evidence.distances)
    strange = strangeness(task, probabilities, evidence.scores, evidence.distances)
    limit = most_strangeness(strange, caution.doubt)
    usual = strange <= (math.inf if limit is None else limit)
    confidence, supported = least_confidence(
        task.confidence(probabilities)[usual],
        task.right(probabilities, targets)[usual],
        caution.max_error,
        len(targets) / len({photo.group for photo in evidence.photos}),
    )
    decision = Decision(
        head, temperature, confidence, distance, caution.max_error, max(caution.max_error, supported), limit
    )
    usual_distance = min(distance, float(evidence.distances.quantile(0.9, interpolation="higher")))
    familiar = (evidence.distances <= distance).tolist()
    answers = list(compress(zip(evidence.photos, task.described(probabilities), strict=True), familiar))
    return task, replace(decision, usual_distance=usual_distance, confusions=_confusions(answers, evidence.sources))


def _confusions(answers: Sequence[tuple[Photo, dict[str, Any]]], sources: int) -> list[list[list[Any]]]:
    worth = len({photo.group for photo, _ in answers}) / len(answers)

    def counted(field: str, source: int) -> list[Any]:
        counts = Counter((getattr(photo, field), said[field]) for photo, said in answers if photo.source == source)
        return [(*pair, round(worth * count, 3)) for pair, count in sorted(counts.items())]

    fields = (field for field in ("label", "grade") if field in answers[0][1])
    return [[counted(field, source) for source in range(sources)] for field in fields]
