import json
import shutil
from unittest.mock import patch

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import cross_val_score

from plantlit import PlantlitError
from plantlit.files import write_csv
from plantlit.heads.boosting import grow_trees
from plantlit.run.folder import locked
from tests.support import CLASSES, METHODS, cli, metrics, rows, scenes, small


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_and_writes_a_whole_run(method, run_of):
    run = run_of(method)
    found, predictions = metrics(run), rows(run / "predictions.csv")
    assert found["test"]["accuracy"] > 0.85
    assert (
        found["test"]["confusion"]
        == confusion_matrix(*zip(*((r["true_label"], r["label"]) for r in predictions), strict=True)).tolist()
    )
    assert {row["path"] for row in predictions} == {
        row["path"] for row in rows(run / "split.csv") if row["split"] == "test"
    }
    assert {head: scores["test"]["n"] for head, scores in found["heads"].items()} == {
        "network": 9,
        "xgboost": 9,
        "sum": 9,
    }
    for name in ("config.yaml", "skipped.csv", "report.html"):
        assert (run / name).stat().st_size
    assert {file.suffix for file in (run / "model").iterdir()} == {".json", ".safetensors", ".md"}
    assert "val_accuracy" in rows(run / "logs" / "version_0" / "metrics.csv")[0]


def test_mean_colour_does_not_tell_the_classes_that_every_method_must_learn(photos):
    files = sorted(photos.rglob("*.jpg"))
    colours = [np.asarray(Image.open(file)).mean((0, 1)) for file in files]
    assert cross_val_score(LinearDiscriminantAnalysis(), colours, [file.parent.name for file in files]).mean() < 0.55


def test_adaptive_fusion_validates_as_well_as_it_has_learnt(run_of):
    learnt = [epoch for epoch in metrics(run_of("adaptive_fusion"))["history"] if epoch["train_accuracy"] > 0.9]
    assert learnt[0]["val_accuracy"] > 0.75


def test_the_split_does_not_depend_on_the_method(run_of):
    assert len({(run_of(method) / "split.csv").read_bytes() for method in METHODS}) == 1


def weights(run):
    return load_file(f"{run}/model/weights.safetensors")


def test_a_runs_config_repeats_it(run_of):
    cli("fit", "--config", run_of("small_cnn") / "config.yaml", "--out", "again")
    torch.testing.assert_close(weights("again"), weights(run_of("small_cnn")), rtol=0, atol=0)


def test_the_test_labels_choose_nothing(run_of, photos, tmp_path):
    split = rows(run_of("probe") / "split.csv")
    moved = dict(zip(CLASSES, CLASSES[1:] + CLASSES[:1], strict=True))
    table = [(r["path"], moved[r["label"]] if r["split"] == "test" else r["label"], r["split"]) for r in split]
    write_csv(tmp_path / "labels.csv", ("path", "label", "split"), table)
    cli("fit", "--data.root", photos, "--data.labels", "labels.csv", *small(), "--out", "run")
    assert metrics(tmp_path / "run")["test"]["accuracy"] == 0
    for file in (file for file in (run_of("probe") / "model").iterdir() if file.name != "README.md"):
        assert (tmp_path / "run" / "model" / file.name).read_bytes() == file.read_bytes()


def test_a_run_is_never_overwritten_or_entered_twice(run_of, photos, tmp_path):
    with pytest.raises(PlantlitError, match="nothing is ever overwritten"):
        cli("fit", "--data.root", photos, *small(), "--out", run_of("probe"))
    with locked(tmp_path / "busy"), pytest.raises(PlantlitError, match="Another plantlit process"):
        cli("fit", "--data.root", photos, *small(), "--out", "busy")


def test_the_summary_names_what_was_left_out_and_what_is_unscored(photos, tmp_path, capsys):
    root = scenes(shutil.copytree(photos, tmp_path / "set"), ["rare"], 1, seed=7)
    (root / "rust" / "bad.jpg").write_text("no photo")
    cli("fit", "--data.root", root, *small(), "--xgboost", "false")
    said, run = capsys.readouterr().out, tmp_path / "runs" / "photos-probe-1"
    for phrase in (
        "Test accuracy",
        "Weakest class",
        "blight (15), healthy (15), rare (1), rust (15)",
        "28 photos for training, 9 for validation, 9 for testing",
        "over the 3 scored classes of 4",
        "Left out: 1 photo,",
        "unscored, with no photo in the test split: 'rare'",
    ):
        assert phrase in said
    assert [row["path"] for row in rows(run / "skipped.csv")] == ["rust/bad.jpg"]
    assert metrics(run)["test"]["per_class"]["rare"]["recall"] is None
    assert list(metrics(run)["heads"]) == ["network"]


@pytest.mark.parametrize(
    "limit", [["--trainer.max_steps", 3], ["--trainer.max_time", "00:00:00:01", "--model.steps_per_epoch", 100_000]]
)
def test_a_limit_that_falls_inside_the_first_epoch_still_gives_a_model(limit, photos, tmp_path):
    cli("fit", "--data.root", photos, *small("small_cnn"), *limit, "--xgboost", "false", "--out", "run")
    assert len(metrics(tmp_path / "run")["history"]) == 1


def test_without_test_photos_the_score_is_called_validation(photos, capsys):
    cli("fit", "--data.root", photos, *small(), "--data.test_share", 0)
    assert "Validation accuracy" in capsys.readouterr().out


@pytest.mark.parametrize("method", ["probe", "small_cnn"])
def test_folds_leave_the_test_photos_alone_and_save_the_plain_model(method, run_of, photos, tmp_path):
    cli("fit", "--data.root", photos, *small(method), "--folds", 2, "--out", "run")
    others = sorted(row["path"] for row in rows("run/split.csv") if row["split"] != "test")
    assert sorted(row["path"] for row in rows("run/cv_predictions.csv")) == others
    found = metrics(tmp_path / "run")["cv"]
    assert found["accuracy_mean"] == pytest.approx(sum(fold["accuracy"] for fold in found["folds"]) / 2)
    torch.testing.assert_close(weights("run"), weights(run_of(method)), rtol=0, atol=0)


@pytest.mark.parametrize(("head", "growths"), [("network", 1), ("sum", 3)])
def test_folds_grow_trees_only_if_the_saved_model_uses_them(head, growths, photos, tmp_path):
    with (
        patch("plantlit.run.model.choose_head", return_value=head),
        patch("plantlit.heads.boosting.grow_trees", side_effect=grow_trees) as grow,
    ):
        cli("fit", "--data.root", photos, *small(), "--folds", 2, "--out", "run")
    found = metrics(tmp_path / "run")
    assert (found["head"], len(found["heads"])) == (head, 3)
    assert sum(call.args[1]["rounds"] > 1 for call in grow.call_args_list) == growths  # One round is the check.


def test_fields_are_tested_by_name_scored_apart_and_left_out_in_turn(photos, tmp_path):
    files = sorted(photos.rglob("*.jpg"))
    table = [(file.relative_to(photos), file.parent.name, "nsewx"[index % 5]) for index, file in enumerate(files)]
    write_csv(tmp_path / "labels.csv", ("path", "label", "field"), table)
    groups = ["--data.labels", "labels.csv", "--data.group_column", "field", "--data.test_groups", "[e,w]"]
    cli("fit", "--data.root", photos, *groups, *small(), "--folds", "group", "--xgboost", "false", "--out", "run")
    found = metrics(tmp_path / "run")
    assert {name: row["n"] for name, row in found["test"]["per_group"].items()} == {"e": 9, "w": 9}
    assert [(fold["name"], fold["n"]) for fold in found["cv"]["folds"]] == [("n", 9), ("s", 9), ("x", 9)]


def test_one_fields_interval_is_said_to_be_that_fields(photos, tmp_path, capsys):
    files = sorted(photos.rglob("*.jpg"))
    table = [(file, file.parent.name, "nsewx"[index % 5]) for index, file in enumerate(files)]
    write_csv(tmp_path / "labels.csv", ("path", "label", "group"), [*table, table[0], ("gone.jpg", "rust", "n")])
    cli(
        "fit",
        "--data.root",
        photos,
        "--data.labels",
        "labels.csv",
        "--data.test_groups",
        "[e]",
        *small(),
        "--out",
        "run",
    )
    said = capsys.readouterr().out
    assert "70.1% to 100.0% for the group 'e' alone" in said
    assert "Left out: 1 name with no file," in said
    assert metrics(tmp_path / "run")["test"]["accuracy_interval"] == [0, 1]


def test_lightnings_own_loggers_and_callbacks_work(photos, tmp_path):
    callbacks = [
        {
            "class_path": "EarlyStopping",
            "init_args": {"monitor": "val_accuracy", "mode": "max", "patience": 1, "min_delta": 2},
        },
        {"class_path": "ModelCheckpoint", "init_args": {"dirpath": "kept", "monitor": "val_loss"}},
        {"class_path": "LearningRateMonitor"},
    ]
    logger = {"class_path": "CSVLogger", "init_args": {"save_dir": "elsewhere"}}
    extra = [
        "--trainer.log_every_n_steps",
        5,
        "--trainer.callbacks",
        json.dumps(callbacks),
        "--trainer.logger",
        json.dumps(logger),
        "--trainer.max_epochs",
        9,
    ]
    cli("fit", "--data.root", photos, *small("small_cnn"), *extra, "--xgboost", "false", "--out", "run")
    assert len(metrics(tmp_path / "run")["history"]) == 2
    assert len(list(tmp_path.glob("kept/*.ckpt"))) == 1
    assert "lr-RMSprop" in rows(next(tmp_path.glob("elsewhere/*/*/metrics.csv")))[0]


@pytest.mark.gpu
@pytest.mark.parametrize("method", METHODS)
def test_a_model_trained_on_a_gpu_predicts_the_same_on_the_cpu(method, photos, tmp_path):
    cli(
        "fit",
        "--data.root",
        photos,
        *small(method),
        "--trainer.accelerator",
        "cuda",
        "--trainer.devices",
        1,
        "--out",
        "run",
    )
    expected = rows("run/predictions.csv")
    cli("predict", "run", *(photos / row["path"] for row in expected), "--trainer.accelerator", "cpu", "--out", "a.csv")
    assert metrics(tmp_path / "run")["test"]["accuracy"] > 0.85
    assert [row["label"] for row in rows("a.csv")] == [row["label"] for row in expected]


def test_an_augmentation_that_a_frozen_method_cant_use_is_said_to_be_unused(photos, run_of, capsys):
    cli("fit", "--data.root", photos, *small(), "--data.augmentation", '[{"name": "D4"}]', "--out", "run")
    assert "--data.augmentation wasn't used" in capsys.readouterr().out
    assert not any("augmentation" in note for note in metrics(run_of("probe"))["notes"])
