from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import timm
import torch
from timm.models import FeatureHooks

from plantlit import Backbone, PlantlitError
from plantlit.features.weights import pretrained_state
from tests.support import TINY

PIXELS = torch.randint(256, (2, 3, 96, 96), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def test_embeddings_are_timms_own_features():
    reference = timm.create_model(TINY, pretrained=True, num_classes=0).eval()
    mean, deviation = (torch.tensor(reference.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    inputs = (PIXELS / 255 - mean) / deviation
    stages = reference.forward_intermediates(inputs, indices=4, intermediates_only=True)
    moments = [part for maps in stages for part in (maps.mean((2, 3)), maps.std((2, 3), correction=0))]
    pooled, staged = (Backbone(TINY, 96, pooling, pretrained=True).eval() for pooling in ("pooled", "stages"))
    torch.testing.assert_close(pooled(PIXELS), reference(inputs), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(staged(PIXELS), torch.cat(moments, 1), atol=2e-3, rtol=1e-4)


@torch.no_grad()
def test_threads_can_share_a_backbone_which_with_timms_own_hooks_they_cannot():
    backbone, photos, meeting = Backbone(TINY, 96).eval(), PIXELS.split(1), Barrier(2, timeout=20)
    expected = list(map(backbone, photos))
    theirs = FeatureHooks(backbone.stage_paths[:1], backbone.body.named_modules())
    backbone.body.register_forward_hook(lambda *_: (meeting.wait(), None)[1])
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(backbone, photos))
    torch.testing.assert_close(found, expected)
    assert len(theirs.get_output(torch.device("cpu"))) == 1  # One thread's maps have replaced the other's.


FAMILIES = [
    "alexnet",
    "googlenet",
    "convnext_atto",
    "test_vit",
    "vit_tiny_patch16_224",
    "efficientnet_b0",
    "mobilenetv3_small_050",
    "densenet121",
    "legacy_xception",
    "inception_v3",
    "ghostnet_100",
]


@pytest.mark.parametrize("name", FAMILIES)
@torch.no_grad()
def test_each_family_gives_the_width_that_it_states(name):
    for pooling in ("blocks", "stages", "pooled", "both"):
        backbone = Backbone(name, 96, pooling).eval()
        assert backbone(PIXELS).shape == (2, backbone.width)


def test_freezing_stops_at_the_stage_named():
    backbone = Backbone(TINY, 96)
    backbone.freeze_stages(2)
    trained = {name.split(".")[1] for name, weight in backbone.named_parameters() if weight.requires_grad}
    assert trained == {"layer3", "layer4"}


@pytest.mark.parametrize("name", ["resnet18.nonsense", "hf-hub:someone/model", "local-dir:model"])
def test_only_timms_own_names_are_opened(name):
    with pytest.raises(PlantlitError, match="no backbone named"):
        Backbone(name, 96)


def test_missing_weights_are_an_error_not_a_random_start(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(PlantlitError, match="can't be fetched"):
        pretrained_state("test_byobnet.r160_in1k", 64)


@pytest.mark.parametrize("name", ["test_convnext", "convnext_atto", "convnextv2_atto"])
@torch.no_grad()
def test_blocks_begin_with_the_mean_of_the_first_blocks_normalised_input(name):
    backbone = Backbone(name, 96, "blocks").eval()
    stem = backbone.body.stem((PIXELS - backbone.mean) / backbone.deviation)
    mixed = backbone.body.stages[0].blocks[0].conv_dw(stem).movedim(1, 3)
    expected = torch.layer_norm(mixed, mixed.shape[3:], eps=backbone.body.stages[0].blocks[0].norm.eps).mean((1, 2))
    torch.testing.assert_close(backbone(PIXELS)[:, : expected.shape[1]], expected)
