"""Scores that follow from whether each photo has each class, and is said to."""

from collections.abc import Sequence

import numpy as np

from plantlit.tasks.intervals import bootstrap, share_interval
from plantlit.tasks.task import Array, Scores


def class_scores(classes: Sequence[str], has: Array, said: Array) -> Scores:
    """Both are [photos, classes], of booleans."""
    hits, support, claimed = _tallies(has, said).sum(0)
    per_class = {
        name: {
            "n": int(support[index]),
            "precision": float(hits[index] / max(claimed[index], 1)) if support[index] + claimed[index] else None,
            "recall": float(hits[index] / support[index]) if support[index] else None,
            "f1": float(2 * hits[index] / (support[index] + claimed[index])) if support[index] else None,
        }
        for index, name in enumerate(classes)
    }
    return {
        "n": len(has),
        "accuracy": float((has == said).all(1).mean()) if len(has) else None,
        "macro_f1": float(_macro_f1(hits, support, claimed)) if len(has) else None,
        "per_class": per_class,
    }


def with_intervals(classes: Sequence[str], has: Array, said: Array, groups: Array, shares: Array | None) -> Scores:
    """As `class_scores`. The classes' probabilities add each one's average precision.

    A bootstrap sees no doubt without errors, so macro F1's interval is at least as wide as accuracy's.
    """
    found = class_scores(classes, has, said)
    for at, row in enumerate(found["per_class"].values()):
        _add_intervals(row, has[:, at], said[:, at], groups, None if shares is None else shares[:, at])
    right, tallies = (has == said).all(1), _tallies(has, said)
    point, accuracy = float(_macro_f1(*tallies.sum(0))), float(right.mean())
    least, most = share_interval(right, groups)
    low, high = bootstrap(tallies, groups, lambda sums: _macro_f1(*sums)) or (0.0, 1.0)
    return found | {
        "accuracy_interval": (least, most),
        "macro_f1_interval": (
            max(0.0, min(low, point - (accuracy - least))),
            min(1.0, max(high, point + most - accuracy)),
        ),
    }


def _add_intervals(row: Scores, has: Array, said: Array, groups: Array, shares: Array | None) -> None:
    intervals = {
        "precision": share_interval(has[said], groups[said]),
        "recall": share_interval(said[has], groups[has]),
        # F1 follows from the share of hits among the photos that have the class or are said to.
        "f1": tuple(2 * end / (1 + end) for end in share_interval((has & said)[has | said], groups[has | said])),
    }
    if shares is not None:
        own = precisions(has, shares)
        row["average_precision"] = float(own.mean()) if has.any() else None
        intervals["average_precision"] = share_interval(own, groups[has])
    row |= {f"{name}_interval": None if row[name] is None else ends for name, ends in intervals.items()}


def precisions(has: Array, shares: Array) -> Array:
    """For each photo that has a class, the precision among the photos that are at least as likely to."""
    hits, claimed = (len(among) - np.searchsorted(np.sort(among), shares[has]) for among in (shares[has], shares))
    return np.asarray(hits / claimed)


def _tallies(has: Array, said: Array) -> Array:
    return np.stack([has & said, has, said], 1)


def _macro_f1(hits: Array, support: Array, claimed: Array) -> Array:
    """Over the classes that have photos: one with none can't be scored, even if it is claimed."""
    return np.asarray((2 * hits / np.maximum(support + claimed, 1)).sum(0) / np.maximum((support > 0).sum(0), 1))


def confusion_scores(
    classes: Sequence[str], true: Array, predicted: Array, groups: Array | None = None, shares: Array | None = None
) -> Scores:
    """Where each photo has one class. The matrix has a row per true class. With `groups`, there are intervals too."""
    confusion = np.zeros((len(classes),) * 2, np.int64)
    np.add.at(confusion, (true, predicted), 1)
    has, said = (side[:, None] == np.arange(len(classes)) for side in (true, predicted))
    found = class_scores(classes, has, said) if groups is None else with_intervals(classes, has, said, groups, shares)
    return found | {"confusion": confusion.tolist()}
