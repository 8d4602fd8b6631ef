"""Pictures among class folders that are no photos of a class: masks, our own output, and the like."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from plantlit.data.photos import formats
from plantlit.data.photos.decode import UnreadableError, decode
from plantlit.data.sources.listing import Files
from plantlit.data.sources.reading import Reading
from plantlit.data.sources.words import holds_no_class, wrapping
from plantlit.errors import PlantlitError

EXPLAINED_COLUMNS = ("path", "label", "confidence", "status", "picture")
"""Of the index that `explain` leaves beside its pictures."""

_MASK_AFFIX = re.compile(r"^mask[-_ ]|[-_ .](mask|gt|seg|segmentation|label)$")
_SAMPLED = 3


def strays(files: Files, reading: Reading) -> dict[str, str]:
    """Each with its reason. A folder that the crop or the label map names is kept."""
    indexes = (file for file in files.documents if file.endswith("/index.csv"))
    header = ",".join(EXPLAINED_COLUMNS).encode()
    ours = tuple(file.removesuffix("index.csv") for file in indexes if files.start_of(file).startswith(header))
    found, shared = {}, wrapping(files.photos)
    for file in files.photos:
        for name in file.split("/")[shared:-1]:
            if (held := holds_no_class(name)) and not reading.is_known(name):
                found[file] = f"the folder {name!r} is taken to hold {held}; to keep it, name it in --data.label_map"
        if file.startswith(ours):
            found[file] = "drawn by plantlit explain"
    return found | _masks(files.root, [file for file in files.photos if file not in found])


def _masks(root: Path, photos: list[str]) -> dict[str, str]:
    """Flat pictures that are named after a photo which isn't flat. A few are looked at before all of their kind."""
    namesakes, kinds = defaultdict(list), defaultdict(list)
    for file in photos:
        namesakes[_MASK_AFFIX.sub("", _stem(file))].append(file)
    for name, alike in namesakes.items():
        for file in alike if len(alike) > 1 else ():
            kinds[file.rpartition("/")[0], formats.suffix(file), _stem(file) == name].append((file, alike))
    found = {}
    for members in kinds.values():
        if all(_is_flat(root / file) for file, _ in members[:_SAMPLED]):
            for file, alike in members:
                twin = next((other for other in alike if other != file and not _is_flat(root / other)), None)
                if twin and _is_flat(root / file):
                    found[file] = f"a mask, by its few colours and by the photo {twin}"
    return found


def _is_flat(file: Path) -> bool:
    try:
        picture = decode(file, 256)[0].resize((96, 96), Image.Resampling.NEAREST)
    except UnreadableError:
        return False
    pixels = np.asarray(picture)
    black_or_white = (pixels.max(2) < 32) | (pixels.min(2) > 223)  # As a JPEG leaves a mask.
    return picture.getcolors(16) is not None or bool(black_or_white.mean() > 0.9 and np.ptp(pixels, 2).max() < 8)


def check_no_class_repeats_the_rest(labels: Mapping[str, str], reading: Reading) -> None:
    """Refuse a folder whose files are named after the photos of several other classes. `labels` is by file."""
    classes = defaultdict(set)
    for file, label in labels.items():
        classes[_stem(file)].add(label)
    sizes = Counter(label for found in classes.values() for label in found)
    shared: dict[str, Counter[str]] = defaultdict(Counter)
    for first, second in (found for found in classes.values() if len(found) == 2):
        shared[first][second] += 1
        shared[second][first] += 1
    for label, others in sorted(shared.items()):
        if len(others) > 1 and others.total() >= max(6, 0.95 * sizes[label]) and not reading.is_known(label):
            raise PlantlitError(
                f"The files in the folder {label!r} are named after photos of other classes, so they may be made from "
                f"them. Leave it out with --data.label_map '{{\"{label}\": null}}', or learn it as a class with "
                f'\'{{"{label}": "{label}"}}\'.'
            )


def _stem(file: str) -> str:
    return os.path.splitext(file.rpartition("/")[2])[0].casefold()
