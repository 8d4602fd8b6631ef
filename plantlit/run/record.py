"""A run's record of its photos."""

from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from plantlit.data.dataset import Dataset, Photo
from plantlit.errors import PlantlitError, some
from plantlit.files import read_json, write_csv, write_json
from plantlit.inference.migrations import FORMAT
from plantlit.tasks.kinds import task_of

_FORMAT_1_COLUMNS = ["file", "label", "split", "given_group", "box", "digest", "group", "original"]


def write_skipped(folder: Path, dataset: Dataset) -> None:
    write_csv(folder / "skipped.csv", ("path", "reason"), dataset.left_out().items())


def record_photos(folder: Path, hashed: Dataset, dataset: Dataset) -> None:
    """`hashed` is all that was listed, and `dataset` what is used."""
    truth = task_of(dataset).truth
    rows = ((photo.path, *truth(photo).values(), photo.split, photo.group) for photo in dataset.photos)
    write_csv(folder / "split.csv", ("path", *truth(dataset.photos[0]), "split", "group"), rows)
    write_skipped(folder, dataset)
    columns = [field.name for field in fields(Photo)]
    record = {
        "format": FORMAT,
        "root": str(dataset.root),
        "listed": _listed(hashed),
        "columns": columns,
        "photos": [[getattr(photo, name) for name in columns] for photo in dataset.photos],
        "skipped": dataset.skipped,
        "notes": dataset.notes,
        "links": dataset.links,
        "task": dataset.task,
        "grades": dataset.grades,
    }
    write_json(folder / "checkpoints" / "photos.json", record)


def recorded_photos(folder: Path, hashed: Dataset | None = None) -> Dataset | None:
    """The split that a run made, if it got that far. The photos, if given, must be those that it was made from."""
    file = folder / "checkpoints" / "photos.json"
    if not file.is_file():
        return None
    saved = {"format": 1, "columns": _FORMAT_1_COLUMNS, "links": (), "task": Dataset.task, "grades": ()} | read_json(
        file
    )
    if saved["format"] > FORMAT:
        raise PlantlitError(f"The run {folder} is from a later release; upgrade plantlit to open it.")
    if hashed is not None:
        then, now = saved["listed"], _listed(hashed)
        if saved["format"] == 1:  # Layouts were read otherwise then, so its record stands while its files do.
            present = now.keys() | dict(hashed.skipped).keys()
            now = {path: row for path, row in then.items() if path in present and now.get(path, row)[1] == row[1]}
        if change := _change(then, now):
            raise PlantlitError(f"The run {folder} can't go on, because {change}; put that back, or start a new run.")
    read = (Photo(**dict(zip(saved["columns"], row, strict=True))) for row in saved["photos"])
    photos = tuple(replace(photo, box=photo.box and (*photo.box,)) for photo in read)
    skipped, links = (tuple(map(tuple, saved[key])) for key in ("skipped", "links"))
    root = hashed.root if hashed else Path(saved["root"])
    return Dataset(photos, skipped, tuple(saved["notes"]), links, root, saved["task"], tuple(saved["grades"]))


def _listed(hashed: Dataset) -> dict[str, list[str | None]]:
    return {p.path: [p.label, p.digest, p.split, p.given_group, *filter(None, [p.grade])] for p in hashed.photos}


def _change(then: Mapping[str, list[Any]], now: Mapping[str, list[Any]]) -> str | None:
    if classes := {row[0] for row in then.values()} ^ {row[0] for row in now.values()}:
        return f"the classes changed ({some(sorted(classes))})"
    differing = {
        "are gone": then.keys() - now.keys(),
        "were added": now.keys() - then.keys(),
        "changed in content, label, grade, split or group": {path for path in then if now.get(path) != then[path]},
    }
    return next((f"photos {what} ({some(sorted(paths), 3)})" for what, paths in differing.items() if paths), None)
