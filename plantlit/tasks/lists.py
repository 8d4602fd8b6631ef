"""Several labels in one cell, or in one folder's name."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from plantlit.data.classes import class_key
from plantlit.errors import PlantlitError

_MARKS = ("|", ";", "\n", ",")
"""What parts a list, the surest first."""
_BETWEEN = re.compile(r"\s*[|;,+&/]\s*|\s+and\s+|\s+")
_BRACKETS = re.compile(r"\[(.*)\]|\{(.*)\}|\((.*,.*)\)", re.DOTALL)
_MOST_WORDS = 60

Known = Callable[[str], bool]
"""Whether the crop, the label map or the model has this very name."""


def listed(cells: Collection[str], known: Known, separator: str | None) -> dict[str, list[str]]:
    """The names in each cell."""
    marks = [mark for mark in _MARKS if any(mark in cell and not known(cell) for cell in cells)]
    # A comma may be part of a name, so it gives way to the surer marks.
    marks = [separator] if separator else [mark for mark in marks if mark != ","] or marks
    found = {cell: [cell] if known(cell) else _cut(cell, marks) for cell in cells}
    if separator:
        return found
    alone = {class_key(name) for names in found.values() for name in names}
    parts = {
        name: [name] if known(name) else _made_of(name, alone, known) for names in found.values() for name in names
    }
    found = {cell: [part for name in names for part in parts[name]] for cell, names in found.items()}
    left = {name for names in found.values() for name in names}
    words = Counter(word for name in left for word in set(map(class_key, _BETWEEN.split(name))))
    any_list = any(len(names) > 1 for names in found.values())
    for name in sorted(name for name in left if not (marks or known(name))):
        own = set(map(class_key, _BETWEEN.split(name)))
        if len(own) > 1 and (own & alone or (not any_list and all(words[word] > 1 for word in own))):
            raise PlantlitError(
                f"It isn't plain whether {name!r} is one label or several. Name what parts the labels, as in "
                f"--data.label_separator '{(_BETWEEN.findall(name)[0].strip() or ' ')}'; or give '|' if it is one."
            )
    return found


def combinations(cells: Collection[str], known: Known) -> list[str]:
    """The cells that may be lists: those made of other cells, and those whose marked parts come up elsewhere."""
    alone, cut = set(map(class_key, cells)), {cell: set(map(class_key, _cut(cell, _MARKS))) for cell in cells}
    seen = Counter(part for parts in cut.values() for part in parts)

    def may_be_list(cell: str) -> bool:
        if len(cut[cell]) > 1 and (cut[cell] & alone or any(mark in cell for mark in "|;[")):
            return any(seen[part] > 1 for part in cut[cell])
        return len(_made_of(cell, alone, known)) > 1 or (len(cut[cell]) > 1 and all(seen[p] > 1 for p in cut[cell]))

    return sorted(cell for cell in cells if not known(cell) and may_be_list(cell))


def _cut(cell: str, marks: Sequence[str]) -> list[str]:
    if inner := _BRACKETS.fullmatch(cell):
        cell, marks = inner[inner.lastindex or 0], [*marks, ","]
    parts = re.split("|".join(map(re.escape, marks)), cell) if marks else [cell]
    return [name for part in parts if (name := part.strip().strip("'\"" if inner else ""))]


def _made_of(name: str, alone: Collection[str], known: Known) -> list[str]:
    """As the most names that each stand alone elsewhere; or itself."""
    gaps = [gap.span() for gap in _BETWEEN.finditer(name)][:_MOST_WORDS]
    starts, ends = [0, *(end for _, end in gaps)], [*(start for start, _ in gaps), len(name)]
    best: dict[int, list[str]] = {0: []}
    for last, end in enumerate(ends):
        ways = [[*best[first], name[starts[first] : end]] for first in best]
        if ways := [way for way in ways if class_key(way[-1]) in alone or known(way[-1])]:
            best[last + 1] = max(ways, key=len)
    return best.get(len(ends), [name])
