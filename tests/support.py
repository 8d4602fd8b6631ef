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
from lightning.pytorch import Callback
from PIL import Image, ImageDraw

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
        "--model.backbone",
        "null",
        "--model.widths",
        "[8,16]",
        "--model.hidden",
        32,
        "--model.learning_rate",
        0.02,
        "--trainer.max_epochs",
        8,
    ],
    "xeffda": [
        "--model.members",
        f"[{TINY}]",
        "--model.views",
        2,
        "--model.learning_rate",
        1e-3,
        "--data.batch_size",
        8,
        "--trainer.max_epochs",
        8,
    ],
    "small_cnn": [
        "--model.steps_per_epoch",
        8,
        "--model.learning_rate",
        5e-4,
        "--model.dropout",
        0.1,
        "--data.batch_size",
        8,
        "--trainer.max_epochs",
        4,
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
_MARKS = [(9, 9, 9), (0, 0, 0), (220, 1.3, 2), (14, 12, 1)]
"""For each kind: how many, their radius, and the width of their rim."""


def scene(seed, size=(96, 72), tint=(1.0, 1.0, 1.0)):
    """A texture that is like no other."""
    random = np.random.default_rng(seed)
    layers = (Image.fromarray(random.integers(30, 220, (side, side), np.uint8)) for side in (6, 20))
    grey = np.mean([np.asarray(layer.resize(size, Image.Resampling.BICUBIC)) for layer in layers], 0)
    return Image.fromarray((grey[..., None] * tint).astype(np.uint8))


def chequers(width=8):
    """Like no scene."""
    pixels = np.zeros((64, 64, 3), np.uint8)
    pixels[np.add.outer(*[np.arange(64) // width] * 2) % 2 == 1] = (255, 0, 255)
    return Image.fromarray(pixels)


def write(picture, file, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    picture.save(file, **options)
    return file


def marked(kind, seed, size=(96, 72)):
    """A scene whose kind shows only in its marks: blotches, none, specks or rings. Its mean colour is chance."""
    random, marks = np.random.default_rng([*seed, 1]), Image.new("L", size)
    count, radius, rim = _MARKS[kind % len(_MARKS)]
    for centre in random.uniform((0, 0), size, (count, 2)):
        ImageDraw.Draw(marks).ellipse([*(centre - radius), *(centre + radius)], outline=255, width=rim)
    grey = 0.45 * np.asarray(scene(seed, size), float) - 0.55 * np.asarray(marks)[..., None]
    colour = random.normal((135, 145, 125), 5)
    return Image.fromarray((grey - grey.mean() + colour).clip(0, 255).astype(np.uint8))


def tinted(picture):
    """As in another light."""
    return Image.fromarray((np.asarray(picture) * (1.6, 0.8, 0.4)).clip(0, 255).astype(np.uint8))


def scenes(folder, classes=CLASSES, count=15, seed=0):
    """Class folders that are easy to learn, but only by shape or texture."""
    for kind, name in enumerate(classes):
        for number in range(count):
            write(marked(kind, [seed, kind, number]), folder / name / f"{kind}-{number}.jpg", quality=92)
    return folder


def cli(*arguments):
    """In this process."""
    with patch.dict(os.environ):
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
