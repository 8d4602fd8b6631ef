"""GPUs, clusters, macOS and Windows, as nearly as a Linux CPU can stand in for them."""

import json
import os
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock, patch

import pytest
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins import MixedPrecision

import plantlit
from plantlit import Backbone, PlantlitError
from plantlit.data.photos.cache import Cache
from plantlit.features.engine import Engine, has_cuda
from plantlit.features.weights import pretrained_state
from plantlit.files import write_text
from plantlit.inference import export
from plantlit.run.devices import launched
from plantlit.run.train import train
from plantlit.training.norms import SharedNorms
from plantlit_plugins.methods.finetune.module import Finetune
from tests.support import TINY, cli, metrics, process, rows, scenes, small

IMPORTS = """
import sys, threading
def note(event, arguments):
    if event == "import" and arguments[0].startswith("scipy"):
        print(threading.active_count(), file=open("threads", "a"))
sys.addaudithook(note)
"""


def test_the_tree_worker_loads_scipy_before_any_thread_waits_on_its_input(monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(IMPORTS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    plantlit.XGBoost().head.check()
    assert set(Path("threads").read_text().split()) == {"1"}


def test_an_xgboost_that_cannot_load_fails_before_training_with_its_whole_advice(photos, monkeypatch, tmp_path):
    (tmp_path / "xgboost.py").write_text('raise OSError("It could not be loaded.\\nRun `brew install libomp`.")')
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr("plantlit.run.job.sys", type("Mac", (), {"platform": "darwin"}))
    with pytest.raises(PlantlitError, match="brew install libomp"):
        cli("fit", "--data.root", photos, *small("small_cnn"), "--out", "run")
    assert not Path("run").exists()


@pytest.mark.parametrize("parameters", [{"multi_strategy": "multi_output_tree"}, {"max_depth": "deep"}])
def test_trees_that_cannot_be_grown_or_saved_are_refused_at_the_start(photos, parameters):
    callbacks = json.dumps([{"class_path": "xgboost", "init_args": {"parameters": parameters}}])
    with pytest.raises(PlantlitError, match=next(iter(parameters))):
        cli("fit", "--data.root", photos, *small(), "--trainer.callbacks", callbacks, "--out", "run")
    assert not Path("run").exists()


def test_a_gpu_that_torch_has_no_kernels_for_gives_way_to_the_cpu(photos, monkeypatch, capsys):
    ones = torch.ones

    def too_old(*shape, **options):
        if isinstance(options.get("device"), int):
            raise RuntimeError("CUDA error: no kernel image is available\nfor this device")
        return ones(*shape, **options)

    with monkeypatch.context() as patched:
        patched.setattr(torch, "ones", too_old)
        patched.setattr(torch.cuda, "is_available", lambda: True)
        patched.setattr(torch.cuda, "device_count", lambda: 1)
        has_cuda.cache_clear()
        try:
            with launched({"accelerator": "auto", "devices": "auto"}) as device:
                assert device.type == Engine.on().device.type == "cpu"
        finally:
            has_cuda.cache_clear()
    assert capsys.readouterr().err.count("no kernel image is available), so the CPU is") == 1


def test_explain_and_audit_can_be_told_their_device(run_of, photos):
    cli("explain", run_of("probe"), photos / "rust/2-0.jpg", "--trainer.accelerator", "cpu", "--out", "explained")
    assert rows("explained/index.csv")[0]["label"] == "rust"
    with pytest.raises(PlantlitError, match="tpu isn't to be had"):
        plantlit.audit(photos, accelerator="tpu")


def test_shared_norms_keep_the_network_that_is_saved():
    network, pixels = Backbone("test_efficientnet.r160_in1k", 64).eval(), torch.randint(256, (2, 3, 64, 64)).byte()
    before, names = network(pixels), list(network.state_dict())
    shared = SharedNorms().revert(SharedNorms().apply(network))
    assert any(isinstance(part, torch.nn.SyncBatchNorm) for part in shared.modules())
    assert list(shared.state_dict()) == names
    torch.testing.assert_close(shared(pixels), before)


@pytest.mark.filterwarnings("ignore")
def test_gradients_can_be_clipped_under_mixed_precision(photos):
    method, data = Finetune(TINY), plantlit.DataModule(photos, likeness_backbone=None, image_size=32)
    settings = {"accelerator": "cpu", "max_epochs": 1, "logger": False, "enable_checkpointing": False}
    Trainer(plugins=[MixedPrecision("bf16-mixed", "cpu")], gradient_clip_val=1, **settings).fit(method, datamodule=data)
    assert method.network.head.weight.abs().sum() > 0


@pytest.mark.parametrize(("device", "order"), [("cpu", torch.channels_last), ("mps", torch.contiguous_format)])
def test_only_an_apple_gpu_is_served_its_pixels_in_plain_order(device, order, photos):
    feed = plantlit.DataModule(photos, likeness_backbone=None, image_size=32).feed
    feed = replace(feed, store=feed.store.on(Engine(torch.device(device), bf16=False)))
    assert next(iter(feed.loader("train", 0)))[0].is_contiguous(memory_format=order)


def test_a_transformer_with_as_many_rows_as_channels_is_read_on_the_right_axes():
    swin, pixels = Backbone("swin_tiny_patch4_window7_224", 384).eval(), torch.zeros(1, 3, 384, 384).byte()
    own = []
    swin.body.layers[0].register_forward_hook(lambda *found: own.append(found[2]))
    with torch.no_grad():
        assert torch.equal(swin.stage_maps(pixels)[0], own[0].permute(0, 3, 1, 2))


@pytest.mark.parametrize("name", ["hrnet_w18_small", "twins_svt_small", "mvitv2_tiny", "crossvit_tiny_240"])
def test_a_backbone_whose_stages_cannot_be_read_gets_a_sentence(name, photos):
    with pytest.raises(PlantlitError, match=r"another backbone|doesn't work with these settings"):
        plantlit.fit(photos, model="finetune", backbone=name, pretrained=False, out="run")


def test_a_backbone_beside_the_network_gets_its_weights_too(photos):
    method = Finetune(TINY)
    method.teacher = Backbone(TINY, 32)
    method.build(plantlit.DataModule(photos, likeness_backbone=None, image_size=32))
    torch.testing.assert_close(method.teacher.state_dict(), Backbone(TINY, 32, pretrained=True).state_dict())


def test_a_later_upload_to_the_hub_is_not_taken_for_a_default_backbone(monkeypatch, tmp_path):
    asked, later = [], tmp_path / "models--timm--efficientnet_b0.ra_in1k"
    write_text(later / "refs/main", "later")
    write_text(later / "snapshots/later/model.safetensors", "")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", lambda name, *_, **__: asked.append(name))
    with pytest.raises(PlantlitError, match="can't be fetched"):
        pretrained_state("efficientnet_b0.ra_in1k", 1)
    assert asked == ["timm/efficientnet_b0.ra_in1k@1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a"]


@pytest.mark.parametrize(
    ("asked", "used"), [("bf16-true", "bf16-mixed"), ("16-true", "16-mixed"), ("64-true", "32-true"), (64, "32-true")]
)
def test_on_a_gpu_a_true_precision_keeps_the_weights_in_single(asked, used):
    job, data = Mock(seed=0, xgboost=False, trainer={"precision": asked}), Mock()
    data.feed.store.engine = Engine(torch.device("cuda", 0), bf16=True)
    with patch("plantlit.run.train.Trainer") as trainer:
        train(job, Mock(epochs=1), data, None)
    assert (trainer.call_args.kwargs["accelerator"], trainer.call_args.kwargs["precision"]) == ("cuda", used)


def test_a_search_starts_from_given_values_that_lie_outside_its_space(photos):
    given = ["--model.gamma", 0, "--model.learning_rate", 0.003, "--trainer.max_epochs", 1, "--xgboost", "false"]
    cli("tune", "--data.root", photos, *small("xeffda"), *given, "--trials", 1, "--out", "run")
    (top,) = metrics(Path("run"))["recipe"]["settings"]["tops"]
    assert (top["gamma"], top["learning_rate"]) == (0, 0.003)


def test_an_ensemble_can_be_made_to_train_on_after_all_its_members_have_stopped(photos):
    longer = ["--model.patience", 1, "--trainer.min_epochs", 12, "--trainer.max_epochs", 12, "--xgboost", "false"]
    cli("fit", "--data.root", photos, *small("xeffda"), *longer, "--model.learning_rate", 0.05, "--out", "run")
    assert 0 in [epoch["train_loss"] for epoch in metrics(Path("run"))["history"]]


def test_a_model_too_large_for_one_file_is_refused(run_of, monkeypatch):
    monkeypatch.setattr(export, "_MOST_BYTES", 1000)
    with pytest.raises(PlantlitError, match="one ONNX file holds 2 GB"):
        plantlit.export(run_of("probe"), "model.onnx")


def test_piped_predictions_are_utf8_whatever_the_code_page(run_of):
    scenes(Path("叶"), ["锈"], 1)
    assert (
        "叶/锈"
        in process("predict", run_of("probe"), "叶", env={"PYTHONIOENCODING": "cp1252"}, encoding="utf-8").stdout
    )


def test_a_cache_file_that_another_process_holds_open_ends_no_run(empty_cache, monkeypatch):
    def held(*_):
        raise PermissionError

    (cache := Cache("pixels")).put("key", b"value")
    monkeypatch.setattr(os, "replace", held)
    cache.put("key", b"value")
    assert cache.get("key") == b"value"
    with pytest.raises(PermissionError):
        cache.put("other", b"value")


@pytest.mark.slow
def test_one_slurm_task_uses_all_its_devices(photos):
    slurm = {"SLURM_NTASKS": 1, "SLURM_PROCID": 0, "SLURM_LOCALID": 0, "SLURM_NODEID": 0, "SLURM_JOB_NAME": "fit"}
    arguments = [*small("finetune"), "--trainer.accelerator", "cpu", "--trainer.devices", 2, "--out", "run"]
    process("fit", "--data.root", photos, *arguments, "--trainer.max_epochs", 1, env=slurm)
    assert torch.load("run/checkpoints/last.ckpt")["global_step"] == 4  # 27 photos, in two batches of 4 at a step.
