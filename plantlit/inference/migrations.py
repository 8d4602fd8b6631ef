"""Reading what earlier releases saved. Files are never rewritten: each step lifts what was read by one format."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from plantlit.heads.kernel import Kernel

FORMAT = 2
Saved = dict[str, Any]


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
