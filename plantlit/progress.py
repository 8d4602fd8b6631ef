"""Progress bars."""

import os
from collections.abc import Iterable
from typing import TypeVar

from tqdm.auto import tqdm

A = TypeVar("A")


def progress(items: Iterable[A], title: str, total: int | None = None, unit: str = "photo") -> Iterable[A]:
    """For work that lasts over a second. Where a launcher has started several processes, only the first shows it."""
    later = any(os.environ.get(name, "0") != "0" for name in ("RANK", "LOCAL_RANK", "SLURM_PROCID"))
    return tqdm(items, title, total, leave=False, unit=unit, delay=1, mininterval=0.5, disable=later)
