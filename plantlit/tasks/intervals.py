"""95% intervals that count the photos of one group together."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from plantlit.tasks.task import Array

Z95 = 1.959964
_RESAMPLES, _AT_ONCE = 1000, 100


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


def bootstrap(tallies: Array, groups: ArrayLike, statistic: Callable[[Array], Array]) -> tuple[float, float] | None:
    """Over groups, for a statistic of the sum of the photos' tallies. None if there is only one group.

    The statistic gets many sums at once, along a last axis.
    """
    names, group = np.unique(groups, return_inverse=True)
    if (count := len(names)) == 1:
        return None
    sums, random, found = np.zeros((count, *tallies.shape[1:])), np.random.default_rng(0), []
    np.add.at(sums, group, tallies)
    for _ in range(_RESAMPLES // _AT_ONCE):
        draws = [np.bincount(drawn, minlength=count) for drawn in random.integers(count, size=(_AT_ONCE, count))]
        found.append(statistic(np.tensordot(sums, np.array(draws, float), (0, 1))))
    low, high = np.percentile(found, [2.5, 97.5])
    return float(low), float(high)
