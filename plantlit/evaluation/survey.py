"""What is in each folder of a survey, and in each folder above."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plantlit.data.crop import Rate
from plantlit.data.dataset import Photo
from plantlit.data.sources.words import is_healthy
from plantlit.errors import so_many
from plantlit.evaluation.estimates import Errors, Figure, stratified
from plantlit.inference.model import Card
from plantlit.inference.predictor import Prediction

ANY_DISEASE = "any disease"
_MANY_STRANGE = 0.2
_WORTH = 0.25
"""Of a held-out photo, as evidence for one plot: its leaves are easier or harder than those of the whole farm."""

Position = tuple[float, float]


class Row(NamedTuple):
    folder: str
    kind: str
    name: str
    count: int | None  # type: ignore[assignment]
    total: int
    share: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Surveyed:
    prediction: Prediction
    picture: object
    """The same for a photo and its copies."""
    position: Position | None = None
    checked: Photo | None = None


@dataclass(frozen=True)
class Survey:
    rows: Sequence[Row] = field(repr=False)
    plots: Mapping[str, Position | None]
    """The folders that hold photos of their own, each with its photos' median latitude and longitude."""
    notes: Sequence[str]


def survey_of(card: Card, photos: Sequence[Surveyed]) -> Survey:
    homes = [Path(photo.prediction.path).parent for photo in photos]
    top = Path(os.path.commonpath(list(map(os.path.abspath, set(homes)))))
    below: dict[Path, dict[object, Surveyed]] = defaultdict(dict)
    places: dict[str, list[Position]] = defaultdict(list)
    for photo, home in sorted(zip(photos, homes, strict=True), key=lambda pair: not pair[0].checked):
        places[str(home)] += filter(None, [photo.position])
        for folder in (home, *home.parents)[: len(Path(os.path.abspath(home)).parts) - len(top.parts) + 1]:
            below[folder].setdefault(photo.picture, photo)
    distinct = list({photo.picture: photo for photo in sorted(photos, key=lambda p: bool(p.checked))}.values())
    parts = [_Part(card, at, distinct) for at in range(len(card.task.parts))]
    checked, rows, withheld = sum(bool(photo.checked) for photo in distinct), list[Row](), 0
    for folder in sorted(below):
        own = list(below[folder].values())
        read = [photo for photo in own if photo.prediction.label is not None]
        strange = sum(p.prediction.elsewhere or p.prediction.status == "unfamiliar" for p in read)
        unknown = not checked and strange > _MANY_STRANGE * len(read)
        counted = read if checked else [photo for photo in read if photo.prediction.status != "unfamiliar"]
        rows += (row for part in parts for row in part.rows(str(folder), counted, unknown))
        statuses, withheld = Counter(photo.prediction.status for photo in own), withheld + unknown
        for status in ("uncertain", "unfamiliar", "unreadable"):
            rows.append(
                Row(str(folder), "status", status, statuses[status], len(own), round(statuses[status] / len(own), 4))
            )
    notes = [
        checked
        and f"The shares are corrected by {so_many(checked, 'checked photo', 'checked photos')}, which must have been "
        "drawn at random.",
        withheld
        and f"{withheld} of {len(below)} folders get no shares, as many of their photos are unlike those that "
        "the model knows. Check 50 with `plantlit label --random true`, and pass that table as --checked.",
        not (checked or card.decision.confusions)
        and "This model doesn't know its own errors, so the intervals leave them out; fit it again, or pass --checked.",
        not checked
        and any(len(sources) > 1 for sources in card.decision.confusions)
        and "The intervals are wide "
        "enough for the model's errors on the farms that it was updated for. A sample in --checked narrows them.",
        len(distinct) < len(photos) and f"Copies count once, which leaves {len(distinct)} of {len(photos)} photos.",
    ]
    plots = {name: tuple(np.median(own, 0).round(6).tolist()) if own else None for name, own in sorted(places.items())}
    return Survey(rows, plots, [note for note in notes if isinstance(note, str)])


class _Part:
    """The figures of one part of the task."""

    def __init__(self, card: Card, at: int, photos: Sequence[Surveyed]) -> None:
        self._task, self._field = card.task.parts[at], ("label", "grade")[at]
        self._checked = any(photo.checked for photo in photos)
        known = () if self._checked or not card.decision.confusions else card.decision.confusions[at]
        pairs = [*map(self._pair, photos), *(entry[:2] for source in known for entry in source)]
        outcomes = {*self._task.classes, *(one for pair in pairs for one in pair)} - {None}
        self._places = {outcome: place for place, outcome in enumerate(sorted(outcomes))}
        flawless = 1e9 * np.eye(len(outcomes))
        counts = list(map(self._held_out, known)) or [self._checks(photos) if self._checked else flawless]
        self._errors, self._figures = list(map(Errors, counts)), list(self._all_figures(card.crop.rates))

    def rows(self, folder: str, photos: Sequence[Surveyed], unknown: bool) -> Iterator[Row]:
        said: Any = np.bincount([self._places[self._pair(p)[1]] for p in photos], minlength=len(self._places)) * 1.0
        sources = [errors.undone(said) for errors in self._errors if photos and not unknown]
        checked = [stratified(said, checks)] if (checks := self._checks(photos)).any() else []
        for figure in self._figures:
            total, count = round(said @ figure.among), round(said @ (figure.values * figure.among))
            row = Row(folder, figure.kind, figure.name, None if figure.kind == "severity" else count, total)
            if sources and total:
                # The folder may be from any of the farms that the model learnt from.
                points, lows, highs = zip(*(source.estimate(figure) for source in sources), strict=True)
                found = [(points[0], min(lows), max(highs)), *(way.estimate(figure) for way in checked)]
                share, low, high = (round(one, 4) for one in min(found, key=lambda ends: ends[2] - ends[1]))
                row = row._replace(share=share, low=low, high=high)
            yield row

    def _held_out(self, entries: Sequence[tuple[str, str, float]]) -> Any:
        counts = _WORTH * 0.5 * np.eye(len(self._places))
        for true, said, count in entries:
            counts[self._places[true], self._places[said]] += _WORTH * count
        return counts

    def _pair(self, photo: Surveyed) -> tuple[Any, Any]:
        return getattr(photo.checked, self._field, None), getattr(photo.prediction, self._field)

    def _checks(self, photos: Sequence[Surveyed]) -> Any:
        counts = np.zeros((len(self._places),) * 2)
        for true, said in (pair for pair in map(self._pair, photos) if None not in pair):
            counts[self._places[true], self._places[said]] += 1
        return counts

    def _all_figures(self, rates: Sequence[Rate]) -> Iterator[Figure]:
        task, every = self._task, np.ones(len(self._places))

        def having(names: Sequence[str]) -> Any:
            return np.array([float(not set(names).isdisjoint(task.names(outcome))) for outcome in self._places])

        names = list(
            dict.fromkeys([*task.classes, *(name for outcome in self._places for name in task.names(outcome))])
        )
        for name in names:
            yield Figure("class" if self._field == "label" else "grade", name, having([name]), every)
        for name, values in task.scales.items():
            yield Figure("severity", name, np.array([values[task.classes.index(o)] for o in self._places]), every)
        if self._field == "label":
            yield from (Figure("rate", rate.name, having(rate.of), having(rate.among)) for rate in rates)
            if "" in self._places or any(map(is_healthy, names)):
                yield Figure("rate", ANY_DISEASE, having([name for name in names if not is_healthy(name)]), every)
