"""The pixel cache: a photo is decoded once per geometry."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import PIL

from plantlit.data.dataset import Dataset, Photo
from plantlit.data.photos.cache import Cache
from plantlit.data.photos.decode import UnreadableError, check_file
from plantlit.data.photos.geometry import Geometry, Pixels
from plantlit.errors import PlantlitError
from plantlit.machine import ALONE, Workers, threaded
from plantlit.progress import progress

DECODER = (2, PIL.__version__)
"""Part of every cache key. Raise the number when decoding or a geometry gives other pixels."""


class PixelCache:
    def __init__(self, root: Path, geometry: Geometry) -> None:
        self.root, self.geometry = root, geometry
        self.cache = Cache("pixels", DECODER, geometry)

    def __getitem__(self, photo: Photo) -> Pixels:
        """[size, size, 3], read-only."""
        stored = self.cache.get(photo.key)
        if stored is None:
            file = self.root / photo.file
            stored = self.geometry.read(file, photo.box).tobytes()
            if digest_of(file) != photo.digest:  # Otherwise the new pixels would be kept under the old content's key.
                raise PlantlitError(f"The photo {file} changed during the run; start the run again.")
            self.cache.put(photo.key, stored)
        return np.frombuffer(stored, np.uint8).reshape(self.geometry.size, self.geometry.size, 3)

    def fill(self, photos: Sequence[Photo], workers: Workers = ALONE) -> None:
        """Decode on all cores what isn't there yet."""
        done = workers.spread(partial(threaded, lambda photo: self[photo].size), photos)
        for _ in progress(done, "Decoding", len(photos)):
            pass
        self.cache.prune()


def with_digests(dataset: Dataset, workers: Workers = ALONE) -> Dataset:
    """Read every file for its content's hash; dates and sizes can't be trusted to show a change."""

    def attempt(file: str) -> str | UnreadableError:
        try:
            return digest_of(dataset.root / file)
        except UnreadableError as error:
            return error

    files = sorted({photo.file for photo in dataset.photos})
    results = progress(workers.spread(partial(threaded, attempt), files), "Reading", len(files))
    found = dict(zip(files, results, strict=True))
    reasons = {file: result.reason for file, result in found.items() if isinstance(result, UnreadableError)}
    dataset = dataset.without(lambda photo: reasons.get(photo.file))
    return dataset.of(replace(photo, digest=str(found[photo.file])) for photo in dataset.photos)


def digest_of(file: Path) -> str:
    try:
        check_file(file)
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise UnreadableError(file, error.strerror or str(error)) from error
