import copy
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from plantlit import Backbone
from plantlit.features.depthwise import Depthwise, speed_up_depthwise
from plantlit.features.engine import has_bf16
from plantlit.features.prepacked import prepacked
from plantlit.features.weights import fingerprint


@pytest.mark.skipif(not has_bf16(torch.device("cpu")), reason="needs a CPU with bf16")
@pytest.mark.parametrize("name", ["test_convnext", "convnext_atto", "convnextv2_atto", "test_vit", "test_resnet"])
@torch.no_grad()
def test_a_prepacked_backbone_embeds_as_the_original_does_and_leaves_it_alone(name):
    torch.manual_seed(0)
    backbone, pixels = Backbone(name, 64).eval(), torch.randint(256, (3, 3, 64, 64), dtype=torch.uint8)
    for key, weight in backbone.named_parameters():
        if key.endswith(("gamma", "bias")):  # They start too near zero to show a mistake.
            weight.uniform_(-1, 1)
    expected, before = backbone(pixels), fingerprint(backbone)
    with torch.autocast("cpu", torch.bfloat16):
        found = prepacked(backbone)(pixels)
    assert (found - expected).norm() < 0.01 * expected.norm()
    assert fingerprint(backbone) == before


@torch.no_grad()
def test_a_prepacked_backbone_still_reads_its_hidden_units(monkeypatch):
    def in_floats(inputs, weight, bias, then, *_):  # Stands in for oneDNN, so that this runs on any CPU.
        found = nn.functional.linear(inputs.float(), weight.float(), bias.float())
        return (nn.functional.gelu(found) if then == "gelu" else found).bfloat16()

    stand_in = SimpleNamespace(_reorder_linear_weight=lambda weight: weight, _linear_pointwise=in_floats)
    monkeypatch.setattr("plantlit.features.prepacked._ONEDNN", stand_in)
    torch.manual_seed(0)
    backbone, pixels = Backbone("test_convnext", 64, "blocks").eval(), torch.randint(256, (2, 3, 64, 64)).byte()
    with torch.autocast("cpu", torch.bfloat16):
        found = prepacked(backbone)(pixels)
    assert (found - backbone(pixels)).norm() < 0.01 * found.norm()


@pytest.mark.parametrize("shape", [(3, 8, 14, 14), (2, 8, 2, 2), (1, 8, 9, 5), (2, 8, 1, 1)])
@pytest.mark.parametrize("bias", [True, False])
def test_a_fast_depthwise_convolution_has_the_gradients_of_a_plain_one(shape, bias):
    torch.manual_seed(0)
    plain = nn.Conv2d(8, 8, 7, padding=3, groups=8, bias=bias)
    speed_up_depthwise(fast := copy.deepcopy(plain))
    assert isinstance(fast, Depthwise)
    maps, gradient = torch.randn(shape, requires_grad=True), torch.randn(shape)
    found, expected = (torch.autograd.grad(one(maps), [maps, *one.parameters()], gradient) for one in (fast, plain))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
