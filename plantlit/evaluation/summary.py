"""Predicted class shares per folder, mean grades, and the rates that a crop defines."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from plantlit.inference.model import Card
from plantlit.inference.predictor import Prediction
from plantlit.tasks.intervals import wilson

COLUMNS = ("folder", "kind", "name", "count", "total", "share", "low", "high")


class Summary:
    """Unfamiliar and unreadable photos are counted apart, and are in no share, rate or mean."""

    def __init__(self, card: Card) -> None:
        self._card = card
        self._answers: dict[str, Counter[tuple[Any, Any]]] = defaultdict(Counter)
        self._statuses: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, prediction: Prediction) -> None:
        folder = str(Path(prediction.path).parent)
        self._statuses[folder][prediction.status] += 1
        if prediction.status in ("ok", "uncertain"):
            self._answers[folder][prediction.label, prediction.grade] += 1

    @property
    def statuses(self) -> Counter[str]:
        return sum(self._statuses.values(), Counter())

    def rows(self) -> Iterator[list[object]]:
        for folder, statuses in self._statuses.items():
            total = self._answers[folder].total()
            for at, (kind, part) in enumerate(zip(("class", "grade"), self._card.task.parts, strict=False)):
                counts = {name: self._count(folder, [name], at) for name in part.classes}
                for name, count in counts.items():
                    yield [folder, kind, name, *_share(count, total)]
                for name, figures in part.severity(counts).items():
                    yield [folder, "severity", name, None, total, *(round(figure, 4) for figure in figures)]
            for rate in self._card.crop.rates:
                yield [
                    folder,
                    "rate",
                    rate.name,
                    *_share(self._count(folder, rate.of), self._count(folder, rate.among)),
                ]
            for status in ("uncertain", "unfamiliar", "unreadable"):
                yield [folder, "status", status, *_share(statuses[status], statuses.total())]

    def _count(self, folder: str, names: Sequence[str], part: int = 0) -> int:
        """Of the photos that were given any of these."""
        task = self._card.task.parts[part]
        return sum(n for answer, n in self._answers[folder].items() if set(task.names(answer[part])) & set(names))


def _share(count: int, total: int) -> list[object]:
    if not total:
        return [count, total, None, None, None]
    return [count, total, *(round(value, 4) for value in (count / total, *wilson(count / total, total)))]
