import json
import shutil
from itertools import islice
from unittest.mock import patch

import pytest
from PIL import Image
from scipy import stats

import plantlit
from plantlit import Crop, Geometry, PlantlitError, Prediction, Rate
from plantlit.evaluation.summary import Summary
from plantlit.features.record import Features
from plantlit.inference.model import Card
from plantlit.tasks.single_label import SingleLabel
from tests.support import METHODS, chequers, cli, metrics, process, rows, write


def test_a_copy_of_the_model_alone_predicts_offline_in_a_new_process(run_of, photos, tmp_path):
    run = run_of("cnn_xgboost")
    shutil.copytree(run / "model", "copy")
    expected = rows(run / "predictions.csv")
    bare = {
        "HF_HUB_OFFLINE": 1,
        "HF_HOME": tmp_path / "hub",
        "PLANTLIT_CACHE": tmp_path / "cache",
        "PYTHONPROFILEIMPORTTIME": 1,
    }
    done = process("predict", "copy", *(photos / row["path"] for row in expected), "--out", "found.csv", env=bare)
    found = rows("found.csv")
    assert list(found[0]) == ["path", "label", "confidence", "status", "p_blight", "p_healthy", "p_rust"]
    assert [(row["label"], row["status"]) for row in found] == [(row["label"], row["status"]) for row in expected]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "torch" in imported
    assert not imported & {"lightning", "xgboost", "albumentations"}


@pytest.mark.parametrize("method", METHODS)
def test_every_method_calls_a_photo_of_something_else_unfamiliar(method, run_of, tmp_path):
    (found,) = plantlit.load(run_of(method)).predict(write(chequers(), tmp_path / "a.png"))
    assert found.status == "unfamiliar"
    assert sum(found.probabilities.values()) == pytest.approx(1)


def test_an_unreadable_photo_keeps_its_row_and_gets_no_label(run_of, photos, tmp_path, capsys):
    (tmp_path / "bad.jpg").write_text("no photo")
    cli(
        "predict",
        run_of("probe"),
        photos / "rust" / "2-0.jpg",
        "bad.jpg",
        photos / "healthy" / "1-0.jpg",
        "--out",
        "a.csv",
    )
    assert [row["label"] for row in rows("a.csv")] == ["rust", "", "healthy"]
    assert rows("a.csv")[1]["status"] == "unreadable"
    assert "bad.jpg is unreadable: not a JPEG" in capsys.readouterr().err


def test_many_unfamiliar_photos_are_said_plainly(run_of, tmp_path, capsys):
    cli("predict", run_of("probe"), write(chequers(), tmp_path / "a.png"))
    assert "1 of 1 photos are unfamiliar" in capsys.readouterr().err


def test_predictions_stream(run_of, photos, monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1000")  # One core, so that little is read ahead.
    predictor = plantlit.load(run_of("probe"))
    with patch.object(Geometry, "read", autospec=True, side_effect=Geometry.read) as read:
        assert len(list(islice(predictor.stream([photos] * 100), 3))) == 3
    assert read.call_count < 100


def test_every_file_that_may_be_a_photo_has_a_row(run_of, photos, tmp_path):
    for name in ("a.avif", "b.jp2", "c.jpg"):
        write(Image.open(photos / "rust" / "2-0.jpg"), tmp_path / "new" / name)
    (tmp_path / "new" / "d").symlink_to("absent")
    (tmp_path / "new" / "notes.txt").write_text("wet")
    assert [found.label for found in plantlit.load(run_of("probe")).predict("new")] == ["rust", None, "rust", None]


def test_the_error_rate_that_is_stated_is_the_one_that_validation_supports(run_of, photos, capsys):
    said = "supports an error rate of 3% among"  # 33 held-out photos that are ok and right, and one more that is wrong.
    run = run_of("probe")
    cli("predict", run, photos / "rust")
    assert said in capsys.readouterr().err
    assert (run / "report.html").read_text(encoding="utf-8").count(said) == 2
    assert metrics(run)["ok_error"] == pytest.approx(1 / 34)


def test_the_summary_gives_shares_and_rates_and_counts_unfamiliar_photos_apart():
    crop = Crop(rates=[Rate("missing", ["hole"], ["hole", "seedling"])])
    summary = Summary(Card("", "", SingleLabel(("film", "hole", "seedling")), Features(), crop))
    for label, status, count in [
        ("hole", "ok", 2),
        ("seedling", "uncertain", 6),
        ("film", "ok", 2),
        ("hole", "unfamiliar", 5),
    ]:
        for _ in range(count):
            summary.add(Prediction("north/a.jpg", label, 1, status, {}))
    found = {row[2]: row[3:] for row in summary.rows()}
    assert found["missing"] == pytest.approx(
        [2, 8, 0.25, *stats.binomtest(2, 8).proportion_ci(method="wilson")], abs=1e-4
    )
    assert (found["hole"][:2], found["unfamiliar"][:2]) == ([2, 10], [5, 15])


@pytest.fixture
def edited(run_of, tmp_path):
    def edit(change):
        folder = shutil.copytree(run_of("small_cnn") / "model", tmp_path / "model")
        saved = json.loads((folder / "model.json").read_bytes())
        (folder / "model.json").write_text(json.dumps(saved | change))
        return folder

    return edit


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"method": "gone", "package": "plantlit-gone", "network": {"class": "Gone", "package": "plantlit-gone"}},
            "install the package plantlit-gone",
        ),
        ({"format": 99}, "upgrade plantlit"),
        ({"network": {"class": "PlantlitError", "package": None, "arguments": {}}}, "no network of the method"),
        ({"network": {"class": "os.mkdir", "package": None, "arguments": {"path": "ran"}}}, "no network of the method"),
        (
            {"method": "os", "network": {"class": "mkdir", "package": None, "arguments": {"path": "ran"}}},
            "isn't installed",
        ),
        ({"trees": ["../config"]}, "damaged"),
    ],
)
def test_a_model_that_cannot_be_opened_says_why_and_runs_nothing(edited, tmp_path, change, message):
    with pytest.raises(PlantlitError, match=message):
        plantlit.load(edited(change))
    assert not (tmp_path / "ran").exists()


def test_a_half_copied_model_is_refused(edited):
    weights = edited({}) / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(PlantlitError, match="damaged or incomplete"):
        plantlit.load(weights.parent)
