"""Sharing work among the ranks of `torch.distributed`. With one process, each function is the plain case."""

from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from itertools import chain
from typing import Any, TypeVar

import torch.distributed as dist

from plantlit.errors import PlantlitError
from plantlit.machine import Workers, chunks

A = TypeVar("A")
B = TypeVar("B")

_ROUND = 256  # Items per rank between exchanges: bounds memory, and how long a dead rank goes unnoticed.


def joined() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank() -> int:
    return dist.get_rank() if joined() else 0


def world_size() -> int:
    return dist.get_world_size() if joined() else 1


class _Ranks(Workers):
    _group: Any = None

    def open(self) -> None:
        """Talk through Gloo from now on. It notices a dead rank at once, so it may wait as long as the trees take."""
        self._group = dist.new_group(backend="gloo", timeout=timedelta(days=1))

    def close(self) -> None:
        dist.barrier(self._group)
        self._group = None

    def spread(self, work: Callable[[Iterable[A]], Iterable[B]], items: Iterable[A]) -> Iterator[B]:
        world = world_size()
        if world == 1:
            yield from work(items)
            return
        for batch in chunks(items, _ROUND * world):
            size = -(-len(batch) // world)
            shares: list[Any] = [None] * world
            dist.all_gather_object(shares, list(work(batch[rank() * size : (rank() + 1) * size])), self._group)
            yield from chain.from_iterable(shares)

    def once(self, decide: Callable[[], A]) -> A:
        if world_size() == 1:
            return decide()
        box: list[Any] = [None]
        if rank() == 0:
            try:
                box[0] = decide()
            except PlantlitError as error:
                box[0] = error
        dist.broadcast_object_list(box, src=0, group=self._group)
        if isinstance(box[0], PlantlitError):
            raise box[0] if rank() == 0 else SystemExit(1)  # One rank says why.
        return box[0]  # type: ignore[no-any-return]


TOGETHER = _Ranks()
"""Every rank must make the same calls. Nothing else waits for another rank."""
