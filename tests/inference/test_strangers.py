import shutil
from collections import Counter

import numpy as np
import onnxruntime
import pytest

import plantlit
from tests.support import METHODS, TINY, chequers, cli, marked, metrics, rows, scenes, small


def test_a_class_that_was_never_learnt_is_seldom_ok_and_the_known_ones_mostly_are(tmp_path):
    settings = {"backbone": TINY, "image_size": 96, "likeness_backbone": None, "xgboost": False}
    root, counts = scenes(tmp_path / "set", count=40), {}
    for doubt in (0, 0.13):
        predictor = plantlit.load(plantlit.fit(root, doubt=doubt, **settings))
        assert (predictor.model.card.decision.most_strangeness is None) == (doubt == 0)
        for kind, kinds in (("known", [0, 1, 2] * 20), ("new", [3] * 60)):
            found = predictor.predict([marked(one, [9, at]) for at, one in enumerate(kinds)])
            counts[doubt, kind] = Counter(one.status for one in found)["ok"]
    assert counts[0.13, "new"] <= 6
    assert 45 <= counts[0.13, "known"] < counts[0, "known"]


@pytest.mark.parametrize("method", [name for name in METHODS if name != "probe"])
def test_a_watcher_is_saved_with_the_model_and_changes_no_label(method, photos, run_of, tmp_path, monkeypatch):
    cli(
        "fit",
        "--data.root",
        photos,
        "--data.labels",
        run_of(method) / "split.csv",
        *small(method),
        "--data.likeness_backbone",
        TINY,
        "--out",
        "run",
    )
    assert metrics(tmp_path / "run")["heads"] == metrics(run_of(method))["heads"]
    monkeypatch.setattr("plantlit.features.backbone.pretrained_state", None)
    predictor, expected = plantlit.load(shutil.copytree("run/model", "alone")), rows("run/predictions.csv")
    *found, stranger = predictor.predict([*(photos / row["path"] for row in expected), chequers()])
    assert predictor.model.watcher.name == TINY
    assert [(one.label, one.status) for one in found] == [(row["label"], row["status"]) for row in expected]
    assert stranger.status == "unfamiliar"


def test_the_watcher_is_exported_too_and_can_be_left_out(photos):
    arguments = ["--data.root", photos, *small("small_cnn"), "--data.likeness_backbone", TINY, "--xgboost", "false"]
    cli("fit", *arguments, "--out", "with")
    cli("fit", *arguments, "--watcher", "false", "--out", "without")
    assert plantlit.load("without").model.watcher is None
    cli("export", "with", "--out", "model.onnx")
    _, status = onnxruntime.InferenceSession("model.onnx").run(None, {"pixels": np.asarray(chequers())[None]})
    assert status.tolist() == [2]
