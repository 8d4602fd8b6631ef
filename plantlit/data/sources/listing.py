"""Walking a folder as its owner sees it: without the litter that operating systems leave."""

import os
from collections.abc import Iterator
from pathlib import Path

_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "@eadir", "system volume information"}


def walk(folder: Path, _above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every visible file below a folder, in order of name. Links are followed, but not in circles."""
    real = folder.resolve()
    if real in _above:
        return
    with os.scandir(folder) as entries:
        listed = sorted((entry.name, entry.is_dir()) for entry in entries)
    for name, is_folder in listed:
        if name.startswith(".") or name.casefold() in _LITTER:
            continue
        if is_folder:
            yield from walk(folder / name, _above | {real})
        else:
            yield folder / name


def relative_files(root: Path) -> list[str]:
    return [file.relative_to(root).as_posix() for file in walk(root)]
