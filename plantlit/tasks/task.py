"""What every kind of task must say."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import NDArray
from torch import Tensor

from plantlit.data.dataset import Photo

Scores = dict[str, Any]
"""A part of `metrics.json`."""


@dataclass(frozen=True)
class Task(ABC):
    """Targets are what `encode` gives, with a photo to each row. Logits and probabilities are [photos, classes]."""

    classes: tuple[str, ...]
    kind: ClassVar[str]
    """Its name in a saved model."""

    @abstractmethod
    def encode(self, photos: Sequence[Photo]) -> Tensor:
        """The photos' targets."""

    @abstractmethod
    def dense(self, targets: Tensor) -> Tensor:
        """As the probabilities that a perfect model would give, for a head that regresses to them."""

    @abstractmethod
    def balance(self, targets: Tensor) -> Tensor:
        """A weight for each class that evens the classes out, with a mean of 1 over these photos."""

    @abstractmethod
    def losses(self, logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        """One for each photo."""

    @abstractmethod
    def link(self, logits: Tensor) -> Tensor:
        """Probabilities."""

    @abstractmethod
    def answers(self, scores: Tensor) -> Tensor:
        """The targets that logits, or probabilities, stand for."""

    def right(self, scores: Tensor, targets: Tensor) -> Tensor:
        return self.answers(scores) == targets

    @abstractmethod
    def confidence(self, probabilities: Tensor) -> Tensor:
        """The chance that each photo's answer is right."""

    @abstractmethod
    def temperature(self, logits: Tensor, targets: Tensor) -> float:
        """What to divide the logits by, so that they are calibrated."""

    @abstractmethod
    def offsets(self, scores: Tensor, targets: Tensor) -> Tensor:
        """What to add to each class's uncalibrated score for the least loss."""

    @abstractmethod
    def scores(self, true: NDArray[Any], predicted: NDArray[Any]) -> Scores:
        """From the true and the predicted targets."""

    @abstractmethod
    def tallies(self, true: NDArray[Any], predicted: NDArray[Any]) -> NDArray[Any]:
        """[photos, 3, classes]: whether each class was hit, was true, and was claimed."""

    @abstractmethod
    def label(self, answer: Any) -> str:
        """One photo's answer, as the column `label` holds it."""

    @property
    def columns(self) -> list[str]:
        """Of the probabilities in a table of predictions."""
        return [f"p_{name}" for name in self.classes]

    @property
    @abstractmethod
    def boosting(self) -> dict[str, Any]:
        """The parameters that give XGBoost this task."""


def macro_f1(hits: NDArray[Any], support: NDArray[Any], claimed: NDArray[Any]) -> float:
    """From summed tallies, over the classes that have photos: one with none can't be scored, even if it is claimed."""
    scored = support > 0
    return float((2 * hits[scored] / (support + claimed)[scored]).mean())
