import subprocess
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml

from plantlit import PlantlitError
from plantlit.files import write_csv
from plantlit.run import tune
from tests.support import TINY, cli, command, metrics, rows, small

XEFFDA = [*small("xeffda"), "--trainer.max_epochs", 2, "--xgboost", "false"]


def settings(trials):
    return [(row["search"], row["units1"], row["dropout"], row["alpha"]) for row in trials]


def test_each_member_is_searched_without_the_test_photos_and_the_winner_is_fitted(photos, tmp_path):
    members = [TINY, "resnet18.a1_in1k"]
    with patch.object(tune, "train", side_effect=tune.train) as train:
        cli("tune", "--data.root", photos, *XEFFDA, "--model.members", str(members), "--trials", 3, "--out", "run")
    assert train.call_count == 6
    assert all(
        {photo.split for photo in call.args[2].manifest.photos} == {"train", "val"} for call in train.call_args_list
    )
    trials = rows("run/trials.csv")
    assert settings(trials)[::3] == [(name, "256", "0.29", "3.11e-05") for name in members]
    tops = yaml.safe_load((tmp_path / "run" / "config.yaml").read_bytes())["model"]["init_args"]["tops"]
    for name, top in zip(members, tops, strict=True):
        best = max(
            (r for r in trials if r["search"] == name), key=lambda r: (float(r["val_accuracy"]), -float(r["val_loss"]))
        )
        assert top["dropout"] == float(best["dropout"])
        assert metrics(tmp_path / "run")["members"][name]["val"]["accuracy"] == pytest.approx(
            float(best["val_accuracy"])
        )
    assert (tmp_path / "run" / "figures" / "trials.svg").is_file()


@pytest.mark.parametrize("folds", [2, "group"])
def test_folds_after_a_search_score_no_photo_that_chose_the_settings_even_on_resuming(folds, photos, capsys):
    sides = ("train", "train", "train", "val", "test")
    table = [(file, file.parent.name, *[sides[n % 5]] * 2) for n, file in enumerate(sorted(photos.rglob("*.jpg")))]
    write_csv(Path("t.csv"), ("path", "label", "split", "group"), table)
    given = ["--data.root", photos, *["--data.labels", "t.csv"] * (folds == "group"), "--folds", folds]
    with patch("plantlit.run.stages.score_folds", side_effect=OSError("Full")), pytest.raises(OSError, match="Full"):
        cli("tune", *given, *XEFFDA, "--trials", 1, "--out", "run")
    cli("fit", "--resume", "run")
    training = sorted(row["path"] for row in rows("run/split.csv") if row["split"] == "train")
    assert sorted(row["path"] for row in rows("run/cv_predictions.csv")) == training
    found = metrics(Path("run"))["cv"]
    assert found["n"] == sum(fold["n"] for fold in found["folds"]) == len(training)
    assert (found["accuracy_std"] is None) == (folds == "group")
    assert "Note: Cross-validation scores only training photos" in capsys.readouterr().out


def failing_at(number, error):
    real, calls = tune.train, iter(range(99))

    def train(*arguments):
        if next(calls) == number:
            raise error
        real(*arguments)

    return patch.object(tune, "train", side_effect=train)


def test_a_failed_trial_is_recorded_and_the_seed_repeats_the_search(photos):
    with failing_at(1, ValueError("unlucky")):
        cli("tune", "--data.root", photos, *XEFFDA, "--trials", 3, "--out", "first")
    cli("tune", "--data.root", photos, *XEFFDA, "--trials", 3, "--out", "second")
    trials = rows("first/trials.csv")
    assert [(row["state"], row["error"]) for row in trials] == [
        ("complete", ""),
        ("fail", "ValueError: unlucky"),
        ("complete", ""),
    ]
    assert settings(trials) == settings(rows("second/trials.csv"))


def test_a_stopped_search_goes_on_but_only_with_its_own_settings(photos):
    arguments = ["tune", "--data.root", photos, *XEFFDA, "--trials", 3, "--out", "run"]
    with failing_at(2, KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        cli(*arguments)
    with pytest.raises(PlantlitError, match="other settings"):
        cli(*arguments, "--model.views", 1)
    with failing_at(1, AssertionError("a finished trial ran again")):
        cli(*arguments)
    assert [row["state"] for row in rows("run/trials.csv")] == ["complete"] * 3


def test_hopeless_trials_are_pruned(photos):
    slow = [*small("small_cnn"), "--model.steps_per_epoch", 2, "--trainer.max_epochs", 7, "--xgboost", "false"]
    cli("tune", "--data.root", photos, *slow, "--trials", 6, "--out", "run")
    assert any(row["state"] == "pruned" and int(row["epochs"]) < 7 for row in rows("run/trials.csv"))


def test_a_method_without_a_space_is_refused(photos):
    with pytest.raises(PlantlitError, match="no search space"):
        cli("tune", "--data.root", photos, *small())


@pytest.mark.slow
def test_two_workers_share_one_search(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    workers = [
        subprocess.Popen(command("tune", "--data.root", photos, *XEFFDA, "--trials", 20, "--out", "run")) for _ in "ab"
    ]
    assert [worker.wait(300) for worker in workers] == [0, 0]
    assert 20 <= len(rows("run/trials.csv")) <= 21
    assert metrics(tmp_path / "run")["test"]["n"] == 9
