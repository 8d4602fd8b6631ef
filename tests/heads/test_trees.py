import io
import json
import subprocess
import sys

import numpy as np
import torch

from plantlit.heads.boosting import grow_trees, telling_columns
from plantlit.heads.trees import Trees

# XGBoost stays out of this process, which holds torch.
MARGINS = """
import sys, numpy, xgboost
found = xgboost.Booster(model_file="trees.json").predict(xgboost.DMatrix(numpy.load("points.npy")), output_margin=True)
numpy.save(sys.stdout.buffer, found)
"""


def test_trees_as_tensors_give_xgboosts_own_scores_even_with_a_class_missing(tmp_path):
    torch.manual_seed(0)
    points, columns = torch.randn(400, 12).round(decimals=1).half(), [1, 4, 7, 10]
    labels = (points[:, [1, 4, 7]] + torch.randn(400, 3) / 2).argmax(1)
    labels[labels == 1] = 3
    seen = points[:, columns]
    arrays = {"train": seen[:300], "train_labels": labels[:300], "val": seen[300:], "val_labels": labels[300:]}
    settings = {
        "parameters": {"objective": "multi:softprob", "num_class": 4, "max_depth": 5},
        "rounds": 200,
        "patience": 3,
        "columns": columns,
    }
    source = grow_trees(arrays, settings)["alone"]
    (tmp_path / "trees.json").write_text(source)
    np.save("points.npy", seen.float().numpy())
    expected = np.load(
        io.BytesIO(subprocess.run([sys.executable, "-c", MARGINS], capture_output=True, check=True).stdout)
    )
    torch.testing.assert_close(Trees(source)(points.float()).softmax(1), torch.tensor(expected).softmax(1))
    assert 2 < int(json.loads(source)["learner"]["attributes"]["best_iteration"]) < 100


def test_a_threshold_lies_midway_between_the_classes():
    labels = torch.arange(20) % 2
    arrays = {
        f"{part}{key}": value
        for part in ("train", "val")
        for key, value in (("", labels[:, None].half()), ("_labels", labels))
    }
    source = grow_trees(
        arrays,
        {"parameters": {"objective": "multi:softprob", "num_class": 2}, "rounds": 3, "patience": 3, "columns": [0]},
    )["alone"]
    assert Trees(source)(torch.tensor([[0.49], [0.51]])).argmax(1).tolist() == [0, 1]


def test_the_trees_see_the_columns_that_tell_the_classes():
    torch.manual_seed(0)
    labels, points = torch.arange(300) % 3, torch.randn(300, 50)
    points[:, [5, 20, 40]] += 3 * torch.eye(3)[labels]
    assert telling_columns(points, torch.eye(3)[labels], 3).tolist() == [5, 20, 40]
