"""A small grey sketch of each photo, by which its copies are recognised."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from plantlit.data.cache import Cache
from plantlit.data.decode import UnreadableError, frame
from plantlit.data.geometry import Geometry
from plantlit.data.manifest import Manifest, Photo
from plantlit.data.pixels import DECODER, PixelCache
from plantlit.machine import threaded
from plantlit.ranks import progress, shared_out

SIDE = 56
SKETCH = np.dtype([("grey", "u1", (SIDE, SIDE)), ("size", "<u4", 2), ("colour", "<f4", 3), ("digest", "S64")])
Sketches = NDArray[np.void]


def sketch(pixels: NDArray[np.uint8], size: tuple[int, int], digest: str) -> Sketches:
    """From the whole frame's pixels and the photo's width and height."""
    small = Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BOX)
    return np.array((np.asarray(small.convert("L")), size, np.asarray(small).mean((0, 1)), digest), SKETCH)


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
    return manifest.without(lambda photo: reasons.get(photo.digest)), np.frombuffer(joined, SKETCH)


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
            stored = sketch(self._pixels[photo], frame(self._pixels.root / photo.file)[0], photo.digest).tobytes()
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
