"""One class for each photo. A target is the class's index."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from plantlit.data.dataset import Photo
from plantlit.tasks.task import Scores, Task, macro_f1


class SingleLabel(Task):
    kind = "single_label"

    def encode(self, photos: Sequence[Photo]) -> Tensor:
        index = {name: number for number, name in enumerate(self.classes)}
        return torch.tensor([index[photo.label] for photo in photos], dtype=torch.long)

    def dense(self, targets: Tensor) -> Tensor:
        return functional.one_hot(targets, len(self.classes)).float()

    def balance(self, targets: Tensor) -> Tensor:
        counts = targets.bincount(minlength=len(self.classes))
        return counts.sum() / (counts.clamp(min=1) * (counts > 0).sum())

    def losses(self, logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        return functional.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)

    def link(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def answers(self, scores: Tensor) -> Tensor:
        return scores.argmax(1)

    def confidence(self, probabilities: Tensor) -> Tensor:
        return probabilities.amax(1)

    def temperature(self, logits: Tensor, targets: Tensor) -> float:
        """That of least log loss.

        The targets allow for one error more than was seen, so that a small or flawless validation set can't drive the
        confidence to certainty.
        """
        from scipy.optimize import minimize_scalar  # Slow to import, and predicting doesn't need it.

        logits, classes = (logits - logits.mean(1, keepdim=True)).double(), len(self.classes)
        middle, smoothing = math.log(float(logits.std()) or 1.0), classes / (classes - 1) / (len(targets) + 2)
        found = minimize_scalar(
            lambda log: float(self.losses(logits / math.exp(log), targets, smoothing).mean()),
            bounds=(middle - math.log(200), middle + math.log(200)),
        )
        return math.exp(found.x)

    def offsets(self, scores: Tensor, targets: Tensor) -> Tensor:
        scale, offsets = 1 / self.temperature(scores, targets), torch.zeros(len(self.classes))
        for _ in range(10):  # Newton's method, with a prior that keeps its steps safe.
            shares = self.link(scale * scores + offsets)
            gradient = shares.sum(0) - targets.bincount(minlength=len(offsets)) + offsets
            curvature = (shares.sum(0) + 1).diag() - shares.T @ shares
            offsets -= torch.linalg.solve(curvature, gradient).clamp(-1, 1)
        return offsets / scale

    def scores(self, true: NDArray[Any], predicted: NDArray[Any]) -> Scores:
        """The confusion matrix has a row per true class. What has no photos to be measured on is None."""
        confusion = np.zeros((len(self.classes),) * 2, np.int64)
        np.add.at(confusion, (true, predicted), 1)
        hits, support, claimed = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
        per_class = {
            name: {
                "n": int(support[index]),
                "precision": float(hits[index] / max(claimed[index], 1)) if support[index] + claimed[index] else None,
                "recall": float(hits[index] / support[index]) if support[index] else None,
                "f1": float(2 * hits[index] / (support[index] + claimed[index])) if support[index] else None,
            }
            for index, name in enumerate(self.classes)
        }
        return {
            "n": len(true),
            "accuracy": float(hits.sum() / len(true)) if len(true) else None,
            "macro_f1": macro_f1(hits, support, claimed) if len(true) else None,
            "per_class": per_class,
            "confusion": confusion.tolist(),
        }

    def tallies(self, true: NDArray[Any], predicted: NDArray[Any]) -> NDArray[Any]:
        support, claimed = (side[:, None] == np.arange(len(self.classes)) for side in (true, predicted))
        return np.stack([support & claimed, support, claimed], 1)

    def label(self, answer: Any) -> str:
        return self.classes[int(answer)]

    @property
    def boosting(self) -> dict[str, Any]:
        return {"objective": "multi:softprob", "num_class": len(self.classes)}
