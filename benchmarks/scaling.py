"""Training photos a second on 1 to N devices, and the loader's rate alone.

A device is starved if its rate is near that of its share of the cores. Arguments that aren't listed here go to
`plantlit fit`, as in --data.root PHOTOS --model finetune.
"""

import argparse
import time
from itertools import chain, islice, repeat

import torch

from benchmarks.harness import show
from benchmarks.rate import training_rate
from plantlit.settings.job import Settings


def loader_rate(arguments: list[str], steps: int) -> float:
    """On one core, from the pixel cache, with the method's augmentation."""
    parser = Settings.of("fit")
    job = parser.job(parser.parsed([*arguments, "--data.num_workers=0"]), {})
    job.data.serve(job.method.input)
    job.data.setup("fit")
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
        rate = training_rate([*arguments, f"--trainer.devices={devices}"], given.steps)
        rows.append((devices, f"{rate:.1f}", f"{rate / devices / per_core:.2f}"))
    print(f"The loader alone: {per_core:.0f} photos a second per core.\n")
    show(("Devices", "Photos a second", "Loader cores needed per device"), rows)


if __name__ == "__main__":
    main()
