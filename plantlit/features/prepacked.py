"""A copy of a backbone that can only run forward, in bf16 on a CPU, with the work on its weights done once.

Under autocast, every call casts each weight and lays it out anew for oneDNN. The operators used here are those that
`torch.compile` emits; calling them directly needs no compiler, and no minute of compiling.
"""

import copy

import torch
from timm.layers import GELU, Mlp
from timm.models.convnext import ConvNeXtBlock
from torch import Tensor, nn

from plantlit.features.backbone import Backbone
from plantlit.features.depthwise import Depthwise

_ONEDNN = torch.ops.mkldnn


class _Linear(nn.Module):
    def __init__(self, layer: nn.Linear, gelu: bool = False, scale: Tensor | None = None) -> None:
        super().__init__()
        scale = torch.ones(1) if scale is None else scale
        self._weight = _ONEDNN._reorder_linear_weight((layer.weight * scale[:, None]).bfloat16())
        self._bias = None if layer.bias is None else (layer.bias * scale).bfloat16()
        self._then: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")

    def forward(self, inputs: Tensor) -> Tensor:
        return _ONEDNN._linear_pointwise(inputs.bfloat16(), self._weight, self._bias, *self._then)  # type: ignore[no-any-return]


@torch.no_grad()
def prepacked(module: nn.Module) -> nn.Module:
    """To be run under bf16 autocast. Only the module's backbones are changed."""
    if not any(isinstance(part, Backbone) for part in module.modules()) or not torch.backends.mkldnn.is_available():
        return module
    module = copy.deepcopy(module, {id(weight): weight for weight in module.parameters()})
    for part in [part for body in module.modules() if isinstance(body, Backbone) for part in body.modules()]:
        if type(part) is ConvNeXtBlock and _prepack_mlp(part.mlp, part.gamma):
            part.gamma = None
        elif type(part) in (nn.Conv2d, Depthwise):
            for name, weight in list(part.named_parameters()):
                setattr(part, name, nn.Parameter(weight.bfloat16(), requires_grad=False))
        else:
            _prepack_mlp(part, None)
    return module


def _prepack_mlp(mlp: nn.Module, scale: Tensor | None) -> bool:
    """Most of the arithmetic of a ConvNeXt or a transformer. `scale` is what its output is multiplied by."""
    if not (type(mlp) is Mlp and type(mlp.fc1) is type(mlp.fc2) is nn.Linear):
        return False
    gelu = type(mlp.act) is GELU or (type(mlp.act) is nn.GELU and mlp.act.approximate == "none")
    mlp.add_module("fc1", _Linear(mlp.fc1, gelu))
    mlp.add_module("fc2", _Linear(mlp.fc2, scale=scale))
    if gelu:
        mlp.act.__class__ = nn.Identity  # In place, as a backbone may have a hook on it.
    return True
