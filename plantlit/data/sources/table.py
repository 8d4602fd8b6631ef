"""Label tables: a row per photo or box, with its label, and perhaps its split and group."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path, PurePosixPath

from plantlit.data.classes import class_key
from plantlit.data.dataset import CHOSEN_BY, JOINT, NO_FILE, NO_LABEL, SEVERAL, Dataset, Photo, Split, parse_path
from plantlit.data.sources import label_studio
from plantlit.data.sources.boxes import Annotation, Mark, read_boxes
from plantlit.data.sources.columns import Columns, bit, find_columns, titles, value
from plantlit.data.sources.listing import Files
from plantlit.data.sources.reading import Reading
from plantlit.data.sources.records import RECORDS
from plantlit.data.sources.rows import Sheet, read_sheet, unclosed_quote
from plantlit.data.sources.words import split_in, split_named
from plantlit.errors import PlantlitError, so_many, some

_FEW = 0.05


def read_tables(files: Files, reading: Reading) -> Dataset:
    """Of several tables, each is the split that its name says."""
    several = len(reading.tables) > 1
    found = _joined([_read(files, t, reading, split_in(t.stem)[0] if several else None) for t in reading.tables])
    if not found.classes:
        example = " (the first, {!r}: {})".format(*found.skipped[0]) if found.skipped else ""
        raise PlantlitError(
            f"No row of {reading.tables[0]} gives a labelled photo in {files.root}{example}; check --data.root."
        )
    return (
        found if several or any(photo.split for photo in found.photos) else found.noting(*_on_siblings(*reading.tables))
    )


def roboflow_files(files: Files) -> list[str]:
    return [file for file in files.documents if PurePosixPath(file).name in ("_classes.csv", "_annotations.csv")]


def read_beside(files: Files, sources: list[str], reading: Reading) -> Dataset:
    """Tables among the files, whose paths are relative to their own folders."""
    return _joined([_read(files, files.root / file, reading, None, file.rpartition("/")[0]) for file in sources])


def _joined(parts: Sequence[Dataset]) -> Dataset:
    return Dataset(
        tuple(photo for part in parts for photo in part.photos),
        tuple(entry for part in parts for entry in part.skipped),
        tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def _read(files: Files, table: Path, reading: Reading, its_split: Split | None, beside: str = "") -> Dataset:
    sheet = read_sheet(table, reading.encoding, titles(reading), files.finder.knows)
    if not sheet.rows:
        return Dataset()
    if table.name == RECORDS and "label" not in map(str.casefold, sheet.header):
        raise PlantlitError(f"{table} has lost its column `label`; its answers are a model's guesses, and no labels.")
    columns = find_columns(sheet, reading, files.finder)
    _check_rows(sheet, columns, files)
    groups, notes = _groups(sheet, columns)
    submission = [index for index, name in enumerate(sheet.header) if name == "_uuid"]  # KoboToolbox's folders.
    photos, skipped = [], []
    boxes: dict[Annotation, list[Mark]] = defaultdict(list)
    rows = zip(
        sheet.rows,
        sheet.column(columns.path),
        _labels(sheet, columns, reading),
        _splits(sheet, columns),
        groups,
        _grades(sheet, columns),
        sheet.column(sheet.header.index(CHOSEN_BY)) if CHOSEN_BY in sheet.header else [""] * len(sheet.rows),
        strict=True,
    )
    for (number, cells), path, (labels, marks), split, group, grade, how in rows:
        cells, split = cells + [""] * len(sheet.header), split or its_split
        name, box = parse_path(path)
        hints = {cells[index] for index in submission} | {split or split_in(table.stem)[0] or ""}
        found, where = files.finder.find(value(name) or name, beside, hints), f"(row {number} of the label table)"
        if len(found) > 1:
            raise PlantlitError(
                f"Row {number} of {table} names {name!r}, which could be {some(found)}; give the whole path."
            )
        if not found:
            skipped.append((path or f"(row {number})", f"{NO_FILE} {where}"))
        elif marks:
            boxes[Annotation(found[0], (), label_studio.EXTENT, split, group, grade)] += marks
        elif labels is None or len(labels) != 1:
            skipped.append((found[0], f"{SEVERAL}: {some(labels)} {where}" if labels else f"{NO_LABEL} {where}"))
            if labels is not None:  # Whether it is used is for the task to say.
                photos.append(
                    Photo(found[0], "", split, group, several=True, grade=grade, chosen_by=how).having(labels)
                )
        elif any(cells[index] for index in columns.edges):
            extent = tuple(cells[index] for index in columns.extent) or (0, 0)
            mark = labels[0], [cells[index] for index in columns.edges]
            boxes[Annotation(found[0], (), extent, split, group, grade)].append(mark)
        else:
            photos.append(
                Photo(found[0], labels[0], split, group, box, several=columns.label is None, grade=grade, chosen_by=how)
            )
    annotations = (replace(annotation, marks=marks) for annotation, marks in boxes.items())
    read = _joined([Dataset(tuple(photos), tuple(skipped), tuple(notes)), read_boxes(files.root, annotations)])
    _check_labels(read, sheet, reading)
    return read.noting(*_on_columns(sheet, columns, reading))


def _check_rows(sheet: Sheet, columns: Columns, files: Files) -> None:
    """Refuse rows that two stray quotes have swallowed, that a stray separator has widened, or that are mistyped."""
    table, paths = sheet.text.source, set(sheet.column(columns.path))
    for number, cells in sheet.rows:
        for line in (line for cell in cells if "\n" in cell or "\r" in cell for line in cell.splitlines()[1:]):
            parts = [part.strip(' "') for part in re.split(r"[,;\t|]", line)]
            if (
                len(parts) > max(1, columns.path)
                and parts[columns.path] not in paths
                and files.finder.knows(parts[columns.path])
            ):
                raise unclosed_quote(table, number)
        for index in (*columns.one_hot, *([columns.split] if columns.marks and columns.split is not None else [])):
            if index < len(cells) and bit(cells[index]) is None and files.finder.knows(cells[columns.path]):
                raise PlantlitError(f"Row {number} of {table} has {cells[index]!r} where 0 or 1 should be; mend it.")
        if any(cells[len(sheet.header) :]):
            raise PlantlitError(
                f"Row {number} of {table} has more cells than the header; put quotes round a name that holds a comma."
            )


def _labels(sheet: Sheet, columns: Columns, reading: Reading) -> Iterator[tuple[list[str] | None, list[Mark]]]:
    """Each row's labels for the whole photo, or None where nobody has said; and its boxes."""
    if columns.label is None:
        names = [sheet.header[index] for index in columns.one_hot]
        question = {name.rpartition("/")[0] for name in names}
        names = [name.rpartition("/")[2] for name in names] if len(question) == 1 else names
        rows = list(zip(*map(sheet.column, columns.one_hot), strict=True))
        writes_zeros = any(cell and not bit(cell) for cells in rows for cell in cells)
        for cells in rows:
            own = [name.replace(JOINT, "/") for name, cell in zip(names, cells, strict=True) if bit(cell)]
            unsure = any(cell.strip("-") and not value(cell) for cell in cells) or (writes_zeros and not any(cells))
            yield None if unsure or own == ["Unlabeled"] else own, []
        return
    unlabelled = _no_labels(sheet.column(columns.label), reading)
    if CHOSEN_BY in sheet.header:  # `plantlit label` writes `none` for no label, and nothing for one that is to come.
        unlabelled[""] = 1
    for cell in sheet.column(columns.label):
        label = value(cell) or cell
        yield (None, []) if cell in unlabelled else label_studio.unpacked(label) or ([label] if label else [], [])


def _grades(sheet: Sheet, columns: Columns) -> list[str | None]:
    cells = [""] * len(sheet.rows) if columns.grade is None else sheet.column(columns.grade)
    unsaid = _no_labels(cells, Reading())
    return [None if cell in unsaid else value(cell) or cell or None for cell in cells]


def _no_labels(cells: list[str], reading: Reading) -> Counter[str]:
    """The signs for no value. But a dash is a grade beside + and ++, and any is a class where it is named as one."""
    counts = Counter(cells)
    grade = "-" if counts.keys() & {"+", "++"} else None
    return Counter({c: n for c, n in counts.items() if c and not (value(c) or reading.is_known(c) or c == grade)})


def _splits(sheet: Sheet, columns: Columns) -> Iterator[Split | None]:
    cells = [""] * len(sheet.rows) if columns.split is None else sheet.column(columns.split)
    for (number, _), cell in zip(sheet.rows, cells, strict=True):
        if columns.marks:
            yield columns.marks if bit(cell) else "test" if columns.marks == "train" else "train"
        elif value(cell) and not split_named(cell):
            raise PlantlitError(
                f"Row {number} of {sheet.text.source} has the split {cell!r}; use train, val or test, or nothing."
            )
        else:
            yield split_named(cell)


def _groups(sheet: Sheet, columns: Columns) -> tuple[list[str | None], list[str]]:
    if columns.group is None:
        return [None] * len(sheet.rows), []
    cells = sheet.column(columns.group)
    following = [after for before, after in pairwise(cells) if before]
    # Merged cells, once saved as CSV: a group is named in its first row alone.
    if cells[0] and len(following) > 1 and following.count("") >= 0.8 * len(following):
        note = "Each group is named in one row, so the empty cells below it are taken to be of that group."
        filled: Iterator[str] = accumulate(cells, lambda above, cell: cell or above)
        return [value(cell) or None for cell in filled], [note]
    return [value(cell) or None for cell in cells], []


def _check_labels(read: Dataset, sheet: Sheet, reading: Reading) -> None:
    if sheet.text.guess:
        folders = {class_key(name) for photo in read.photos for name in photo.file.split("/")[:-1]}
        sheet.text.check_classes(read.classes, lambda name: reading.is_known(name) or class_key(name) in folders)


def _on_columns(sheet: Sheet, columns: Columns, reading: Reading) -> Iterator[str]:
    if columns.label is None:
        return
    name = sheet.header[columns.label]
    if name.casefold() != reading.label_column.strip().casefold() and len(sheet.header) - len(columns.edges) > 2:
        yield f"The labels are those in the column {name!r}; --data.label_column names another."
    for sign, count in _no_labels(sheet.column(columns.label), reading).items():
        if count > _FEW * len(sheet.rows):
            those = so_many(count, f"row labelled {sign!r} counts", f"rows labelled {sign!r} count")
            yield f"{those} as unlabelled; if it is a class, name it in --data.label_map."


def _on_siblings(table: Path) -> Iterator[str]:
    split, rest = split_in(table.stem)
    found = (
        sorted(file.name for file in table.parent.glob(f"*{table.suffix}") if split_in(file.stem)[1] == rest)
        if split
        else []
    )
    if len(found) > 1:
        yield f"Only {table.name} was read. For the split of {some(found)}, give --data.labels all of them, as a list."
