"""How far to trust a score: its interval, its calibration, and its difference from another."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from plantlit.evaluation.summary import Z95, wilson
from plantlit.tasks.task import macro_f1

Indices = NDArray[np.int64]
Floats = NDArray[np.float64]

_RESAMPLES = 1000
_BINS = 15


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


def macro_f1_interval(tallies: NDArray[Any], right: NDArray[np.bool_], groups: Sequence[str]) -> tuple[float, float]:
    """A 95% bootstrap over groups. That sees no doubt without errors, so it is at least as wide as accuracy's."""
    names, group = np.unique(groups, return_inverse=True)
    if len(names) == 1:
        return 0.0, 1.0
    counts, random = np.zeros((len(names), *tallies.shape[1:])), np.random.default_rng(0)
    np.add.at(counts, group, tallies)
    draws = (np.bincount(random.integers(len(names), size=len(names)), minlength=len(names)) for _ in range(_RESAMPLES))
    low, high = np.percentile([macro_f1(*np.tensordot(draw, counts, 1)) for draw in draws], [2.5, 97.5])
    point, accuracy = macro_f1(*counts.sum(0)), float(right.mean())
    least, most = accuracy_interval(right, groups)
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
