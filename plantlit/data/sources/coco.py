"""COCO's JSON, as Roboflow, CVAT and Label Studio export it."""

import json
from collections import defaultdict
from pathlib import PurePosixPath
from typing import Any

from plantlit.data.dataset import NO_FILE, Dataset
from plantlit.data.sources.boxes import Annotation, Mark, around, read_boxes
from plantlit.data.sources.listing import Files
from plantlit.data.sources.reading import Reading
from plantlit.data.sources.text import Text
from plantlit.data.sources.words import split_in, split_named
from plantlit.errors import PlantlitError, some

_KEYS = (b'"images"', b'"annotations"', b'"categories"')


def coco_files(files: Files) -> list[str]:
    likely = [file for file in files.with_suffix(".json") if any(key in files.start_of(file) for key in _KEYS)]
    return [file for file in likely if all(map((files.root / file).read_bytes().__contains__, _KEYS))]


def read_coco(files: Files, sources: list[str], reading: Reading) -> Dataset:
    annotations, skipped = [], []
    for source in sources:
        text, path = Text.read(files.root / source, reading.encoding), PurePosixPath(source)
        split = split_in(path.stem)[0] if len(sources) > 1 else None
        hints = {*path.parent.parts, *filter(None, [split, *map(split_named, path.parent.parts)])}
        try:
            content = json.loads(text.content)
            names = {str(category["id"]): str(category["name"]).strip() for category in content["categories"]}
            marks = defaultdict(list)
            for item in content["annotations"]:
                marks[str(item["image_id"])].append(_mark(item, names))
            images = [(str(i["file_name"]), str(i["id"]), (i.get("width"), i.get("height"))) for i in content["images"]]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise PlantlitError(f"{text.source} can't be read as COCO ({error!r}); export it again.") from None
        text.check_classes(names.values(), reading.is_known)
        for name, key, extent in images:
            bare = name.replace("\\", "/").rpartition("/")[2]  # Tools write the path that they had.
            found = files.finder.find(name, source.rpartition("/")[0], hints) or files.finder.find(bare, hints=hints)
            if len(found) > 1:
                raise PlantlitError(f"{text.source} names {name!r}, which could be {some(found)}; give the whole path.")
            if found:
                annotations.append(Annotation(found[0], marks[key], extent, split))
            else:
                skipped.append((name, f"{NO_FILE} (named in {source})"))
    return read_boxes(files.root, annotations, skipped)


def _mark(item: dict[str, Any], names: dict[str, str]) -> Mark:
    label, outlines = names.get(str(item["category_id"]), ""), item.get("segmentation")
    if len(box := item.get("bbox") or ()) == 4:
        x, y, width, height = map(float, box)
        return label, [x, y, x + width, y + height]
    return label, around([value for part in outlines for value in part]) if outlines and isinstance(
        outlines, list
    ) else ()
