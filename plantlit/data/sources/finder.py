"""Finding the photo that a table or an annotation names."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

from plantlit.data.photos import formats
from plantlit.data.sources.words import holds_no_class, split_named

_ADDRESS = re.compile(r"[a-z][a-z0-9]+://|/data/(upload|local-files)/")
_UPLOADED = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio's prefix.


class Finder:
    """By a photo's path or its end, in any case, with or without the extension, or as a web tool rewrote it."""

    def __init__(self, root: Path, files: Sequence[str]) -> None:
        self._root, self._files = root, set(files)

    def find(self, cell: str, beside: str = "", hints: Collection[str] = ()) -> list[str]:
        """Every photo that it may mean.

        Args:
            cell: A path, an id or a web address.
            beside: The folder that it is relative to, if that isn't the root.
            hints: Folder names or splits that tell photos of one name apart.
        """
        found = self._candidates(cell, beside) if cell else []
        if len(found) < 2:
            return found

        def fit(file: str) -> tuple[bool, int]:
            folders = file.split("/")[:-1]
            return not any(map(holds_no_class, folders)), sum(n in hints or split_named(n) in hints for n in folders)

        best = max(map(fit, found))
        return [file for file in found if fit(file) == best]

    def knows(self, cell: str) -> bool:
        """Whether a cell names a photo, be that here or not."""
        return formats.suffix(cell) in formats.PHOTOS or bool(self.find(cell))

    def _candidates(self, cell: str, beside: str) -> list[str]:
        if (exact := f"{beside}/{cell}" if beside else cell) in self._files:
            return [exact]
        name, from_the_web = cell.replace("\\", "/"), _ADDRESS.match(cell)
        if from_the_web:
            name = _path_in(name)
        elif ("/" in name or formats.suffix(name) in formats.PHOTOS) and os.path.isfile(self._root / beside / name):
            return [Path(os.path.relpath(self._root / beside / name, self._root)).as_posix()]
        parts = _folded(PurePosixPath(name).as_posix()).split("/")
        for start in range(len(parts)):
            end = "/".join(parts[start:])
            matches = self._by_end.get(end, [])
            whole = [file for file in matches if end in (_folded(file), _folded(os.path.splitext(file)[0]))]
            # A path from another machine must end in a whole path of ours: its folders may be all that sets it apart.
            if found := whole or (matches if from_the_web or not start else []):
                return found
        rewritten = from_the_web or len(parts) == 1 or _UPLOADED.match(parts[-1])
        return self._by_plain_name.get(_plain(parts[-1]), []) if rewritten else []

    @cached_property
    def _by_end(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for file in sorted(self._files):
            stem, suffix = os.path.splitext(_folded(file))
            parts = stem.split("/")
            for start in range(len(parts)):
                end = "/".join(parts[start:])
                index[end + suffix].append(file)
                if suffix in formats.PHOTOS:
                    index[end].append(file)
        return index

    @cached_property
    def _by_plain_name(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for file in sorted(self._files):
            index[_plain(_folded(file.rpartition("/")[2]))].append(file)
        return index


def _path_in(address: str) -> str:
    """Label Studio's local files and KoboToolbox's attachments have theirs in the query."""
    try:
        parts = urlsplit(address)
    except ValueError:
        return address
    query = parse_qs(parts.query)
    return next((query[key][0] for key in ("d", "media_file") if key in query), unquote(parts.path))


def _plain(name: str) -> str:
    """As Label Studio and KoboToolbox store an upload: with underscores for spaces, and no punctuation."""
    plain = re.sub(r"[^-\w.]", "", name.replace(" ", "_"))
    # Eight digits that could be a date are part of the photo's own name.
    return plain if re.match(r"(19|20)\d\d[01]\d[0-3]\d-", plain) else _UPLOADED.sub("", plain)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
