"""One grade for each photo. A target is the grade's place, and each logit says whether a grade is passed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from plantlit.data.dataset import Kind
from plantlit.tasks.grades import numbers_of
from plantlit.tasks.intervals import bootstrap, share_interval
from plantlit.tasks.questions import Questions
from plantlit.tasks.tallies import confusion_scores
from plantlit.tasks.task import Array, Scores


@dataclass(frozen=True)
class Ordinal(Questions):
    kind = "ordinal"

    @property
    def width(self) -> int:
        return len(self.classes) - 1

    @property
    def asked(self) -> tuple[Kind, tuple[str, ...]]:
        return "ordinal", self.classes

    @property
    def values(self) -> list[float]:
        """The grades' own numbers where those rise with them, and else their places from 0."""
        numbers = numbers_of(self.classes)
        return numbers if numbers and numbers == sorted(set(numbers)) else list(map(float, range(len(self.classes))))

    def dense(self, targets: Tensor) -> Tensor:
        return (targets[:, None] > torch.arange(self.width, device=targets.device)).float()

    def link(self, logits: Tensor) -> Tensor:
        passed = self.yes(logits).sort(1, descending=True).values  # A higher grade is never passed more surely.
        return functional.pad(passed, (1, 0), value=1) - functional.pad(passed, (0, 1))

    def answers(self, probabilities: Tensor) -> Tensor:
        """The median: the grade with the least expected error."""
        return (probabilities[:, :-1].cumsum(1) < 0.5).long().sum(1)

    def expected(self, probabilities: Tensor) -> Tensor:
        return (probabilities * probabilities.new_tensor(self.values)).sum(1)

    def evidence(self, logits: Tensor, label: str) -> Tensor:
        """What lifts a photo to this grade or, for the lowest, what keeps it there."""
        return logits[:place].sum() if (place := self.classes.index(label)) else -logits[0]

    def outputs(self, probabilities: Tensor) -> dict[str, Tensor]:
        expected = self.expected(probabilities)
        return {"probabilities": probabilities, "grade": self.answers(probabilities), "expected_grade": expected}

    def described(self, probabilities: Tensor) -> list[dict[str, Any]]:
        pairs = zip(super().described(probabilities), self.expected(probabilities).tolist(), strict=True)
        return [fields | {"expected_grade": expected} for fields, expected in pairs]

    def cells(self, prediction: Any) -> dict[str, Any]:
        return {"expected_grade": prediction.expected_grade, **super().cells(prediction)}

    @property
    def scales(self) -> dict[str, list[float]]:
        """The index is McKinney's: the mean grade as a share of the highest."""
        values = self.values
        least = min(0, values[0])
        return {"mean_grade": values, "severity_index": [(value - least) / (values[-1] - least) for value in values]}

    def scores(self, true: Array, predicted: Array) -> Scores:
        sums, some = self._tallies(true, predicted).sum(0), len(true) > 0
        return confusion_scores(self.classes, true, predicted) | {
            "within_one": float((abs(true - predicted) <= 1).mean()) if some else None,
            "mean_absolute_error": float(_mean_error(sums)) if some else None,
            "quadratic_kappa": float(_kappa(sums)) if some and _by_chance(sums) else None,
        }

    def assessed(self, true: Array, predicted: Array, probabilities: Array, groups: Array) -> Scores:
        """A bootstrap sees no doubt without errors, so each interval allows for the errors that accuracy's does."""
        found = self.scores(true, predicted) | confusion_scores(self.classes, true, predicted, groups)
        tallies = self._tallies(true, predicted)
        values = self.values
        doubt = found["accuracy"] - found["accuracy_interval"][0]
        found["within_one_interval"] = share_interval(abs(true - predicted) <= 1, groups)
        low, high = bootstrap(tallies, groups, _mean_error) or (0.0, values[-1] - values[0])
        least = found["mean_absolute_error"] + doubt * float(np.diff(values).min())
        found["mean_absolute_error_interval"], found["quadratic_kappa_interval"] = (low, max(high, least)), None
        if (kappa := found["quadratic_kappa"]) is not None:
            low, high = bootstrap(tallies, groups, _kappa) or (-1.0, 1.0)
            low = min(low, kappa - doubt / float(_by_chance(tallies.sum(0))))
            found["quadratic_kappa_interval"] = max(-1.0, low), high
        return found

    def _tallies(self, true: Array, predicted: Array) -> Array:
        error, gap = abs(np.take(self.values, true) - np.take(self.values, predicted)), true - predicted
        return np.stack([np.ones(len(true)), error, gap**2, true**2 + predicted**2, true, predicted], 1)


def _mean_error(sums: Array) -> Array:
    return np.asarray(sums[1] / sums[0])


def _by_chance(sums: Array) -> Array:
    """The mean squared gap, in places, if the answers were shuffled."""
    return np.asarray(np.maximum(0.0, np.round(sums[3] / sums[0] - 2 * sums[4] * sums[5] / sums[0] ** 2, 12)))


def _kappa(sums: Array) -> Array:
    chance = _by_chance(sums)
    return np.asarray(1 - np.divide(sums[2] / sums[0], chance, out=np.ones_like(chance), where=chance > 0))
