"""Exports finished runs, and counts the test photos on which ONNX Runtime gives the run's label."""

import argparse
import random
import tempfile
from pathlib import Path

from benchmarks.harness import plantlit, read_rows, show
from plantlit.features import quantised
from plantlit.inference.model import STATUSES
from plantlit.inference.saved import load_model
from plantlit.machine import cores
from plantlit.run.record import recorded_photos


def agreement(run: Path, most: int) -> list[object]:
    card, root, rows = load_model(run).card, recorded_photos(run).root, read_rows(run / "predictions.csv")
    rows = random.Random(0).sample(rows, min(most, len(rows)))
    with tempfile.TemporaryDirectory() as scratch:
        plantlit("export", run, "--out", file := Path(scratch, "model.onnx"), "--caller_isolates_leaf", "true")
        session = quantised.session(file.read_bytes(), cores())
    labels = statuses = 0
    for row in rows:
        probabilities, status = session.run(None, {"pixels": card.features.geometry.read(root / row["path"])[None]})
        labels += card.task.classes[probabilities.argmax()] == row["label"]
        statuses += STATUSES[status[0]] == row["status"]
    return [card.method, root.name, len(rows), f"{labels / len(rows):.1%}", f"{statuses / len(rows):.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--sample", type=int, default=500, help="The most test photos per run.")
    given = parser.parse_args()
    show(("Method", "Set", "Photos", "Same label", "Same status"), (agreement(run, given.sample) for run in given.runs))


if __name__ == "__main__":
    main()
