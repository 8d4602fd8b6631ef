import shutil
from collections import Counter

import pytest
from PIL import Image, ImageChops, ImageOps

from plantlit import PlantlitError
from plantlit.files import write_csv
from tests.support import TINY, chequers, cli, metrics, rows, scenes, small, write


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


@pytest.mark.parametrize("alone", [False, True])
def test_photos_that_the_model_learnt_from_are_recognised_and_left_out(run_of, photos, tmp_path, alone):
    for row in rows(run_of("probe") / "split.csv"):
        write(ImageOps.mirror(Image.open(photos / row["path"])).resize((120, 90)), tmp_path / "other" / row["path"])
    cli(
        "test",
        shutil.copytree(run_of("probe") / "model", "alone") if alone else run_of("probe"),
        "--data.root",
        "other",
        "--out",
        "out",
    )
    assert [row["path"] for row in rows("out/predictions.csv")] == [
        row["path"] for row in rows(run_of("probe") / "predictions.csv")
    ]
    assert len(rows("out/skipped.csv")) == 36


def test_photos_of_another_kind_are_called_unfamiliar(run_of, tmp_path, capsys):
    for number in range(4):
        write(chequers((3, 5, 8, 13)[number]), tmp_path / "other" / "rust" / f"{number}.png")
    cli("test", run_of("probe"), "--data.root", "other")
    assert "4 of 4 photos are unfamiliar" in capsys.readouterr().out


def test_photos_with_none_of_the_models_classes_are_refused(run_of, tmp_path):
    with pytest.raises(PlantlitError, match=r"--data\.label_map"):
        cli("test", run_of("probe"), "--data.root", scenes(tmp_path / "other", ["x", "y"], 1))


@pytest.mark.parametrize("backbone", ["null", TINY])
def test_repeat_shots_of_learnt_photos_are_left_out_and_new_photos_kept(photos, tmp_path, backbone):
    cli("fit", "--data.root", photos, *small(), "--data.likeness_backbone", backbone, "--out", "run")
    root = scenes(tmp_path / "other", count=3, seed=1)
    for row in [row for row in rows("run/split.csv") if row["split"] != "test" and row["label"] != "healthy"]:
        shifted = ImageChops.offset(Image.open(photos / row["path"]), 5, -3)
        write(shifted, root / row["label"] / f"again{row['path'][-8:].replace('/', '')}")
    cli("test", "run/model", "--data.root", root, "--out", "out")
    scored = [row["path"] for row in rows("out/predictions.csv")]
    assert len([path for path in scored if "again" not in path]) == 9
    assert len(scored) <= 9 + 2  # Of 24.


def test_photos_of_a_learnt_group_are_left_out(photos, tmp_path):
    for name, root, groups in (("a", photos, "abcde"), ("b", scenes(tmp_path / "other", count=2, seed=1), ["A", "z"])):
        files = sorted(root.rglob("*.jpg"))
        table = [(file, file.parent.name, groups[n % len(groups)]) for n, file in enumerate(files)]
        write_csv(tmp_path / f"{name}.csv", ("path", "label", "group"), table)
    cli("fit", "--data.root", photos, "--data.labels", "a.csv", "--data.test_groups", "[e]", *small(), "--out", "run")
    cli("test", "run/model", "--data.root", "other", "--data.labels", "b.csv", "--out", "out")
    assert metrics(tmp_path / "out")["test"]["per_group"].keys() == {"z"}
    assert [row["reason"][-14:] for row in rows("out/skipped.csv")] == ["its group, 'A'"] * 3


def test_the_fits_label_map_is_applied_whole_and_once(tmp_path):
    shift = ["--data.label_map", '{"1": "0", "2": "1"}']
    cli("fit", "--data.root", scenes(tmp_path / "set", "12"), *shift, *small(), "--out", "run")
    raw, renamed = (["--data.root", scenes(tmp_path / names, names, 4, seed=1)] for names in ("12", "01"))
    for number, arguments in enumerate([[], raw, raw + shift, [*renamed, "--data.label_map", '{"1": "1"}']]):
        cli("test", "run", *arguments, "--out", f"out{number}")
        found = metrics(tmp_path / f"out{number}")["test"]
        assert (found["accuracy"], found["n"]) == (1, 8 if arguments else 6)
    with pytest.raises(PlantlitError, match="could be from before it or after"):
        cli("test", "run", *renamed)


def test_a_model_alone_knows_repeat_shots_of_real_photos_by_their_embeddings(real_photos, tmp_path):
    source = real_photos("sugarcane-400")
    for name in ("Healthy", "Rust"):
        for number, file in enumerate(sorted((source / name).iterdir())[:24]):
            picture = Image.open(file)
            write(picture, tmp_path / ("set" if number < 18 else "other") / name / f"new{number}.jpg")
            if number < 18:
                closer = ImageOps.crop(picture.rotate(3), min(picture.size) // 12)
                write(closer, tmp_path / "again" / name / f"new{number}.jpg")
    cli("fit", "--data.root", "set", "--data.test_share", 0, "--xgboost", "false", "--out", "run")
    for file in tmp_path.glob("again/*/*"):
        shutil.copy(file, tmp_path / "other" / file.parent.name / f"again{file.name}")
    cli("test", shutil.copytree("run/model", "alone"), "--data.root", "other", "--out", "out")
    scored = Counter("again" in row["path"] for row in rows("out/predictions.csv"))
    assert scored[False] >= 11  # Of 12.
    assert scored[True] <= 9  # Of 36.
