"""Fitting XGBoost's trees on embeddings."""

import io
import json
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from plantlit.errors import PlantlitError
from plantlit.features.moments import contrasts
from plantlit.features.rows import Rows, blocks
from plantlit.heads.trees import Boosted, Trees
from plantlit.machine import machine_cores
from plantlit.tasks.single_label import SingleLabel
from plantlit.tasks.task import Task


@dataclass(frozen=True)
class Boosting:
    """The settings of the `xgboost` callback."""

    rounds: int
    patience: int
    columns: int
    parameters: Mapping[str, Any]

    def __post_init__(self) -> None:
        for name, only in (("multi_strategy", "one_output_per_tree"), ("booster", "gbtree")):
            if self.parameters.get(name, only) != only:
                raise PlantlitError(f"A saved model can hold only XGBoost's plain trees; leave {name} at {only}.")

    def check(self) -> None:
        """Grow one tree, so that a missing library or a wrong setting shows before training, and not after."""
        toy = torch.eye(2), torch.arange(2)
        replace(self, rounds=1).fit(toy, toy, SingleLabel(("", " ")), torch.ones(2), 0)

    def fit(
        self,
        train: tuple[Rows, Tensor],
        val: tuple[Rows, Tensor],
        task: Task,
        weights: Tensor,
        seed: int,
        beside: Callable[[Tensor], Tensor] | None = None,
    ) -> Boosted:
        """`weights` are the training photos'. `beside` gives the logits that the trees will be added to, if any."""
        columns = telling_columns(train[0], task.members(train[1]), self.columns)
        arrays = {"train_weights": weights}
        for name, (embeddings, targets) in (("train", train), ("val", val)):
            arrays |= {
                name: torch.cat([block[:, columns].half() for block in blocks(embeddings)]),
                f"{name}_labels": targets if task.indexed else task.dense(targets),
            }
            if beside:
                arrays[f"{name}_margin"] = torch.cat([beside(block) for block in blocks(embeddings)])
        parameters = {
            "max_bin": 32,
            "subsample": 0.8,
            "colsample_bytree": min(1.0, 77 / len(columns)),
            "min_child_weight": 0.3,
            "nthread": machine_cores(),
            "seed": seed,
            **self.parameters,
            **task.boosting,
        }
        settings = {"parameters": parameters, "rounds": self.rounds, "patience": self.patience}
        grown = Boosted(**grow_trees(arrays, settings | {"columns": columns.tolist()}))

        def merit(source: str) -> tuple[float, float]:
            logits = torch.cat(list(map(Trees(source), blocks(val[0])))) + arrays["val_margin"]
            return float(task.credit(logits, val[1]).mean()), -float(task.losses(logits, val[1]).mean())

        return grown if grown.residual and merit(grown.residual) > merit(grown.alone) else Boosted(grown.alone)


def telling_columns(embeddings: Rows, members: Tensor, count: int) -> Tensor:
    """The columns in which a class's mean lies furthest from the overall mean, taken from each class in turn."""
    means = contrasts(embeddings, members)[2][members.any(0)]
    places = means.abs().argsort(dim=1, descending=True, stable=True).argsort(1)
    return places.amin(0).argsort(stable=True)[:count].sort().values


def grow_trees(arrays: dict[str, Tensor], settings: dict[str, Any]) -> dict[str, str]:
    """Runs XGBoost in a process of its own: beside torch it crashes on macOS, with two OpenMP runtimes."""
    message = io.BytesIO()
    contents: dict[str, Any] = {name: array.numpy() for name, array in arrays.items()}
    np.savez(message, settings=json.dumps(settings), **contents)
    command = [sys.executable, "-P", "-m", "plantlit.heads.tree_worker", str(message.tell())]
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
