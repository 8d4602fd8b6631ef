"""The default backbone's graph comes with the package, without its weights: tracing it takes a tenth of a first fit."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from torch import Tensor

from plantlit.features.backbone import Backbone

if TYPE_CHECKING:
    from onnx import ModelProto

OUTLINE = Path(__file__).with_name("outline.onnx")
"""Its doc string is its backbone's `structure`. That of each empty tensor names one of the `layouts`."""
_SETTINGS = ("stride", "padding", "dilation", "eps", "approximate")


def structure(backbone: Backbone) -> str:
    """Unlike its `repr`, this is the same under every version of torch."""
    layers = [[type(part).__name__, *(getattr(part, name, None) for name in _SETTINGS)] for part in backbone.modules()]
    shapes = {name: list(weight.shape) for name, weight in backbone.state_dict().items()}
    return hashlib.sha256(repr((layers, shapes, backbone.pooling, backbone.size)).encode()).hexdigest()


def layouts(backbone: Backbone) -> dict[str, Tensor]:
    state = backbone.state_dict()
    return state | {f"{name}.T": weight.T for name, weight in state.items() if weight.ndim == 2}


def from_outline(backbone: Backbone) -> "ModelProto | None":
    """What tracing would give. None for a backbone of any other structure."""
    import onnx

    model, weights = onnx.load(OUTLINE), layouts(backbone)
    if model.doc_string != structure(backbone):
        return None
    for tensor in model.graph.initializer:
        if tensor.doc_string:
            tensor.raw_data = weights[tensor.doc_string].numpy().tobytes()
    return model
