"""Training photos a second on 1 to N devices, and the loader's rate alone.

A device is starved if its rate is near that of its share of the cores. Arguments that aren't listed here go to
`plantlit fit`, as in --data.root PHOTOS --model finetune.
"""

import argparse
import json
import tempfile
import time
from itertools import chain, islice, repeat
from pathlib import Path

import torch
from lightning.pytorch import Callback

from benchmarks.harness import plantlit, show
from plantlit.cli.lightning import Settings

WARM_UP = 3


class Rate(Callback):
    """Writes the photos a second of all ranks together."""

    def __init__(self, file: str) -> None:
        self.file = file

    def on_train_batch_end(self, trainer, method, outputs, batch, index) -> None:
        outputs["loss"].item()  # Waits for a GPU.
        if index == WARM_UP - 1:
            self.start = time.perf_counter()
        elif index >= WARM_UP and trainer.is_global_zero:
            photos = (index + 1 - WARM_UP) * len(batch[1]) * trainer.world_size
            Path(self.file).write_text(str(photos / (time.perf_counter() - self.start)))


def loader_rate(arguments: list[str], steps: int) -> float:
    """On one core, from the pixel cache, with the method's augmentation."""
    job = Settings("fit", [*arguments, "--data.num_workers=0"], lambda parser: None).job()
    job.data.serve(job.method.input)
    job.data.warm()
    batches = chain.from_iterable(repeat(job.data.train_dataloader()))
    next(batches)
    start = time.perf_counter()
    return sum(len(labels) for _, labels in islice(batches, steps)) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--devices", type=int, default=torch.cuda.device_count() or 2)
    parser.add_argument("--steps", type=int, default=30)
    given, arguments = parser.parse_known_args()
    per_core, rows = loader_rate(arguments, 4 * given.steps), []
    for devices in range(1, given.devices + 1):
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "rate")
            callback = json.dumps([{"class_path": "benchmarks.scaling.Rate", "init_args": {"file": str(file)}}])
            trainer = {"devices": devices, "max_epochs": 1, "limit_train_batches": given.steps, "callbacks": callback}
            settings = (f"--trainer.{name}={value}" for name, value in trainer.items())
            plantlit("fit", *arguments, *settings, "--xgboost", "false", "--out", Path(scratch, "run"))
            rate = float(file.read_text())
        rows.append((devices, f"{rate:.1f}", f"{rate / devices / per_core:.2f}"))
    print(f"The loader alone: {per_core:.0f} photos a second per core.\n")
    show(("Devices", "Photos a second", "Loader cores needed per device"), rows)


if __name__ == "__main__":
    main()
