"""Which columns of a table hold the paths, the labels, the split, the groups and the boxes."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NoReturn

from plantlit.data.dataset import Split
from plantlit.data.photos import formats
from plantlit.data.sources.finder import Finder
from plantlit.data.sources.reading import Reading
from plantlit.data.sources.rows import Sheet
from plantlit.data.sources.words import split_in, split_named, words
from plantlit.errors import PlantlitError, some

_PATHS = {"path", "file", "filename", "file_name", "filepath", "image", "image_id", "image_name", "photo", "id"}
_LABELS = {"label", "labels", "class", "class_name", "category", "choice", "target"}
_EDGES = ("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2")
# Where, when and by whom; and the bookkeeping of Label Studio and KoboToolbox.
_NO_LABEL = re.compile(
    r"_.*|meta/.*|(.*[ _/])?(id|url|at|by|date|time|notes?|comments?|remarks?)|annotator|enumerator|observer|username|"
    r"start|end|today|deviceid|width|height|index|fold|site|farm|field|plot|plant|location|year|lat(itude)?|lon(gitude)?|"
)
_BITS = {"true": True, "false": False, "yes": True, "no": False, "": False}
_NO_VALUE = re.compile(r"|\?|-|NA|na|(?i:#?n/a|nan|null|#(ref|value|name|div/0|null|num)[!?])")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]00?")  # Three zeros may be thousands.
_SAMPLE = 2000


def value(cell: str) -> str:
    """A cell without the decimals that a spreadsheet adds to a number; empty if it says that there is no value."""
    if _NO_VALUE.fullmatch(cell):
        return ""
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(cell)) else cell


@lru_cache(1 << 10)
def bit(cell: str) -> bool | None:
    """None for a cell that is neither true nor false."""
    try:
        return {0.0: False, 1.0: True}.get(float(unicodedata.normalize("NFKC", value(cell))))
    except ValueError:
        return _BITS.get(value(cell).casefold())


def titles(reading: Reading) -> set[str]:
    """Names by which a header is known."""
    given: tuple[str, ...] = (reading.path_column, reading.label_column, reading.group_column or "group", "split")
    given += (*reading.label_columns, reading.grade_column or "split")
    return _PATHS | _LABELS | {name.strip().casefold() for name in given}


@dataclass(frozen=True)
class Columns:
    """By their index."""

    path: int
    label: int | None
    one_hot: Sequence[int]
    split: int | None
    marks: Split | None
    """The split that a true cell stands for, where the split's column is one such as `is_valid`."""
    group: int | None
    grade: int | None
    edges: Sequence[int]
    extent: Sequence[int]


def find_columns(sheet: Sheet, reading: Reading, finder: Finder) -> Columns:
    """By the names that were given or are usual, and else by what they hold, where only one column can be meant."""
    header = [name.casefold() for name in sheet.header]

    def named(name: str, flag: str | None = None) -> int | None:
        """With a flag, the user chose the name, and it must be there."""
        key = name.strip().casefold()
        if header.count(key) > 1:
            raise PlantlitError(f"The label table {sheet.text.source} has two columns named {key!r}; rename one.")
        if flag and key not in header:
            _ask(sheet, f"has no column {name!r}", flag, range(len(header)))
        return header.index(key) if key in header else None

    path = named(reading.path_column, "path_column" if reading.path_column != Reading.path_column else None)
    label = named(reading.label_column, "label_column" if reading.label_column != Reading.label_column else None)
    group = named(reading.group_column or "group", reading.group_column and "group_column")
    grade = (
        named(reading.grade_column, None if reading.may_lack_grades else "grade_column")
        if reading.grade_column
        else None
    )
    one_hot = [named(name, "label_column") or 0 for name in dict.fromkeys(reading.label_columns)]
    label = None if one_hot else label
    if grade is not None and grade in (label, *one_hot):
        raise PlantlitError("The label and the grade are one column; for a grade alone, pass --data.task ordinal.")
    free = [index for index in range(len(header)) if index not in (path, label, group, grade, *one_hot)]
    path = _path_column(sheet, free, finder) if path is None else path
    split, marks = named("split"), None
    if split is None:
        split, marks = _split_column(sheet, [index for index in free if index != path])
    keys = ["".join(words(name)) for name in header]
    edges = max(([keys.index(key) for key in names if key in keys] for names in _EDGES), key=len)
    extent = [keys.index(key) for key in ("width", "height") if key in keys]
    if len(edges) == 3:
        raise PlantlitError(f"The label table {sheet.text.source} has only three of the four edges of a box; add one.")
    if not sheet.headed and (path, len(header)) == (0, 6) and not all(_are_bits(sheet, i) for i in range(1, 5)):
        edges = [1, 2, 3, 4]  # Keras RetinaNet's form.
    edges = edges if len(edges) == 4 else []
    if label is None and not one_hot:
        label, one_hot = _label_columns(sheet, [index for index in free if index not in (path, split, *edges)], reading)
    return Columns(path, label, one_hot, split, marks, group, grade, edges, extent if len(extent) == 2 else ())


def _path_column(sheet: Sheet, free: list[int], finder: Finder) -> int:
    """The one that names most photos. Names with an extension go first: any column of small numbers could be ids."""
    step = max(1, len(sheet.rows) // _SAMPLE)
    cells = {index: set(sheet.column(index)[::step]) for index in free}
    sure = [index for index in free if formats.PHOTOS & set(map(formats.suffix, cells[index]))]
    found = {index: {file for cell in cells[index] for file in finder.find(value(cell))} for index in sure or free}
    best = max(found, key=lambda index: len(found[index]), default=None)
    if best is None or not (sure or found[best]):
        _ask(sheet, "has no column that names photos in --data.root", "path_column", free)
    # KoboToolbox gives each photo twice: by its name, and by its address.
    rivals = [index for index in found if len(found[index] - found[best]) > len(found[best]) / 2]
    alike = [index for index in found if found[index] and len(found[index]) == len(found[best]) and not sure]
    if rivals or any(sheet.column(index) != sheet.column(best) for index in alike):
        _ask(sheet, "has several columns that name photos", "path_column", sorted({best, *rivals, *alike}))
    return best


def _split_column(sheet: Sheet, free: list[int]) -> tuple[int | None, Split | None]:
    found: list[tuple[int, Split | None]] = []
    for index in free:
        filled = [cell for cell in sheet.column(index)[:: max(1, len(sheet.rows) // _SAMPLE)] if value(cell)]
        if sum(split_named(cell) is not None for cell in filled) > len(filled) / 2:
            found.append((index, None))
        elif (marks := split_in(sheet.header[index]))[1].casefold() == "is" and marks[0] and _are_bits(sheet, index):
            found.append((index, marks[0]))
    if len(found) > 1:
        names = some(sheet.header[index] for index, _ in found)
        raise PlantlitError(f"The columns {names} of {sheet.text.source} each give a split; name one of them `split`.")
    return found[0] if found else (None, None)


def _label_columns(sheet: Sheet, free: list[int], reading: Reading) -> tuple[int | None, list[int]]:
    """The one column of labels, or else a column of 0 and 1 for each class."""
    usual = [index for index in free if sheet.header[index].casefold() in _LABELS]
    if len(usual) == 1:
        return usual[0], []
    bits = [index for index in free if sheet.header[index] and _are_bits(sheet, index)]
    if len(known := [index for index in bits if reading.is_class(sheet.header[index])]) > 1 or (
        known and known == bits
    ):
        return None, known
    others = [index for index in free if index not in bits and not _NO_LABEL.fullmatch(sheet.header[index].casefold())]
    filled = {index: [cell for cell in sheet.column(index) if value(cell)] for index in others}
    # Labels repeat; a column of measurements or remarks doesn't.
    others = [i for i in others if filled[i] and (len(free) == 1 or len(set(filled[i])) <= max(2, len(filled[i]) / 2))]
    used = [index for index in bits if any(map(bit, sheet.column(index)))]
    if len(bits) > 1 and used and not others and sheet.headed:
        return None, bits
    used = [index for index in used if not _NO_LABEL.fullmatch(sheet.header[index].casefold())]
    # KoboToolbox spells a question's choices out in columns named QUESTION/CHOICE.
    spelt = [i for i in used if any(sheet.header[i].startswith(f"{sheet.header[other]}/") for other in others)]
    if len(others) == 1 and spelt and spelt == used:
        return None, spelt
    if len(found := sorted(others + used)) != 1:
        _ask(
            sheet,
            f"has {'several columns' if found else 'no column'} that could hold the labels",
            "label_column",
            found or free,
        )
    return found[0], []


def _are_bits(sheet: Sheet, index: int) -> bool:
    """But for a few cells, such as a total, which are judged with their rows."""
    found = [bit(cell) for cell in sheet.column(index)]
    return found.count(None) <= min(len(found) / 10, found.count(True) / 2)


def _ask(sheet: Sheet, problem: str, flag: str, among: Sequence[int]) -> NoReturn:
    choices = some((sheet.header[index] for index in among), 12) or "none"
    numbered = "" if sheet.headed else ", numbered as it has no header"
    raise PlantlitError(
        f"The label table {sheet.text.source} {problem}; name one with --data.{flag} ({choices}{numbered})."
    )
