"""Label tables: a row per photo, with its label, and perhaps its split and group."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from plantlit.data.decode import SUFFIXES
from plantlit.data.manifest import Box, Manifest, Photo, split_named
from plantlit.data.sources.rows import read_rows
from plantlit.errors import PlantlitError, some

_BOX = re.compile(r"(.+)#(\d+),(\d+),(\d+),(\d+)")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]00?")  # Three zeros may be thousands.
_NO_VALUE = {"", "n/a", "#n/a", "na", "nan", "null", "-", "?"}


@dataclass(frozen=True)
class Columns:
    path: str = "path"
    label: str = "label"
    group: str | None = None
    """If None, a column named `group` is used where there is one."""


def read_table(root: Path, files: Sequence[str], table: Path, columns: Columns) -> Manifest:
    header, rows = read_rows(table, [name for name in (columns.path, columns.label, columns.group) if name])
    names = [name.strip().casefold() for name in (columns.path, columns.label, "split", columns.group or "group")]
    if twice := [name for name in names if header.count(name) > 1]:
        raise PlantlitError(f"The label table {table} has two columns named {twice[0]!r}; rename one.")
    places = [header.index(name) if name in header else None for name in names]
    finder = _Finder(root, files)
    photos, skipped = [], []
    for number, cells in rows:
        where = f"Row {number} of {table}"
        if any(cells[len(header) :]):
            raise PlantlitError(f"{where} has more cells than the header; put quotes round a name that holds a comma.")
        path, label, split, group = (cells[at] if at is not None and at < len(cells) else "" for at in places)
        name, box = _without_box(path)
        matches = finder.find(name) if name else []
        if len(matches) > 1:
            raise PlantlitError(f"{where} names {name!r}, which could be {some(matches)}; give the whole path.")
        if not matches:
            skipped.append((path or f"(row {number})", f"no such file (row {number} of the label table)"))
        elif not _value(label):
            skipped.append((matches[0], f"no label (row {number} of the label table)"))
        elif _value(split) and not split_named(split):
            raise PlantlitError(f"{where} has the split {split!r}; use train, val or test, or leave it empty.")
        else:
            photos.append(Photo(matches[0], _value(label), split_named(split), _value(group) or None, box))
    if not photos:
        example = f" (the first, {skipped[0][0]!r}: {skipped[0][1]})" if skipped else ""
        raise PlantlitError(f"No row of {table} gives a labelled photo in {root}{example}; check --data.root.")
    return Manifest(tuple(photos), tuple(skipped))


def _value(cell: str) -> str:
    """A label or group, with the decimals that a spreadsheet adds to a number taken off."""
    if cell.casefold() in _NO_VALUE:
        return ""
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(cell)) else cell


def _without_box(path: str) -> tuple[str, Box | None]:
    if found := _BOX.fullmatch(path):
        return found[1], (int(found[2]), int(found[3]), int(found[4]), int(found[5]))
    return path, None


class _Finder:
    """Finds the files that a cell may mean: by their path, or its end, in any case, with or without the extension."""

    def __init__(self, root: Path, files: Sequence[str]) -> None:
        self._root, self._exact = root, set(files)
        self._loose: dict[str, list[str]] = {}

    def find(self, cell: str) -> list[str]:
        if cell in self._exact:
            return [cell]
        name = PurePosixPath(cell.replace("\\", "/")).as_posix()
        if (self._root / name).is_file():
            return [Path(os.path.relpath(self._root / name, self._root)).as_posix()]
        self._loose = self._loose or self._index()
        wanted = _folded(_value(name) or name)
        matches = self._loose.get(wanted, [])
        whole = [file for file in matches if wanted in (_folded(file), _folded(os.path.splitext(file)[0]))]
        if matches:
            return whole or matches
        # A path from another machine, which ends in a whole path of ours.
        parts = wanted.split("/")
        ends = ("/".join(parts[start:]) for start in range(1, len(parts)))
        return next((hits for end in ends if (hits := [f for f in self._loose.get(end, []) if _folded(f) == end])), [])

    def _index(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for file in sorted(self._exact):
            stem, suffix = os.path.splitext(_folded(file))
            parts = stem.split("/")
            for start in range(len(parts)):
                end = "/".join(parts[start:])
                index[end + suffix].append(file)
                if suffix in SUFFIXES:
                    index[end].append(file)
        return index


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
