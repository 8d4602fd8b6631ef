"""From a listing of labelled files to a split that doesn't leak."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from plantlit.data.copies import Match, find_matches
from plantlit.data.groups import form_groups
from plantlit.data.leaks import resolve_copies
from plantlit.data.manifest import Manifest, Photo
from plantlit.data.sketches import Sketches, distinct_files, sketch_all
from plantlit.data.splits import check_split, split_apart, split_photos
from plantlit.errors import PlantlitError, some
from plantlit.ranks import decided_by_first

Embed = Callable[[Sequence[Photo]], NDArray[np.float16]]

INFLATED = (
    "The split is random, as in the papers: copies and repeat shots fall on both sides, so the score may be inflated."
)


@dataclass(frozen=True)
class Survey:
    readable: Manifest
    """Every photo that decodes."""
    grouped: Manifest
    """Those that may be used, each with its group."""
    sketches: Sketches
    matches: Sequence[Match]


def survey(hashed: Manifest, root: Path, embed: Embed | None) -> Survey:
    """Find copies and, given `embed`, look-alikes."""
    readable, sketches = sketch_all(hashed, root)
    if not readable.photos:
        path, reason = readable.skipped[-1]
        raise PlantlitError(f"None of the photos in {root} can be read ({path}: {reason}).")
    embeddings = None
    if embed and not all(photo.given_group for photo in readable.photos):
        embeddings = embed(distinct_files(readable.photos))

    def group() -> tuple[Manifest, Sequence[Match]]:
        matches = find_matches(sketches)
        return form_groups(resolve_copies(readable, sketches, matches), sketches, matches, embeddings), matches

    grouped, matches = decided_by_first(group)
    if lost := sorted(set(hashed.classes) - set(grouped.classes)):
        grouped = grouped.noting(f"No photo of {some(lost, 20)} can be used; skipped.csv says why.")
    return Survey(readable, grouped, sketches, matches)


def grouped_split(hashed: Manifest, root: Path, embed: Embed | None, val: float, test: float, seed: int) -> Manifest:
    grouped = check_classes(survey(hashed, root, embed).grouped, root)
    return check_split(split_apart(grouped, val, test, seed))


def random_split(hashed: Manifest, root: Path, val: float, test: float, seed: int) -> Manifest:
    readable = check_classes(sketch_all(hashed, root)[0], root)
    alone = readable.of(replace(photo, group=photo.file) for photo in readable.photos)
    return check_split(split_photos(alone, val, test, seed)).noting(INFLATED)


def check_classes(manifest: Manifest, root: Path) -> Manifest:
    if len(manifest.classes) < 2:
        found = f"only one class, {some(manifest.classes)}" if manifest.classes else "no usable photo"
        left_out = ""
        if manifest.skipped:
            left_out = " ({} left out, such as {}: {})".format(len(manifest.skipped), *manifest.skipped[-1])
        raise PlantlitError(f"{root} holds {found}{left_out}; a classifier needs photos of at least two classes.")
    return manifest
