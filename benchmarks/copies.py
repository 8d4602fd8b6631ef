"""Copies a tenth of sugarcane in each of several ways, and counts the copies that are grouped with their original.

Needs `pip install cleanvision`, which runs on the same photos.
"""

import random
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

from cleanvision import Imagelab
from PIL import Image, ImageEnhance, ImageOps

from benchmarks.harness import opened, options, show
from plantlit.data.prepare import survey

CHANCE = random.Random(1)


def reframed(picture: Image.Image) -> Image.Image:
    """Stands in for a repeat shot: a little closer, off centre, and tilted."""
    left, top = (CHANCE.uniform(0.02, 0.13) * side for side in picture.size)
    tilted = picture.rotate(CHANCE.uniform(-4, 4), Image.Resampling.BICUBIC)
    return tilted.crop((left, top, left + 0.85 * picture.width, top + 0.85 * picture.height))


WAYS = {
    "exact": None,
    "re-encoded": lambda picture: picture,
    "resized": lambda picture: ImageOps.scale(picture, CHANCE.uniform(0.3, 0.8)),
    "flipped": lambda picture: CHANCE.choice([ImageOps.mirror, ImageOps.flip])(picture),
    "right angle": lambda picture: picture.rotate(CHANCE.choice([90, 180, 270]), expand=True),
    "any angle": lambda p: p.rotate(CHANCE.uniform(0, 360), Image.Resampling.BICUBIC, expand=CHANCE.random() < 0.5),
    "brightened": lambda picture: ImageEnhance.Brightness(picture).enhance(CHANCE.uniform(1.1, 1.5)),
    "reframed": reframed,
}


def plant(root: Path) -> dict[str, list[tuple[Path, Path]]]:
    files = sorted(root.glob("*/*"))
    CHANCE.shuffle(files)
    pairs = defaultdict(list)
    for index, (way, change) in enumerate(WAYS.items()):
        for file in files[index::10]:
            pairs[way].append((file, copy := file.with_stem(f"{file.stem} {way}")))
            if change:
                change(Image.open(file).convert("RGB")).save(copy, quality=CHANCE.randint(60, 90))
            else:
                shutil.copy(file, copy)
    return pairs


def our_groups(root: Path) -> dict[Path, object]:
    return {root / photo.file: photo.group for photo in survey(*opened(root=root)).grouped.photos}


def cleanvisions_groups(root: Path) -> dict[Path, object]:
    lab, kinds = Imagelab(str(root), verbose=False), ("exact_duplicates", "near_duplicates")
    lab.find_issues({kind: {} for kind in kinds}, verbose=False)
    return {Path(file): (kind, n) for kind in kinds for n, files in enumerate(lab.info[kind]["sets"]) for file in files}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = shutil.copytree(options(__doc__).parse_args().data / "sugarcane", Path(scratch, "photos"))
        planted = plant(root)
        finders = our_groups(root), cleanvisions_groups(root)
    rows = (
        [way, len(pairs), *(f"{sum(a in g and g[a] == g.get(b) for a, b in pairs) / len(pairs):.1%}" for g in finders)]
        for way, pairs in planted.items()
    )
    show(("Copy", "Made", "plantlit", "cleanvision"), rows)


if __name__ == "__main__":
    main()
