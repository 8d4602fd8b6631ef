"""Fits XGBoost to arrays from standard input, and prints the trees. This process never imports torch."""

import io
import json
import os
import signal
import sys
import threading
from typing import Any

import numpy as np
from tqdm import tqdm


def fit(arrays: Any) -> dict[str, str]:
    """Trees `alone`; and, given the network's margins, trees on its `residual`."""
    import xgboost

    settings = json.loads(str(arrays["settings"]))
    parameters = {**settings["parameters"], "base_score": 0.5}

    class Progress(xgboost.callback.TrainingCallback):
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            bar.update()
            return False

    def grow(from_network: bool) -> str:
        train, val = (
            xgboost.DMatrix(
                arrays[part].astype(np.float32),
                arrays[f"{part}_labels"],
                weight=arrays.get(f"{part}_weights"),
                base_margin=arrays[f"{part}_margin"] if from_network else None,
            )
            for part in ("train", "val")
        )
        stopping = xgboost.callback.EarlyStopping(rounds=settings["patience"], min_delta=1e-3, save_best=True)
        booster = xgboost.train(
            parameters,
            train,
            settings["rounds"],
            evals=[(val, "val")],
            callbacks=[stopping, Progress()],
            verbose_eval=False,
        )
        booster.set_attr(columns=json.dumps(settings["columns"]), photos=str(train.num_row()))
        return _with_margins(booster.save_raw("json"), arrays["train"])

    with tqdm(desc="XGBoost", unit="round", leave=False, delay=1) as bar:
        return {"alone": grow(False)} | ({"residual": grow(True)} if "val_margin" in arrays else {})


def _with_margins(source: bytearray, train: Any) -> str:
    """Moves each threshold halfway down to the next training value.

    XGBoost puts it right on one, where the least rounding sends a photo down the other branch.
    """
    model, columns = json.loads(source), np.sort(train.T.astype(np.float32))
    for tree in model["learner"]["gradient_booster"]["model"]["trees"]:
        thresholds = tree["split_conditions"]
        for node, (left, column) in enumerate(zip(tree["left_children"], tree["split_indices"], strict=True)):
            if left >= 0 and (below := np.searchsorted(columns[column], np.float32(thresholds[node]))):
                thresholds[node] = (thresholds[node] + float(columns[column, below - 1])) / 2
    return json.dumps(model, separators=(",", ":"))


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # Returns when the parent's end of the pipe closes, however it died.
    os._exit(1)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # XGBoost imports these where they are installed, which takes longer than most fits.
    sys.modules.update(dict.fromkeys(("sklearn", "pandas", "torch")))  # type: ignore[arg-type]
    message = sys.stdin.buffer.read(int(sys.argv[1]))
    try:
        # On Windows, loading SciPy's libraries while a thread waits on standard input hangs (numpy/numpy#24290).
        import xgboost  # noqa: F401

        threading.Thread(target=_end_with_parent, daemon=True).start()
        answer = fit(np.load(io.BytesIO(message)))
    except Exception as error:
        answer = {"error": " ".join(str(error).partition("Stack trace:")[0].split())}
    print("\n" + json.dumps(answer))


if __name__ == "__main__":
    main()
