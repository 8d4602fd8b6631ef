"""One class for each photo. A target is the class's index."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from plantlit.data.sources.words import is_healthy
from plantlit.tasks.tallies import confusion_scores
from plantlit.tasks.task import Array, Scores, Task


class SingleLabel(Task):
    kind = "single_label"
    indexed = True
    least_crop = 0.4

    def losses(self, logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        return functional.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)

    def link(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def answers(self, probabilities: Tensor) -> Tensor:
        return probabilities.argmax(1)

    def pooled(self, probabilities: Tensor, familiar: Tensor, ok: Tensor) -> tuple[Tensor, Tensor]:
        """A sick leaf speaks before a healthy one, and an `ok` one before the rest. Those that speak must agree."""
        answers = self.members(self.answers(probabilities))
        sick = (answers * answers.new_tensor([not is_healthy(name) for name in self.classes])).sum(1)
        rank = familiar * (1 + ok + 2 * sick)
        speaking = (rank == rank.amax(0)).float()
        agreeing = ((speaking * ok)[None] @ answers)[0].amax(0) == speaking.sum()
        return speaking[None] @ probabilities / speaking.sum(), agreeing

    def evidence(self, logits: Tensor, label: str) -> Tensor:
        return logits[self.classes.index(label)] - logits.mean()

    @property
    def boosting(self) -> dict[str, Any]:
        return {"objective": "multi:softprob", "num_class": len(self.classes)}

    def offsets(self, scores: Tensor, targets: Tensor) -> Tensor:
        scale, offsets = 1 / self.temperature(scores, targets), torch.zeros(len(self.classes))
        for _ in range(10):  # Newton's method, with a prior that keeps its steps safe.
            shares = self.link(scale * scores + offsets)
            gradient = shares.sum(0) - targets.bincount(minlength=len(offsets)) + offsets
            curvature = (shares.sum(0) + 1).diag() - shares.T @ shares
            offsets -= torch.linalg.solve(curvature, gradient).clamp(-1, 1)
        return offsets / scale

    def scores(self, true: Array, predicted: Array) -> Scores:
        return confusion_scores(self.classes, true, predicted)

    def assessed(self, true: Array, predicted: Array, probabilities: Array, groups: Array) -> Scores:
        return confusion_scores(self.classes, true, predicted, groups, probabilities)
