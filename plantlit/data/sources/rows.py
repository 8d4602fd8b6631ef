"""The cells of a CSV or xlsx file, from its header down."""

import csv
import io
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import chardet

from plantlit.errors import PlantlitError
from plantlit.files import unguard

MAX_TABLE_BYTES = 256 << 20
_HEADER_WITHIN = 50
_SEPARATORS = ",;\t|"

Row = tuple[int, list[str]]
"""The number of a row as a spreadsheet shows it, and its cells."""


def read_rows(table: Path, columns: Sequence[str]) -> tuple[list[str], list[Row]]:
    """The header, which is the first row that names all `columns`, and the rows below it that aren't empty."""
    if not table.is_file():
        raise PlantlitError(f"The label table {table} doesn't exist; check --data.labels.")
    if table.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise PlantlitError(f"The label table {table} is in a format that isn't read; save it as CSV or xlsx.")
    _check_size(table, table.stat().st_size)
    wanted = {column.strip().casefold() for column in columns}
    try:
        sheets = _workbook(table) if table.suffix.lower() in (".xlsx", ".xlsm") else [_text(table, wanted)]
    except (csv.Error, UnicodeError, zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise PlantlitError(f"The label table {table} can't be read ({error}); save it again as CSV UTF-8.") from error
    found, widest = [], list[str]()
    for sheet in sheets:
        rows = [(number, [unguard(cell.strip()) for cell in cells]) for number, cells in enumerate(sheet, 1)]
        rows = [row for row in rows if any(row[1])]
        for index, (_, cells) in enumerate(rows[:_HEADER_WITHIN]):
            header = [cell.casefold() for cell in cells]
            if wanted <= set(header):
                found.append((header, [row for row in rows[index + 1 :] if row[1] != cells]))
                break
            widest = max(widest, [cell for cell in cells if cell], key=len)
    if len(found) > 1:
        raise PlantlitError(f"Several sheets of {table} hold labels; save the one to use as a file of its own.")
    if not found:
        raise PlantlitError(
            f"The label table {table} has no header with the columns {' and '.join(map(repr, columns))} (it starts "
            f"with {widest[:8]}); name its columns with --data.path_column, --data.label_column or --data.group_column."
        )
    return found[0]


def _text(table: Path, wanted: set[str]) -> list[list[str]]:
    content = table.read_bytes()
    text = content.decode(chardet.detect(content, max_bytes=len(content) or 1)["encoding"] or "utf-8")
    top = text[: 1 << 16].splitlines()[:_HEADER_WITHIN]
    headers = (
        line for line in top if wanted <= {cell.strip().strip('"') for cell in re.split(r"[,;\t|]", line.casefold())}
    )
    header = next(headers, None)
    separator = csv.Sniffer().sniff(header, _SEPARATORS).delimiter if header else ","
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=False))


def _workbook(table: Path) -> list[list[list[str]]]:
    import openpyxl  # Slow to import, and most tables are CSV.

    with zipfile.ZipFile(table) as archive:
        _check_size(table, sum(member.file_size for member in archive.infolist()))
    book = openpyxl.load_workbook(table, read_only=True, data_only=True)
    try:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state a wrong extent, which would cut rows off.
        return [[["" if cell is None else str(cell) for cell in row] for row in s.values] for s in book.worksheets]
    finally:
        book.close()


def _check_size(table: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise PlantlitError(f"The label table {table} is over the limit of {MAX_TABLE_BYTES >> 20} MiB.")
