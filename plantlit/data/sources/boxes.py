"""Boxes, from whichever tool. Each is a sample."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from plantlit.data.dataset import Box, Dataset, Photo, Split
from plantlit.data.photos.decode import Header, UnreadableError, header
from plantlit.machine import threaded

_LEAST_SIDE = 4

Mark = tuple[str, Sequence[object]]
"""A label, and the left, top, right and bottom edges as they were written."""


@dataclass(frozen=True)
class Annotation:
    file: str
    marks: Sequence[Mark]
    extent: Sequence[object] = (0, 0)
    """The width and height that the edges are measured in. If they are unknown, the photo's own."""
    split: Split | None = None
    group: str | None = None
    grade: str | None = None


def read_boxes(root: Path, annotations: Iterable[Annotation], skipped: Iterable[tuple[str, str]] = ()) -> Dataset:
    def read(annotation: Annotation) -> tuple[Annotation, Header | UnreadableError]:
        try:
            return annotation, header(root / annotation.file)
        except UnreadableError as error:
            return annotation, error

    photos, faults = [], list(skipped)
    for annotation, found in threaded(read, annotations):
        file = annotation.file
        if isinstance(found, UnreadableError):
            faults.append((file, found.reason))
            continue
        if not annotation.marks:
            faults.append((file, "no label: its annotation has no box"))
        for label, edges in annotation.marks:
            if label and (box := _box(edges, annotation.extent, found)):
                photos.append(Photo(file, label, annotation.split, annotation.group, box, grade=annotation.grade))
            elif label:
                faults.append((file, f"a box of {label!r} is incomplete, outside it, or under {_LEAST_SIDE} pixels"))
            else:
                faults.append((file, "a box has no name"))
    return Dataset(tuple(photos), tuple(faults))


def around(points: Sequence[float]) -> list[float]:
    """The edges of a polygon, from x, y, x, y and so on."""
    xs, ys = points[::2], points[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def _number(written: object) -> float:
    return float(unicodedata.normalize("NFKC", str(written)).replace(",", "."))


def _box(edges: Sequence[object], extent: Sequence[object], photo: Header) -> Box | None:
    """In pixels of the upright photo, which may have been resized since it was annotated."""
    try:
        x0, y0, x1, y1 = (_number(edge) for edge in edges)
        width, height = (_number(side or 0) for side in extent)
    except ValueError:
        return None
    if not math.isfinite(x0 + y0 + x1 + y1 + width + height):
        return None
    size, orientation = photo.size, photo.orientation
    if max(x0, y0, x1, y1) <= 1:  # Shares of the photo, as no box is one pixel wide.
        width = height = 1
    elif width <= 0 or height <= 0:
        width, height = size
    xs, ys = [x0 / width, x1 / width], [y0 / height, y1 / height]
    if orientation in (5, 6, 7, 8) and (width - height) * (size[0] - size[1]) < 0:
        # Some tools, such as older versions of labelImg, ignore the EXIF orientation.
        xs, ys = (
            [1 - y for y in ys] if orientation in (6, 7) else ys,
            [1 - x for x in xs] if orientation in (7, 8) else xs,
        )
    (left, right), (top, bottom) = (
        sorted(round(min(max(edge, 0), 1) * side) for edge in pair) for pair, side in ((xs, size[0]), (ys, size[1]))
    )
    return (left, top, right, bottom) if min(right - left, bottom - top) >= _LEAST_SIDE else None
