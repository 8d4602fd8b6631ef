"""Pascal VOC annotations, as labelImg writes them. Each box is a sample."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from plantlit.data.decode import SUFFIXES, UnreadableError, frame
from plantlit.data.manifest import Box, Manifest, Photo, split_named

_LEAST_SIDE = 4
_MAX_XML_BYTES = 16 << 20


def is_voc(root: Path, files: Sequence[str]) -> bool:
    """Whether at least a quarter of the photos have an annotation. A few stray ones don't override class folders."""
    annotations = [file for file in files if file.lower().endswith(".xml")]
    photos = sum(PurePosixPath(file).suffix.lower() in SUFFIXES for file in files)
    return 4 * len(annotations) >= photos and any(_parsed(root / file) is not None for file in annotations[:20])


def read_voc(root: Path, files: Sequence[str]) -> Manifest:
    by_stem: dict[str, list[PurePosixPath]] = defaultdict(list)
    for path in map(PurePosixPath, files):
        if path.suffix.lower() in SUFFIXES:
            by_stem[path.stem.casefold()].append(path)
    photos, skipped, annotated = [], [], set()
    for xml in (PurePosixPath(file) for file in files if file.lower().endswith(".xml")):
        annotation = _parsed(root / xml)
        if annotation is None:
            skipped.append((str(xml), "not a readable Pascal VOC annotation"))
            continue
        found = _photo_of(xml, annotation, by_stem)
        if len(found) != 1:
            skipped.append((str(xml), "several photos fit this annotation" if found else "its photo is missing"))
            continue
        file = str(found[0])
        annotated.add(file)
        try:
            size, orientation = frame(root / file)
        except UnreadableError as error:
            skipped.append((file, error.reason))
            continue
        split = next(filter(None, map(split_named, found[0].parent.parts)), None)
        objects = annotation.findall("object")
        if not objects:
            skipped.append((file, "no label: its annotation has no box"))
        for number, item in enumerate(objects, 1):
            label, box = (item.findtext("name") or "").strip(), _box(item, annotation, size, orientation)
            if label and box:
                photos.append(Photo(file, label, split, box=box))
            else:
                fault = f"is incomplete, outside the photo, or under {_LEAST_SIDE} pixels" if label else "has no name"
                skipped.append((file, f"box {number} {fault}"))
    bare = sorted({str(path) for paths in by_stem.values() for path in paths} - annotated)
    return Manifest(tuple(photos), (*skipped, *((file, "no label: no annotation") for file in bare)))


def _parsed(file: Path) -> Element | None:
    try:
        top = ElementTree.parse(file).getroot() if file.stat().st_size <= _MAX_XML_BYTES else None
    except (ElementTree.ParseError, ValueError, OSError):
        return None
    return top if top is not None and top.tag == "annotation" else None


def _photo_of(xml: PurePosixPath, annotation: Element, by_stem: dict[str, list[PurePosixPath]]) -> list[PurePosixPath]:
    """The photos that fit best. The annotation's own name goes first: the one inside is stale after a renaming."""
    named = PureWindowsPath(annotation.findtext("filename") or "")
    candidates = by_stem.get(xml.stem.casefold()) or by_stem.get(named.stem.casefold(), [])

    def fit(path: PurePosixPath) -> tuple[bool, int, bool]:
        return path.parent == xml.parent, len(set(path.parent.parts) & set(xml.parent.parts)), path.name == named.name

    return [path for path in candidates if fit(path) == max(map(fit, candidates))]


def _box(item: Element, annotation: Element, size: tuple[int, int], orientation: int) -> Box | None:
    """In pixels of the upright photo, which may have been resized since it was annotated."""
    try:
        x0, y0, x1, y1 = (float(item.findtext(f"bndbox/{edge}") or "") for edge in ("xmin", "ymin", "xmax", "ymax"))
        width, height = (float(annotation.findtext(f"size/{side}") or 0) for side in ("width", "height"))
    except ValueError:
        return None
    if not math.isfinite(x0 + y0 + x1 + y1 + width + height):
        return None
    if width <= 0 or height <= 0:
        width, height = size
    xs, ys = [x0 / width, x1 / width], [y0 / height, y1 / height]
    if orientation in (5, 6, 7, 8) and (width - height) * (size[0] - size[1]) < 0:
        # Older versions of labelImg ignore the EXIF orientation.
        xs, ys = (
            [1 - y for y in ys] if orientation in (6, 7) else ys,
            [1 - x for x in xs] if orientation in (7, 8) else xs,
        )
    (left, right), (top, bottom) = (
        sorted(round(min(max(edge, 0), 1) * side) for edge in edges) for edges, side in ((xs, size[0]), (ys, size[1]))
    )
    return (left, top, right, bottom) if min(right - left, bottom - top) >= _LEAST_SIDE else None
