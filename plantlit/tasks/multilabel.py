"""Any number of classes for each photo. A target has a 0 or a 1 for each class."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from plantlit.data.dataset import JOINT, parted
from plantlit.data.sources.words import is_healthy
from plantlit.tasks.intervals import share_interval
from plantlit.tasks.questions import Questions
from plantlit.tasks.tallies import class_scores, with_intervals
from plantlit.tasks.task import Array, Named, Scores

_LEAST_THRESHOLD = 0.2


@dataclass(frozen=True)
class MultiLabel(Questions):
    kind = "multilabel"

    at_least_one: bool = False
    """Whether all the photos that were learnt from had a label. Then every answer has one."""
    thresholds: tuple[float, ...] = field(default=(), compare=False)

    def encode(self, photos: Sequence[Named]) -> Tensor:
        bits = [[name in own for name in self.classes] for own in (parted(photo.label) for photo in photos)]
        return torch.tensor(bits, dtype=torch.long).view(-1, self.width)

    def members(self, targets: Tensor) -> Tensor:
        sorts = torch.cat([targets, targets.sum(1, keepdim=True) == 0], 1)
        return sorts / sorts.sum(1, keepdim=True)

    def dense(self, targets: Tensor) -> Tensor:
        return targets.float()

    def link(self, logits: Tensor) -> Tensor:
        return self.yes(logits)

    def answers(self, probabilities: Tensor) -> Tensor:
        found = (probabilities >= (probabilities.new_tensor(self.thresholds) if self.thresholds else 0.5)).long()
        if not self.at_least_one:
            return found
        likeliest = torch.nn.functional.one_hot(probabilities.argmax(1), self.width)
        return torch.where(found.sum(1, keepdim=True) > 0, found, likeliest)

    def chance(self, probabilities: Tensor, targets: Tensor) -> Tensor:
        return torch.where(targets > 0, probabilities, 1 - probabilities).prod(1)

    def same(self, answers: Tensor, targets: Tensor) -> Tensor:
        return (answers == targets).all(1)

    def evidence(self, logits: Tensor, label: str) -> Tensor:
        """For no label, what comes nearest to one."""
        return logits[list(map(self.classes.index, parted(label)))].sum() if label else logits.max()

    def settled(self, logits: Tensor, targets: Tensor) -> Self:
        """Calibrated probabilities give the best F1 when cut at half of it (Lipton et al. 2014, arXiv:1402.1892).

        That is far steadier than the cut at which the best was seen.
        """
        hits, support = targets.gather(0, logits.argsort(0, descending=True)).cumsum(0), targets.sum(0)
        best = (2 * hits / (support + torch.arange(1, len(hits) + 1)[:, None])).amax(0)
        thresholds = torch.where(support > 0, best / 2, 0.5).clamp(min=_LEAST_THRESHOLD)
        return replace(super().settled(logits, targets), thresholds=tuple(thresholds.tolist()))

    @property
    def unsettled(self) -> Self:
        return replace(super().unsettled, thresholds=())

    def label(self, answer: Any) -> str:
        return JOINT.join(name for name, bit in zip(self.classes, answer, strict=True) if bit)

    def names(self, label: str) -> Sequence[str]:
        return parted(label)

    def pooled(self, probabilities: Tensor, familiar: Tensor, ok: Tensor) -> tuple[Tensor, Tensor]:
        """A plant has what any of its leaves has, and is healthy only if all are."""
        healthy, mask = probabilities.new_tensor(list(map(is_healthy, self.classes))), familiar[:, None]
        most, least = (probabilities * mask).amax(0, True), (probabilities * mask + 1 - mask).amin(0, True)
        return healthy * least + (1 - healthy) * most, super().pooled(probabilities, familiar, ok)[1]

    def outputs(self, probabilities: Tensor) -> dict[str, Tensor]:
        return {"probabilities": probabilities, "labels": self.answers(probabilities)}

    def scores(self, true: Array, predicted: Array) -> Scores:
        found = class_scores(self.classes, true > 0, predicted > 0)
        f1 = float(_f1_per_photo(true, predicted).mean()) if len(true) else None
        return found | {"exact_match": found["accuracy"], "f1_per_photo": f1}

    def assessed(self, true: Array, predicted: Array, probabilities: Array, groups: Array) -> Scores:
        found = self.scores(true, predicted) | with_intervals(
            self.classes, true > 0, predicted > 0, groups, probabilities
        )
        found["exact_match_interval"] = found["accuracy_interval"]
        found["f1_per_photo_interval"] = share_interval(_f1_per_photo(true, predicted), groups)
        return found


def _f1_per_photo(true: Array, predicted: Array) -> Array:
    """A photo that has no label, and gets none, is right."""
    sizes = (true + predicted).sum(1)
    return np.where(sizes > 0, 2 * (true * predicted).sum(1) / np.maximum(sizes, 1), 1.0)
