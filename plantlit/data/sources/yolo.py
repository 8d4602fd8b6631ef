"""YOLO labels: a text file for each photo, with a class's number and a box or an outline on each line."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import PurePosixPath

import yaml

from plantlit.data.dataset import Dataset
from plantlit.data.sources.boxes import Annotation, Mark, around, read_boxes
from plantlit.data.sources.listing import Files
from plantlit.data.sources.reading import Reading
from plantlit.data.sources.sidecars import Sidecars, fault_of, listed_splits
from plantlit.data.sources.text import Text
from plantlit.errors import PlantlitError

_LINE = re.compile(rb"\s*\d+(\.0)?([ \t]+-?[01](\.\d*)?(e-\d+)?){4}(\s|$)")
_NAME_LISTS = re.compile(r"(classes|labels|labelmap)\.txt|.*\.(names|labels)")


@dataclass(frozen=True)
class _Names:
    source: str
    by_number: Mapping[int, str]
    keypoints: bool = False


def yolo_files(files: Files) -> list[str]:
    """The text files that are named after a photo, if any of them starts with a box."""
    sidecars = Sidecars(files)
    found = [file for file in files.with_suffix(".txt") if sidecars.photos_of(file)]
    return found if any(_LINE.match(files.start_of(file).removeprefix(b"\xef\xbb\xbf")) for file in found) else []


def read_yolo(files: Files, sources: list[str], reading: Reading) -> Dataset:
    sidecars, splits = Sidecars(files), listed_splits(files, reading.encoding)
    lists = [names for file in files.documents if (names := _names(files, file, reading))]

    @cache
    def names_for(folder: PurePosixPath) -> _Names:
        """The nearest list: labelImg leaves one in each folder, each in its own order."""

        def nearness(names: _Names) -> tuple[bool, int]:
            home = PurePosixPath(names.source).parent
            return folder.is_relative_to(home), len(set(home.parts) & set(folder.parts))

        first, *others = [n for n in lists if nearness(n) == max(map(nearness, lists))] or [_Names("", {})]
        for other in others:
            if other.by_number != first.by_number:
                raise PlantlitError(f"{first.source} and {other.source} name the classes differently; remove one.")
        return first

    annotations, skipped = [], []
    for source in sources:
        if len(found := sidecars.photos_of(source)) != 1:
            skipped.append((source, fault_of(found)))
            continue
        names = names_for(PurePosixPath(source).parent)
        try:
            lines = Text.read(files.root / source, reading.encoding).content.splitlines()
            marks = [_mark(line.split(), names) for line in lines if line.strip()]
        except (ValueError, OSError) as error:
            skipped.append((source, f"not YOLO labels ({error})"))
        else:
            annotations.append(Annotation(found[0], marks, (1, 1), splits.get(found[0])))
    notes = [] if lists else ["No data.yaml or classes.txt names the classes; --data.label_map can name the numbers."]
    return read_boxes(files.root, annotations, skipped).noting(*notes)


def _mark(cells: list[str], names: _Names) -> Mark:
    number, *values = map(float, cells)
    if not number.is_integer() or (names.by_number and number not in names.by_number):
        raise ValueError(f"{names.source or 'YOLO'} has no class {cells[0]}")
    label = names.by_number.get(int(number), str(int(number)))
    if len(values) >= 6 and not names.keypoints:
        return label, around(values[: len(values) // 2 * 2])
    x, y, width, height = values[:4]
    return label, [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def _names(files: Files, file: str, reading: Reading) -> _Names | None:
    path = PurePosixPath(file.lower())
    if not (path.suffix in (".yaml", ".yml") or _NAME_LISTS.fullmatch(path.name)):
        return None
    text = Text.read(files.root / file, reading.encoding)
    try:
        # Read as text throughout, or a class named `no` would become False.
        settings = yaml.load(text.content, yaml.BaseLoader) if path.suffix in (".yaml", ".yml") else None
        if settings is not None and "names" not in settings:
            return None
        listed = settings["names"] if settings else text.content.strip().splitlines()
        if isinstance(listed, str):
            return None
        pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
        by_number = {int(number): name.strip() for number, name in pairs}
    except (yaml.YAMLError, ValueError, TypeError, AttributeError) as error:
        raise PlantlitError(
            f"The class names in {text.source} can't be read ({' '.join(str(error).split())})."
        ) from None
    text.check_classes(by_number.values(), reading.is_known)
    return _Names(file, by_number, "kpt_shape" in (settings or ())) if by_number else None
