"""How far to trust a score: its calibration, and its difference from another."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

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


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided chance of a difference this large between two equally good models (McNemar's test)."""
    total = wins + losses
    return min(1.0, 2 * float(special.bdtr(min(wins, losses), total, 0.5))) if total else 1.0


def mean_and_spread(values: Sequence[float]) -> dict[str, float]:
    return {"mean": math.fsum(values) / len(values), "std": float(np.std(values, ddof=1))}
