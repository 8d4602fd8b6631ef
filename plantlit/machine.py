"""What this machine offers: its cores, and its allocator."""

import ctypes
import os
import platform
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_QUICK = 4e-4
"""In seconds. Work that is quicker, such as reading from a cache, takes longer to hand to a thread than to do."""


def machine_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cores() -> int:
    """This process's share of the cores, where several run on the machine."""
    return max(1, machine_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def keep_freed_memory() -> None:
    """Have glibc reuse freed activations: handing them back and faulting them in costs a third of a forward pass.

    It can't be undone, so only the CLI does it, in a process of its own.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 28)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)  # Never: one training step can free gigabytes.
        libc.mallopt(_M_TOP_PAD, 1 << 26)


def return_freed_memory() -> None:
    """Hand back what `keep_freed_memory` has kept, at the end of a stage."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


class Workers:
    """Who does a piece of work. Here, this process does it all."""

    def spread(self, work: Callable[[Iterable[A]], Iterable[B]], items: Iterable[A]) -> Iterator[B]:
        """Each worker takes a share of the items, and each gets all the results, in order."""
        return iter(work(items))

    def once(self, decide: Callable[[], A]) -> A:
        """One worker decides, and each gets its result or its refusal."""
        return decide()


ALONE = Workers()


def chunks(items: Iterable[A], size: int) -> Iterator[list[A]]:
    source = iter(items)
    while chunk := list(islice(source, size)):
        yield chunk


def threaded(work: Callable[[A], B], items: Iterable[A], threads: int | None = None) -> Iterator[B]:
    """`map` on all cores, in order, reading only a little ahead so that memory stays flat."""
    items, threads, spare = iter(items), threads or cores(), 5 * _QUICK
    for item in items:
        start, result = time.perf_counter(), work(item)
        spare += _QUICK - (time.perf_counter() - start)
        yield result
        if (spare := min(spare, 100 * _QUICK)) < 0:
            break
    pending: deque[Future[B]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
