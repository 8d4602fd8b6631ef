"""Writing files and folders so that they appear whole or not at all."""

import csv
import io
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


def check_replaceable(target: Path, header: Sequence[str]) -> None:
    """A table may replace an earlier one with the same columns, and nothing else: not a user's labels, say."""
    if not target.exists() or (target.is_file() and not target.stat().st_size):
        return
    ours = io.StringIO()
    stream_csv(ours, header, ())
    expected = ours.getvalue().encode(errors="backslashreplace")
    if target.is_file():
        with target.open("rb") as file:
            if file.read(len(expected)) == expected:
                return
    raise PlantlitError(f"{target} exists and isn't an earlier table of this kind; choose another name, or delete it.")
