"""What this machine offers: its cores, its allocator, and its fastest safe number format."""

import ctypes
import os
import platform
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

A = TypeVar("A")
B = TypeVar("B")

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


def machine_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cores() -> int:
    """This process's share of the cores, where several ranks run on the machine."""
    return max(1, machine_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


@cache
def keep_freed_memory() -> None:
    """Have glibc reuse freed activations: handing them back and faulting them in costs a third of a forward pass."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 28)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)  # Never: one training step can free gigabytes.
        libc.mallopt(_M_TOP_PAD, 1 << 26)


def return_freed_memory() -> None:
    """Hand back what `keep_freed_memory` has kept, at the end of a stage."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 runs in hardware. Emulated, it is many times slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device.type != "cpu" or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    found = torch.cpu.get_capabilities()
    return bool(found.get("avx512_bf16") or found.get("amx_bf16"))


def threaded(work: Callable[[A], B], items: Iterable[A], threads: int | None = None) -> Iterator[B]:
    """`map` on all cores, in order, reading only a little ahead so that memory stays flat."""
    threads = threads or cores()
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
