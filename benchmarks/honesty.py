"""How often models call other crops, their own crop and an unseen disease unfamiliar, and how good `ok` is."""

import json
import random
from collections import Counter
from pathlib import Path

from benchmarks.harness import SETS, fitted, options, photos_of, read_rows, show
from plantlit import load
from plantlit.inference.inputs import photo_files
from plantlit.run.record import recorded_photos

CROPS = SETS[:4]


def statuses(run: Path, folder: Path, most: int) -> Counter[str]:
    files = list(photo_files(folder))
    return Counter(found.status for found in load(run).stream(random.Random(0).sample(files, min(most, len(files)))))


def share(counts: Counter[str], status: str) -> str:
    return f"{counts[status] / counts.total():.1%}"


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("runs", nargs="*", type=Path, help="Measure these finished runs, in place of the default ones.")
    parser.add_argument("--sample", type=int, default=200, help="Photos of each other crop.")
    given, rows = parser.parse_args(), []
    defaults = [given.out / "sugarcane-folds", given.out / "tomato-split"]
    if not given.runs:
        folded = fitted(defaults[0], *photos_of(given, "sugarcane"), "--folds", 5)["cv"]
        fitted(defaults[1], "--data", "tomato", *photos_of(given, "tomato"))
        ok = folded["per_status"]["ok"]
        print(f"Sugarcane, out of fold: {folded['accuracy']:.1%} right; {ok['n'] / folded['n']:.1%} ok, and of those")
        print(f"{ok['accuracy']:.2%} right; calibration error {folded['calibration_error']:.4f}.\n")
    for run in given.runs or defaults:
        metrics, home = fitted(run), recorded_photos(run).root.name
        own = Counter(row["status"] for row in read_rows(run / "predictions.csv"))
        found = (own if crop == home else statuses(run, given.data / crop, given.sample) for crop in CROPS)
        shares = (share(counts, "unfamiliar") for counts in found)
        rows.append([metrics["recipe"]["method"], home, *shares, f"{metrics['test']['calibration_error']:.4f}"])
    show(("Method", "Home", *CROPS, "Calibration error"), rows)
    if not given.runs:
        rows = []
        for disease in ("Mosaic", "RedRot", "Rust", "Yellow"):
            dropped = ["--data.label_map", json.dumps({disease: None})]
            fitted(run := given.out / f"without-{disease}", *photos_of(given, "sugarcane"), *dropped)
            counts = statuses(run, given.data / "sugarcane" / disease, given.sample)
            rows.append([disease, *(share(counts, status) for status in ("unfamiliar", "uncertain", "ok"))])
        show(("Left out of training", "unfamiliar", "uncertain", "ok"), rows)


if __name__ == "__main__":
    main()
