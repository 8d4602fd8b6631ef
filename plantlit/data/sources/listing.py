"""Walking a folder as its owner sees it: without the litter that operating systems leave."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from plantlit.data.photos import formats
from plantlit.data.photos.decode import why_no_photo
from plantlit.data.sources.finder import Finder

_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "@eadir", "system volume information", "icon\r"}


def walk(folder: Path, _above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every visible file below a folder, in order of name, and any folder that can't be opened.

    Links are followed, but not in circles.
    """
    real = folder.resolve()
    if real in _above:
        return
    try:
        with os.scandir(folder) as entries:
            listed = sorted((e.name, os.path.isdir(e) if e.is_symlink() else e.is_dir()) for e in entries)
    except OSError:
        if not _above:
            raise
        yield folder
        return
    for name, is_folder in listed:
        if name.startswith(".") or name.casefold() in _LITTER:
            continue
        if is_folder:
            yield from walk(folder / name, _above | {real})
        else:
            yield folder / name


def may_be_photo(file: Path) -> bool:
    """False only for a kind of file that is known not to be one. All others must be used or listed."""
    return not (formats.is_document(file) and why_no_photo(file))


@dataclass(frozen=True)
class Files:
    """Every visible file below a root, by its relative path."""

    root: Path
    photos: Sequence[str]
    documents: Sequence[str]
    unread: Mapping[str, str]
    """What may be a picture, but isn't one that we read, with the reason."""

    @classmethod
    def below(cls, root: Path) -> "Files":
        photos, documents, unread = [], [], {}
        for file in walk(root):
            name = file.relative_to(root).as_posix()
            if not may_be_photo(file):
                documents.append(name)
            elif reason := why_no_photo(file):
                unread[name] = reason
            else:
                photos.append(name)
        return cls(root, photos, documents, unread)

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.root, [*self.photos, *self.unread])

    def start_of(self, file: str) -> bytes:
        """Enough of a document to tell its format; nothing if it can't be opened."""
        with suppress(OSError):
            if (self.root / file).is_file():
                with (self.root / file).open("rb") as stream:
                    return stream.read(1 << 16)
        return b""

    def with_suffix(self, *suffixes: str) -> list[str]:
        return [file for file in self.documents if formats.suffix(file) in suffixes]
