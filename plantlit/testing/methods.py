"""Checks of a method. Each takes a new method, a small data module, and a folder to write in."""

import socket
import warnings
from pathlib import Path
from unittest.mock import patch

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from plantlit.data.photos.pixels import PixelCache
from plantlit.errors import PlantlitError, some
from plantlit.evaluation.calibration import Caution
from plantlit.features.engine import as_batch
from plantlit.inference.saved import load_model
from plantlit.run.model import calibrated, save
from plantlit.testing.require import require, require_pickles
from plantlit.training.datamodule import DataModule
from plantlit.training.method import Method


def check_search_names_arguments(method: Method, data: DataModule, folder: Path) -> None:
    named = {name for search in method.searches() for name in (*search.space, *search.fixed)}
    unknown = sorted(named - method.arguments.keys())
    require(not unknown, f"The search space names {some(unknown)}; make each an argument of the constructor.")


def check_method_pickles(method: Method, data: DataModule, folder: Path) -> None:
    data.serve(method.input)
    require_pickles(method.build(data))


def check_every_weight_gets_a_gradient(method: Method, data: DataModule, folder: Path) -> None:
    idle = set[str]()

    class Watch(Callback):
        def on_after_backward(self, trainer: Trainer, module: LightningModule) -> None:
            idle.update(name for name, p in module.named_parameters() if p.requires_grad and p.grad is None)

    _fit(method, data, folder, Watch())
    require(
        not idle,
        f"The loss doesn't reach {some(sorted(idle))}, which stops a run on several devices. Use these weights, or "
        "freeze them: `Backbone.freeze_stages(0)` freezes what a backbone's output never uses.",
    )


def check_prediction_is_deterministic(method: Method, data: DataModule, folder: Path) -> None:
    pixels = _fit(method, data, folder)
    require(
        _close(method.network(pixels), method.network(pixels)),
        "The same photos got other scores the second time. Use chance only while `self.training` is true.",
    )


def check_prediction_ignores_its_batch(method: Method, data: DataModule, folder: Path) -> None:
    pixels = _fit(method, data, folder)
    require(
        _close(method.network(pixels), torch.cat([method.network(one) for one in pixels.split(1)])),
        "A photo's scores depend on the others in its batch. Take no mean or softmax over dimension 0 in evaluation.",
    )


def check_model_reloads_offline(method: Method, data: DataModule, folder: Path) -> None:
    pixels = _fit(method, data, folder)
    with patch.object(socket, "getaddrinfo", side_effect=OSError("offline")) as looked_up:
        try:
            save(method, data, folder / "model")
            reloaded = load_model(folder / "model", type(method.network)).network
        except (PlantlitError, TypeError) as error:
            require(looked_up.called, f"The model doesn't reload ({error}). Give the network plain JSON arguments.")
    require(
        not looked_up.called,
        "Opening the model reached for the network. Build pretrained parts with `plantlit.Backbone`, which downloads "
        "only for a fit.",
    )
    require(
        _close(calibrated(method, data, Caution())[0].network(pixels), reloaded(pixels)),
        "The reloaded model gives other scores. Keep all that the network learns or draws in parameters and buffers.",
    )


def _fit(method: Method, data: DataModule, folder: Path, *callbacks: Callback) -> Tensor:
    """Train for two steps, and return a few photos' pixels."""
    with warnings.catch_warnings(action="ignore"):
        Trainer(
            accelerator="cpu",
            max_epochs=1,
            limit_train_batches=2,
            num_sanity_val_steps=0,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            default_root_dir=folder,
            callbacks=list(callbacks),
        ).fit(method, datamodule=data)
    method.eval()
    pixels = PixelCache(data.root, data.input.geometry)
    return as_batch([pixels[photo] for photo in data.manifest.part("val")[:4]])


def _close(first: Tensor, second: Tensor) -> bool:
    return bool((first - second).abs().max() <= 1e-3 * first.abs().max() + 1e-6)


METHOD_CHECKS = (
    check_search_names_arguments,
    check_method_pickles,
    check_every_weight_gets_a_gradient,
    check_prediction_is_deterministic,
    check_prediction_ignores_its_batch,
    check_model_reloads_offline,
)
