"""The owner's table of local names and advice."""

from collections.abc import Collection, Sequence
from pathlib import Path

from plantlit.data.classes import class_key
from plantlit.data.sources.rows import read_sheet
from plantlit.errors import PlantlitError, some, suggest

_COLUMNS = ("class", "name", "advice", "language")


def read_words(
    table: Path, classes: Sequence[str], grades: Sequence[str], languages: Collection[str]
) -> list[dict[str, str]]:
    """Rows with all four columns. A grade beside the label is written as `grade 2`."""
    if not table.is_file():
        raise PlantlitError(f"The table {table} doesn't exist; check --words.")
    sheet = read_sheet(table, None, _COLUMNS, lambda _: False, "class")
    header = [name.casefold() for name in sheet.header]
    if "class" not in header or not {"name", "advice"} & set(header):
        raise PlantlitError(f"{table} needs a header with the column `class`, and `name` or `advice`.")
    if sheet.text.guess:
        raise PlantlitError(f"{table} isn't in UTF-8, so its words could be garbled; save it as CSV UTF-8 or xlsx.")
    known, rows = {class_key(name): name for name in (*classes, *(f"grade {grade}" for grade in grades))}, {}
    for number, cells in sheet.rows:
        row = dict.fromkeys(_COLUMNS, "") | {
            name: cell for name, cell in zip(header, cells, strict=False) if name in _COLUMNS
        }
        where, language = f"Row {number} of {table}", row["language"].casefold().partition("-")[0]
        if any(cells[len(header) :]):
            raise PlantlitError(f"{where} has more cells than the header; put quotes round advice that holds a comma.")
        if not (name := known.get(class_key(row["class"]))):
            raise PlantlitError(
                f"{where} names {row['class']!r}, which is no class; {suggest(row['class'], known.values())}"
            )
        if language and language not in languages:
            raise PlantlitError(
                f"{where} has the language {language!r}; give one of {some(languages)}, or none for all."
            )
        if (name, language) in rows:
            raise PlantlitError(f"{where} names {name!r} again; keep one row for each class and language.")
        rows[name, language] = row | {"class": name, "language": language}
    return list(rows.values())
