"""The default fit, from empty caches, beside fastai and AutoGluon on the same split and backbone.

Install each peer apart, and name its Python:

    python -m venv peers/fastai && peers/fastai/bin/pip install fastai timm
    python -m venv peers/autogluon && peers/autogluon/bin/pip install autogluon.multimodal
    python -m benchmarks.peers sugarcane --fastai peers/fastai/bin/python --autogluon peers/autogluon/bin/python

A peer's schedule is sized to `--times` our time. It gets bf16 where we do, our allocator settings, our split, and
photos that were shrunk off the clock. Its finished runs in --out are reused; ours is timed anew.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from benchmarks.harness import fitted, options, photos_of, plantlit, read_rows, show, with_interval
from plantlit import DEFAULT_BACKBONE, Geometry
from plantlit.features.engine import has_bf16
from plantlit.files import write_csv

PEERS = ("fastai", "autogluon")
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": 1 << 28, "MALLOC_TRIM_THRESHOLD_": 1 << 40, "MALLOC_TOP_PAD_": 1 << 26}


def shrunk(root: Path, photos: list[dict[str, str]], folder: Path) -> Path:
    rows = [(folder / f"{index}.jpg", photo["label"], photo["split"]) for index, photo in enumerate(photos)]
    for photo, (file, _, _) in zip(photos, rows, strict=True):
        Image.fromarray(Geometry(256).read(root / photo["path"])).save(file, quality=98, subsampling=0)
    write_csv(table := folder / "photos.csv", ("path", "label", "split"), rows)
    return table


def run_peer(given: argparse.Namespace, peer: str, photos: list[dict[str, str]], seconds: float) -> dict[str, Any]:
    """Its validation accuracy against time, its whole time, and its test score."""
    counts = Counter(photo["split"] for photo in photos)
    epochs = max(1, int(seconds * given.rate / (counts["train"] + counts["val"] / 3)))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        table, start = shrunk(given.data / given.set, photos, scratch), time.time()
        task = {"table": str(table), "result": str(scratch / "result.json"), "backbone": DEFAULT_BACKBONE}
        task |= {"epochs": epochs, "deadline": start + seconds, "bf16": has_bf16(torch.device("cpu"))}
        (scratch / "task.json").write_text(json.dumps(task))
        command = [getattr(given, peer).absolute(), Path(__file__).with_name(f"with_{peer}.py"), scratch / "task.json"]
        environment = os.environ | {name: str(value) for name, value in ALLOCATOR.items()}
        subprocess.run(command, check=True, stdout=sys.stderr, env=environment, cwd=scratch)
        result = json.loads((scratch / "result.json").read_bytes())
    truth = [photo["label"] for photo in photos if photo["split"] == "test"]
    return {
        "curve": [(moment - start, accuracy) for moment, accuracy in result["curve"]],
        "seconds": result["finished"] - start,
        "errors": sum(a != b for a, b in zip(truth, result["labels"], strict=True)),
        "n": len(truth),
    }


def row_of(name: str, result: dict[str, Any], ours: dict[str, Any], seconds: float) -> list[object]:
    """A peer has caught up at its first epoch as good as ours on validation, or at its end if it is as good on test."""
    accuracy = 1 - result["errors"] / result["n"]
    level = [moment for moment, found in result["curve"] if found >= ours["val"]["accuracy"] - 1e-6]
    level += [result["seconds"]] * (accuracy >= ours["test"]["accuracy"] - 1e-6)
    caught_up = f"after {min(level) / seconds:.1f}" if level else f"not in {result['seconds'] / seconds:.1f}"
    best = max(found for _, found in result["curve"])
    test = f"{accuracy:.2%}, {result['errors']} wrong"
    return [name, f"{result['seconds']:.0f}", f"{best:.2%}", test, f"{caught_up} times our time"]


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("set", help="A folder in --data.")
    for peer in PEERS:
        parser.add_argument(f"--{peer}", type=Path, help="The Python that has it.")
    parser.add_argument("--times", type=float, nargs="+", default=[25], help="A run of each peer for each.")
    parser.add_argument("--rate", type=float, default=11, help="A peer's training photos a second, to size schedules.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        cost = plantlit("fit", *photos_of(given, given.set), "--out", run, env={"PLANTLIT_CACHE": f"{scratch}/cache"})
        ours, photos = fitted(run), read_rows(run / "split.csv")
    rows = [["plantlit", f"{cost.seconds:.1f}", f"{ours['val']['accuracy']:.2%}", with_interval(ours["test"]), ""]]
    curves = []
    for peer in (peer for peer in PEERS if getattr(given, peer)):
        for times in given.times:
            file = given.out / "peers" / f"{given.set}-{peer}-{times:g}.json"
            if not file.is_file():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(json.dumps(run_peer(given, peer, photos, times * cost.seconds)))
            result = json.loads(file.read_bytes())
            rows.append(row_of(name := f"{peer}, {len(result['curve'])} epochs", result, ours, cost.seconds))
            curves.append((name, ", ".join(f"{found:.1%} at {moment:.0f} s" for moment, found in result["curve"])))
    show(("Tool", "Seconds", "Best validation", "Test", "Caught up"), rows)
    show(("Tool", "Validation accuracy against time"), curves)


if __name__ == "__main__":
    main()
