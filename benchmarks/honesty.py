"""How often each method calls other crops unfamiliar, how often an unseen disease is `ok`, and how good `ok` is."""

import json
import random
from collections import Counter
from pathlib import Path

from benchmarks.harness import SETS, fitted, options, photos_of, read_rows, show, write_labels
from plantlit import load
from plantlit.inference.inputs import photo_files

OTHER_CROPS = SETS[1:4]
BRIEFLY = ["--trainer.max_steps", 8, "--xgboost", "false"]
METHODS = {
    "probe": [],
    "finetune": BRIEFLY,
    "xeffda": ["--model.members", "[efficientnet_b0.ra_in1k]", "--model.views", 1],
    "cnn_xgboost": BRIEFLY,
    "adaptive_fusion": BRIEFLY,
    "small_cnn": BRIEFLY,
}
"""What is unfamiliar to all but the probe depends on the watcher alone, so they needn't be trained to their end."""


def statuses(run: Path, folder: Path, most: int) -> Counter[str]:
    """Each photo alone: together, they would give their folder away as one from elsewhere."""
    files, predictor = list(photo_files(folder)), load(run)
    return Counter(predictor.predict(file)[0].status for file in random.Random(0).sample(files, min(most, len(files))))


def own_statuses(run: Path) -> Counter[str]:
    return Counter(row["status"] for row in read_rows(run / "predictions.csv"))


def share(counts: Counter[str], status: str) -> str:
    return f"{counts[status] / counts.total():.1%}"


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--sample", type=int, default=200, help="Photos of each disease, and four times a crop's.")
    given, rows = parser.parse_args(), []
    folded = fitted(whole := given.out / "sugarcane-folds", *photos_of(given, "sugarcane"), "--folds", 5)["cv"]
    ok = folded["per_status"]["ok"]
    print(f"Sugarcane, out of fold: {folded['accuracy']:.1%} right; {ok['n'] / folded['n']:.1%} ok, and of those")
    print(f"{ok['accuracy']:.2%} right; calibration error {folded['calibration_error']:.4f}.\n")
    for disease in ("Mosaic", "RedRot", "Rust", "Yellow"):
        dropped = ["--data.label_map", json.dumps({disease: None})]
        fitted(run := given.out / f"without-{disease}", *photos_of(given, "sugarcane"), *dropped)
        counts = statuses(run, given.data / "sugarcane" / disease, given.sample)
        shares = (share(counts, status) for status in ("unfamiliar", "uncertain", "ok"))
        rows.append([disease, *shares, share(own_statuses(run), "ok")])
    show(("Left out of training", "unfamiliar", "uncertain", "ok", "Known photos that are ok"), rows)

    fifth = [(row["path"], row["label"], row["split"]) for row in read_rows(whole / "split.csv")[::5]]
    data = ["--data.root", given.data / "sugarcane", "--data.labels", write_labels(given.out / "fifth.csv", fifth)]
    rows = []
    for method, settings in METHODS.items():
        fitted(run := given.out / f"fifth-{method}", *data, "--model", method, *settings)
        found = [own_statuses(run), *(statuses(run, given.data / crop, given.sample // 4) for crop in OTHER_CROPS)]
        rows.append([method, *(share(counts, "unfamiliar") for counts in found)])
    show(("Unfamiliar to", "sugarcane, its own", *OTHER_CROPS), rows)


if __name__ == "__main__":
    main()
