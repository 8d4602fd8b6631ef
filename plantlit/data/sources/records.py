"""The table in a zip that the phone app saved. Only the labels that its user confirmed are in the column `label`."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from plantlit.data.sources.listing import Files
from plantlit.data.sources.rows import read_sheet

RECORDS = "plantlit-records.csv"


def record_files(files: Files) -> list[str]:
    return [file for file in files.documents if PurePosixPath(file).name == RECORDS]


def records_in(table: Path) -> Iterator[dict[str, str]]:
    sheet = read_sheet(table, None, {"path", "label"}, lambda _: False)
    return (dict(zip(sheet.header, cells, strict=False)) for _, cells in sheet.rows)
