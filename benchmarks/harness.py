"""What the benchmarks share: their options, timed runs of the CLI, and their tables."""

import argparse
import csv
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image
from tabulate import tabulate

CONFIGS = Path(__file__).parents[1] / "configs"
SPLITS = Path(__file__).parent / "splits"
PLAIN = ["--xgboost", "false", "--watcher", "false"]
SETS = ("sugarcane", "tomato", "cotton", "seedlings", "rice-voc", "coffee", "deepweeds", "apple-field")


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("data"), help=f"Holds the folders {', '.join(SETS)}.")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="Finished runs in it are reused.")
    return parser


def settings_of(given: argparse.Namespace, name: str) -> dict[str, object]:
    """The data settings of a set as it is published. Of DeepWeeds and of the apples, about 3,000 rows are used."""
    root = given.data / name
    if name == "coffee":
        return {"root": root, "labels": root / "dataset.csv", "label_column": "predominant_stress"}
    if name == "deepweeds":
        rows = [(row["Filename"], row["Species"]) for row in read_rows(root / "labels" / "labels.csv")][4::6]
        return {"root": root / "data", "labels": write_labels(given.out / "deepweeds.csv", rows)}
    if name == "apple-field":
        rows = [(row["image"], row["labels"]) for row in read_rows(root / "train.csv") if " " not in row["labels"]]
        return {"root": root / "train_images", "labels": write_labels(given.out / "apple-field.csv", rows[:3000])}
    return {"root": root}


def write_labels(table: Path, rows: Sequence[Sequence[str]]) -> Path:
    """Each row has a path and a label, and perhaps a split."""
    table.parent.mkdir(parents=True, exist_ok=True)
    with table.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("path", "label", "split")[: len(rows[0])], *rows])
    return table.absolute()


def photos_of(given: argparse.Namespace, name: str) -> list[object]:
    """The arguments that name a set, with its fixed split if there is one."""
    table = SPLITS / f"{name}.csv"
    return ["--data.root", given.data / name, *(["--data.labels", table] if table.is_file() else [])]


def opened(**settings: Any) -> tuple[Any, Any]:
    """A set's photos with their digests, and what embeds them to find look-alikes."""
    from plantlit import DataModule
    from plantlit.data.photos.pixels import with_digests
    from plantlit.features.engine import Engine
    from plantlit.features.store import EmbeddingStore
    from plantlit.machine import keep_freed_memory

    keep_freed_memory()  # As the CLI does.
    data = DataModule(**settings)
    return with_digests(data.listing), data.lookalikes(EmbeddingStore(data.root, Engine.on()))


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float


def timed(*arguments: object, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> Cost:
    """Run Python with these arguments. Its output goes to standard error, so that ours stays a table."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=sys.stderr, env=os.environ | dict(env or {}), cwd=cwd)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024))


def plantlit(*arguments: object, release: Path | None = None, env: Mapping[str, str] | None = None) -> Cost:
    """`release` is a checkout of another one, which gets a cache of its own."""
    if release:
        from plantlit import cache_folder

        env = {"PLANTLIT_CACHE": f"{cache_folder()}-other", "PYTHONPATH": str(release.absolute())}
    return timed("-m", "plantlit", *arguments, env=env, cwd=release)


def fitted(run: Path, *arguments: object, command: str = "fit", release: Path | None = None) -> dict[str, Any]:
    """A run's metrics. It is made, or resumed, unless it has finished."""
    if not (run / "report.html").is_file():
        stopped = command == "fit" and (run / "config.yaml").is_file()
        cost = plantlit(*(("fit", "--resume") if stopped else (command, *arguments, "--out")), run, release=release)
        print(f"{run}: {cost.seconds:.0f} s, {cost.gigabytes:.1f} GB", file=sys.stderr)
    return dict(json.loads((run / "metrics.json").read_bytes()))


def enlarged(files: list[Path], folder: Path) -> list[Path]:
    """12-megapixel copies, each in a folder named as its original's is."""
    targets = [folder / file.parent.name / f"{index}.jpg" for index, file in enumerate(files)]
    for file, target in zip(files, targets, strict=True):
        target.parent.mkdir(parents=True, exist_ok=True)
        Image.open(file).convert("RGB").resize((4000, 3000)).save(target, quality=92)
    return targets


def read_rows(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def known_leaves() -> dict[str, str]:
    """The leaf of each tomato photo of which PlantVillage's map knows another view."""
    rows = read_rows(SPLITS / "tomato.csv")
    views = Counter(row["group"] for row in rows)
    return {row["path"]: row["group"] for row in rows if views[row["group"]] > 1}


def with_interval(scores: Mapping[str, Any]) -> str:
    low, high = scores["accuracy_interval"]
    return f"{scores['accuracy']:.2%} ({low:.1%} to {high:.1%}) of {scores['n']}"


def show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(tabulate(list(rows), header, "github", disable_numparse=True), end="\n\n", flush=True)
