"""A label, or several, and a grade beside it. Targets, logits and probabilities end with the grade's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from plantlit.data.dataset import Kind
from plantlit.tasks.ordinal import Ordinal
from plantlit.tasks.task import Array, Named, Scores, Task

UNKNOWN = -1
"""The target of a photo with no grade, which only `test` allows."""


class Grade(Ordinal):
    """The grade beside a label, as a task of its own."""

    def encode(self, photos: Sequence[Named]) -> Tensor:
        places = [UNKNOWN if photo.grade is None else self.classes.index(photo.grade) for photo in photos]
        return torch.tensor(places, dtype=torch.long)

    def worded(self, answer: Any) -> str:
        return f"grade {self.label(answer)}"


@dataclass(frozen=True)
class Graded(Task):
    kind = "graded"

    main: Task
    grade: Grade

    @property
    def width(self) -> int:
        return self.main.width + self.grade.width

    @property
    def parts(self) -> tuple[Task, ...]:
        return self.main, self.grade

    @property
    def asked(self) -> tuple[Kind, tuple[str, ...]]:
        return self.main.asked[0], self.grade.classes

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"main": self.main.saved(), "grade": self.grade.saved()}

    def of_part(self, logits: Tensor, part: int) -> Tensor:
        return logits[..., self.main.width :] if part else logits[..., : self.main.width]

    def _labels(self, targets: Any) -> Any:
        return targets[:, 0] if self.main.indexed else targets[:, :-1]

    def _each(self, logits: Tensor, targets: Tensor) -> list[tuple[Any, Tensor, Tensor]]:
        return [
            (self.main, self.of_part(logits, 0), self._labels(targets)),
            (self.grade, self.of_part(logits, 1), targets[:, -1]),
        ]

    def _joined(self, labels: Tensor, grades: Tensor) -> Tensor:
        return torch.cat([labels[:, None] if self.main.indexed else labels, grades[:, None]], 1)

    def encode(self, photos: Sequence[Named]) -> Tensor:
        return self._joined(self.main.encode(photos), self.grade.encode(photos))

    def members(self, targets: Tensor) -> Tensor:
        return torch.cat([self.main.members(self._labels(targets)), self.grade.members(targets[:, -1])], 1) / 2

    def dense(self, targets: Tensor) -> Tensor:
        return torch.cat([self.main.dense(self._labels(targets)), self.grade.dense(targets[:, -1])], 1)

    def losses(self, logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        return torch.stack([part.losses(*own, smoothing) for part, *own in self._each(logits, targets)]).sum(0)

    def link(self, logits: Tensor) -> Tensor:
        return torch.cat([part.link(self.of_part(logits, at)) for at, part in enumerate(self.parts)], 1)

    def answers(self, probabilities: Tensor) -> Tensor:
        return self._joined(*(part.answers(self.of_part(probabilities, at)) for at, part in enumerate(self.parts)))

    def chance(self, probabilities: Tensor, targets: Tensor) -> Tensor:
        return self.main.chance(self.of_part(probabilities, 0), self._labels(targets))

    def same(self, answers: Tensor, targets: Tensor) -> Tensor:
        return self.main.same(self._labels(answers), self._labels(targets))

    def credit(self, logits: Tensor, targets: Tensor) -> Tensor:
        return torch.stack([part.credit(*own) for part, *own in self._each(logits, targets)]).mean(0)

    def miss(self, scores: Tensor, probabilities: Tensor) -> Tensor:
        return self.main.miss(self.of_part(scores, 0), self.of_part(probabilities, 0))

    def evidence(self, logits: Tensor, label: str) -> Tensor:
        return self.main.evidence(self.of_part(logits, 0), label)

    def temperature(self, logits: Tensor, targets: Tensor) -> float:
        """The label's. `settled` gives the grade its own."""
        return self.main.temperature(self.of_part(logits, 0), self._labels(targets))

    def offsets(self, scores: Tensor, targets: Tensor) -> Tensor:
        return torch.cat([part.offsets(*own) for part, *own in self._each(scores, targets)])

    def settled(self, logits: Tensor, targets: Tensor) -> Self:
        main, grade = (part.settled(*own) for part, *own in self._each(logits, targets))
        return replace(self, main=main, grade=grade)

    @property
    def unsettled(self) -> Self:
        return replace(self, main=self.main.unsettled, grade=self.grade.unsettled)

    def names(self, label: str) -> Sequence[str]:
        return self.main.names(label)

    def outputs(self, probabilities: Tensor) -> dict[str, Tensor]:
        grade = self.grade.outputs(self.of_part(probabilities, 1))
        grade["grade_probabilities"] = grade.pop("probabilities")
        return self.main.outputs(self.of_part(probabilities, 0)) | grade

    def pooled(self, probabilities: Tensor, familiar: Tensor, ok: Tensor) -> tuple[Tensor, Tensor]:
        main, grade = (part.pooled(self.of_part(probabilities, at), familiar, ok) for at, part in enumerate(self.parts))
        return torch.cat([main[0], grade[0]], 1), main[1]

    def described(self, probabilities: Tensor) -> list[dict[str, Any]]:
        labels, grades = (part.described(self.of_part(probabilities, at)) for at, part in enumerate(self.parts))
        names = {"grade": "label", "expected_grade": "expected_grade", "grade_probabilities": "probabilities"}
        return [
            own | {new: grade[old] for new, old in names.items()} for own, grade in zip(labels, grades, strict=True)
        ]

    def cells(self, prediction: Any) -> dict[str, Any]:
        shares = {f"grade_p_{name}": prediction.grade_probabilities.get(name) for name in self.grade.classes}
        return (
            {"grade": prediction.grade, "expected_grade": prediction.expected_grade}
            | self.main.cells(prediction)
            | shares
        )

    def truth(self, photo: Named) -> dict[str, str]:
        return {"label": photo.label, "grade": photo.grade}

    def scores(self, true: Array, predicted: Array) -> Scores:
        known = true[:, -1] != UNKNOWN
        grade = {"grade": self.grade.scores(true[known, -1], predicted[known, -1])} if known.any() else {}
        return self.main.scores(self._labels(true), self._labels(predicted)) | grade

    def assessed(self, true: Array, predicted: Array, probabilities: Array, groups: Array) -> Scores:
        found = self.main.assessed(self._labels(true), self._labels(predicted), probabilities, groups)
        if (known := true[:, -1] != UNKNOWN).any():
            found["grade"] = self.grade.assessed(true[known, -1], predicted[known, -1], probabilities, groups[known])
        return found
