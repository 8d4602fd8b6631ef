"""Telling which layout a folder has, and accounting for every file in it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from plantlit.data.dataset import Dataset
from plantlit.data.sources.coco import coco_files, read_coco
from plantlit.data.sources.folders import has_class_folders, read_folders
from plantlit.data.sources.listing import Files
from plantlit.data.sources.reading import Layout, Reading
from plantlit.data.sources.records import record_files
from plantlit.data.sources.table import read_beside, read_tables, roboflow_files
from plantlit.data.sources.voc import read_voc, voc_files
from plantlit.data.sources.words import folder_splits, holds_no_class
from plantlit.data.sources.yolo import read_yolo, yolo_files
from plantlit.errors import PlantlitError, some

_EXPORTS: dict[Layout, tuple[str, Callable[[Files], list[str]], Callable[[Files, list[str], Reading], Dataset]]] = {
    "voc": ("Pascal VOC", voc_files, read_voc),
    "coco": ("COCO", coco_files, read_coco),
    "yolo": ("YOLO", yolo_files, read_yolo),
    "roboflow": ("Roboflow's CSV", roboflow_files, read_beside),
}
_NEARLY_ALL = 0.9


def read_layout(root: Path, reading: Reading) -> Dataset:
    """The photos with their labels as written, each once, in order of path. All that may be one is used or listed."""
    files = Files.below(root)
    if not (files.photos or reading.tables):
        unread = next((f" ({file} is {reason})" for file, reason in files.unread.items()), "")
        raise PlantlitError(
            f"There are no photos that can be read in {root}{unread}; point --data.root at a folder with one folder "
            "per class."
        )
    needed = reading.grade_column and not reading.may_lack_grades
    columns = {"group": reading.group_column, "label": reading.label_columns, "grade": needed}
    records = [] if reading.layout or reading.class_level else record_files(files)
    if (named := next(filter(columns.get, columns), None)) and not (reading.tables or records):
        raise PlantlitError(f"--data.{named}_column needs a label table; name one with --data.labels.")
    if reading.tables:
        dataset, otherwise = _split_by_folder(read_tables(files, reading)), "no label: not in the label table"
    elif records:
        dataset, otherwise = read_beside(files, records, reading), "no label: not in the phone's records"
    else:
        dataset, otherwise = _read_unaided(files, reading), "no label: no annotation"
    dataset = dataset.without(lambda photo: files.unread.get(photo.file))
    told = {photo.file for photo in dataset.photos} | {path for path, _ in dataset.skipped}
    rest = [(file, files.unread.get(file, otherwise)) for file in (*files.photos, *files.unread) if file not in told]
    photos = sorted(set(dataset.photos), key=lambda photo: (photo.path, repr(photo)))
    return replace(dataset, photos=tuple(photos), skipped=(*dataset.skipped, *rest), root=root)


def _read_unaided(files: Files, reading: Reading) -> Dataset:
    chosen = reading.layout or ("folders" if reading.class_level else None)
    readings: dict[Layout, Dataset] = {}
    for layout, (_, find, read) in _EXPORTS.items():
        if chosen in (None, layout) and (sources := find(files)):
            readings[layout] = _split_by_folder(read(files, sources, reading))
    if not readings and chosen not in (None, "folders"):
        raise PlantlitError(f"There are no labels of --data.layout {chosen} in {files.root}.")
    if not readings:
        return read_folders(files, reading)
    photos = [file for file in files.photos if not any(map(holds_no_class, file.split("/")[:-1]))]
    first = next(iter(readings.values()))
    rival = not chosen and has_class_folders(photos) and not _covers(first, photos)
    # One set that was exported in several formats has one reading.
    if rival or any(_samples(other) != _samples(first) for other in readings.values()):
        lines = [
            f"\n  --data.layout {layout} takes the labels in {_EXPORTS[layout][0]} of "
            f"{len({photo.file for photo in found.photos})} of the {len(photos)} photos: {some(found.classes)}"
            for layout, found in readings.items()
        ]
        lines += ["\n  --data.layout folders takes whole photos, and their folders as the classes"] * rival
        raise PlantlitError(f"The photos in {files.root} are labelled in more than one way; choose:{''.join(lines)}")
    return first


def _covers(annotated: Dataset, photos: list[str]) -> bool:
    """Whether nearly all photos are annotated, and some in every folder."""
    told = {photo.file for photo in annotated.photos}
    folders, reached = ({file.rpartition("/")[0] for file in part} for part in (photos, told))
    return len(told) >= _NEARLY_ALL * len(photos) and folders <= reached


def _samples(dataset: Dataset) -> Counter[tuple[str, str]]:
    return Counter((photo.file, photo.label) for photo in dataset.photos)


def _split_by_folder(dataset: Dataset) -> Dataset:
    """Where the labels give no split, and the labelled photos aren't all in the same split folder."""
    placed = folder_splits({photo.file for photo in dataset.photos})
    if any(photo.split for photo in dataset.photos) or len({split for split, _ in placed.values()}) < 2:
        return dataset
    return dataset.of(replace(photo, split=placed[photo.file][0]) for photo in dataset.photos)
