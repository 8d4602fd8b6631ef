import pytest
import yaml

import plantlit
from plantlit import registry
from tests.support import METHODS, REPOSITORY, SMALL, TINY, cli, metrics, rows, scenes


@pytest.mark.parametrize(
    "config", sorted((REPOSITORY / "configs").rglob("*_*.yaml")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)
def test_a_papers_config_learns_and_predicts_the_same_after_reloading(config, tmp_path):
    saved = yaml.safe_load(config.read_bytes())
    crop, method, own = saved["data"]["class_path"], saved["model"]["class_path"], saved["model"]["init_args"]
    classes = list(registry.find("datamodules", crop).load().crop.classes)[:3]
    root = scenes(tmp_path / "photos", classes, 20)
    changes = list(METHODS[method])
    if method == "xeffda":  # At the config's own rate.
        changes += ["--trainer.max_epochs", 30, "--data.image_size", 96, "--model.learning_rate", own["learning_rate"]]
    if method == "small_cnn" and not own.get("batch_norm", True):
        changes += ["--model.steps_per_epoch", 30]
    if method == "cnn_xgboost" and own["backbone"]:  # At its own rate and epochs.
        changes = ["--model.backbone", TINY, "--data.batch_size", 4]
    cli("fit", "--config", config, "--data.root", root, *SMALL, *changes, "--out", "run")
    found, expected = metrics(tmp_path / "run"), rows("run/predictions.csv")
    assert found["test"]["accuracy"] > 0.9
    assert found["recipe"]["split"] == "grouped"
    assert ("causes" in found["test"]) == (method != "small_cnn")
    again = plantlit.load("run").predict(root / row["path"] for row in expected)
    assert [one.label for one in again] == [row["label"] for row in expected]
    assert [one.confidence for one in again] == pytest.approx([float(row["confidence"]) for row in expected], abs=0.02)


def test_the_demo_learns_and_is_called_synthetic(tmp_path, capsys):
    cli("fit", "--config", REPOSITORY / "configs" / "demo.yaml", "--out", "run")
    assert metrics(tmp_path / "run")["test"]["accuracy"] > 0.9
    assert f"{metrics(tmp_path / 'run')['test']['n']} synthetic photos" in capsys.readouterr().out
    assert "synthetic test photos" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")


def test_the_default_fit_is_accurate_on_real_sugarcane(real_photos, tmp_path):
    cli("fit", "--data.root", real_photos("sugarcane-400"), "--out", "run")
    found = metrics(tmp_path / "run")["test"]
    assert found["n"] >= 75
    assert found["accuracy"] >= 0.88
