"""Runs that plantlit 0.1 wrote, as `make.py` made them."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import yaml
from safetensors.torch import load_file

import plantlit
from plantlit.settings.job import Settings, inherited
from tests.support import METHODS, TINY, cli, metrics, rows, small


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


def shares(table):
    return np.array([[float(value) for key, value in row.items() if key.startswith("p_")] for row in rows(table)])


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*.*") if file.is_file()}


@pytest.mark.parametrize("method", METHODS)
def test_every_command_takes_it_gives_its_old_answers_and_leaves_it_alone(old, method, tmp_path, capsys):
    run, photos, before = old / method, old / "photos", contents(old / method)
    expected = shares(old / f"{method}.csv")
    cli("predict", shutil.copytree(run / "model", "alone"), photos, "--out", "new.csv")
    assert shares("new.csv") == pytest.approx(expected, abs=0.02)
    assert [row["status"] for row in rows("new.csv")] == [row["status"] for row in rows(old / f"{method}.csv")]

    for model in (run, "alone"):
        found = plantlit.test(model, photos, likeness_backbone=None)
        assert found.scores["confusion"] == metrics(run)["test"]["confusion"]

    cli("explain", run, next(photos.rglob("*.jpg")), "--out", "explained")
    assert len(list(tmp_path.glob("explained/*.jpg"))) == 1

    cli("export", run, "--out", "model.onnx", "--caller_isolates_leaf", "true")
    geometry = plantlit.load(run).model.card.features.geometry
    pixels = np.stack([geometry.read(old / row["path"]) for row in rows(old / f"{method}.csv")])
    assert onnxruntime.InferenceSession("model.onnx").run(None, {"pixels": pixels})[0] == pytest.approx(
        expected, abs=0.02
    )

    capsys.readouterr()
    cli("compare", run, old / "probe", "--format", "csv", "--plot", "curves.svg")
    assert f",{method}," in capsys.readouterr().out
    assert contents(run) == before


def moved_here(old, name):
    """A run whose photos are where it says that they are."""
    run = Path(shutil.copytree(old / name, "run"))
    home = Path(json.loads((run / "checkpoints" / "photos.json").read_bytes())["root"])
    for file in (run / "config.yaml", run / "checkpoints" / "photos.json"):
        file.write_text(file.read_text().replace(home.as_posix(), (old / "photos").as_posix()))
    return run


def left_to_its_method(run, **arguments):
    """The job of a run that named no size, batch or epochs."""
    config, parser = yaml.safe_load((run / "config.yaml").read_bytes()), Settings.of("fit")
    config["data"]["init_args"] |= {"image_size": None, "batch_size": None}
    config["trainer"]["max_epochs"] = None
    config["model"]["init_args"] |= arguments
    Path("config.yaml").write_text(yaml.dump(config))
    with inherited(Path(), None, trusted=False) as saved:
        return parser.job(parser.parsed(saved), {})


@pytest.mark.parametrize(
    ("method", "recipe"),
    [("adaptive_fusion", (256, 16, 50)), ("small_cnn", (150, 50, 50)), ("xeffda", (224, 32, 100))],
)
def test_a_run_keeps_the_recipe_that_its_method_had(old, method, recipe):
    job = left_to_its_method(old / method)
    job.data.serve(job.method.input)
    epochs = job.trainer["max_epochs"] or job.method.epochs_for(1000)
    assert (job.data.input.geometry.size, job.data.input.batch_size, epochs) == recipe
    assert not any(getattr(job.method, name, None) for name in ("frozen_stages", "batch_norm", "anneal"))


def test_widths_that_a_backbone_ignored_are_not_refused(old):
    assert left_to_its_method(old / "cnn_xgboost", backbone=TINY).method.backbone == TINY


def test_a_run_can_be_updated_and_surveys_by_plain_counts(old):
    cli(
        "fit",
        "--from",
        old / "probe",
        "--data.root",
        shutil.copytree(old / "photos", "photos"),
        *small(),
        "--out",
        "run",
    )
    assert [row["split"] for row in rows("run/split.csv")] == [row["split"] for row in rows(old / "probe/split.csv")]
    survey = plantlit.survey(old / "probe", "photos")
    assert survey.rows[0].share == pytest.approx(survey.rows[0].count / survey.rows[0].total, abs=1e-4)
    assert "doesn't know its own errors" in survey.notes[0]


def test_a_finished_run_tests_on_its_own_photos_and_gives_its_summary(old):
    run = moved_here(old, "cnn_xgboost")
    assert plantlit.test(run, likeness_backbone=None).scores["confusion"] == metrics(run)["test"]["confusion"]
    assert "Test accuracy: 100.0% on 3 photos" in str(plantlit.fit(resume=run))


@pytest.mark.parametrize("method", ["probe", "cnn_xgboost"])
def test_a_stopped_run_resumes_to_what_it_would_have_given(old, method, monkeypatch):
    weights = load_file(old / "probe" / "model" / "weights.safetensors")  # The made-up backbone, which no hub has.
    made_up = {name.removeprefix("network.backbone.body."): tensor for name, tensor in weights.items()}
    monkeypatch.setattr("plantlit.features.backbone.pretrained_state", lambda *_: made_up)
    run = moved_here(old, f"stopped-{method}")
    result = plantlit.fit(resume=run)
    assert rows(run / "split.csv") == rows(old / method / "split.csv")
    assert json.loads((run / "model" / "model.json").read_bytes())["format"] == 2
    assert len(result.metrics["history"]) == len(metrics(old / method)["history"])
    found, expected = shares(run / "predictions.csv"), shares(old / method / "predictions.csv")
    assert found.argmax(1).tolist() == expected.argmax(1).tolist()
    assert method == "probe" or found == pytest.approx(expected, abs=0.02)  # The probe gets today's head.
