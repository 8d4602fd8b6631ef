"""Writing files and folders so that they appear whole or not at all."""

import csv
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from plantlit.errors import PlantlitError

Place = str | os.PathLike[str]
PARTIAL = ".partial-"

# What a spreadsheet would run as a formula, behind any number of guarding apostrophes.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a scratch path to make a file or folder at; it takes the target's name once the block has succeeded."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f"{PARTIAL}{uuid.uuid4().hex[:12]}{target.suffix}")
    try:
        yield scratch
        os.replace(scratch, target)
    finally:
        remove(scratch)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> None:
    with atomic(target) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(target: Path, value: Any) -> None:
    write_text(target, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(source: Path) -> Any:
    return json.loads(source.read_bytes())


def write_csv(target: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with atomic(target) as scratch, scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as out:
        stream_csv(out, header, rows)


def stream_csv(out: IO[str], header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_guard, header))
    writer.writerows(map(_guard, row) for row in rows)


def _guard(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguard(cell: str) -> str:
    """Undo the apostrophe that keeps a cell from being a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def check_outputs(names: Iterable[str | None], endings: Sequence[str], overwrite: bool) -> None:
    """Refuse files that a command was asked to write, if they exist or aren't named for its format."""
    targets = [Path(name) for name in names if name]
    if len({str(target.resolve()).casefold() for target in targets}) < len(targets):
        raise PlantlitError("Two of the outputs name the same file; give each its own.")
    for target in targets:
        if target.suffix and target.suffix.lower() not in endings:
            choices = " or ".join(ending for ending in endings if ending != ".txt")
            raise PlantlitError(f"{target} would be named for another format than it holds; end its name in {choices}.")
        if target.exists() and not target.is_file():
            raise PlantlitError(f"{target} is no plain file; name a file to write.")
        if target.exists() and target.stat().st_size and not overwrite:
            raise PlantlitError(f"{target} exists; choose another name, or add --overwrite to replace it.")
