"""A bounded disk cache of byte strings, safe for many processes at once."""

import hashlib
import json
import math
import os
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_cache_path

from plantlit.errors import PlantlitError
from plantlit.files import PARTIAL, atomic

Shelf = Literal["pixels", "embeddings"]

# Apart, so that bulky pixels never push out embeddings, which cost far more to make.
_SHARES: dict[Shelf, float] = {"pixels": 0.7, "embeddings": 0.3}
_DEFAULT_GB = 20.0
_SLACK = 0.1
_LONGEST_TALLY = 50
"""A process that is killed adds nothing to it, so it is trusted only for a while."""


def cache_folder() -> Path:
    return Path(os.environ.get("PLANTLIT_CACHE") or user_cache_path("plantlit")).expanduser().absolute()


def _limit_bytes() -> float:
    setting = os.environ.get("PLANTLIT_CACHE_GB") or _DEFAULT_GB
    with suppress(ValueError):
        if 0 <= float(setting) < math.inf:
            return float(setting) * 1e9
    raise PlantlitError(f"PLANTLIT_CACHE_GB must be a number of gigabytes, not {setting!r}.")


class Cache:
    """One file per entry, checked on reading; the least recently used go first.

    Args:
        shelf: Which share of the limit the entries count against.
        recipe: All that shapes an entry, apart from the photo's content.
    """

    def __init__(self, shelf: Shelf, *recipe: object) -> None:
        self._shelf = cache_folder() / shelf
        self._folder = self._shelf / hashlib.sha256(repr(recipe).encode()).hexdigest()[:24]
        self._limit = _limit_bytes() * _SHARES[shelf]
        self._written = 0

    def get(self, key: str) -> bytes | None:
        file = self._file(key)
        try:
            content = file.read_bytes()
        except FileNotFoundError:
            return None
        with suppress(OSError):
            os.utime(file)
        value = content[:-4]
        return value if value and content[-4:] == _checksum(value) else None

    def put(self, key: str, value: bytes) -> None:
        file = self._file(key)
        try:
            with atomic(file) as scratch:
                scratch.write_bytes(value + _checksum(value))
        except PermissionError:  # Windows replaces no file that another process is reading, which has this content.
            if not file.is_file():
                raise
        self._written += len(value) + 4
        if self._written > _SLACK * self._limit:
            self.prune()

    def remembered(self, inputs: Iterable[Any], work: Callable[[], Any]) -> Any:
        """The result of `work`, through JSON. It is done once for the same `inputs`, which are bytes or arrays."""
        key = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in inputs)).hexdigest()
        if (stored := self.get(key)) is None:
            self.put(key, stored := json.dumps(work()).encode())
        return json.loads(stored)

    def prune(self) -> None:
        """Bring the shelf under its limit, if this object has added to it."""
        if not self._written:
            return
        # Looking at every file takes seconds, so it waits until a tally of what was added says that it is due.
        tally, written, self._written = self._shelf.with_suffix(".tally"), self._written, 0
        with suppress(OSError, ValueError):
            sizes = list(map(int, tally.read_bytes().split()))
            if 0 < len(sizes) < _LONGEST_TALLY and sum(sizes) + written <= (1 - _SLACK) * self._limit:
                with tally.open("ab") as file:
                    file.write(b" %d" % written)
                return
        left = self._trimmed()
        with suppress(OSError):
            tally.write_bytes(b"%d" % left)

    def _trimmed(self) -> int:
        """Returns the bytes that are left."""
        entries = []
        for folder, _, names in os.walk(self._shelf):
            for name in names:
                with suppress(FileNotFoundError):
                    stat = os.stat(file := os.path.join(folder, name))
                    if not name.startswith(PARTIAL) or stat.st_mtime < time.time() - 3600:
                        entries.append((stat.st_mtime, stat.st_size, file))
        total = sum(size for _, size, _ in entries)
        for _, size, file in sorted(entries):
            if total <= (1 - _SLACK) * self._limit:
                break
            total -= size
            with suppress(OSError):
                os.unlink(file)
        return total

    def _file(self, key: str) -> Path:
        return self._folder / key[0] / key[1:40]


def _checksum(value: bytes) -> bytes:
    return zlib.crc32(value).to_bytes(4, "little")
