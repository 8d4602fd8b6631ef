"""The engine: running features' modules over photos, as fast as a device allows."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from plantlit.data.photos.geometry import Pixels
from plantlit.errors import PlantlitError
from plantlit.features.prepacked import prepacked
from plantlit.features.quantised import GRAPH, int8_graph, session, worth_quantising
from plantlit.features.rows import Embeddings
from plantlit.machine import chunks, cores, threaded

A = TypeVar("A")

_CPU_BATCH, _GPU_BATCH = 4, 64
_LARGEST = float(np.finfo(np.float16).max)


def as_batch(pixels: Sequence[Pixels]) -> Tensor:
    """uint8 [batch, 3, size, size], channels last in memory."""
    return torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2)


def rounded(embeddings: Tensor) -> Tensor:
    """As they are kept, and as every head reads them."""
    return embeddings.clamp(-_LARGEST, _LARGEST).half()


@cache
def has_cuda() -> bool:
    """Whether there is a GPU that this torch can run on. If there is one that it can't, that is said, once."""
    try:
        own = int(os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID") or 0)  # Or all would open the first.
        return torch.cuda.is_available() and bool(torch.ones(1, device=own % torch.cuda.device_count()).add(1).item())
    except (RuntimeError, AssertionError) as error:
        cause = str(error).strip().partition("\n")[0]
        print(f"The GPU can't be used ({cause}), so the CPU is. Another build of torch may fit it.", file=sys.stderr)
        return False


def device_named(accelerator: str) -> torch.device:
    """For a command that runs on one device."""
    device = torch.device("cpu") if accelerator == "cpu" else Engine.on().device
    if accelerator not in ("auto", device.type) and (accelerator, device.type) != ("gpu", "cuda"):
        raise PlantlitError(f"--trainer.accelerator {accelerator} isn't to be had here; use auto or cpu.")
    return device


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 runs in hardware. Emulated, it is many times slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device.type != "cpu" or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    found = torch.cpu.get_capabilities()
    return bool(found.get("avx512_bf16") or found.get("amx_bf16"))


@dataclass(frozen=True)
class Engine:
    """A device, and the number formats to use on it."""

    device: torch.device
    bf16: bool
    int8: bool = False
    """For frozen backbones, by ONNX Runtime. All else runs in torch."""

    @classmethod
    def on(cls, device: torch.device | None = None, allow_bf16: bool = True, allow_int8: bool = True) -> "Engine":
        """By default, on the best device that there is."""
        if device is None and has_cuda():
            device = torch.device("cuda", torch.cuda.current_device())
        device = device or torch.device("mps" if torch.backends.mps.is_available() else "cpu")
        return cls(device, allow_bf16 and has_bf16(device), allow_int8 and device.type == "cpu")

    @property
    def key(self) -> tuple[object, ...]:
        """All of it that shapes an embedding."""
        return self.device.type, self.bf16, self.int8 and GRAPH

    def load(self, modules: Sequence[nn.Module]) -> "Embedder":
        """It moves the modules to the device, and puts them in evaluation mode."""
        ready = [module.to(self.device, memory_format=torch.channels_last).eval() for module in modules]  # type: ignore[call-overload]
        return Embedder(self, ready)

    def graph_of(self, module: nn.Module) -> bytes | None:
        """The graph that runs in a module's place, if any does."""
        return int8_graph(module) if self.int8 and worth_quantising(module) else None

    def runner(self, module: nn.Module) -> Callable[[Tensor], Tensor]:
        if (graph := self.graph_of(module)) is None:
            return prepacked(module) if self.bf16 and self.device.type == "cpu" else module
        run = session(graph).run
        return lambda batch: torch.stack(
            [torch.from_numpy(run(None, {"pixels": photo})[0]) for photo in batch.permute(0, 2, 3, 1).numpy()]
        )


class Embedder:
    """Embeds a stream of photos: the outputs of some modules, side by side."""

    def __init__(self, engine: Engine, modules: Sequence[nn.Module]) -> None:
        self._device, self._bf16, self._preparing = engine.device, engine.bf16, threading.Lock()
        self._runners = cache(lambda: list(map(engine.runner, modules)))  # A warm cache never needs them.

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
        with self._preparing:
            runners = self._runners()
        with torch.no_grad(), torch.autocast(self._device.type, torch.bfloat16, self._bf16):
            batch = as_batch(pixels).to(self._device)
            joined = torch.cat([runner(batch).float() for runner in runners], 1)
        rows = iter(rounded(joined).cpu().numpy())
        return [(item, None if picture is None else next(rows)) for item, picture in loaded]
