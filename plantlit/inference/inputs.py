"""What can be predicted on: files, folders, and photos in memory."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from plantlit.data.photos import formats
from plantlit.data.photos.decode import Source
from plantlit.data.sources.archive import unpacked
from plantlit.data.sources.listing import may_be_photo, walk
from plantlit.errors import PlantlitError

One = str | os.PathLike[str] | bytes | Image.Image | np.ndarray
Photos = One | Iterable[One]


def named_photos(photos: Photos) -> Iterator[tuple[str, Source]]:
    """Each photo with its path, or else with its place among those given. A list's paths are checked at the start."""
    return (pair for _, pair in in_lots(photos))


def in_lots(photos: Photos) -> Iterator[tuple[int | str, tuple[str, Source]]]:
    """As `named_photos`, each with its lot: the number of a folder that was given, or `files`, or `memory`."""
    if hasattr(photos, "__array__") and not isinstance(photos, Image.Image):
        photos = np.asarray(photos)
        alone = photos.ndim in (2, 3)
    else:
        alone = isinstance(photos, str | os.PathLike | bytes | bytearray | Image.Image) or not isinstance(
            photos, Iterable
        )
    given: Any = [photos] if alone else photos
    found = ((_lot(number, photo), _expanded(number, photo)) for number, photo in enumerate(given))
    return ((lot, pair) for lot, pairs in (list(found) if isinstance(given, list | tuple) else found) for pair in pairs)


def _lot(number: int, photo: Any) -> int | str:
    return (number if os.path.isdir(photo) else "files") if isinstance(photo, str | os.PathLike) else "memory"


def photo_files(paths: Photos) -> Iterator[Path]:
    return (file_of(name) for name, _ in named_photos(paths))


def file_of(name: str) -> Path:
    """Where a photo really is. One in an archive is named as if that were a folder."""
    path = Path(name)
    archive = None if path.exists() else next(filter(_is_archive, path.parents), None)
    return _unpacked(archive.absolute(), archive.stat().st_mtime_ns) / path.relative_to(archive) if archive else path


def _is_archive(path: Path) -> bool:
    return formats.suffix(path) in formats.ARCHIVES and path.is_file()


@lru_cache(16)
def _unpacked(archive: Path, changed: int) -> Path:
    return unpacked(archive)


def _expanded(number: int, photo: Any) -> Iterable[tuple[str, Source]]:
    name = f"<photo {number}>"
    if isinstance(photo, str | os.PathLike):
        if not (path := Path(photo)).exists():
            raise PlantlitError(f"There is no photo or folder at {path}.")
        if not (folder := _unpacked(path.absolute(), path.stat().st_mtime_ns) if _is_archive(path) else path).is_dir():
            return [(str(path), path)]
        if not any(map(may_be_photo, walk(folder))):
            raise PlantlitError(f"There are no photos in {path}.")
        return ((str(path / file.relative_to(folder)), file) for file in filter(may_be_photo, walk(folder)))
    if isinstance(photo, bytes | bytearray | memoryview):
        return [(name, bytes(photo))]
    if isinstance(photo, Image.Image):
        file = os.fsdecode(getattr(photo, "filename", ""))
        # One that was only opened is read from its file, as that gives the very pixels that the file gives.
        unread = file and getattr(photo, "tile", None) and not photo.tell() and os.path.isfile(file)
        return [(file or name, Path(file) if unread else photo)]
    if hasattr(photo, "__array__"):
        return map(lambda array: (name, _as_picture(np.asarray(array), name)), [photo])  # noqa: C417
    raise PlantlitError(f"{name} is a {type(photo).__name__}; give a path, bytes, a PIL image or an array.")


def _as_picture(array: np.ndarray, name: str) -> Image.Image:
    shape = array.shape
    if array.ndim == 3 and shape[0] in (1, 3, 4) and shape[2] > 4:
        array = array.transpose(1, 2, 0)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise PlantlitError(f"{name} has the shape {shape}; give [height, width, 3], in RGB.")
    peak = array.max()
    white = 65535 if array.dtype == np.uint16 and peak > 255 else 1 if array.dtype.kind == "f" and peak <= 1.5 else 255
    if not (array.dtype.kind in "uif" and array.min() >= 0 and peak <= 1.5 * white):
        raise PlantlitError(f"{name} has values outside 0 to 255, or 0 to 1; give the pixels before any normalisation.")
    return Image.fromarray(
        array if array.dtype == np.uint8 else (array * (255 / white)).round().clip(0, 255).astype(np.uint8)
    )
