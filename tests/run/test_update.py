import shutil
from pathlib import Path
from unittest.mock import patch

import pytest
from albumentations import RandomResizedCrop
from PIL import Image, ImageChops

import plantlit
from plantlit import Geometry, PlantlitError
from plantlit.data.splits import folds
from plantlit.files import write_csv
from plantlit.run.record import recorded_photos
from tests.support import CLASSES, cli, marked, metrics, rows, scene, scenes, small, tinted, write


def farm(folder, count, seed=1, classes=CLASSES):
    """Its photos are tinted, and its blight looks like the rust at home."""
    for kind, name in enumerate(classes):
        for number in range(count):
            picture = tinted(marked({0: 2, 2: 0}.get(kind, kind), [seed, kind, number]))
            write(picture, Path(folder, name, f"{number}.jpg"), quality=92)
    return folder


def sides(run):
    return {"/".join(row["path"].split("/")[-2:]): row["split"] for row in rows(Path(run, "split.csv"))}


@pytest.mark.parametrize("method", ["probe", "finetune"])
def test_a_handful_of_photos_teaches_a_new_farm(method, run_of, capsys):
    old = run_of(method)
    cli("fit", "--from", old, "--data.root", farm("new", 5), "--out", "run")
    found, now = metrics(Path("run")), sides("run")
    assert found["recipe"]["method"] == method
    assert now.items() >= sides(old).items()
    assert {side for path, side in now.items() if path not in sides(old)} == {"train"}
    home, away = found["update"]["rows"]
    assert home["before"]["accuracy"] == metrics(old)["test"]["accuracy"]
    assert (away["n"], away["after"]["accuracy"] > away["before"]["accuracy"] + 0.3) == (15, True)
    assert "New photos, by cross-validation (15)" in capsys.readouterr().out
    assert plantlit.test("run", farm("more", 4, seed=2), out="more-test").scores["accuracy"] > 0.8
    assert len(plantlit.load("run").model.card.decision.confusions[0]) == 2
    assert plantlit.test("run", out="own-test").scores["n"] == home["n"]


def test_views_of_the_new_photos_are_learnt_but_never_beside_their_own_photo_when_it_is_scored(run_of):
    for number in range(16):  # The labels are chance, so only a leak could get them right.
        write(tinted(scene([5, number])), Path("new", CLASSES[number % 3], f"{number}.jpg"))
    result, old = plantlit.fit("new", from_=run_of("probe"), xgboost=False), plantlit.load(run_of("probe"))
    assert len(plantlit.load(result).model.kernel.references) == len(old.model.kernel.references) + 16 * 5
    assert result.metrics["update"]["rows"][1]["after"]["accuracy"] < 0.7


@pytest.mark.parametrize(("task", "least"), [("single_label", 0.4), ("multilabel", 0.9), ("ordinal", 0.9)])
def test_a_view_crops_closely_only_where_a_part_of_the_photo_has_the_same_answer(task, least, photos, empty_cache):
    grades = ["--data.grades", str(list(CLASSES))] * (task == "ordinal")
    cli("fit", "--data.root", photos, "--data.task", task, *grades, *small(), "--xgboost", "false", "--out", "old")
    with patch("albumentations.RandomResizedCrop.apply", autospec=True, side_effect=RandomResizedCrop.apply) as crop:
        plantlit.fit(farm("new", 2), from_="old", xgboost=False)
    boxes = [call.kwargs["crop_coords"] for call in crop.call_args_list]
    assert (
        least - 0.03 < min((right - left) * (bottom - top) / 64**2 for left, top, right, bottom in boxes) < least + 0.15
    )


def test_no_relative_of_an_old_test_photo_is_learnt_and_only_new_photos_are_decoded(run_of, photos):
    old = run_of("probe")
    tested = [photos / row["path"] for row in rows(old / "predictions.csv")]
    farm("new", 2, seed=7)
    shutil.copy(tested[0], Path("new", tested[0].parent.name, "same.jpg"))
    Image.open(tested[1]).transpose(Image.Transpose.ROTATE_90).save(Path("new", tested[1].parent.name, "turned.png"))
    Image.open(tested[2]).resize((80, 60)).save(Path("new", "rust", "relabelled.png"))
    with patch.object(Geometry, "read", autospec=True, side_effect=Geometry.read) as read:
        run = plantlit.fit("new", from_=old, xgboost=False).folder
    assert {call.args[1].parents[1].name for call in read.call_args_list} == {"new"}
    assert [Path(row["path"]).name for row in rows(run / "skipped.csv")] == ["turned.png", "relabelled.png"]
    assert (
        sum(side == "train" for side in sides(run).values()) == sum(side == "train" for side in sides(old).values()) + 6
    )


@pytest.mark.parametrize("tie", ["frame", "group"])
def test_relatives_of_learnt_photos_keep_to_their_side_and_are_not_scored(tie):
    def table(folder, group):
        files = [file.relative_to(folder) for file in sorted(Path(folder).glob("*/*"))]
        write_csv(Path("t.csv"), ("path", "label", "leaf"), [(f.as_posix(), f.parent.name, group(f)) for f in files])
        return {"labels": "t.csv", "group_column": "leaf"} if tie == "group" else {}

    settings = table(scenes(Path("p")), lambda file: f"{file.parent}-{file.stem}")
    grouping = [f"--data.{key}={value}" for key, value in settings.items()]
    cli("fit", "--data.root", "p", *grouping, *small(), "--xgboost", "false", "--out", "old")
    farm("new", 4, seed=7)
    chosen, mates = {}, {}
    for side in ("train", "val"):
        for number, path in enumerate([Path(path) for path, own in sides("old").items() if own == side][::4][:3]):
            frame = ImageChops.offset(Image.open("p" / path), 5, 3) if tie == "frame" else scene([9, len(chosen)])
            write(frame, Path("new", again := f"{path.parent}/{side}{number}.jpg"))
            chosen[again] = side, f"{path.parent}-{path.stem}".upper()
            mates[again] = path.as_posix()
    settings = table("new", lambda file: chosen.get(file.as_posix(), ("", f"new {file}"))[1])
    result = plantlit.fit("new", from_="old", xgboost=False, **settings)
    assert sides(result.folder).items() >= sides("old").items()
    assert {path: sides(result.folder)[path] for path in chosen} == {path: side for path, (side, _) in chosen.items()}
    assert result.metrics["update"]["rows"][1]["n"] == 12
    for fold in folds(recorded_photos(result.folder), 3, 0.2, 0).values():
        side = {"/".join(photo.file.split("/")[-2:]): photo.split for photo in fold.photos}
        assert all(side[new] == side[old] for new, old in mates.items() if {new, old} <= side.keys())


def test_a_new_class_gets_test_photos_and_chosen_photos_are_scored_apart(run_of):
    farm("new", 6, classes=(*CLASSES, "smut"))
    table = [(f"{name}/{n}.jpg", name, "model" if n > 1 else "random") for name in (*CLASSES, "smut") for n in range(6)]
    write_csv(Path("t.csv"), ("path", "label", "chosen_by"), table)
    result = plantlit.fit("new", from_=run_of("probe"), labels="t.csv", out="first")
    assert result.scores["per_class"]["smut"]["n"] == 1
    assert "no fair test" in result.metrics["update"]["rows"][2]["photos"]
    assert "no fair test" in (result.folder / "report.html").read_text(encoding="utf-8")
    again = plantlit.fit(farm("third", 2, seed=3), from_="first", out="second")
    assert sides(again.folder).keys() >= sides("first").keys()
    assert (again.metrics["update"]["new"], again.scores["n"]) == (6, result.scores["n"])


def test_labels_are_corrected_in_place_and_photos_may_have_moved():
    cli("fit", "--data.root", scenes(Path("p")), *small(), "--xgboost", "false", "--out", "old")
    path = next(path for path, side in sides("old").items() if side == "train" and "rust" in path)
    write_csv(Path("t.csv"), ("path", "label"), [(path, "blight")])
    cli("fit", "--from", "old", "--data.labels", "t.csv", "--out", "fixed")
    assert sides("fixed") == sides("old")
    assert [row["label"] for row in rows("fixed/split.csv") if row["path"] == path] == ["blight"]
    shutil.move("p", "q")
    with pytest.raises(PlantlitError, match=r"45 photos of .* are gone"):
        cli("fit", "--from", "old", "--data.root", farm("new", 2), "--out", "lost")
    cli("fit", "--from", "old", "--data.root", "q", "--out", "moved")
    assert sides("moved") == sides("old")


def test_the_fits_label_map_reaches_new_labels_but_not_those_in_the_models_own_names(photos):
    swapped = ["--data.label_map", '{"blight": "rust", "rust": "smut"}']
    cli("fit", "--data.root", photos, *small(), *swapped, "--xgboost", "false", "--out", "old")
    table = [("rust/0.jpg", "rust", "model"), ("blight/0.jpg", "blight", "model")]
    write_csv(Path("t.csv"), ("path", "label", "chosen_by"), table)
    cli("fit", "--from", "old", "--data.root", farm("new", 1), "--data.labels", "t.csv", "--out", "run")
    assert [row["label"] for row in rows("run/split.csv")[-2:]] == ["rust", "rust"]


def test_an_update_resumes(run_of):
    cli("fit", "--from", run_of("probe"), "--data.root", farm("new", 3), "--out", "run")
    whole = metrics(Path("run"))
    shutil.rmtree("run/model")
    Path("run/report.html").unlink()
    cli("fit", "--resume", "run")
    assert metrics(Path("run")) == whole


def test_runs_are_compared_on_the_photos_that_none_has_learnt(run_of, photos, capsys):
    cli("fit", "--from", run_of("probe"), "--data.root", farm("new", 4), "--out", "run")
    shutil.copy(
        photos / next(path for path, side in sides(run_of("probe")).items() if side == "train"), "new/blight/x.jpg"
    )
    farm("new", 8)
    capsys.readouterr()
    cli(
        "compare",
        run_of("probe"),
        "run/model",
        "--data.root",
        "new",
        "--data.likeness_backbone",
        "null",
        "--format",
        "csv",
    )
    out, err = capsys.readouterr()
    Path("table.csv").write_text(out)
    before, after = rows("table.csv")
    assert "the same 12 of 25 photos" in err
    assert float(after["test_accuracy"]) > float(before["test_accuracy"]) + 0.3
    assert float(after["p_value"]) < 0.2
