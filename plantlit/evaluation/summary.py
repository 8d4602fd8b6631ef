"""Predicted class shares per folder, and the rates that a crop defines."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from plantlit.inference.model import Card
from plantlit.inference.predictor import Prediction

COLUMNS = ("folder", "kind", "name", "count", "total", "share", "low", "high")
Z95 = 1.959964


def wilson(share: float, total: float) -> tuple[float, float]:
    """The 95% interval of a share."""
    middle = share + Z95**2 / (2 * total)
    reach = Z95 * math.sqrt(share * (1 - share) / total + Z95**2 / (4 * total**2))
    return max(0.0, (middle - reach) / (1 + Z95**2 / total)), min(1.0, (middle + reach) / (1 + Z95**2 / total))


class Summary:
    """Unfamiliar and unreadable photos are counted apart, and are in no class's share and no rate."""

    def __init__(self, card: Card) -> None:
        self._card = card
        self._labels: dict[str, Counter[str | None]] = defaultdict(Counter)
        self._statuses: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, prediction: Prediction) -> None:
        folder = str(Path(prediction.path).parent)
        self._statuses[folder][prediction.status] += 1
        if prediction.status in ("ok", "uncertain"):
            self._labels[folder][prediction.label] += 1

    @property
    def statuses(self) -> Counter[str]:
        return sum(self._statuses.values(), Counter())

    def rows(self) -> Iterator[list[object]]:
        for folder, statuses in self._statuses.items():
            labels = self._labels[folder]
            for name in self._card.task.classes:
                yield [folder, "class", name, *_share(labels[name], labels.total())]
            for rate in self._card.crop.rates:
                count, total = (sum(labels[name] for name in names) for names in (rate.of, rate.among))
                yield [folder, "rate", rate.name, *_share(count, total)]
            for status in ("uncertain", "unfamiliar", "unreadable"):
                yield [folder, "status", status, *_share(statuses[status], statuses.total())]


def _share(count: int, total: int) -> list[object]:
    if not total:
        return [count, total, None, None, None]
    return [count, total, *(round(value, 4) for value in (count / total, *wilson(count / total, total)))]
