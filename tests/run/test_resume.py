import errno
import json
import os
import shutil
import signal
import subprocess
from unittest.mock import patch

import pytest
import torch
import yaml
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import LambdaCallback
from safetensors.torch import load_file

import plantlit
from plantlit import DataModule, PlantlitError
from plantlit.run import folds
from plantlit.run.train import train
from plantlit.training.checkpoints import LastCheckpoint
from plantlit_plugins.methods.small_cnn.module import SmallCnn
from tests.support import METHODS, cli, command, living, metrics, scene, small, wait_for, write


def crashed(photos, method="small_cnn", *extra):
    callback = json.dumps([{"class_path": "tests.support.Crash"}])
    with pytest.raises(ZeroDivisionError):
        cli("fit", "--data.root", photos, *small(method), "--trainer.callbacks", callback, *extra, "--out", "run")


def assert_same_model(first, second):
    torch.testing.assert_close(
        *(load_file(f"{run}/model/weights.safetensors") for run in (first, second)), rtol=0, atol=0
    )


@pytest.mark.parametrize("method", [name for name in METHODS if name != "probe"])
def test_a_run_that_stops_in_an_epoch_resumes_to_the_same_weights(method, photos, run_of, tmp_path):
    crashed(photos, method)
    cli("fit", "--resume", "run")
    assert_same_model("run", run_of(method))
    assert metrics(tmp_path / "run")["history"] == metrics(run_of(method))["history"]


@pytest.mark.parametrize(("change", "epochs"), [("--data.batch_size=2", 5), ("--trainer.max_epochs=7", 7)])
def test_the_schedule_follows_a_resumed_run_to_its_new_end(change, epochs, photos):
    crashed(photos, "finetune", "--xgboost", "false")
    cli("fit", "--resume", "run", change)
    last = torch.load("run/checkpoints/last.ckpt")
    assert last["epoch"] + 1 == epochs
    assert last["optimizer_states"][0]["param_groups"][0]["lr"] < 1e-12


def test_a_run_under_a_step_limit_resumes_to_the_same_weights(photos, run_of, tmp_path):
    crashed(photos, "small_cnn", "--trainer.max_steps", 32, "--xgboost", "false")
    cli("fit", "--resume", "run")
    assert metrics(tmp_path / "run")["history"] == metrics(run_of("small_cnn"))["history"]


def test_lightnings_own_step_limit_enters_a_finished_epoch_again_on_resuming(photos):
    """Why a resumed run has a `StepLimit`. Once this fails, that can go."""
    ended = []
    for steps, checkpoint in ((2, None), (4, "last.ckpt")):
        watch = LambdaCallback(on_train_epoch_end=lambda trainer, _: ended.append(trainer.global_step))
        trainer = Trainer(accelerator="cpu", max_steps=steps, callbacks=[watch, LastCheckpoint(".")], logger=False)
        data = DataModule(photos, likeness_backbone=None, image_size=48)
        trainer.fit(SmallCnn(steps_per_epoch=2), data, ckpt_path=checkpoint)
    assert ended == [2, 2, 4]


def test_a_run_that_ran_out_of_patience_trains_no_further(photos, tmp_path):
    arguments = [*small("finetune"), "--model.patience", 1, "--trainer.max_epochs", 30, "--model.learning_rate", 0.05]
    cli("fit", "--data.root", photos, *arguments, "--out", "alone")
    with patch("plantlit.heads.boosting.grow_trees", side_effect=OSError("Full")), pytest.raises(OSError, match="Full"):
        cli("fit", "--data.root", photos, *arguments, "--out", "run")
    cli("fit", "--resume", "run")
    assert len(metrics(tmp_path / "run")["history"]) == len(metrics(tmp_path / "alone")["history"]) < 30


def test_a_run_that_reached_its_step_limit_goes_on_under_a_higher_one(photos):
    with (
        patch("plantlit.heads.boosting.grow_trees", side_effect=OSError("Full")),
        pytest.raises(OSError, match="Full"),
    ):
        cli("fit", "--data.root", photos, *small("small_cnn"), "--trainer.max_steps", 8, "--out", "run")
    cli("fit", "--resume", "run", "--trainer.max_steps", 13)
    assert torch.load("run/checkpoints/last.ckpt")["global_step"] == 13


def test_loader_workers_change_nothing_even_on_resuming(photos, run_of):
    crashed(photos, "small_cnn", "--data.num_workers", 2, "--xgboost", "false")
    cli("fit", "--resume", "run")
    assert_same_model("run", run_of("small_cnn"))


@pytest.mark.parametrize(
    "stage", ["features.engine.Engine.load", "heads.boosting.grow_trees", "run.results.write_report"]
)
def test_a_full_disk_at_any_stage_resumes_to_the_same_run(stage, photos, run_of, tmp_path):
    with patch(f"plantlit.{stage}", side_effect=OSError(errno.ENOSPC, "Full")), pytest.raises(OSError, match="Full"):
        cli("fit", "--data.root", photos, *small("small_cnn"), "--out", "run")
    with patch("plantlit.Method.loss", side_effect=AssertionError("trained again")):
        cli("fit", "--resume", "run")
    assert_same_model("run", run_of("small_cnn"))
    assert metrics(tmp_path / "run")["heads"] == metrics(run_of("small_cnn"))["heads"]
    assert (tmp_path / "run" / "report.html").is_file()


def test_a_run_that_stops_between_folds_trains_only_the_folds_that_are_left(photos, run_of, tmp_path):
    arguments = ["--data.root", photos, *small("small_cnn"), "--xgboost", "false", "--folds", 2]
    with patch.object(folds, "train") as fit:
        fit.side_effect = lambda *given: train(*given) if fit.call_count == 1 else 1 / 0
        with pytest.raises(ZeroDivisionError):
            cli("fit", *arguments, "--out", "run")
    with patch.object(SmallCnn, "loss", autospec=True, side_effect=SmallCnn.loss) as loss:
        cli("fit", "--resume", "run")
    assert loss.call_count == 4 * 8  # One fold's epochs and steps.
    assert_same_model("run", run_of("small_cnn"))
    assert metrics(tmp_path / "run")["cv"]["n"] == 36


def test_resuming_refuses_changed_photos_classes_or_settings(photos, tmp_path):
    root = shutil.copytree(photos, tmp_path / "set")
    crashed(root)
    with pytest.raises(PlantlitError, match="can't change the run's model"):
        cli("fit", "--resume", "run", "--model.depth", 3)
    with pytest.raises(PlantlitError, match=r"can't change the run's data\.image_size"):
        cli("fit", "--resume", "run", "--data.image_size", 80)
    for file, message in [
        ("rust/2-0.jpg", "changed in content"),
        ("rust/x.jpg", "were added"),
        ("new/x.jpg", "classes changed"),
    ]:
        write(scene(1), root / file)
        with pytest.raises(PlantlitError, match=message):
            cli("fit", "--resume", "run")


def test_a_run_resumes_after_its_method_has_gained_an_argument(photos, run_of, tmp_path):
    crashed(photos)
    config = tmp_path / "run" / "config.yaml"
    saved = yaml.safe_load(config.read_bytes())
    del saved["model"]["init_args"]["depth"]
    config.write_text(yaml.dump(saved))
    with pytest.raises(PlantlitError, match="can't change the run's model"):
        plantlit.fit(resume="run", trust_config=True, depth=3)
    plantlit.fit(resume="run", trust_config=True)
    assert_same_model("run", run_of("small_cnn"))


def test_new_settings_are_recorded_and_a_finished_run_takes_none(photos, tmp_path, capsys):
    crashed(photos, "finetune")
    cli("fit", "--resume", "run", "--trainer.max_epochs", 3)
    assert yaml.safe_load((tmp_path / "run" / "config.yaml").read_bytes())["trainer"]["max_epochs"] == 3
    written = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.*")}
    for change in ("--trainer.max_epochs=9", "--max_error=0.1", "--xgboost=false"):
        with pytest.raises(PlantlitError, match="has finished training"):
            cli("fit", "--resume", "run", change)
    cli("fit", "--resume", "run")
    assert "finished already" in capsys.readouterr().out
    assert {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.*")} == written


def test_fewer_epochs_than_were_done_are_refused(photos):
    with (
        patch("plantlit.heads.boosting.grow_trees", side_effect=OSError("Full")),
        pytest.raises(OSError, match="Full"),
    ):
        cli("fit", "--data.root", photos, *small("finetune"), "--out", "run")
    with pytest.raises(PlantlitError, match="trained for 5 epochs already"):
        cli("fit", "--resume", "run", "--trainer.max_epochs", 2)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("crafted", [{"extra": MakesAFolder()}, {"hyper_parameters": {"_instantiator": "os.mkdir"}}])
def test_a_checkpoint_that_would_run_code_is_refused(crafted, photos, tmp_path):
    crashed(photos)
    torch.save(torch.load("run/checkpoints/last.ckpt") | crafted, "run/checkpoints/last.ckpt")
    with pytest.raises(PlantlitError, match="could run code"):
        cli("fit", "--resume", "run")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "crafted",
    [
        {"trainer": {"callbacks": [{"class_path": "run.payload.Anything"}]}},
        {"trainer": {"logger": "run.payload.Anything"}},
        {"data": {"class_path": "photos", "init_args": {"augmentation": [{"a": {"class_path": "run.payload.Any"}}]}}},
    ],
)
def test_someone_elses_settings_cannot_run_code(crafted, run_of, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)  # As under `python -m plantlit`.
    config = shutil.copytree(run_of("probe"), tmp_path / "run") / "config.yaml"
    config.write_text(yaml.dump(yaml.safe_load(config.read_bytes()) | crafted))
    (tmp_path / "run" / "payload.py").write_text("import os; os.mkdir('ran')")
    with pytest.raises(PlantlitError, match=r"would run run\.payload"):
        cli("fit", "--resume", "run")
    assert not (tmp_path / "ran").exists()


def test_on_another_machine_a_run_resumes_and_needs_trust_only_for_its_own_classes(photos, run_of, monkeypatch):
    crashed(photos)
    shutil.copytree(run_of("probe"), "plain")
    os.remove("plain/report.html")
    monkeypatch.setenv("PLANTLIT_CACHE", "other-cache")
    cli("fit", "--resume", "plain")
    assert os.path.exists("plain/report.html")
    with pytest.raises(PlantlitError, match=r"would run tests\.support\.Crash.*--trust_config true"):
        cli("fit", "--resume", "run")
    cli("fit", "--resume", "run", "--trust_config", "true")
    assert_same_model("run", run_of("small_cnn"))


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_signal_during_an_epoch_fails_the_run_leaves_no_process_and_loses_nothing(number, photos, tmp_path):
    arguments = ["fit", "--data.root", photos, *small("small_cnn"), "--trainer.max_epochs", 32, "--xgboost", "false"]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would pass on that it ignores it.
    started = subprocess.Popen(command(*arguments, "--data.num_workers", 1, "--out", "run"), start_new_session=True)
    wait_for(lambda: (tmp_path / "run" / "checkpoints" / "last.ckpt").exists())
    started.send_signal(number)
    assert started.wait(60) != 0
    wait_for(lambda: not living(started.pid))
    assert not (tmp_path / "run" / "model").exists()
    cli("fit", "--resume", "run")
    cli(*arguments, "--out", "alone")
    assert_same_model("run", "alone")
