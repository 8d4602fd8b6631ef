"""Pictures to test on, and ways to run the CLI."""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from jsonargparse._common import parsing_settings
from lightning.pytorch import Callback
from PIL import Image

from plantlit.cli.main import run

REPOSITORY = Path(__file__).parents[1]
TINY = "test_resnet.r160_in1k"
CLASSES = ("blight", "healthy", "rust")
SMALL = ["--data.image_size", 64, "--data.likeness_backbone", "null"]
METHODS = {
    "probe": ["--model.backbone", TINY],
    "finetune": [
        "--model.backbone",
        TINY,
        "--model.learning_rate",
        6e-4,
        "--data.batch_size",
        4,
        "--trainer.max_epochs",
        5,
    ],
    "cnn_xgboost": [
        "--model.widths",
        "[8,16]",
        "--model.hidden",
        32,
        "--model.learning_rate",
        0.02,
        "--trainer.max_epochs",
        8,
    ],
    "xeffda": ["--model.members", f"[{TINY}]", "--model.views", 2, "--data.batch_size", 8, "--trainer.max_epochs", 8],
    "small_cnn": [
        "--model.steps_per_epoch",
        15,
        "--model.learning_rate",
        5e-4,
        "--data.batch_size",
        8,
        "--trainer.max_epochs",
        2,
    ],
    "adaptive_fusion": [
        "--model.backbone",
        TINY,
        "--model.widths",
        "[16,32]",
        "--data.batch_size",
        8,
        "--trainer.max_epochs",
        5,
    ],
}
"""For each method, the settings that make it small."""
_TINTS = [(1.0, 0.3, 0.3), (0.3, 1.0, 0.3), (0.3, 0.3, 1.0), (1.0, 1.0, 0.2)]


def scene(seed, size=(96, 72), tint=(1.0, 1.0, 1.0)):
    """A texture that is like no other."""
    random = np.random.default_rng(seed)
    layers = (Image.fromarray(random.integers(30, 220, (side, side), np.uint8)) for side in (6, 20))
    grey = np.mean([np.asarray(layer.resize(size, Image.Resampling.BICUBIC)) for layer in layers], 0)
    return Image.fromarray((grey[..., None] * tint).astype(np.uint8))


def write(picture, file, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    picture.save(file, **options)
    return file


def scenes(folder, classes=CLASSES, count=15, seed=0):
    """Class folders that are easy to learn: each class has its colour."""
    for kind, name in enumerate(classes):
        for number in range(count):
            picture = scene([seed, kind, number], tint=_TINTS[kind % len(_TINTS)])
            write(picture, folder / name / f"{kind}-{number}.jpg", quality=92)
    return folder


def cli(*arguments):
    """In this process."""
    with patch.dict(os.environ), patch.dict(parsing_settings):
        run(list(map(str, arguments)))


def command(*arguments):
    return [sys.executable, "-m", "plantlit", *map(str, arguments)]


def process(*arguments, status=0, env=None, **options):
    """In a new process."""
    environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
    done = subprocess.run(command(*arguments), capture_output=True, text=True, env=environment, timeout=400, **options)
    assert done.returncode == status, done.stderr
    return done


def small(method="probe"):
    return ["--model", method, *SMALL, *METHODS[method]]


def rows(table):
    with open(table, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def metrics(folder):
    return json.loads((folder / "metrics.json").read_bytes())


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def living(group):
    """The ids of the processes in a process group."""
    lines = subprocess.run(["ps", "-A", "-o", "pid=,pgid=,stat="], capture_output=True, text=True).stdout.splitlines()
    return [int(pid) for pid, pgid, state in map(str.split, lines) if int(pgid) == group and state[0] != "Z"]


class Crash(Callback):
    """Fails in the second epoch, once in each folder."""

    def on_train_batch_end(self, trainer, *_):
        if trainer.current_epoch == 1 and not os.path.exists("crashed"):
            os.mkdir("crashed")
            raise ZeroDivisionError
