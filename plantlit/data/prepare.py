"""From a listing of labelled files to a split that doesn't leak."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from plantlit.data.dataset import Dataset, Photo
from plantlit.data.leaks.apart import resolve_copies
from plantlit.data.leaks.copies import remembered_matches
from plantlit.data.leaks.groups import form_groups
from plantlit.data.leaks.thumbnails import Thumbnails, distinct_files, with_thumbnails
from plantlit.data.splits import check_split, split_apart, split_photos
from plantlit.errors import PlantlitError, some
from plantlit.machine import ALONE, Workers

Embed = Callable[[Sequence[Photo]], NDArray[np.float16]]

INFLATED = (
    "The split is random, as in the papers: copies and repeat shots fall on both sides, so the score may be inflated."
)


@dataclass(frozen=True)
class SplitRule:
    """The data module's `split`, `val_share`, `test_share` and `seed`."""

    kind: Literal["grouped", "random"]
    val: float
    test: float
    seed: int | None

    def seed_under(self, run_seed: int) -> int:
        return run_seed if self.seed is None else self.seed


@dataclass(frozen=True)
class Survey:
    readable: Dataset
    """Every photo that decodes."""
    grouped: Dataset
    """Those that may be used, each with its group."""
    thumbnails: Thumbnails


def survey(hashed: Dataset, embed: Embed | None, workers: Workers = ALONE) -> Survey:
    """Find copies, frames and, given `embed`, look-alikes."""
    readable, thumbnails = with_thumbnails(hashed, workers)
    if not readable.photos:
        path, reason = readable.skipped[-1]
        raise PlantlitError(f"None of the photos in {hashed.root} can be read ({path}: {reason}).")
    embeddings = None
    if embed and not all(photo.given_group for photo in readable.photos):
        embeddings = embed(distinct_files(readable.photos))

    def group() -> Dataset:
        matches = remembered_matches(thumbnails)
        return form_groups(resolve_copies(readable, thumbnails, matches), thumbnails, matches, embeddings)

    grouped = workers.once(group)
    if lost := sorted(set(hashed.classes) - set(grouped.classes)):
        grouped = grouped.noting(f"No photo of {some(lost, 20)} can be used; the list of what was left out says why.")
    return Survey(readable, grouped, thumbnails)


def split(hashed: Dataset, rule: SplitRule, run_seed: int, embed: Embed | None, workers: Workers = ALONE) -> Dataset:
    shares = rule.val, rule.test, rule.seed_under(run_seed)
    if rule.kind == "grouped":
        return check_split(split_apart(check_classes(survey(hashed, embed, workers).grouped), *shares))
    readable = check_classes(with_thumbnails(hashed, workers)[0])
    alone = readable.of(replace(photo, group=photo.file) for photo in readable.photos)
    return check_split(split_photos(alone, *shares)).noting(INFLATED)


def check_classes(dataset: Dataset) -> Dataset:
    if len({photo.label for photo in dataset.photos}) < 2:
        found = f"only one class, {some(dataset.classes)}" if dataset.classes else "no usable photo"
        left_out = ""
        if dataset.skipped:
            left_out = " ({} left out, such as {}: {})".format(len(dataset.skipped), *dataset.skipped[-1])
        raise PlantlitError(f"{dataset.root} holds {found}{left_out}; a classifier needs at least two classes.")
    return dataset
