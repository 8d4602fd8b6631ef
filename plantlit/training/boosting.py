"""The `xgboost` callback."""

import io
import json
import subprocess
import sys
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from plantlit.embeddings.moments import centre_and_spread
from plantlit.errors import PlantlitError
from plantlit.machine import machine_cores
from plantlit.training.method import Method


class XGBoost(Callback):
    def __init__(
        self,
        rounds: int = 300,
        patience: int = 10,
        max_depth: int = 3,
        learning_rate: float = 0.3,
        columns: int = 768,
        parameters: dict[str, Any] | None = None,
    ) -> None:
        """After a fit, fits trees on the embeddings of the best weights, and leaves them with the method.

        Args:
            rounds: The most trees per class.
            patience: Stop after this many rounds with no gain in validation log loss.
            max_depth: Of each tree.
            learning_rate: XGBoost's `eta`.
            columns: The trees see this many columns of the embedding: those that best set each class apart.
            parameters: Any others of XGBoost's.
        """
        self.rounds, self.patience, self.columns = rounds, patience, columns
        self.parameters = {"max_depth": max_depth, "eta": learning_rate, **(parameters or {})}

    def on_fit_end(self, trainer: Trainer, method: LightningModule) -> None:
        if not isinstance(method, Method):
            raise PlantlitError("The xgboost callback works only with a plantlit method.")
        method.restore_best()
        data = method.data
        data.embed_ahead(method.network)  # Now, so that no rank has to wait for the trees.
        (train, labels), (val, val_labels) = data.embedded_by(method.network, "train", "val")
        if not trainer.is_global_zero:
            return
        columns = telling_columns(train, labels, self.columns)
        arrays = {
            "train": train[:, columns],
            "train_labels": labels,
            "train_weights": method.weights_of(labels),
            "val": val[:, columns],
            "val_labels": val_labels,
        }
        if method.head == "sum":
            with torch.no_grad():
                for name, part in (("train_margin", train), ("val_margin", val)):
                    blocks = (block.to(method.device).float() for block in part.split(1024))
                    arrays[name] = torch.cat([method.network.eval().classify(block).float().cpu() for block in blocks])
        parameters = {
            "max_bin": 32,
            "subsample": 0.8,
            "colsample_bytree": min(1.0, 77 / len(columns)),
            "min_child_weight": 0.3,
            "nthread": machine_cores(),
            "seed": data.run_seed,
            **self.parameters,
            "num_class": len(data.classes),
        }
        settings = {"parameters": parameters, "rounds": self.rounds, "patience": self.patience}
        method.trees = grow_trees(arrays, settings | {"columns": columns.tolist()})


def telling_columns(embeddings: Tensor, labels: Tensor, count: int) -> Tensor:
    """The columns in which a class's mean lies furthest from the overall mean, taken from each class in turn."""
    centre, spread = centre_and_spread(embeddings)
    means = torch.stack([centre_and_spread(embeddings[labels == label])[0] for label in labels.unique()])
    places = ((means - centre) / spread).abs().argsort(dim=1, descending=True, stable=True).argsort(1)
    return places.amin(0).argsort(stable=True)[:count].sort().values


def grow_trees(arrays: dict[str, Tensor], settings: dict[str, Any]) -> dict[str, str]:
    """Runs XGBoost in a process of its own: beside torch it crashes on macOS, with two OpenMP runtimes."""
    message = io.BytesIO()
    contents: dict[str, Any] = {name: array.numpy() for name, array in arrays.items()}
    np.savez(message, settings=json.dumps(settings), **contents)
    command = [sys.executable, "-P", "-m", "plantlit.training.tree_worker", str(message.tell())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        assert worker.stdin
        assert worker.stdout
        try:
            with suppress(BrokenPipeError):
                worker.stdin.write(message.getbuffer())
                worker.stdin.flush()
            lines = worker.stdout.read().splitlines()
            status = worker.wait()
        finally:
            worker.kill()
    answer: dict[str, str] = json.loads(lines[-1]) if lines and not status else {"error": f"exit status {status}"}
    if "error" in answer:
        raise PlantlitError(f"XGBoost failed ({answer['error']}); mend its settings, or pass --xgboost false.")
    return answer
