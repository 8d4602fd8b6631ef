"""Timing the steps of a Lightning fit, ours or another's."""

import json
import tempfile
import time
from pathlib import Path

from lightning.pytorch import Callback

from benchmarks.harness import timed


class Rate(Callback):
    """Times `steps` steps after a warm-up, writes the photos a second of all ranks together, and ends the process."""

    def __init__(self, file: str, steps: int) -> None:
        self.file, self.steps, self.warm_up = file, steps, max(3, steps // 5)

    def on_train_batch_end(self, trainer, method, outputs, batch, index) -> None:
        if index + 1 not in (self.warm_up, self.warm_up + self.steps):
            return
        outputs["loss"].item()  # Waits for a GPU.
        if index + 1 == self.warm_up:
            self.start = time.perf_counter()
            return
        if trainer.is_global_zero:
            photos = self.steps * len(batch[1]) * trainer.world_size
            Path(self.file).write_text(str(photos / (time.perf_counter() - self.start)))
        trainer.strategy.barrier()
        raise SystemExit(0)


def rate_of(command) -> float:
    """Runs Python with the arguments that `command` gives for the name of a `Rate`'s file."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "rate")
        timed(*command(file))
        if not file.is_file():
            raise SystemExit("An epoch is shorter than the steps to be timed; lower --steps.")
        return float(file.read_text())


def training_rate(arguments: list[object], steps: int) -> float:
    """Of `plantlit fit` with these arguments."""

    def command(file: Path) -> list[object]:
        callback = json.dumps(
            [{"class_path": "benchmarks.rate.Rate", "init_args": {"file": str(file), "steps": steps}}]
        )
        return ["-m", "plantlit", "fit", *arguments, "--trainer.callbacks", callback, "--out", file.with_name("run")]

    return rate_of(command)
