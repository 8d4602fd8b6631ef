"""What hashing, grouping and splitting add to the time spent embedding: on sugarcane, and on made-up data at scale."""

import os
import resource
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import opened, options, show
from plantlit import Photo
from plantlit.data.dataset import Dataset
from plantlit.data.leaks.apart import resolve_copies
from plantlit.data.leaks.copies import find_matches
from plantlit.data.leaks.groups import form_groups
from plantlit.data.leaks.thumbnails import FRAME, SIDE, THUMBNAIL, distinct_files, with_thumbnails
from plantlit.data.photos.pixels import PixelCache
from plantlit.data.splits import split_apart

SECONDS = {}


@contextmanager
def timing(name: str):
    start = time.perf_counter()
    yield
    SECONDS[name] = time.perf_counter() - start


def split(dataset: Dataset, thumbnails, embeddings) -> None:
    matches = find_matches(thumbnails)
    grouped = form_groups(resolve_copies(dataset, thumbnails, matches), thumbnails, matches, embeddings)
    split_apart(grouped, 0.2, 0.2, 0)


def real(root: Path) -> tuple[int, int]:
    """Returns the number of photos and the embedding's width."""
    opened(root=root)  # Imports, off the clock.
    with timing("hash"):
        hashed, embed = opened(root=root)
    with timing("decode"):
        PixelCache(hashed.root, FRAME).fill(hashed.photos)
    with timing("thumbnail"):
        dataset, thumbnails = with_thumbnails(hashed)
    with timing("embed"):
        embeddings = embed(distinct_files(dataset.photos))
    with timing("split"):
        split(dataset, thumbnails, embeddings)
    return len(hashed.photos), embeddings.shape[1]


def made_up(count: int, width: int) -> None:
    """Ten classes, in which every tenth photo copies the one before, and every tenth is a repeat shot."""
    random = np.random.default_rng(0)
    thumbnails, embeddings = np.zeros(count, THUMBNAIL), np.empty((count, width), np.float16)
    thumbnails["taken"] = np.nan
    thumbnails["size"], thumbnails["digest"] = (750, 1000), [f"{index:012}" for index in range(count)]
    for index in range(count):
        texture = cv2.resize(random.integers(0, 240, (16, 16), np.uint8), (SIDE, SIDE))
        thumbnails["grey"][index] = thumbnails["grey"][index - 1, ::-1] if index % 10 == 1 else texture
        alike = embeddings[index - 1] * 2 if index % 10 in (1, 5) else 0
        embeddings[index] = alike + random.standard_normal(width, np.float32)
    photos = (Photo(f"{index}.jpg", str(index // 10 % 10), digest=f"{index:012}") for index in range(count))
    with timing("large"):
        split(Dataset(tuple(photos)), thumbnails, embeddings)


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
        added = grouping + (SECONDS["hash"] + SECONDS["thumbnail"]) * photos / count
        embedding = (SECONDS["decode"] + SECONDS["embed"]) * photos / count
        rows.append((photos, f"{added:.1f} s", f"{embedding:.0f} s", f"{added / embedding:.1%}"))
    show(("Photos", "Hashing, grouping, splitting", "Decoding and embedding", "Added"), rows)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
