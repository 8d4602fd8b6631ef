"""A small grey thumbnail of each photo, by which its copies are recognised."""

import zlib
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from plantlit.data.dataset import Box, Dataset, Photo
from plantlit.data.photos.cache import Cache
from plantlit.data.photos.decode import Header, UnreadableError, header
from plantlit.data.photos.geometry import DEFAULT_METHOD_SIZE, Geometry
from plantlit.data.photos.pixels import DECODER, PixelCache
from plantlit.machine import ALONE, Workers, threaded
from plantlit.progress import progress

SIDE = 56
FRAME = Geometry(DEFAULT_METHOD_SIZE)
"""What a thumbnail is made from: the default method's pixels, so that one decoding serves both."""
THUMBNAIL = np.dtype(
    [
        ("grey", "u1", (SIDE, SIDE)),
        ("size", "<u4", 2),
        ("colour", "<f4", 3),
        ("digest", "S64"),
        ("camera", "<i8"),
        ("taken", "<f8"),
    ]
)
Thumbnails = NDArray[np.void]


def thumbnail(pixels: NDArray[np.uint8], photo: Header, digest: str) -> Thumbnails:
    """From the whole frame's pixels."""
    small = Image.fromarray(pixels).resize((4 * SIDE, 4 * SIDE), Image.Resampling.BILINEAR).reduce(4)  # Even boxes.
    grey, colour = np.asarray(small.convert("L")), np.asarray(small).mean((0, 1))
    return np.array(
        (grey, photo.size, colour, digest, zlib.crc32(ascii(photo.camera).encode()), photo.taken), THUMBNAIL
    )


def with_thumbnails(dataset: Dataset, workers: Workers = ALONE) -> tuple[Dataset, Thumbnails]:
    """Leave out what can't be decoded, and make a thumbnail of each other distinct file, in order of digest."""
    thumbnailer, photos = _Thumbnailer(dataset.root), distinct_files(dataset.photos)
    joined, reasons = bytearray(), {}
    results = progress(workers.spread(partial(threaded, thumbnailer.attempt), photos), "Decoding", len(photos))
    for photo, result in zip(photos, results, strict=True):
        if isinstance(result, UnreadableError):
            reasons[photo.digest] = result.reason
        else:
            joined += result
    thumbnailer.prune()
    thumbnails = np.frombuffer(joined, THUMBNAIL)
    sizes = dict(zip(digests_of(thumbnails), thumbnails["size"].tolist(), strict=True))
    readable = dataset.without(lambda photo: reasons.get(photo.digest) or _box_fault(photo.box, sizes[photo.digest]))
    used = {photo.digest for photo in readable.photos}
    return readable, thumbnails if len(used) == len(thumbnails) else thumbnails[[digest in used for digest in sizes]]


def _box_fault(box: Box | None, size: list[int]) -> str | None:
    fits = box is None or (box[0] < box[2] <= size[0] + 1 and box[1] < box[3] <= size[1] + 1)
    return None if fits else "the box is empty, or lies outside the photo"


def thumbnails_of(photos: Iterable[Photo], root: Path) -> Thumbnails:
    """As `with_thumbnails`, in this process alone, for photos that are known to decode."""
    return np.frombuffer(b"".join(map(_Thumbnailer(root).read, distinct_files(photos))), THUMBNAIL)


def digests_of(thumbnails: Thumbnails) -> list[str]:
    return [digest.decode() for digest in thumbnails["digest"]]


def distinct_files(photos: Iterable[Photo]) -> list[Photo]:
    whole = {photo.digest: replace(photo, box=None) for photo in photos}
    return [whole[digest] for digest in sorted(whole)]


class _Thumbnailer:
    def __init__(self, root: Path) -> None:
        self._pixels = PixelCache(root, FRAME)
        self._cache = Cache("embeddings", "thumbnail", SIDE, FRAME.size, DECODER)

    def read(self, photo: Photo) -> bytes:
        stored = self._cache.get(photo.digest)
        if stored is None:
            stored = thumbnail(self._pixels[photo], header(self._pixels.root / photo.file), photo.digest).tobytes()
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
