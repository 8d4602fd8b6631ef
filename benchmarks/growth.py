"""The default fit, from empty caches, on N photos and on ten times as many.

Each photo is a mosaic of pieces of four real photos of one class, so that none copies another. With --thumbnails the
backbone sees 32 pixels in place of 192 and all else is as usual, which shows sooner how the rest grows.
"""

import argparse
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import show, timed
from plantlit import Geometry
from plantlit.inference.inputs import photo_files
from plantlit.machine import cores

PIECE = 128
FIT = "from plantlit.cli.main import main; main()"
THUMBNAILS = """
from plantlit.features import backbone
backbone.DEFAULT_METHOD_SIZE = 32
"""


def mosaics(folder: Path, count: int, sources: list[Path]) -> None:
    random, name = np.random.default_rng(0), sources[0].parent.name
    pictures = [Geometry(2 * PIECE).read(file) for file in sources[:500]]
    (folder / name).mkdir(parents=True)

    def piece() -> np.ndarray:
        top, left = random.integers(PIECE, size=2)
        picture = pictures[random.integers(len(pictures))]
        return np.rot90(picture[top : top + PIECE, left : left + PIECE], random.integers(4))

    for number in range(count):
        whole = np.vstack([np.hstack([piece(), piece()]) for _ in range(2)])
        Image.fromarray(whole).save(folder / name / f"{number}.jpg", quality=85)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="Class folders.")
    parser.add_argument("--count", type=int, default=16_000, help="N.")
    parser.add_argument("--thumbnails", action="store_true")
    given, classes, costs = parser.parse_args(), defaultdict(list), {}
    for file in photo_files(given.photos):
        classes[file.parent.name].append(file)
    for count in (given.count, 10 * given.count):
        with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(cores()) as pool:
            list(pool.map(partial(mosaics, root := Path(name, "photos"), count // len(classes)), classes.values()))
            arguments = ["fit", "--data.root", root, "--out", Path(name, "run")]
            script = THUMBNAILS * given.thumbnails + FIT
            costs[count] = timed("-c", script, *arguments, env={"PLANTLIT_CACHE": f"{name}/cache"})
    first = costs[given.count].seconds
    rows = ((f"{n:,}", f"{c.seconds:.0f}", f"{c.seconds / first:.1f}", f"{c.gigabytes:.1f}") for n, c in costs.items())
    show(("Photos", "Seconds", "Times the first", "Peak GB"), rows)


if __name__ == "__main__":
    main()
