"""Checks a GPU machine in a few minutes, with no network, on drawn photos and random weights.

Every method is fitted, stopped, resumed, explained and exported, on one device and on all, and must predict on the GPU
as it does on the CPU. Then come the rates of training and of prediction beside plain timm loops. Its status is 1 if
anything failed. Without a GPU, it does the same on the CPU.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import timm
import torch
from lightning.pytorch import Callback
from safetensors.torch import save_file

from benchmarks.harness import read_rows, show, timed
from plantlit import registry
from plantlit.data.synthetic import draw_leaves
from plantlit.features.weights import REVISIONS
from plantlit.machine import cores

METHODS = ("probe", "finetune", "cnn_xgboost", "xeffda", "small_cnn", "adaptive_fusion")
CLASSES = ("healthy", "spot", "rust")
STOPPED, MOST_GAP = 75, 0.05


class Stop(Callback):
    """Ends a new fit after its first epoch, or at its end if it has only one. A resumed fit goes on."""

    def on_train_epoch_start(self, trainer, method) -> None:
        if trainer.current_epoch:
            self.on_fit_end(trainer, method)

    def on_fit_end(self, trainer, method) -> None:
        if "--resume" not in sys.argv:
            raise SystemExit(STOPPED)


def random_weights(hub: Path, methods: list[str]) -> None:
    """A cache of the hub that holds every backbone of these methods, with weights drawn at random."""
    built = [registry.find("methods", name).load()() for name in ("probe", *methods)]
    networks = [method.build_network(len(CLASSES), method.input.geometry.size) for method in built]
    for name in {backbone.name for network in networks for backbone in network.backbones()}:
        network, config = timm.create_model(name), timm.get_pretrained_cfg(name)
        with torch.no_grad():  # Batch norm needs real statistics, or the signal dies away.
            torch.optim.swa_utils.update_bn([torch.randn(4, 3, 128, 128)], network)
        if not config.hf_hub_id:  # Xception's weights come through torch's own cache.
            (folder := Path(torch.hub.get_dir(), "checkpoints")).mkdir(parents=True, exist_ok=True)
            torch.save(network.state_dict(), folder / config.url.rpartition("/")[2])
            continue
        folder = hub / f"models--{config.hf_hub_id.replace('/', '--')}"
        revision = REVISIONS.get(config.hf_hub_id, "random")
        for part in ("refs", f"snapshots/{revision}"):
            (folder / part).mkdir(parents=True)
        (folder / "refs/main").write_text(revision)
        save_file(network.state_dict(), folder / "snapshots" / revision / "model.safetensors")


def check(method: str, devices: int, photos: Path, folder: Path, threads: int) -> list[object]:
    """A row: each step's seconds, up to the first that fails."""
    run, row = folder / "run", [method, devices]
    stop = json.dumps([{"class_path": "benchmarks.gpu.Stop"}])
    fit = ["--data.root", photos, "--data.split", "random", "--data.num_workers", 2, "--model", method, "--out", run]
    fit += ["--trainer.max_epochs", 2, "--trainer.limit_train_batches", 4, "--trainer.callbacks", stop]
    predict = ["predict", run, photos / "rust", "--out"]
    for arguments, status in (
        (["fit", *fit, "--trainer.devices", devices], STOPPED),
        (["fit", "--resume", run, "--trust_config", "true"], 0),
        ([*predict, folder / "device.csv", "--trainer.devices", devices], 0),
        ([*predict, folder / "cpu.csv", "--trainer.accelerator", "cpu"], 0),
        (["explain", run, next((photos / "rust").iterdir()), "--out", folder / "explained"], 0),
        (["export", run, "--out", folder / "model.onnx", "--caller_isolates_leaf", "true"], 0),
    ):
        start, command = time.perf_counter(), [sys.executable, "-m", "plantlit", *map(str, arguments)]
        environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
        if bool(done.returncode) != bool(status) or (status and "Traceback" in done.stderr):
            print(f"{' '.join(command)}\n{done.stderr[-3000:]}", file=sys.stderr)
            return [*row, *["FAILED"] * (9 - len(row))]
        row.append(f"{time.perf_counter() - start:.0f}")
    pairs = zip(read_rows(folder / "device.csv"), read_rows(folder / "cpu.csv"), strict=True)
    gap = max(abs(float(a[f"p_{name}"]) - float(b[f"p_{name}"])) for a, b in pairs for name in CLASSES)
    return [*row, f"{gap:.3f}" + " FAILED" * (gap > MOST_GAP)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=METHODS)
    parser.add_argument("--steps", type=int, default=150, help="To time. With 0, nothing is timed.")
    given, gpus = parser.parse_args(), torch.cuda.device_count()
    print(f"{gpus} x {torch.cuda.get_device_name()}" if gpus else "No GPU", f"and {cores()} cores.\n")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ.update(HF_HUB_CACHE=f"{name}/hub", HF_HUB_OFFLINE="1", PLANTLIT_CACHE=f"{name}/cache")
        os.environ["TORCH_HOME"] = f"{name}/torch"
        random_weights(scratch / "hub", given.methods)
        photos, at_once = draw_leaves(scratch / "few", CLASSES, 30, 256), max(1, cores() // 2)
        rows = []
        for devices in sorted({1, gpus or 1}):
            jobs = [(method, devices, photos, scratch / f"{method}-{devices}", 2) for method in given.methods]
            with ThreadPoolExecutor(max(1, at_once // devices)) as pool:
                rows += pool.map(lambda job: check(*job), jobs)
        steps = ("fit", "resume", "predict", "on the CPU", "explain", "export")
        show(("Method", "Devices", *steps, "Largest gap from the CPU"), rows)
        if given.steps:
            many = draw_leaves(scratch / "many", CLASSES, 12 * given.steps, 256)
            timed("-m", "benchmarks.training", many, "--steps", given.steps)
            timed("-m", "plantlit", "fit", "--data.root", photos, "--data.split", "random", "--out", scratch / "run")
            timed("-m", "benchmarks.predict", scratch / "run", many, "--sample", 12 * given.steps, "--large", 64)
    sys.exit(any("FAILED" in str(row[-1]) for row in rows))


if __name__ == "__main__":
    main()
