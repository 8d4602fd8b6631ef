"""A small grey sketch of each photo, by which its copies are recognised."""

import zlib
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from plantlit.data.cache import Cache
from plantlit.data.decode import Header, UnreadableError, header
from plantlit.data.geometry import Geometry
from plantlit.data.manifest import Box, Manifest, Photo
from plantlit.data.pixels import DECODER, PixelCache
from plantlit.machine import threaded
from plantlit.ranks import progress, shared_out

SIDE = 56
SKETCH = np.dtype(
    [
        ("grey", "u1", (SIDE, SIDE)),
        ("size", "<u4", 2),
        ("colour", "<f4", 3),
        ("digest", "S64"),
        ("camera", "<i8"),
        ("taken", "<f8"),
    ]
)
Sketches = NDArray[np.void]


def sketch(pixels: NDArray[np.uint8], photo: Header, digest: str) -> Sketches:
    """From the whole frame's pixels."""
    small = Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BOX)
    grey, colour = np.asarray(small.convert("L")), np.asarray(small).mean((0, 1))
    return np.array((grey, photo.size, colour, digest, zlib.crc32(ascii(photo.camera).encode()), photo.taken), SKETCH)


def sketch_all(manifest: Manifest, root: Path) -> tuple[Manifest, Sketches]:
    """Leave out what can't be decoded, and sketch each distinct file that is left, in the order of the digests."""
    sketcher, photos = _Sketcher(root), distinct_files(manifest.photos)
    joined, reasons = bytearray(), {}
    results = progress(shared_out(partial(threaded, sketcher.attempt), photos), "Decoding", len(photos))
    for photo, result in zip(photos, results, strict=True):
        if isinstance(result, UnreadableError):
            reasons[photo.digest] = result.reason
        else:
            joined += result
    sketcher.prune()
    sketches = np.frombuffer(joined, SKETCH)
    sizes = dict(zip(digests_of(sketches), sketches["size"].tolist(), strict=True))
    readable = manifest.without(lambda photo: reasons.get(photo.digest) or _box_fault(photo.box, sizes[photo.digest]))
    used = {photo.digest for photo in readable.photos}
    return readable, sketches if len(used) == len(sketches) else sketches[[digest in used for digest in sizes]]


def _box_fault(box: Box | None, size: list[int]) -> str | None:
    fits = box is None or (box[0] < box[2] <= size[0] + 1 and box[1] < box[3] <= size[1] + 1)
    return None if fits else "the box is empty, or lies outside the photo"


def sketches_of(photos: Iterable[Photo], root: Path) -> Sketches:
    """As `sketch_all`, in this process alone, for photos that are known to decode."""
    return np.frombuffer(b"".join(map(_Sketcher(root).read, distinct_files(photos))), SKETCH)


def digests_of(sketches: Sketches) -> list[str]:
    return [digest.decode() for digest in sketches["digest"]]


def distinct_files(photos: Iterable[Photo]) -> list[Photo]:
    whole = {photo.digest: replace(photo, box=None) for photo in photos}
    return [whole[digest] for digest in sorted(whole)]


class _Sketcher:
    def __init__(self, root: Path) -> None:
        self._pixels, self._cache = PixelCache(root, Geometry()), Cache("embeddings", "sketch", SIDE, DECODER)

    def read(self, photo: Photo) -> bytes:
        stored = self._cache.get(photo.digest)
        if stored is None:
            stored = sketch(self._pixels[photo], header(self._pixels.root / photo.file), photo.digest).tobytes()
            self._cache.put(photo.digest, stored)
        return stored

    def attempt(self, photo: Photo) -> bytes | UnreadableError:
        try:
            return self.read(photo)
        except UnreadableError as error:
            return error

    def prune(self) -> None:
        self._pixels.cache.prune()
        self._cache.prune()
