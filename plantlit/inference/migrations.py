"""Reading what earlier releases saved. Files are never rewritten: each step lifts what was read by one format."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from plantlit.heads.kernel import Kernel

FORMAT = 2
Saved = dict[str, Any]
_IMPLIED: dict[tuple[str, str], Saved] = {
    ("adaptive_fusion", "model"): {"frozen_stages": 0},
    ("adaptive_fusion", "data"): {"image_size": 256},
    ("adaptive_fusion", "trainer"): {"max_epochs": 50},
    ("small_cnn", "model"): {"batch_norm": False, "anneal": False},
    ("small_cnn", "data"): {"batch_size": 50},
    ("small_cnn", "trainer"): {"max_epochs": 50},
    ("xeffda", "data"): {"batch_size": 32},
}


def migrated(saved: Saved) -> Saved:
    """The content of a `model.json`, in the present format."""
    for number in range(saved["format"], FORMAT):
        saved = _STEPS[number](saved)
    return saved


def migrated_tensors(tensors: dict[str, Tensor], written: int, classes: int) -> dict[str, Tensor]:
    """Those of a `weights.safetensors` that was `written` in some format."""
    if written > 1:
        return tensors
    count, width = tensors["familiarity.references"].shape  # It measured distance alone, on every column.
    kernel = Kernel(classes).having(columns=torch.arange(width), weight=torch.zeros(count, classes))
    return kernel.state_dict(prefix="familiarity.") | tensors


def migrated_config(config: Saved) -> Saved:
    """A run's `config.yaml`, with what format 1 left to a method spelt out where the method now does otherwise."""
    if "watcher" in config or "model" not in config:
        return config
    config = deepcopy(config)
    method, trainer = config["model"]["class_path"], config["trainer"]
    sections = {name: config[name].setdefault("init_args", {}) for name in ("model", "data")}
    if trainer.get("max_steps", -1) < 0:  # A number of steps took the place of the method's epochs.
        sections["trainer"] = trainer
    for name, section in sections.items():
        section |= {key: value for key, value in _IMPLIED.get((method, name), {}).items() if section.get(key) is None}
    if method == "cnn_xgboost" and sections["model"].get("backbone"):
        sections["model"].pop("widths", None)  # They were ignored, and are now refused.
    return config


def _from_1(saved: Saved) -> Saved:
    decision, name, arguments = dict(saved["decision"]), saved["network"]["class"], saved["network"]["arguments"]
    decision["ok_error"] = decision["max_error"] if decision.pop("max_error_supported") else None
    ours = saved["package"] == "plantlit" or name == "LinearNetwork"
    # Format 1 didn't name its frozen backbones. Where none is named, the network's own embedding is the same.
    frozen = {"probe": [arguments.get("backbone")], "xeffda": arguments.get("members")}.get(saved["method"]) or ()
    backbones = [{"name": backbone, "pooling": arguments["pooling"]} for backbone in frozen if ours]
    return saved | {
        "format": 2,
        "task": {"kind": "single_label"},
        "features": {"geometry": saved["geometry"], "backbones": backbones, "views": 1, "augmentation": []},
        "network": {"class": name, "package": "plantlit" if ours else None, "arguments": arguments},
        "decision": decision,
        "int8": False,
        "watcher": None,
    }


_STEPS: dict[int, Callable[[Saved], Saved]] = {1: _from_1}
