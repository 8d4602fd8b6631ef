"""The cells of a table: a CSV file, a list, a workbook, or Label Studio's JSON."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from plantlit.data.photos import formats
from plantlit.data.sources.label_studio import task_rows
from plantlit.data.sources.text import Text, check_size
from plantlit.errors import PlantlitError
from plantlit.files import unguard

_HEADER_WITHIN = 50
_MOST_CELLS = 50_000_000
_SEPARATORS = ",;\t|"
_END = "\N{END OF TEXT}"
_NAME_FIRST = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, formats.PHOTOS))})|\S+)\s+(.*)", re.IGNORECASE)

Row = tuple[int, list[str]]
"""The number of a row as a spreadsheet shows it, and its cells."""


@dataclass(frozen=True)
class Sheet:
    text: Text
    header: list[str]
    """In a table without one, the columns' numbers from 1."""
    rows: list[Row]
    """Those below the header that aren't empty."""
    headed: bool = True
    top: int = 1
    """How many rows that aren't empty lie down to the header."""

    def column(self, index: int) -> list[str]:
        return [cells[index] if index < len(cells) else "" for _, cells in self.rows]


def read_sheet(
    table: Path, encoding: str | None, titles: Collection[str], is_photo: Callable[[str], bool], key: str = "path"
) -> Sheet:
    """`titles` are names, in lower case, that a header may have; `is_photo` says whether a cell names a photo."""
    if not table.is_file():
        raise PlantlitError(f"The label table {table} doesn't exist; check --data.labels.")
    if formats.suffix(table) in (".xls", ".ods", ".numbers"):
        raise PlantlitError(f"The label table {table} is in a format that isn't read; save it as CSV or xlsx.")
    try:
        if formats.suffix(table) in (".xlsx", ".xlsm"):
            text, grids = Text("", table), _workbook(table)
        elif formats.suffix(table) == ".json":
            grids = [task_rows(json.loads((text := Text.read(table, encoding)).content))]
        else:
            grids = [_parsed(text := Text.read(table, encoding), titles, is_photo)]
    except (zipfile.BadZipFile, LookupError, SyntaxError, ValueError, TypeError, AttributeError) as error:
        raise PlantlitError(f"The label table {table} can't be read ({error}); save it again as CSV UTF-8.") from error
    sheets = [sheet for grid in grids if (sheet := _sheet(text, grid, titles, is_photo))]
    if len(sheets) > 1:
        sheets = [sheet for sheet in sheets if any(is_photo(cell) for _, row in sheet.rows[:200] for cell in row)]
        most = max((_titled(sheet.header, titles) for sheet in sheets), default=0)
        sheets = [sheet for sheet in sheets if _titled(sheet.header, titles) == most]
    if len(sheets) > 1:
        raise PlantlitError(f"Several sheets of {table} hold labels; save the one to use as a file of its own.")
    if not sheets and key != "path":
        raise PlantlitError(f"No sheet of {table}, or more than one, has a header with the column {key!r}.")
    if not sheets:
        raise PlantlitError(
            f"The label table {table} has no header with a column 'path', and no row near its top names a photo; check "
            "--data.root, or name the column with --data.path_column."
        )
    return sheets[0]


def _titled(cells: list[str], titles: Collection[str]) -> int:
    return len({cell.strip().casefold() for cell in cells}.intersection(titles))


def _sheet(text: Text, grid: list[list[str]], titles: Collection[str], is_photo: Callable[[str], bool]) -> Sheet | None:
    rows = [(number, [unguard(cell.strip()) for cell in cells]) for number, cells in enumerate(grid, 1)]
    rows = [row for row in rows if any(row[1])]
    top = [cells for _, cells in rows[:_HEADER_WITHIN]]
    named = (
        at for at, cells in enumerate(top) if _width(cells) > 1 and formats.PHOTOS & set(map(formats.suffix, cells))
    )
    above = range(next(named, len(top)))
    at = max(above, key=lambda at: (_titled(top[at], titles) * (_width(top[at]) > 1), _width(top[at])), default=None)
    if at is None or not _titled(top[at], titles):
        first = next((at for at, cells in enumerate(top) if _width(cells) > 1 and any(map(is_photo, cells))), None)
        if first is None:
            return None
        at = next((at for at in reversed(range(first)) if _width(top[at]) >= _width(top[first])), None)
        if at is None:
            width = max(_width(cells) for cells in top[first:])
            return Sheet(text, [str(number + 1) for number in range(width)], rows[first:], headed=False)
    return Sheet(text, top[at], [row for row in rows[at + 1 :] if row[1] != top[at]], top=at + 1)


def _width(cells: list[str]) -> int:
    return max((index for index, cell in enumerate(cells, 1) if cell), default=0)


def _parsed(text: Text, titles: Collection[str], is_photo: Callable[[str], bool]) -> list[list[str]]:
    """By the separator under which most rows make sense: with a header's name, or a photo's, in a cell of its own."""
    top = list(islice(filter(str.strip, text.content[: 1 << 20].splitlines()), _HEADER_WITHIN))

    def sense(separator: str) -> tuple[int, int, int]:
        rows = [[cell.strip().strip('"') for cell in line.split(separator)] for line in top if separator in line]
        named = sum(any(map(is_photo, cells)) for cells in rows)
        return max((_titled(cells, titles) for cells in rows), default=0), named, len(rows)

    separator = max(_SEPARATORS, key=sense)
    if not any(sense(separator)[:2]):
        return [_spaced(line.strip()) for line in text.content.splitlines()]
    grid: list[list[str]] = []
    try:
        # A quote that is never closed swallows the last line, which so shows it.
        lines = io.StringIO(f"{text.content}\n{_END}", newline="")
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            grid.append(cells)  # noqa: PERF402, RUF100
        if grid.pop() == [_END]:
            return grid
    except csv.Error:
        pass
    raise unclosed_quote(text.source, len(grid) + 1)


def unclosed_quote(table: Path, row: int) -> PlantlitError:
    return PlantlitError(
        f"Row {row} of {table} opens a quote (\") that isn't closed on that line, and would swallow the rows below; "
        "close or remove it."
    )


def _spaced(line: str) -> list[str]:
    """A file's name may hold spaces, and so may a label."""
    if not (found := _NAME_FIRST.fullmatch(line)):
        return [line]
    return [found[1], *(found[2].split() if re.fullmatch(r"[-\d.\s]+", found[2]) else [found[2]])]


def _workbook(table: Path) -> list[list[list[str]]]:
    import openpyxl  # Slow to import, and most tables are CSV.

    with zipfile.ZipFile(table) as archive:
        check_size(table, sum(member.file_size for member in archive.infolist()))
    grids = []
    for sheet in openpyxl.load_workbook(table, data_only=True).worksheets:  # Read-only sheets hide merged cells.
        if sheet.max_row * sheet.max_column > _MOST_CELLS:
            raise ValueError(f"its sheet {sheet.title!r} spans over {_MOST_CELLS:,} cells")
        grid = [["" if cell is None else str(cell) for cell in row] for row in sheet.values]
        for merged in sheet.merged_cells.ranges:
            for cells in grid[merged.min_row : merged.max_row]:
                cells[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
        grids.append(grid)
    return grids
