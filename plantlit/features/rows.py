"""Embeddings that are read a block at a time, as those of a large set would fill the memory."""

import weakref
from collections.abc import Iterator, Sequence
from tempfile import SpooledTemporaryFile
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from plantlit.data.photos.cache import cache_folder

Embeddings = NDArray[np.float16]

_BLOCK = 1024
_IN_MEMORY = 1 << 28


class Rows(Protocol):
    """[photos, width], indexed by a slice or by an array of places. An array will do, and so will a tensor."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: Any, /) -> Any: ...


def blocks(rows: Rows, among: Tensor | None = None, size: int = _BLOCK) -> Iterator[Tensor]:
    """All rows in order, or those at the places `among`, in single precision."""
    for places in (torch.arange(len(rows)) if among is None else among).split(size):
        if len(places):
            yield torch.as_tensor(rows[places.numpy()]).float()


class Spool:
    """Rows by key: in memory while they are few, and then in a file that goes with the process."""

    def __init__(self) -> None:
        cache_folder().mkdir(parents=True, exist_ok=True)
        self._file = SpooledTemporaryFile(_IN_MEMORY, dir=str(cache_folder()))  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._starts: dict[str, int] = {}
        self._width = 0

    def __contains__(self, key: str) -> bool:
        return key in self._starts

    def add(self, key: str, row: Embeddings) -> None:
        self._starts[key], self._width = self._file.seek(0, 2), len(row)
        self._file.write(row.tobytes())

    def read(self, keys: Sequence[str]) -> Embeddings:
        found = np.empty((len(keys), self._width), np.float16)
        for key, row in zip(keys, found, strict=True):
            self._file.seek(self._starts[key])
            self._file.readinto(row.data)
        return found


class Spooled:
    """The rows of some keys in some spools, side by side."""

    def __init__(self, spools: Sequence[Spool], keys: Sequence[str]) -> None:
        self._spools, self._keys = spools, np.array(keys, object)

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: Any, /) -> Embeddings:
        parts = [spool.read(self._keys[index].tolist()) for spool in self._spools]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, 1)


class Stacked:
    """Some rows, and below them a few more."""

    def __init__(self, first: Rows, more: Embeddings) -> None:
        self._first, self._more = first, more

    def __len__(self) -> int:
        return len(self._first) + len(self._more)

    def __getitem__(self, index: Any, /) -> Embeddings:
        places = np.arange(len(self))[index] - len(self._first)
        found: Embeddings = self._first[np.minimum(places, -1)]
        found[places >= 0] = self._more[places[places >= 0]]
        return found
