"""Scores, and how far to trust them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from plantlit.inference.summary import Z95, wilson

Indices = NDArray[np.int64]
Floats = NDArray[np.float64]
Scores = dict[str, Any]
"""A part of `metrics.json`."""

_RESAMPLES = 1000
_BINS = 15


def scores(true: Indices, predicted: Indices, classes: Sequence[str]) -> Scores:
    """The confusion matrix has a row per true class. What has no photos to be measured on is None."""
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(confusion, (true, predicted), 1)
    hits, support, claimed = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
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
        "n": len(true),
        "accuracy": float(hits.sum() / len(true)) if len(true) else None,
        "macro_f1": _macro_f1(hits, support, claimed) if len(true) else None,
        "per_class": per_class,
        "confusion": confusion.tolist(),
    }


def _macro_f1(hits: NDArray[Any], support: NDArray[Any], claimed: NDArray[Any]) -> float:
    """Over the classes that have photos: one that has none can't be scored, however often it is predicted."""
    scored = support > 0
    return float((2 * hits[scored] / (support + claimed)[scored]).mean())


def accuracy_interval(right: NDArray[np.bool_], groups: Sequence[str]) -> tuple[float, float]:
    """Wilson's 95% interval, on as many independent photos as the groups are worth. One says nothing of others."""
    _, group = np.unique(groups, return_inverse=True)
    sizes, accuracy, worth = np.bincount(group), float(right.mean()), float(len(right))
    if len(sizes) == 1:
        return 0.0, 1.0
    if len(sizes) < len(right):
        variance = np.square(np.bincount(group, right) - accuracy * sizes).sum() / len(right) ** 2
        variance *= len(sizes) / (len(sizes) - 1)
        # With no errors to tell from, assume the worst: that a group's photos stand and fall together.
        worth = accuracy * (1 - accuracy) / variance if variance > 1e-12 else len(right) ** 2 / np.square(sizes).sum()
        worth = min(worth, len(right)) * (Z95 / special.stdtrit(len(sizes) - 1, 0.975)) ** 2
    return wilson(accuracy, float(worth))


def macro_f1_interval(true: Indices, predicted: Indices, groups: Sequence[str]) -> tuple[float, float]:
    """A 95% bootstrap over groups. That sees no doubt without errors, so it is at least as wide as accuracy's."""
    names, group = np.unique(groups, return_inverse=True)
    if len(names) == 1:
        return 0.0, 1.0
    counts = hits, support, claimed = np.zeros((3, len(names), max(true.max(), predicted.max()) + 1))
    np.add.at(hits, (group, true), true == predicted)
    np.add.at(support, (group, true), 1)
    np.add.at(claimed, (group, predicted), 1)
    random = np.random.default_rng(0)
    draws = (np.bincount(random.integers(len(names), size=len(names)), minlength=len(names)) for _ in range(_RESAMPLES))
    low, high = np.percentile([_macro_f1(*(draw @ counts)) for draw in draws], [2.5, 97.5])
    point, accuracy = _macro_f1(*counts.sum(1)), float((true == predicted).mean())
    least, most = accuracy_interval(true == predicted, groups)
    return max(0.0, min(float(low), point - (accuracy - least))), min(1.0, max(float(high), point + most - accuracy))


def reliability(confidence: Floats, right: NDArray[np.bool_], bins: int = _BINS) -> tuple[Floats, Floats, Indices]:
    """Mean confidence, accuracy and count, for each bin of confidence that holds a photo."""
    place = np.clip(np.ceil(confidence * bins).astype(int) - 1, 0, bins - 1)
    counts = np.bincount(place)
    used = counts > 0
    return (
        np.bincount(place, confidence)[used] / counts[used],
        np.bincount(place, right)[used] / counts[used],
        counts[used],
    )


def calibration_error(confidence: Floats, right: NDArray[np.bool_]) -> float:
    stated, seen, counts = reliability(confidence, right)
    return float(np.abs(stated - seen) @ counts / counts.sum())


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided chance of a difference this large between two equally good models (McNemar's test)."""
    total = wins + losses
    return min(1.0, 2 * float(special.bdtr(min(wins, losses), total, 0.5))) if total else 1.0


def mean_and_spread(values: Sequence[float]) -> dict[str, float]:
    return {"mean": math.fsum(values) / len(values), "std": float(np.std(values, ddof=1))}
