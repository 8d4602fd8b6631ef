import shutil

import pytest
from PIL import Image, ImageOps

from plantlit import PlantlitError
from tests.support import cli, metrics, rows, scene, scenes, write


def test_with_no_photos_named_it_repeats_the_runs_own_test(run_of, tmp_path):
    cli("test", run_of("probe"), "--out", "out")
    assert rows("out/predictions.csv") == rows(run_of("probe") / "predictions.csv")
    assert (tmp_path / "out" / "report.html").is_file()


def test_classes_are_matched_by_name_not_by_place(run_of, tmp_path):
    root = scenes(tmp_path / "other", ["gone", "HEALTHY", "Rust_", "mildew"], 4, seed=1)
    shutil.rmtree(root / "gone")
    cli("test", run_of("probe") / "model", "--data.root", root, "--out", "out")
    found = metrics(tmp_path / "out")
    assert found["test"]["confusion"] == [[0, 0, 0], [0, 4, 0], [0, 0, 4]]
    assert len(rows("out/skipped.csv")) == 4
    assert any("never answer 'mildew'" in note for note in found["notes"])


def test_photos_that_the_model_learnt_from_are_recognised_and_left_out(run_of, photos, tmp_path):
    for row in rows(run_of("probe") / "split.csv"):
        write(ImageOps.mirror(Image.open(photos / row["path"])).resize((120, 90)), tmp_path / "other" / row["path"])
    cli("test", run_of("probe") / "model", "--data.root", "other", "--out", "out")
    assert [row["path"] for row in rows("out/predictions.csv")] == [
        row["path"] for row in rows(run_of("probe") / "predictions.csv")
    ]
    assert len(rows("out/skipped.csv")) == 36


def test_photos_of_another_kind_are_called_unfamiliar(run_of, tmp_path, capsys):
    for number in range(4):
        write(scene(number).point(lambda value: 255 * (value > 125)), tmp_path / "other" / "rust" / f"{number}.png")
    cli("test", run_of("probe"), "--data.root", "other")
    assert "4 of 4 photos are unfamiliar" in capsys.readouterr().out


def test_photos_with_none_of_the_models_classes_are_refused(run_of, tmp_path):
    with pytest.raises(PlantlitError, match=r"--data\.label_map"):
        cli("test", run_of("probe"), "--data.root", scenes(tmp_path / "other", ["x", "y"], 1))
