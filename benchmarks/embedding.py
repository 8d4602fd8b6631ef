"""The default backbone's arithmetic a second, as a share of this machine's best rate at a large matrix product."""

import time
from collections import deque
from collections.abc import Callable

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.harness import show
from plantlit import DEFAULT_BACKBONE, Backbone
from plantlit.features.engine import Engine, as_batch
from plantlit.machine import keep_freed_memory


def least_seconds(work: Callable[[], object]) -> float:
    spent = []
    for _ in range(4):
        start = time.perf_counter()
        work()
        spent.append(time.perf_counter() - start)
    return min(spent)


@torch.no_grad()
def main() -> None:
    keep_freed_memory()
    engine = Engine.on()
    device = engine.device
    bf16, (photos, side) = engine.bf16, (128, 4096) if device.type == "cpu" else (8192, 16384)
    backbone = Backbone(DEFAULT_BACKBONE, 224, pretrained=True).eval()
    pixels = np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8)
    with FlopCounterMode(display=False) as counter:
        backbone(as_batch([pixels]))
    forward = engine.load([backbone])
    rate = photos / least_seconds(lambda: deque(forward(range(photos), lambda _: pixels), 0))
    matrix = torch.randn(side, side, device=device, dtype=torch.bfloat16 if bf16 else torch.float32)
    peak = 2 * side**3 / least_seconds(lambda: (matrix @ matrix)[0, 0].item())
    ours = rate * counter.get_total_flops()
    row = f"{rate:.1f}", f"{ours / 1e9:.0f}", f"{peak / 1e9:.0f}", f"{ours / peak:.0%}"
    show(("Photos a second", "GFLOP/s", "Matrix product", "Share"), [row])


if __name__ == "__main__":
    main()
