"""95% intervals that count the photos of one group together."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from plantlit.tasks.task import Array

Z95 = 1.959964
_RESAMPLES = 1000


def wilson(share: float, total: float) -> tuple[float, float]:
    middle = share + Z95**2 / (2 * total)
    reach = Z95 * math.sqrt(share * (1 - share) / total + Z95**2 / (4 * total**2))
    return max(0.0, (middle - reach) / (1 + Z95**2 / total)), min(1.0, (middle + reach) / (1 + Z95**2 / total))


def share_interval(values: Array, groups: ArrayLike) -> tuple[float, float]:
    """Wilson's, for the mean of values from 0 to 1, on as many independent photos as the groups are worth.

    One group says nothing of others.
    """
    from scipy.special import stdtrit  # Slow to import, and predicting doesn't need it.

    sizes = np.bincount(group := np.unique(groups, return_inverse=True)[1])
    if len(sizes) <= 1:
        return 0.0, 1.0
    share, worth = float(values.mean()), float(len(values))
    if len(sizes) < len(values):
        variance = np.square(np.bincount(group, values) - share * sizes).sum() / len(values) ** 2
        variance *= len(sizes) / (len(sizes) - 1)
        # With no errors to tell from, assume the worst: that a group's photos stand and fall together.
        worth = share * (1 - share) / variance if variance > 1e-12 else len(values) ** 2 / np.square(sizes).sum()
        worth = min(worth, len(values)) * (Z95 / stdtrit(len(sizes) - 1, 0.975)) ** 2
    return wilson(share, float(worth))


def bootstrap(tallies: Array, groups: ArrayLike, statistic: Callable[[Array], float]) -> tuple[float, float] | None:
    """Over groups, for a statistic of the sum of the photos' tallies. None if there is only one group."""
    names, group = np.unique(groups, return_inverse=True)
    if len(names) == 1:
        return None
    sums, random = np.zeros((len(names), *tallies.shape[1:])), np.random.default_rng(0)
    np.add.at(sums, group, tallies)
    draws = (np.bincount(random.integers(len(names), size=len(names)), minlength=len(names)) for _ in range(_RESAMPLES))
    flat = sums.reshape(len(names), -1)
    low, high = np.percentile([statistic((draw @ flat).reshape(sums.shape[1:])) for draw in draws], [2.5, 97.5])
    return float(low), float(high)
