"""Running a network over photos as fast as the device allows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from plantlit.data.geometry import Pixels
from plantlit.embeddings.baked import baked
from plantlit.machine import cores, keep_freed_memory, threaded
from plantlit.ranks import chunks

A = TypeVar("A")
Embeddings = NDArray[np.float16]

_CPU_BATCH, _GPU_BATCH = 4, 64
_LARGEST = float(np.finfo(np.float16).max)


def as_batch(pixels: Sequence[Pixels]) -> Tensor:
    """uint8 [batch, 3, size, size], channels last in memory."""
    return torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2)


class Forward:
    """Embeds a stream of photos with modules that it moves to the device and puts in evaluation mode."""

    def __init__(self, modules: Sequence[nn.Module], device: torch.device, bf16: bool) -> None:
        keep_freed_memory()
        self._modules = [module.to(device, memory_format=torch.channels_last).eval() for module in modules]  # type: ignore[call-overload]
        if bf16 and device.type == "cpu":
            self._modules = [baked(module) for module in self._modules]
        self._device, self._bf16 = device, bf16

    def __call__(self, items: Iterable[A], load: Callable[[A], Pixels | None]) -> Iterator[tuple[A, Embeddings | None]]:
        """Each item with its embedding, in order; None where `load` gave no pixels."""
        if self._device.type != "cpu":
            for loaded in chunks(threaded(lambda item: (item, load(item)), items), _GPU_BATCH):
                yield from self._embed(loaded)
            return
        batches = chunks(items, _CPU_BATCH)
        first = list(islice(batches, 2))
        if len(first) < 2:
            yield from self._embed([(item, load(item)) for item in chain(*first)])
            return

        # A batch to each core beats all cores on each batch: nothing waits, and decoding fills no gap of its own.
        def work(batch: list[A]) -> list[tuple[A, Embeddings | None]]:
            if torch.get_num_threads() != 1:
                torch.set_num_threads(1)
            return self._embed([(item, load(item)) for item in batch])

        threads = torch.get_num_threads()
        try:
            yield from chain.from_iterable(threaded(work, chain(first, batches), cores()))
        finally:
            torch.set_num_threads(threads)

    def _embed(self, loaded: Sequence[tuple[A, Pixels | None]]) -> list[tuple[A, Embeddings | None]]:
        pixels = [picture for _, picture in loaded if picture is not None]
        if not pixels:
            return [(item, None) for item, _ in loaded]
        with torch.no_grad(), torch.autocast(self._device.type, torch.bfloat16, self._bf16):
            batch = as_batch(pixels).to(self._device)
            joined = torch.cat([module(batch).float() for module in self._modules], 1)
        rows = iter(joined.clamp(-_LARGEST, _LARGEST).half().cpu().numpy())
        return [(item, None if picture is None else next(rows)) for item, picture in loaded]
