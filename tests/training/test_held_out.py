import json
from dataclasses import replace

import numpy as np
import pytest

import plantlit
from plantlit import DataModule, Photo, PlantlitError
from plantlit.data.dataset import Dataset
from plantlit.files import write_csv
from plantlit.training.held_out import _folds
from plantlit_plugins.methods.probe import Probe
from tests.support import CLASSES, TINY, cli, metrics, rows, scenes, small

SMALL = {"backbone": TINY, "image_size": 64, "likeness_backbone": None, "xgboost": False}


def fitted(root, **settings):
    data, method = DataModule(root, likeness_backbone=None, image_size=64, **settings), Probe(TINY)
    data.serve(method.input)
    return method.build(data).kernel_fit


def relabelled(photos, table, choose):
    """`choose` gives each file's label and split."""
    files = sorted(file.relative_to(photos).as_posix() for file in photos.rglob("*.jpg"))
    write_csv(table, ("path", "label", "split"), [(file, *choose(at, file)) for at, file in enumerate(files)])
    return table


def test_the_model_learns_from_all_but_the_test_photos_and_all_of_those_calibrate_it(photos, run_of):
    fit = fitted(photos)
    assert (len(fit.trained.references), len(fit.final.references), len(fit.photos)) == (27, 36, 36)
    assert len(plantlit.load(run_of("probe")).model.network.head.references) == 36


def test_labels_drawn_by_chance_are_not_flattered_on_validation_or_in_the_promise(tmp_path):
    root, labels = scenes(tmp_path / "set", ["a"], 120), np.random.default_rng(0).choice(["x", "y"], 120)
    table = relabelled(root, tmp_path / "labels.csv", lambda at, _: (labels[at], ""))
    found = plantlit.fit(root, labels=table, **SMALL).metrics
    assert found["val"]["accuracy"] < 0.75
    assert found["heads"]["network"]["val"]["accuracy"] == found["val"]["accuracy"]
    assert found["ok_error"] > 0.1


def test_a_validation_split_that_is_harder_than_the_rest_calibrates_alone(photos, tmp_path):
    def choose(at, file):
        label = file.partition("/")[0]
        return (CLASSES[CLASSES.index(label) - 1], "val") if at % 7 == 0 else (label, "train")

    fit = fitted(photos, labels=relabelled(photos, tmp_path / "labels.csv", choose), test_share=0)
    assert {photo.split for photo in fit.photos} == {"val"}


def test_no_held_out_photo_has_a_relative_among_those_learnt_from():
    photos = [Photo(f"{n}", "ab"[n % 2], "train", digest=f"d{n}", group=f"g{n // 2}") for n in range(40)]
    photos[-2:] = [replace(photo, split="val") for photo in photos[-2:]]
    links = tuple((f"d{n}", f"d{n + 10}") for n in range(10))
    folds = list(_folds(Dataset(tuple(photos), links=links), 0))
    assert len(folds) == 4
    for learnt, held in folds:
        assert not {photo.group for photo in learnt} & {photo.group for photo in held}
        pairs = {frozenset((one.digest, other.digest)) for one in learnt for other in held}
        assert not pairs & set(map(frozenset, links))


@pytest.mark.parametrize("method", ["probe", "small_cnn"])
def test_a_refit_learns_the_test_photos_too_and_claims_no_score(method, photos, run_of, tmp_path, capsys):
    cli("fit", "--data.root", photos, *small(method), "--refit", "true", "--out", "run")
    assert "The scores above are the other model's" in capsys.readouterr().out
    assert rows("run/predictions.csv") == rows(run_of(method) / "predictions.csv")
    assert metrics(tmp_path / "run")["test"] == metrics(run_of(method))["test"]
    card = (tmp_path / "run" / "refitted" / "README.md").read_text(encoding="utf-8")
    assert "it has no score of its own" in card
    assert "model-index" not in card
    assert json.loads((tmp_path / "run" / "refitted" / "model.json").read_bytes())["method"] == method
    assert {found.label for found in plantlit.load("run/refitted").predict(photos / "rust")} == {"rust"}
    with pytest.raises(PlantlitError, match="learnt from every usable photo"):
        plantlit.test("run/refitted", photos)
