"""Runs side by side."""

import csv
import json
import os
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import yaml

from plantlit.errors import PlantlitError
from plantlit.evaluation.metrics import mean_and_spread, paired_test
from plantlit.files import read_json
from plantlit.inference.predictor import load
from plantlit.inference.saved import model_folder
from plantlit.tasks.task import Scores

COLUMNS = (
    "run", "method", "val_accuracy", "test_accuracy", "low", "high", "macro_f1", "size_mb", "photos_per_second",
    "p_value", "settings",
)  # fmt: skip
_MORE = ("f1_per_photo", "within_one", "mean_absolute_error", "quadratic_kappa")
_TIMED = 32


@dataclass(frozen=True)
class Run:
    folder: Path
    metrics: Scores
    right: dict[tuple[str, str], bool]
    """For each test photo, by path and true label, whether the run got it right."""
    groups: dict[str, str]
    """By path."""

    @classmethod
    def read(cls, folder: Path) -> "Run":
        try:
            metrics = read_json(folder / "metrics.json")
            metrics["val"]
            answers = _rows(folder / "predictions.csv")
            right = {(row["path"], row["true_label"]): row["label"] == row["true_label"] for row in answers}
            group_of = {row["path"]: row["group"] for row in _rows(folder / "split.csv")}
            groups = {path: group_of[path] for path, _ in right}
        except (OSError, ValueError, KeyError) as error:
            raise PlantlitError(f"{folder} isn't a finished run; give folders that `plantlit fit` wrote.") from error
        return cls(folder, metrics, right, groups)

    @cached_property
    def settings(self) -> dict[str, str]:
        """By their flags' names. A `model/` alone has none."""
        if not (file := self.folder / "config.yaml").is_file():
            return {}
        found: dict[str, str] = {}
        for key, value in yaml.safe_load(file.read_bytes()).items():
            inner = value.get("init_args", value) if isinstance(value, dict) else {"": value}
            found |= {
                f"{key}.{name}".rstrip("."): json.dumps(one, ensure_ascii=False, default=str).strip('"')
                for name, one in inner.items()
            }
        return found


def _rows(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def expanded(folders: Sequence[Path]) -> list[Path]:
    """A folder that `fit --seeds` wrote stands for its runs."""
    return [run for folder in folders for run in sorted(folder.glob("seed-*/")) or [folder]]


def ranked(folders: Sequence[Path]) -> list[Run]:
    """By validation: ranking on the test photos would make the winner's test score too high."""
    return sorted(
        map(Run.read, folders), key=lambda run: (-run.metrics["val"]["accuracy"], -run.metrics["val"]["macro_f1"])
    )


def table(runs: Sequence[Run]) -> tuple[list[str], list[list[object]]]:
    """The header, and a row for each run. The test scores that only some tasks have come last."""
    more = [_more(run.metrics["test"]) for run in runs]
    names = list(dict.fromkeys(name for own in more for name in own))
    settings = [run.settings for run in runs]
    differing = [
        key
        for key in dict.fromkeys(key for own in settings for key in own)
        if len({own.get(key) for own in settings if key in own}) > 1
    ]
    rows = [
        [*_row(run, runs[0]), " ".join(f"{key}={own[key]}" for key in differing if key in own), *map(scores.get, names)]
        for run, own, scores in zip(runs, settings, more, strict=True)
    ]
    return [*COLUMNS, *names], rows


def over_seeds(runs: Sequence[Run]) -> tuple[list[str], list[list[object]]]:
    """A row for each set of runs that differ only by their seed, and have the same test photos."""
    alike: dict[object, list[Run]] = defaultdict(list)
    for run in runs:
        if run.settings and run.right:
            but_seed = frozenset((run.settings | {"seed_everything": ""}).items())
            alike[but_seed, run.metrics["recipe"]["method"], frozenset(run.right)].append(run)
    measures = [("val", "accuracy"), ("test", "accuracy"), ("test", "macro_f1")]
    rows = [
        [
            os.path.commonpath([run.folder.absolute() for run in own]).removeprefix(f"{Path.cwd()}{os.sep}"),
            own[0].metrics["recipe"]["method"],
            len(own),
            *(
                "{mean:.4f} ± {std:.4f}".format(**mean_and_spread([run.metrics[part][key] for run in own]))
                for part, key in measures
            ),
        ]
        for own in alike.values()
        if len({run.settings["seed_everything"] for run in own}) == len(own) > 1 and "val" in own[0].metrics
    ]
    return ["runs", "method", "seeds", "val_accuracy", "test_accuracy", "macro_f1"], rows


def _more(scores: Scores) -> dict[str, float]:
    found = {name: scores.get(name) for name in _MORE}
    found |= {f"grade_{name}": scores.get("grade", {}).get(name) for name in ("accuracy", *_MORE)}
    return {name: round(value, 4) for name, value in found.items() if value is not None}


def _row(run: Run, first: Run) -> list[object]:
    """The p-value is that of a paired test against the first run, where they share their test photos."""
    test, p_value = run.metrics["test"], None
    if run is not first and run.right and run.right.keys() == first.right.keys():
        coarser = min(first.groups, run.groups, key=lambda groups: len(set(groups.values())))
        groups = [coarser[path] for path, _ in run.right]
        p_value = paired_test(list(run.right.values()), [first.right[photo] for photo in run.right], groups)
    shares = [
        run.metrics.get("val", {}).get("accuracy"),
        test["accuracy"],
        *test.get("accuracy_interval", (None, None)),
        test["macro_f1"],
    ]
    return [
        str(run.folder),
        run.metrics["recipe"]["method"],
        *(None if share is None else round(share, 4) for share in shares),
        round(sum(file.stat().st_size for file in model_folder(run.folder).iterdir()) / 1e6, 1),
        round(_photos_per_second(run.folder)),
        None if p_value is None else round(p_value, 4),
    ]


def cautions(runs: Sequence[Run]) -> list[str]:
    notes = [
        f"{run.folder} and {runs[0].folder} have different test photos, so their scores can't be compared directly."
        for run in runs[1:]
        if run.right.keys() != runs[0].right.keys()
    ]
    notes += [
        f"{run.folder} has a random split, so its score may be inflated."
        for run in runs
        if run.metrics["recipe"].get("split") == "random"
    ]
    return notes + [f"{run.folder} learnt from synthetic pictures." for run in runs if run.metrics["synthetic"]]


def _photos_per_second(folder: Path) -> float:
    """Timed here and now, without decoding, so that runs from different machines compare."""
    predictor = load(folder)
    model, forward, device = predictor.model, predictor.embedder, predictor.model.device
    pixels = np.random.default_rng(0).integers(
        256, size=(model.card.features.geometry.size,) * 2 + (3,), dtype=np.uint8
    )
    count = _TIMED if device.type == "cpu" else 16 * _TIMED
    list(forward(range(count // 4), lambda _: pixels))
    start = time.perf_counter()
    list(forward(range(count), lambda _: pixels))
    return count / (time.perf_counter() - start)
