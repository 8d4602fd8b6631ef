"""The labelled photos that every later step works on."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
Box = tuple[int, int, int, int]
Kind = Literal["single_label", "multilabel", "ordinal"]

JOINT, CHOSEN_BY = "|", "chosen_by"
NONE = "none"
"""Stands in a table for a photo that has none of several labels."""
NO_FILE, NO_LABEL, SEVERAL = "no such file", "no label", "several labels"
_BOXED = re.compile(r"(.+)#(\d+),(\d+),(\d+),(\d+)")


def parse_path(path: str) -> tuple[str, Box | None]:
    """A sample's path, as its file and its box."""
    if found := _BOXED.fullmatch(path):
        return found[1], (int(found[2]), int(found[3]), int(found[4]), int(found[5]))
    return path, None


def parted(label: str) -> list[str]:
    return label.split(JOINT) if label else []


@dataclass(frozen=True, slots=True)
class Photo:
    """One sample: a photo, or a box in one."""

    file: str
    """Relative to the root, with forward slashes."""
    label: str
    split: Split | None = None
    given_group: str | None = None
    """The leaf, plant or field that the user or the crop named."""
    box: Box | None = None
    """Left, top, right and bottom, in pixels of the upright photo."""
    digest: str = ""
    """SHA-256 of the file."""
    group: str = ""
    """What stays in one split: the given group, with copies and look-alikes joined to it."""
    original: str = ""
    """The file that stands for all confirmed copies of this one."""
    several: bool = False
    """Whether `label` is a list, joined by `|`. It may be empty."""
    grade: str | None = None
    """Beside the label."""
    chosen_by: str = ""
    """How it came to be labelled, as `plantlit label` writes it."""
    source: int = 0
    """0 for the photos of a first fit, and one more for those of each update."""

    @property
    def chosen(self) -> bool:
        """Whether a model picked it, or its labeller saw the guess: then it is no fair test."""
        return self.chosen_by in ("model", "grid", "audit", "field")

    @property
    def labels(self) -> list[str]:
        return parted(self.label) if self.several else [self.label]

    def having(self, labels: Iterable[str]) -> "Photo":
        label = JOINT.join(labels)
        return replace(self, label=JOINT.join(sorted(set(parted(label)))) if self.several else label)

    @property
    def strata(self) -> list[str]:
        """What a split shares out evenly: each label, or the lack of any, and the grade."""
        return [*(self.labels or [""]), *([f"{JOINT}{self.grade}"] if self.grade else [])]

    @property
    def sort(self) -> str:
        """Repeat shots are looked for among the photos of one sort."""
        return self.label.partition(JOINT)[0] if self.several else self.label

    @property
    def path(self) -> str:
        return f"{self.file}#{','.join(map(str, self.box))}" if self.box else self.file

    @property
    def counts(self) -> bool:
        """Whether it may be scored: of each set of copies, one is."""
        return self.original in ("", self.file)

    @property
    def key(self) -> str:
        """Names the sample by its content alone."""
        return hashlib.sha256(f"{self.digest}{self.box}".encode()).hexdigest() if self.box else self.digest


def classes_of(photos: Iterable[Photo]) -> set[str]:
    return {label for photo in photos for label in photo.labels}


@dataclass(frozen=True)
class Dataset:
    """Each step from a listing to a split makes a new one."""

    photos: tuple[Photo, ...] = ()
    skipped: tuple[tuple[str, str], ...] = ()
    """The path of each photo left out, and the reason."""
    notes: tuple[str, ...] = ()
    """Sentences that the user should read."""
    links: tuple[tuple[str, str], ...] = ()
    """The digests of related photos that couldn't be put in one group."""
    root: Path = field(default=Path(), compare=False)
    """What the photos' files are relative to."""
    task: Kind = "single_label"
    grades: tuple[str, ...] = ()
    """From the lowest: those that the labels are, or those beside them."""

    @property
    def classes(self) -> list[str]:
        return sorted(classes_of(self.photos))

    def part(self, split: Split) -> list[Photo]:
        return [photo for photo in self.photos if photo.split == split]

    def of(self, photos: Iterable[Photo]) -> "Dataset":
        return replace(self, photos=tuple(photos))

    def noting(self, *notes: str) -> "Dataset":
        return replace(self, notes=self.notes + notes)

    def without(self, reason: Callable[[Photo], str | None]) -> "Dataset":
        """Leave out, and list, each photo for which there is a reason."""
        judged = [(photo, reason(photo)) for photo in self.photos]
        skipped = tuple((photo.path, why) for photo, why in judged if why)
        return replace(self, photos=tuple(photo for photo, why in judged if not why), skipped=self.skipped + skipped)

    def without_classes(self, reasons: Mapping[str, str]) -> "Dataset":
        """A photo with a list of labels loses only those."""
        kept = self.without(lambda photo: None if photo.several else reasons.get(photo.label))
        return kept.of(p.having(set(p.labels) - reasons.keys()) if p.several else p for p in kept.photos)

    def left_out(self) -> dict[str, str]:
        """Each path that isn't used, once, with all its reasons."""
        used, reasons = {photo.path for photo in self.photos}, dict[str, dict[str, None]]()
        for path, reason in sorted(self.skipped):
            if path not in used:
                reasons.setdefault(path, {})[reason] = None
        return {path: "; ".join(found) for path, found in reasons.items()}
