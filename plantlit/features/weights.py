"""Pretrained weights: where they come from, and how to build a network that is about to get its weights."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import timm
import torch
import torchvision
from huggingface_hub import try_to_load_from_cache
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from plantlit.errors import PlantlitError, suggest

_PAPERS = {
    "convnext_": "A ConvNet for the 2020s, arXiv:2201.03545",
    r"densenet\d": "Densely Connected Convolutional Networks, arXiv:1608.06993",
    r"efficientnet_b\d": "EfficientNet: Rethinking Model Scaling for Convolutional Neural Networks, arXiv:1905.11946",
    "legacy_xception": "Xception: Deep Learning with Depthwise Separable Convolutions, arXiv:1610.02357",
    r"resnet\d+(\.|$)": "Deep Residual Learning for Image Recognition, arXiv:1512.03385",
}
"""Of the methods' default backbones, by how their names start. timm's records have few papers."""


@dataclass(frozen=True)
class Credit:
    name: str
    source: str
    licence: str
    repository: str | None = None
    """On the Hugging Face hub."""

    @property
    def paper(self) -> str | None:
        return next((paper for family, paper in _PAPERS.items() if re.match(family, self.name)), None)


@dataclass(frozen=True)
class _Classic:
    arguments: Mapping[str, Any]
    classifier: str
    width: int
    stages: tuple[tuple[str, int], ...]


TORCHVISION = {
    "alexnet": _Classic({}, "classifier.6", 4096, (("features.2", 64), ("features.5", 192), ("features.12", 256))),
    "googlenet": _Classic(
        {"aux_logits": False, "init_weights": False, "transform_input": True},
        "fc",
        1024,
        (("conv3", 192), ("inception3b", 480), ("inception4e", 832), ("inception5b", 1024)),
    ),
}


REVISIONS = {
    "timm/convnext_tiny.fb_in22k": "342f2588bb2ea79d793d0712c9be16ec6ae0149a",
    "timm/densenet201.tv_in1k": "8d2e0f14ef7363343a1a15d6535db01e161ab3a9",
    "timm/efficientnet_b0.ra_in1k": "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
}
"""On the hub, of the methods' default backbones: a later upload then changes no split or figure."""


def check_name(name: str) -> None:
    """Only plain names pass: timm would also take an address, which a saved model must never make it open."""
    if name in TORCHVISION:
        return
    try:
        known = ":" not in name and timm.is_model(name) and timm.get_pretrained_cfg(name) is not None
    except RuntimeError:
        known = False
    if not known:
        choices = [*timm.list_models(), *timm.list_pretrained(), *TORCHVISION]
        raise PlantlitError(f"There is no backbone named {name!r}; {suggest(name, choices)}")


def weights_credit(name: str) -> Credit:
    if name in TORCHVISION:
        return Credit(name, "torchvision", "not stated")
    config: Any = timm.get_pretrained_cfg(name)
    hub = config.hf_hub_id and config.hf_hub_id.partition("@")[0]
    return Credit(name, config.origin_url or config.hf_hub_id or "timm", config.license or "not stated", hub)


@lru_cache(maxsize=4)
def pretrained_state(name: str, size: int) -> Mapping[str, Tensor]:
    check_name(name)
    try:
        with Uninitialised(), torch.random.fork_rng(devices=[]):
            if name in TORCHVISION:
                return dict(torchvision.models.get_model(name, weights="DEFAULT").state_dict())
            config: Any = timm.get_pretrained_cfg(name)
            options: dict[str, Any] = {"img_size": size} if config.fixed_input_size else {}
            if revision := REVISIONS.get(config.hf_hub_id):
                options["pretrained_cfg_overlay"] = {"hf_hub_id": f"{config.hf_hub_id}@{revision}"}
            # Weights that are at hand are used without asking the hub, so a second run needs no network.
            local = config.hf_hub_id and try_to_load_from_cache(
                config.hf_hub_id, "model.safetensors", revision=revision
            )
            if isinstance(local, str):
                options["pretrained_cfg_overlay"] = {"file": local, "custom_load": False}
            return dict(timm.create_model(name, pretrained=True, num_classes=0, **options).state_dict())
    except Exception as error:
        raise PlantlitError(
            f"The pretrained weights of {name!r} can't be fetched ({type(error).__name__}); check the connection, or "
            "choose another backbone."
        ) from error


_FILLING = ("uniform_", "normal_", "erfinv_", "mul_", "add_", "clamp_")
"""The last four are the steps of a truncated normal."""


class Uninitialised(TorchFunctionMode):
    """Skips filling parameters at random, which is most of the time to build a network. Load all weights afterwards."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        target, name = args[0] if args else kwargs.get("tensor"), getattr(func, "__name__", "")
        if isinstance(target, nn.Parameter) and name.endswith(_FILLING):
            return target
        return func(*args, **kwargs)


def fingerprint(module: nn.Module) -> str:
    """A hash of a module's layers and weights."""
    digest = hashlib.sha256(repr(module).encode())
    for name, tensor in module.state_dict().items():
        digest.update(name.encode())
        digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
