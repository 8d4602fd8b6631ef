"""Declaring what a search may vary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Range:
    """From `low` to `high`, both included. If both are integers, so are the values."""

    low: float
    high: float
    step: float | None = None
    log: bool = False


Space = Mapping[str, Range | Sequence[float | str | bool | None]]
"""For each argument, a range or a list of choices."""


@dataclass(frozen=True)
class Search:
    """A space, and the arguments that are fixed while it is searched."""

    name: str
    space: Space
    fixed: Mapping[str, Any] = field(default_factory=dict)
