"""XGBoost's trees as tensors: they predict without XGBoost, and export with the network."""

import json
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Boosted:
    """Trees in XGBoost's JSON format: those fitted `alone`, and perhaps those fitted to a network's `residual`."""

    alone: str
    residual: str | None = None


class Trees(nn.Module):
    """Reads a model in XGBoost's JSON format, whose `columns` attribute says which inputs it saw."""

    column: Tensor
    threshold: Tensor
    children_of: Tensor
    roots: Tensor
    classes_of: Tensor

    def __init__(self, source: str) -> None:
        super().__init__()
        learner = json.loads(source)["learner"]
        model, columns = learner["gradient_booster"]["model"], json.loads(learner["attributes"]["columns"])
        column, threshold, children, roots = list[int](), [], list[int](), []
        self.depth = 0
        for tree in model["trees"]:
            root, depths = len(column), {0: 0}
            roots.append(root)
            for node, (left, right) in enumerate(zip(tree["left_children"], tree["right_children"], strict=True)):
                # A leaf leads to itself, and holds its score where a branch holds its threshold.
                children += (root + left, root + right) if left >= 0 else (root + node, root + node)
                column.append(columns[tree["split_indices"][node]] if left >= 0 else 0)
                depths[left] = depths[right] = depths.get(node, 0) + (left >= 0)
            threshold += tree["split_conditions"]
            self.depth = max(self.depth, *depths.values())
        classes = max(int(learner["learner_model_param"][key]) for key in ("num_class", "num_target"))
        for name, tensor in {
            "column": torch.tensor(column),
            "threshold": torch.tensor(threshold, dtype=torch.float32),
            "children_of": torch.tensor(children),
            "roots": torch.tensor(roots),
            "classes_of": torch.eye(classes)[model["tree_info"]],
        }.items():
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, embeddings: Tensor) -> Tensor:
        """[batch, width] to margins, [batch, classes], but for a constant that softmax ignores."""
        nodes = self.roots.expand(embeddings.shape[0], -1)
        for _ in range(self.depth):
            goes_right = embeddings.gather(1, self.column[nodes]) >= self.threshold[nodes]
            nodes = self.children_of[2 * nodes + goes_right.long()]
        return self.threshold[nodes] @ self.classes_of
