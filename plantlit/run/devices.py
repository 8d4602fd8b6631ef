"""Starting the ranks of a run, and letting them go once the work on pixels is done."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.fabric.strategies import DDPStrategy
from lightning.fabric.utilities.exceptions import MisconfigurationException

from plantlit import distributed
from plantlit.errors import PlantlitError
from plantlit.features.engine import has_cuda
from plantlit.machine import cores

_PATIENCE = timedelta(minutes=30)
"""For a step of training. NCCL notices a dead rank only by this."""


def alone_under_slurm() -> bool:
    """With one task, it is for us to start a process for each device. Lightning would wait for SLURM to."""
    return SLURMEnvironment.detect() and os.environ["SLURM_NTASKS"] == "1" and "TORCHELASTIC_RUN_ID" not in os.environ


@contextmanager
def launched(trainer: Mapping[str, Any]) -> Iterator[torch.device]:
    """Join the process group that these Trainer arguments ask for, starting the other ranks if nobody else has."""
    if isinstance(strategy := trainer.get("strategy"), str) and not (
        strategy in ("auto", "ddp") or "ddp_find" in strategy
    ):
        raise PlantlitError(f"--trainer.strategy {strategy} isn't supported; use auto or ddp.")
    hardware = {name: trainer[name] for name in ("accelerator", "devices", "num_nodes") if name in trainer}
    if hardware.get("accelerator", "auto") == "auto" and torch.cuda.is_available() and not has_cuda():
        hardware |= {"accelerator": "cpu", "devices": 1}
    if alone_under_slurm():
        hardware["plugins"] = [LightningEnvironment()]
    try:
        fabric = Fabric(**hardware)
        if isinstance(fabric.strategy, DDPStrategy) or hardware.get("num_nodes", 1) > 1:
            backend = None if dist.is_nccl_available() else "gloo"  # Windows has no NCCL.
            fabric = Fabric(**hardware, strategy=DDPStrategy(timeout=_PATIENCE, process_group_backend=backend))
    except (ValueError, RuntimeError, TypeError, MisconfigurationException) as error:
        raise PlantlitError(f"These devices can't be used: {' '.join(str(error).split())}") from error
    if fabric.device.type == "cuda" and not has_cuda():
        raise PlantlitError("The GPU that was asked for can't be used; pass --trainer.accelerator cpu.")
    if not isinstance(fabric.strategy, DDPStrategy):
        if fabric.device.type == "cuda":
            torch.cuda.set_device(fabric.device)
        yield fabric.device
        return
    if not SLURMEnvironment.detect() or alone_under_slurm():  # SLURM gives each task cores of its own.
        os.environ.setdefault("LOCAL_WORLD_SIZE", str(fabric.strategy.num_processes))
    try:
        fabric.launch()
        distributed.TOGETHER.open()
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
        distributed.TOGETHER.close()
        dist.destroy_process_group()
        os.environ["LOCAL_WORLD_SIZE"] = "1"
        torch.set_num_threads(cores())
    return first
