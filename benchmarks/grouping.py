"""What hashing, grouping and splitting add to the time spent embedding: on sugarcane, and on made-up data at scale."""

import os
import resource
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import options, show
from plantlit import DataModule, Geometry, Photo
from plantlit.data.copies import find_matches
from plantlit.data.groups import form_groups
from plantlit.data.leaks import resolve_copies
from plantlit.data.manifest import Manifest
from plantlit.data.pixels import PixelCache
from plantlit.data.sketches import SIDE, SKETCH, distinct_files, sketch_all
from plantlit.data.splits import split_apart

SECONDS = {}


@contextmanager
def timing(name: str):
    start = time.perf_counter()
    yield
    SECONDS[name] = time.perf_counter() - start


def split(manifest: Manifest, sketches, embeddings) -> None:
    matches = find_matches(sketches)
    grouped = form_groups(resolve_copies(manifest, sketches, matches), sketches, matches, embeddings)
    split_apart(grouped, 0.2, 0.2, 0)


def real(root: Path) -> tuple[int, int]:
    """Returns the number of photos and the embedding's width."""
    data = DataModule(root)
    with timing("hash"):
        hashed = data.hashed
    with timing("decode"):
        PixelCache(data.root, Geometry()).fill(hashed.photos)
    with timing("sketch"):
        manifest, sketches = sketch_all(hashed, data.root)
    with timing("embed"):
        embeddings = data.likeness(distinct_files(manifest.photos))
    with timing("split"):
        split(manifest, sketches, embeddings)
    return len(hashed.photos), embeddings.shape[1]


def made_up(count: int, width: int) -> None:
    """Ten classes, in which every tenth photo copies the one before, and every tenth is a repeat shot."""
    random = np.random.default_rng(0)
    sketches, embeddings = np.zeros(count, SKETCH), np.empty((count, width), np.float16)
    sketches["taken"] = np.nan
    sketches["size"], sketches["digest"] = (750, 1000), [f"{index:012}" for index in range(count)]
    for index in range(count):
        texture = cv2.resize(random.integers(0, 240, (16, 16), np.uint8), (SIDE, SIDE))
        sketches["grey"][index] = sketches["grey"][index - 1, ::-1] if index % 10 == 1 else texture
        alike = embeddings[index - 1] * 2 if index % 10 in (1, 5) else 0
        embeddings[index] = alike + random.standard_normal(width, np.float32)
    photos = (Photo(f"{index}.jpg", str(index // 10 % 10), digest=f"{index:012}") for index in range(count))
    with timing("large"):
        split(Manifest(tuple(photos)), sketches, embeddings)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--photos", type=int, default=160_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PLANTLIT_CACHE"] = cache
        count, width = real(given.data / "sugarcane")
    made_up(given.photos, width)
    rows = []
    for photos, grouping in ((count, SECONDS["split"]), (given.photos, SECONDS["large"])):
        # What is linear in the photos is scaled from the real ones.
        added = grouping + (SECONDS["hash"] + SECONDS["sketch"]) * photos / count
        embedding = (SECONDS["decode"] + SECONDS["embed"]) * photos / count
        rows.append((photos, f"{added:.1f} s", f"{embedding:.0f} s", f"{added / embedding:.1%}"))
    show(("Photos", "Hashing, grouping, splitting", "Decoding and embedding", "Added"), rows)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
