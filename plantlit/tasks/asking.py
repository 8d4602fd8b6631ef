"""From labels as they are written to those of the task that was asked for."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from plantlit.data.classes import class_key
from plantlit.data.crop import Crop
from plantlit.data.dataset import JOINT, NO_LABEL, NONE, SEVERAL, Dataset, Kind, Photo
from plantlit.data.photos.pixels import with_digests
from plantlit.data.sources.reading import Reading
from plantlit.errors import PlantlitError, so_many, some
from plantlit.tasks.grades import ordered
from plantlit.tasks.lists import combinations, listed

_FEW = 0.05
_WHICH = "pass --data.task multilabel to learn several labels for a photo, or --data.task single_label"


def asking(reading: Reading, crop: Crop) -> Reading:
    """With the task and the grades that the other settings, and the crop, imply."""
    task, columns, beside = reading.task, reading.label_columns, reading.grade_column
    grades = reading.grades or (tuple(crop.grades) if beside or task in (None, crop.task or "ordinal") else ())
    own = None if (beside and crop.task == "ordinal") else crop.task
    task = task or ("multilabel" if columns or reading.label_separator else own)
    task = task or ("ordinal" if grades and not beside else None)
    if task == "ordinal" and beside:
        raise PlantlitError(
            "--data.task ordinal says that the label is the grade, and --data.grade_column that the grade is beside a "
            "label; drop one. For a grade alone, name its column with --data.label_column."
        )
    if task == "ordinal" and columns:
        raise PlantlitError("--data.task ordinal needs one column of grades in --data.label_column, not a list.")
    beside = beside or ("grade" if grades and task != "ordinal" else None)
    classes = reading.classes | set(map(class_key, grades if task == "ordinal" else ()))
    return replace(reading, task=task, grades=grades, grade_column=beside, classes=classes)


def for_model(reading: Reading, task: Kind, grades: tuple[str, ...]) -> Reading:
    """To test a model of this task. Its grades are scored if the table has them."""
    if reading.task not in (None, task) or (reading.grade_column and (task == "ordinal" or not grades)):
        raise PlantlitError(
            f"The model's task is {task}{' with a grade' * (task != 'ordinal' and bool(grades))}, and it is tested on "
            "that; drop the settings that ask for another."
        )
    column = reading.grade_column or ("grade" if grades and task != "ordinal" else None)
    return replace(reading, task=task, grades=grades, grade_column=column, may_lack_grades=not reading.grade_column)


@dataclass(frozen=True)
class Form:
    """What a person fills in for a photo."""

    several: bool
    scale: tuple[str, ...]
    """The only classes that there can be, where they are grades."""
    beside: tuple[str, ...]


def form_of(
    task: Kind | None, grades: Sequence[str], labels: Collection[str], beside: Collection[str]
) -> tuple[Kind, Form]:
    """`labels`, and the grades `beside` them, are those that have been written so far."""
    if task is None:
        several = any(JOINT in label for label in labels)
        task = "multilabel" if several else "ordinal" if grades and not beside else "single_label"
    if task == "ordinal" and not (grades or labels):
        raise PlantlitError("List the grades from the lowest, as in --grades '[none, low, high]'.")
    written = labels if task == "ordinal" else beside
    scale = ordered(written, grades)[0] if grades or written else ()
    return task, Form(False, scale, ()) if task == "ordinal" else Form(task == "multilabel", (), scale)


def labelled(written: Dataset, reading: Reading) -> Dataset:
    """A table's reader gives a photo for each row, even for one with several labels or none, which it lists too."""
    written = replace(written, task=reading.task or "single_label")
    return _several(written, reading) if reading.task == "multilabel" else _one(written, reading)


def _one(written: Dataset, reading: Reading) -> Dataset:
    several = [photo for photo in written.photos if len(photo.labels) > 1]
    found = written.of(replace(photo, several=False) for photo in written.photos if len(photo.labels) == 1)
    source = reading.tables[0] if reading.tables else written.root
    if len(several) > max(1, _FEW * len(written.photos)):  # Leaving many out scores only the easy photos.
        problem = f"{len(several)} of the {len(written.photos)} rows of {source} give a photo several labels"
        if reading.task is None:
            raise PlantlitError(f"{problem}, such as {several[0].file}; {_WHICH} to leave those rows out.")
        found = found.noting(f"{problem}. They are left out, so the score holds only for photos with one.")
    if reading.task is not None:
        return found
    if joined := combinations(found.classes, reading.is_known):
        problem = f"{some(joined, 3)} in {source} may be several labels each"
        if reading.tables:
            raise PlantlitError(f"{problem}; {_WHICH} to learn each as a class.")
        found = found.noting(f"{problem}, but are learnt as classes; --data.task multilabel would part them.")
    return found


def check_one_label(named: Dataset, reading: Reading) -> None:
    """Refuse to leave out many photos for having a row, or a copy, under each of their labels."""
    several = [] if reading.task else _varying(named.photos, lambda photo: photo.label)
    total = len({(photo.digest or photo.file, photo.box) for photo in named.photos})
    if len(several) > max(10 if several and several[0].digest else 1, _FEW * total):
        raise PlantlitError(
            f"{len(several)} of the {total} photos in {named.root} come under several labels, such as "
            f"{several[0].file}; {_WHICH} to leave them out as conflicts."
        )


def _several(written: Dataset, reading: Reading) -> Dataset:
    """A photo's labels are those of all its rows and boxes or, in class folders, of all its copies."""
    cells = {photo.label for photo in written.photos if not photo.several}
    many = len({photo.file for photo in written.photos}) < len(written.photos)
    names = listed(cells, reading.is_known, reading.label_separator or _plain(cells, many))
    digests = {} if reading.tables else {photo.file: photo.digest for photo in with_digests(written).photos}
    rows, labels = defaultdict(list), defaultdict[str, set[str]](set)
    for photo in written.photos:
        rows[photo.file].append(photo)
        own = photo.labels if photo.several else names[photo.label]
        labels[digests.get(photo.file, photo.file)] |= {n for n in own if class_key(n) != NONE or reading.is_known(n)}

    def whole(photo: Photo) -> Photo:
        """What only some of its rows say holds for all."""
        said = {
            field: getattr(photo, field) or next(filter(None, (getattr(row, field) for row in rows[photo.file])), None)
            for field in ("split", "given_group", "grade")
        }
        return replace(photo, several=True, box=None, **said).having(labels[digests.get(photo.file, photo.file)])  # type: ignore[arg-type]

    skipped = (
        entry for entry in written.skipped if not (entry[0] in rows and entry[1].startswith((SEVERAL, NO_LABEL)))
    )
    found = replace(written, photos=tuple(dict.fromkeys(map(whole, written.photos))), skipped=tuple(skipped))
    if none := sum(not photo.label for photo in found.photos):
        empty = so_many(none, "photo has no label, and counts", "photos have no label, and count")
        return found.noting(f"{empty} as showing none; mark unlabelled ones with NA.")
    return found


def _plain(cells: set[str], many_rows: bool) -> str | None:
    """With a row for each label, a space or a comma is part of a name."""
    return "|" if many_rows and not any(";" in cell for cell in cells) else None


def graded(named: Dataset, reading: Reading) -> Dataset:
    """With its grades in order, and in one spelling each."""
    if reading.task == "ordinal":
        grades, names = ordered(named.classes, reading.grades)
        return replace(named, photos=tuple(replace(p, label=names[p.label]) for p in named.photos), grades=grades)
    if not reading.grade_column:
        return named
    lacking = [photo for photo in named.photos if photo.grade is None]
    if not reading.may_lack_grades:
        _check_few(lacking, named, "have no grade")
        named = named.without(lambda photo: "no grade" if photo.grade is None else None)
    elif lacking:
        without = so_many(len(lacking), "photo has", "photos have")
        named = named.noting(f"{without} no grade; --data.grade_column names the column of grades.")
    grades, names = ordered({photo.grade for photo in named.photos if photo.grade}, reading.grades)
    named = replace(
        named, photos=tuple(replace(p, grade=p.grade and names[p.grade]) for p in named.photos), grades=grades
    )
    if len(grades) < 2:
        raise PlantlitError(f"All photos have one grade in the column {reading.grade_column!r}; it needs at least two.")
    _check_few(_varying(named.photos, lambda photo: photo.grade), named, "have rows with different grades")
    return named


def _varying(photos: Sequence[Photo], value: Callable[[Photo], object]) -> list[Photo]:
    """One of each photo whose rows, or whose copies once they are hashed, differ in a value."""
    keys = [(photo.digest or photo.file, photo.box) for photo in photos]
    last = dict(zip(keys, map(value, photos), strict=True))
    return list({key: photo for key, photo in zip(keys, photos, strict=True) if value(photo) != last[key]}.values())


def _check_few(photos: Sequence[Photo], among: Dataset, problem: str) -> None:
    if len(photos) > max(1, _FEW * len(among.photos)):
        raise PlantlitError(
            f"{len(photos)} of the {len(among.photos)} photos {problem}, such as {photos[0].file}, and leaving them "
            "out would skew the score; give each photo one grade, and a healthy one the lowest."
        )
