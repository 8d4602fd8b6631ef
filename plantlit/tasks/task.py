"""What every kind of task must say."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Protocol, Self

import torch
from numpy.typing import NDArray
from torch import Tensor

from plantlit.data.dataset import NONE, Kind

Scores = dict[str, Any]
"""A part of `metrics.json`."""
Array = NDArray[Any]


class Named(Protocol):
    """A photo, or a prediction."""

    @property
    def label(self) -> Any: ...

    @property
    def grade(self) -> Any: ...


@dataclass(frozen=True)
class Task(ABC):
    """Targets are what `encode` gives. They, logits and probabilities all have a row for each photo."""

    classes: tuple[str, ...]
    kind: ClassVar[str]
    """Its name in a saved model."""
    indexed: ClassVar[bool] = False
    """Whether a target is a class's index, and each class has a logit."""
    least_crop: ClassVar[float] = 0.9
    """The share of a photo that still has its answer. Less may lose one of its labels, or show another grade."""

    @property
    def width(self) -> int:
        """How many logits a network gives."""
        return len(self.classes)

    @property
    def parts(self) -> tuple["Task", ...]:
        """What is asked, one thing at a time. The first gives the column `label`, and decides the status."""
        return (self,)

    @property
    def asked(self) -> tuple[Kind, tuple[str, ...]]:
        """As the data settings `task` and `grades` would ask for it."""
        return self.kind, ()  # type: ignore[return-value]

    def saved(self) -> dict[str, Any]:
        return {"kind": self.kind, **asdict(self)}

    # Targets

    def encode(self, photos: Sequence[Named]) -> Tensor:
        index = {name: number for number, name in enumerate(self.classes)}
        return torch.tensor([index[photo.label] for photo in photos], dtype=torch.long)

    def members(self, targets: Tensor) -> Tensor:
        """How much each photo belongs to each of the sorts of photo that should be kept in balance. Rows sum to 1."""
        return torch.nn.functional.one_hot(targets, len(self.classes)).float()

    def dense(self, targets: Tensor) -> Tensor:
        """[photos, width], of 0 and 1, for a head that regresses to them."""
        return self.members(targets)

    def strata(self, targets: Tensor) -> Tensor:
        """Each photo's rarest sort."""
        members = self.members(targets).ceil()
        return (members / members.sum(0).clamp(min=1)).argmax(1)

    def balance(self, targets: Tensor) -> Tensor:
        """A weight for each sort that evens the sorts out, with a mean of 1 over these photos."""
        counts = self.members(targets).sum(0)
        return counts.sum() / (counts.clamp(min=1) * (counts > 0).sum())

    # From logits to answers

    @abstractmethod
    def losses(self, logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        """One for each photo."""

    @abstractmethod
    def link(self, logits: Tensor) -> Tensor:
        """Probabilities."""

    @abstractmethod
    def answers(self, probabilities: Tensor) -> Tensor:
        """As targets."""

    def chance(self, probabilities: Tensor, targets: Tensor) -> Tensor:
        """That these targets are the true ones."""
        return probabilities.gather(1, targets[:, None])[:, 0]

    def confidence(self, probabilities: Tensor) -> Tensor:
        return self.chance(probabilities, self.answers(probabilities))

    def same(self, answers: Tensor, targets: Tensor) -> Tensor:
        return answers == targets

    def right(self, probabilities: Tensor, targets: Tensor) -> Tensor:
        return self.same(self.answers(probabilities), targets)

    def credit(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The share of the task's parts that each photo has right: what epochs and heads are chosen by."""
        return self.right(self.link(logits.float()), targets).float()

    def miss(self, scores: Tensor, probabilities: Tensor) -> Tensor:
        """How far a kernel's raw scores lie from the answer."""
        return torch.linalg.vector_norm(scores - self.dense(self.answers(probabilities)), dim=1)  # type: ignore[no-any-return]

    @abstractmethod
    def evidence(self, logits: Tensor, label: str) -> Tensor:
        """From one photo's logits, the number that speaks for this content of the column `label`."""

    def of_part(self, logits: Tensor, part: int) -> Tensor:
        return logits

    @property
    def boosting(self) -> dict[str, Any]:
        """The parameters that give XGBoost this task. It learns the targets if they are `indexed`, and else `dense`."""
        return {"objective": "binary:logistic"}

    # Calibration

    def temperature(self, logits: Tensor, targets: Tensor) -> float:
        """What to divide the logits by for the least log loss.

        The targets allow for one error more than was seen, so that a small or flawless validation set can't drive the
        confidence to certainty.
        """
        from scipy.optimize import minimize_scalar  # Slow to import, and predicting doesn't need it.

        logits, outcomes = logits.double(), len(self.classes) if self.indexed else 2
        logits = logits - logits.mean(1, keepdim=True) if self.indexed else logits
        middle, smoothing = math.log(float(logits.square().mean()) or 1.0) / 2, outcomes / (outcomes - 1)
        found = minimize_scalar(
            lambda log: float(self.losses(logits / math.exp(log), targets, smoothing / (len(targets) + 2)).mean()),
            bounds=(middle - math.log(200), middle + math.log(200)),
        )
        return math.exp(found.x)

    @abstractmethod
    def offsets(self, scores: Tensor, targets: Tensor) -> Tensor:
        """What to add to raw scores, which aim at `dense`, for the least loss."""

    def settled(self, logits: Tensor, targets: Tensor) -> Self:
        """With whatever one temperature leaves to calibrate, from photos that weren't learnt from."""
        return self

    @property
    def unsettled(self) -> Self:
        return self

    # What users get

    def label(self, answer: Any) -> str:
        """One photo's answer, as the column `label` holds it."""
        return self.classes[int(answer)]

    def worded(self, answer: Any) -> str:
        """For people to read."""
        return self.label(answer) or NONE

    def names(self, label: str) -> Sequence[str]:
        """The classes in a `label`."""
        return [label]

    def outputs(self, probabilities: Tensor) -> dict[str, Tensor]:
        """Those of an exported graph, beside `status`."""
        return {"probabilities": probabilities}

    def pooled(self, probabilities: Tensor, familiar: Tensor, ok: Tensor) -> tuple[Tensor, Tensor]:
        """One plant's probabilities from those of its leaves, and whether that answer is `ok`.

        The masks are of 0 and 1, and at least one leaf is familiar. By default, it is the mean.
        """
        return familiar[None] @ probabilities / familiar.sum(), (familiar - ok).amax(0) < 0.5

    def described(self, probabilities: Tensor) -> list[dict[str, Any]]:
        """For each photo, the fields of its `Prediction`."""
        found = self.answers(probabilities), self.confidence(probabilities), probabilities
        return [
            {
                "label": self.label(answer),
                "confidence": sure,
                "probabilities": dict(zip(self.classes, row, strict=True)),
            }
            for answer, sure, row in zip(*(values.tolist() for values in found), strict=True)
        ]

    def cells(self, prediction: Any) -> dict[str, Any]:
        """A prediction's cells after `status`, by column."""
        return {f"p_{name}": prediction.probabilities.get(name) for name in self.classes}

    def truth(self, photo: Named) -> dict[str, str]:
        """A photo's cells in a table of labels, by column."""
        return {"label": photo.label}

    @property
    def scales(self) -> dict[str, list[float]]:
        """For each mean that a survey gives, the value of each class."""
        return {}

    @abstractmethod
    def scores(self, true: Array, predicted: Array) -> Scores:
        """From the true and the predicted targets. What has no photos to be measured on is None."""

    @abstractmethod
    def assessed(self, true: Array, predicted: Array, probabilities: Array, groups: Array) -> Scores:
        """`scores` with their intervals, for at least one photo. `probabilities` are the classes'."""
