import json
import shutil
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import pytest
from PIL import Image

import plantlit
from plantlit import Geometry, PlantlitError
from tests.support import METHODS, chequers, cli, marked, metrics, process, rows, scenes, tinted, write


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


def test_no_photo_is_ok_in_a_folder_from_elsewhere_and_strays_change_nothing(run_of, capsys):
    scenes(Path("all/home"), count=5, seed=1)
    before = plantlit.load(run_of("probe")).predict("all/home")
    for number in range(3):
        write(chequers(4 + number), Path("all/home/rust", f"stray-{number}.png"))
    for number in range(12):
        write(
            tinted(marked(number % 3, [2, number])),
            Path("all/away", f"{number % 4}", f"{number}.jpg"),
        )
    shutil.copy(next(one.path for one in before if one.status == "ok"), "all/away/0/at-home.jpg")
    cli("predict", run_of("probe"), "all", "--out", "a.csv")
    found = {row["path"]: row for row in rows("a.csv")}
    assert "ok" not in {row["status"] for path, row in found.items() if "away" in path}
    assert [found[one.path]["status"] for one in before] == [one.status for one in before]
    alone = plantlit.load(run_of("probe")).predict("all/away/0/at-home.jpg")[0]
    assert (alone.status, alone.confidence) == ("ok", pytest.approx(float(found[alone.path]["confidence"]), abs=1e-3))
    assert f"plantlit label {Path('all/away').absolute()} --run" in capsys.readouterr().err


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
