"""The one kind of error that a user can cause."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice


class PlantlitError(Exception):
    """One sentence: what is wrong, where, and what to do. The CLI prints it without a traceback."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown name: the nearest known one, or else the choices."""
    names = sorted(known)
    nearest = get_close_matches(name, names, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"the choices are {some(names, 12)}."


def so_many(count: int, one: str, several: str) -> str:
    return f"{count} {one if count == 1 else several}"


def some(names: Iterable[str], limit: int = 5) -> str:
    """The first few names, for a message."""
    first = list(islice(names, limit + 1))
    return ", ".join(map(repr, first[:limit])) + (" and more" if len(first) > limit else "")
