"""How far a model that was fitted in int8 predicts alike in floats, as it would on a GPU, on its test photos."""

import argparse
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import read_rows, show
from plantlit.features.engine import Engine
from plantlit.features.store import EmbeddingStore
from plantlit.inference.predictor import predictions
from plantlit.inference.saved import load_model
from plantlit.run.record import recorded_photos


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    rows = []
    for run in parser.parse_args().runs:
        model, dataset, expected = load_model(run), recorded_photos(run), read_rows(run / "predictions.csv")
        store = EmbeddingStore(dataset.root, Engine(torch.device("cpu"), bf16=False))
        embeddings = store.embed(model.card.features, dataset.part("test"), model.parts)
        pairs = list(zip(predictions(model, [""] * len(expected), embeddings), expected, strict=True))
        same = (np.mean([getattr(found, key) == row[key] for found, row in pairs]) for key in ("label", "status"))
        gap = np.mean([abs(found.confidence - float(row["confidence"])) for found, row in pairs])
        errors = np.sum(
            [(row["label"] != row["true_label"], found.label != row["true_label"]) for found, row in pairs], 0
        )
        rows.append((run.name, len(pairs), *(f"{share:.1%}" for share in same), f"{gap:.4f}", *errors))
    show(
        ("Run", "Photos", "Same label", "Same status", "Mean change in confidence", "Errors in int8", "in floats"), rows
    )


if __name__ == "__main__":
    main()
