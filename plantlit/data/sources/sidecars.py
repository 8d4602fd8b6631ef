"""What VOC and YOLO share: a file of boxes for each photo, and lists that give the split."""

from collections import defaultdict
from pathlib import PurePosixPath, PureWindowsPath

from plantlit.data.dataset import SPLITS, Split
from plantlit.data.sources.listing import Files
from plantlit.data.sources.text import Text
from plantlit.data.sources.words import holds_no_class, split_named


class Sidecars:
    def __init__(self, files: Files) -> None:
        self._by_stem: dict[str, list[PurePosixPath]] = defaultdict(list)
        for path in map(PurePosixPath, files.photos):
            self._by_stem[path.stem.casefold()].append(path)

    def photos_of(self, file: str, named: str = "") -> list[str]:
        """The photos that fit best. The file's own name goes first: the one inside is stale after a renaming."""
        own, inside = PurePosixPath(file), PureWindowsPath(named)
        candidates = self._by_stem.get(own.stem.casefold()) or self._by_stem.get(inside.stem.casefold(), [])
        fits = {
            str(path): (
                path.parent == own.parent,
                len(set(path.parent.parts) & set(own.parent.parts)),
                path.name == inside.name,
                not any(map(holds_no_class, path.parent.parts)),
            )
            for path in candidates
        }
        return [path for path, fit in fits.items() if fit == max(fits.values())]


def fault_of(photos: list[str]) -> str:
    return "several photos fit this annotation" if photos else "its photo is missing"


def listed_splits(files: Files, encoding: str | None) -> dict[str, Split]:
    """From lists such as ImageSets/Main/val.txt. A photo in several is held out, as `trainval` holds `val`."""
    lists = {file: split for file in files.with_suffix(".txt") if (split := split_named(PurePosixPath(file).stem))}
    main = [file for file in lists if PurePosixPath(file).parent.name.casefold() == "main"]
    found: dict[str, Split] = {}
    for file in sorted(main or lists, key=lambda file: SPLITS.index(lists[file])):
        for line in Text.read(files.root / file, encoding).content.splitlines():
            hints = {lists[file], *file.split("/")}
            found |= dict.fromkeys(files.finder.find(line.strip(), hints=hints), lists[file])
    return found
