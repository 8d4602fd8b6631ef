"""Class folders: bare, below wrapping folders, or inside ready-made train, val and test folders."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from plantlit.data.classes import class_key
from plantlit.data.decode import is_photo
from plantlit.data.manifest import Manifest, Photo, Split, split_named
from plantlit.errors import PlantlitError

_Entry = tuple[str, list[str]]
"""A file, and the folders above it that have yet to be given a meaning."""

_NO_CLASS = {"unlabeled", "unlabelled"}


def read_folders(root: Path, files: Sequence[str], is_class: Callable[[str], bool]) -> Manifest:
    """`is_class` says whether a folder's name is one that the crop knows."""
    entries = [(file, file.split("/")[:-1]) for file in files if is_photo(root / file)]
    if not entries:
        raise PlantlitError(f"There are no photos in {root}; point --data.root at a folder with one folder per class.")
    parts = _by_split(_unwrapped(entries, is_class))
    photos, skipped = [], []
    for split, members in parts.items():
        for file, folders in members:
            # Some sets wrap each split again, as in train/train/CLASS and test/test/1.jpg.
            names = [name for name in folders if not split or split_named(name) != split]
            label = next((name for name in names if is_class(name)), names[0] if names else None)
            if split is None and "train" in parts:
                skipped.append((file, "outside the train, val and test folders"))
            elif label is None or (split and class_key(label) in _NO_CLASS):
                skipped.append((file, "no label: not in a class folder"))
            else:
                photos.append(Photo(file, label, split or _split_inside(names[1:])))
    if not photos:
        raise PlantlitError(
            f"The photos in {root} aren't in class folders; put each class in a folder, or name a table of labels "
            "with --data.labels."
        )
    return Manifest(tuple(photos), tuple(skipped))


def _unwrapped(entries: list[_Entry], is_class: Callable[[str], bool]) -> list[_Entry]:
    """Drop the folders that hold all the others."""
    while True:
        tops = {folders[0] for _, folders in entries if folders}
        if len(tops) != 1 or not any(len(folders) > 1 for _, folders in entries):
            return entries
        (top,) = tops
        if is_class(top) or split_named(top):
            return entries
        entries = [(file, folders[1:]) for file, folders in entries]


def _by_split(entries: list[_Entry]) -> dict[Split | None, list[_Entry]]:
    parts: dict[Split | None, list[_Entry]] = defaultdict(list)
    for file, folders in entries:
        split = split_named(folders[0]) if folders else None
        parts[split].append((file, folders[1:] if split else folders))
    return parts


def _split_inside(folders: list[str]) -> Split | None:
    """The split in a layout such as CLASS/train/1.jpg."""
    return split_named(folders[0]) if folders else None
