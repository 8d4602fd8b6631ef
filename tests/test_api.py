import json
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
import yaml
from huggingface_hub.constants import HF_HOME
from lightning.pytorch import Callback
from PIL import Image

import plantlit
from plantlit import PlantlitError
from plantlit_plugins.crops.photos import Photos
from plantlit_plugins.methods.probe import Probe
from tests.support import TINY, marked, metrics, rows, scenes, write

SMALL = {"image_size": 64, "likeness_backbone": None}


def config(run):
    saved = yaml.safe_load((run / "config.yaml").read_bytes())
    return saved["data"], saved["model"], saved["seed_everything"]


@pytest.mark.parametrize(
    "settings",
    [
        {"backbone": TINY, **SMALL},
        {"model": "probe", "model.backbone": TINY, "data": SMALL},
        {"model": Probe, "backbone": TINY, "data": Photos(**SMALL)},
        {"model": Probe(TINY), "config": {"data": {"class_path": "photos", "init_args": SMALL}}},
    ],
)
def test_fit_gives_the_commands_run(settings, photos, run_of, tmp_path):
    result = plantlit.fit(photos, out=tmp_path / "run", **settings)
    assert (result.folder, result.scores) == (tmp_path / "run", metrics(run_of("probe"))["test"])
    assert config(result.folder) == config(run_of("probe"))
    assert "Test accuracy: 100.0%" in str(result)


def test_a_result_stands_for_its_folder_and_the_trainer_takes_objects(photos, tmp_path):
    class Count(Callback):
        epochs = 0

        def on_train_epoch_end(self, *_):
            self.epochs += 1

    settings = {"model": "small_cnn", "steps_per_epoch": 2, "max_epochs": 3, "xgboost": False, **SMALL}
    result = plantlit.fit(photos, trainer={"callbacks": [count := Count()]}, **settings)
    assert count.epochs == 3
    assert plantlit.test(result).scores["confusion"] == result.scores["confusion"]
    assert plantlit.test(result, scenes(tmp_path / "other", count=2, seed=1)).scores["n"] == 6
    assert plantlit.load(result).classes == result.metrics["classes"]
    assert plantlit.fit(resume=result) == result


def test_a_fit_works_off_the_main_thread(photos):
    found = []
    thread = threading.Thread(target=lambda: found.append(plantlit.fit(photos, backbone=TINY, xgboost=False, **SMALL)))
    thread.start()
    thread.join()
    assert found[0].scores["n"] == 9


def test_audit_gives_its_findings(tmp_path):
    root = scenes(tmp_path / "set", count=10)
    (root / "rust" / "empty.jpg").touch()
    result = plantlit.audit(root, likeness_backbone=TINY)
    assert result.scores["unreadable"] == 1
    assert [finding.path for finding in result.findings] == [
        row["path"] for row in rows(result.folder / "findings.csv")
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"lables": "a.csv"}, "did you mean 'labels'"), ({"image_size": "big"}, "image_size"), ({"labels": len}, "plain")],
)
def test_a_wrong_setting_is_a_plantlit_error(photos, settings, message):
    with pytest.raises(PlantlitError, match=message):
        plantlit.fit(photos, **settings)


def test_a_photo_in_memory_gives_what_its_file_gives(run_of, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture = marked(0, [7], (110, 80))
    file = write(picture.transpose(Image.Transpose.ROTATE_90), tmp_path / "a.png", exif=exif)
    (loaded := Image.open(file)).load()
    pixels, predictor = np.asarray(picture), plantlit.load(run_of("probe"))
    forms = [
        file.read_bytes(),
        Image.open(file),
        loaded,
        picture,
        pixels,
        pixels / 255,
        torch.tensor(pixels).permute(2, 0, 1),
    ]
    (expected,) = predictor.predict(file)
    for found in (*(predictor.predict(form)[0] for form in forms), *predictor.predict(iter(forms))):
        assert found.probabilities == pytest.approx(expected.probabilities, abs=0.01)
    assert [found.path for found in predictor.predict(np.stack([pixels] * 2))] == ["<photo 0>", "<photo 1>"]
    assert loaded.size == (80, 110)


@pytest.mark.parametrize("wrong", [np.zeros((9, 9, 7)), np.zeros((9, 9, 3)) - 1, np.full((9, 9), np.nan), 7, [None]])
def test_what_is_no_photo_is_refused(run_of, wrong):
    with pytest.raises(PlantlitError, match="<photo 0>"):
        plantlit.load(run_of("probe")).predict(wrong)


def test_predictions_turn_into_a_flat_dataframe(run_of, photos):
    frame = plantlit.load(run_of("probe")).predict([b"no photo", photos / "rust"]).to_dataframe()
    assert list(frame) == ["path", "label", "confidence", "status", "p_blight", "p_healthy", "p_rust", "reason"]
    assert (frame.status[0], list(frame.label[1:])) == ("unreadable", ["rust"] * 15)
    assert frame.p_rust[1:].equals(frame.confidence[1:])


HOST = """
import ctypes, json, logging, os, random, signal, sys, warnings
import albumentations, cv2, lightning.pytorch.cli, matplotlib.figure, numpy, scipy.cluster.hierarchy, timm, torch
from PIL import Image

def state():
    Image.init()
    return [
        Image.MAX_IMAGE_PIXELS, sorted(Image.OPEN), list(warnings.filters), dict(os.environ), cv2.getNumThreads(),
        torch.get_num_threads(), torch.get_rng_state().tolist(), random.getstate(), list(numpy.random.get_state()[1]),
        logging.getLogger("lightning.pytorch").level, signal.getsignal(signal.SIGTERM),
    ]

def no_libc(name, *arguments, real=ctypes.CDLL, **options):
    library = real(name, *arguments, **options)
    library.mallopt = None
    return library

ctypes.CDLL, before = no_libc, state()
import plantlit

plantlit.load(sys.argv[1]).predict(sys.argv[2])
after_predicting = state()
plantlit.fit(sys.argv[2], model="small_cnn", steps_per_epoch=2, max_epochs=1, image_size=64, likeness_backbone=None)
changed = lambda now: [at for at, pair in enumerate(zip(before, now)) if pair[0] != pair[1]]
print(json.dumps([changed(after_predicting), changed(state())]))
"""


def test_predicting_and_fitting_change_nothing_in_the_program_that_calls(run_of, photos, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    done = subprocess.run([sys.executable, "-c", HOST, run_of("probe"), photos], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == [[], []]


def test_the_int8_engine_changes_nothing_either_and_starts_no_telemetry(default_run, photos, tmp_path, empty_cache):
    own = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    own |= {"XDG_CACHE_HOME": str(tmp_path / "user"), "HF_HOME": HF_HOME, "NO_ALBUMENTATIONS_UPDATE": "1"}
    done = subprocess.run([sys.executable, "-c", HOST, default_run, photos], capture_output=True, text=True, env=own)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == [[], []]
    assert not (tmp_path / "user" / "Microsoft").exists()  # Where the telemetry keeps its identifier.


def test_the_seed_is_passed_and_not_taken_from_the_environment(photos, run_of, monkeypatch):
    monkeypatch.setenv("PL_GLOBAL_SEED", "5")
    splits = [
        rows(plantlit.fit(photos, backbone=TINY, xgboost=False, seed_everything=seed, **SMALL).folder / "split.csv")
        for seed in (0, 5)
    ]
    assert splits[0] == rows(run_of("probe") / "split.csv") != splits[1]
