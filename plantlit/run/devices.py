"""Starting the ranks of a run, and letting them go once the work on pixels is done."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments import SLURMEnvironment
from lightning.fabric.strategies import DDPStrategy
from lightning.fabric.utilities.exceptions import MisconfigurationException

from plantlit import distributed
from plantlit.errors import PlantlitError
from plantlit.machine import cores

# Ranks wait only between folds or trials, but then as long as the trees take. A dead rank is noticed at once.
_PATIENCE = timedelta(days=1)


@contextmanager
def launched(trainer: Mapping[str, Any]) -> Iterator[torch.device]:
    """Join the process group that these Trainer arguments ask for, starting the other ranks if nobody else has."""
    if isinstance(strategy := trainer.get("strategy"), str) and not (
        strategy in ("auto", "ddp") or "ddp_find" in strategy
    ):
        raise PlantlitError(f"--trainer.strategy {strategy} isn't supported; use auto or ddp.")
    hardware = {name: trainer[name] for name in ("accelerator", "devices", "num_nodes") if name in trainer}
    try:
        fabric = Fabric(**hardware)
        if isinstance(fabric.strategy, DDPStrategy) or hardware.get("num_nodes", 1) > 1:
            fabric = Fabric(**hardware, strategy=DDPStrategy(timeout=_PATIENCE))
    except (ValueError, RuntimeError, TypeError, MisconfigurationException) as error:
        raise PlantlitError(f"These devices can't be used: {' '.join(str(error).split())}") from error
    if not isinstance(fabric.strategy, DDPStrategy):
        if fabric.device.type == "cuda":
            torch.cuda.set_device(fabric.device)
        yield fabric.device
        return
    if not SLURMEnvironment.detect():  # SLURM gives each task cores of its own.
        os.environ.setdefault("LOCAL_WORLD_SIZE", str(fabric.strategy.num_processes))
    try:
        fabric.launch()
        yield fabric.device
        leave()
    except BaseException:
        for child in getattr(fabric.strategy.launcher, "procs", ()):
            child.kill()
        raise
    finally:
        for child in getattr(fabric.strategy.launcher, "procs", ()):
            child.wait()


def leave() -> bool:
    """Leave the process group. True on the rank that goes on alone, with all the cores; nobody waits for it."""
    first = distributed.rank() == 0
    if distributed.joined():
        dist.barrier()
        dist.destroy_process_group()
        os.environ["LOCAL_WORLD_SIZE"] = "1"
        torch.set_num_threads(cores())
    return first
