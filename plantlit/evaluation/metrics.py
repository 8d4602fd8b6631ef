"""How far to trust a score: its calibration, and its difference from another."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Indices = NDArray[np.int64]
Floats = NDArray[np.float64]

_BINS = 15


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


def paired_test(right: ArrayLike, other: ArrayLike, groups: ArrayLike) -> float:
    """The exact two-sided chance of a difference this large between two equally good models.

    A group's photos stand and fall together, so its whole gain could as well have been a loss. With one photo to a
    group, that is McNemar's test.
    """
    group = np.unique(groups, return_inverse=True)[1]
    gains = np.bincount(group, np.asarray(right, float) - np.asarray(other, float)).astype(int)
    chances = np.zeros(min(gains.clip(0).sum(), (-gains).clip(0).sum()) + 1)  # Of each total, up to the smaller side's.
    chances[0] = 1
    for size in np.abs(gains[gains != 0]):
        chances = (chances + np.pad(chances, (size, 0))[:-size]) / 2
    return min(1.0, 2 * float(chances.sum()))


def mean_and_spread(values: Sequence[float]) -> dict[str, Any]:
    return {"mean": math.fsum(values) / len(values), "std": float(np.std(values, ddof=1)) if len(values) > 1 else None}
