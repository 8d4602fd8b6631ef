from unittest.mock import patch

import numpy as np
import onnx
import pytest
import torch

import plantlit
from plantlit import Backbone
from plantlit.features import quantised
from plantlit.features.engine import Engine, as_batch
from plantlit.features.outline import from_outline
from tests.support import TINY, marked

INT8, FLOAT = (Engine(torch.device("cpu"), bf16=False, int8=int8) for int8 in (True, False))
PHOTOS = [np.asarray(marked(kind, [kind], (64, 64))) for kind in range(12)]


def embedded(engine, backbone, photos=PHOTOS):
    return np.array([row for _, row in engine.load([backbone])(photos, lambda pixels: pixels)], np.float32)


@pytest.fixture(scope="module")
def backbone():
    torch.manual_seed(0)
    made = Backbone("test_convnext", 64, "blocks").eval()
    for name, weight in made.named_parameters():
        if name.endswith("gamma"):  # It starts too near zero for a block to matter.
            weight.data.fill_(1)
    return made


def test_int8_embeds_nearly_as_floats_do(backbone):
    found, expected = embedded(INT8, backbone), embedded(FLOAT, backbone)
    assert 0 < np.median(np.abs(found - expected).mean(0) / expected.std(0)) < 0.1


def test_a_photos_embedding_is_the_same_in_any_batch(backbone):
    alone = np.concatenate([embedded(INT8, backbone, [photo]) for photo in PHOTOS[:5]])
    np.testing.assert_array_equal(alone, embedded(INT8, backbone)[:5])


def test_no_two_products_can_overflow_the_16_bits_that_avx2_adds_them_in(backbone):
    tensors = map(onnx.numpy_helper.to_array, onnx.load_from_string(INT8.graph_of(backbone)).graph.initializer)
    largest = [int(np.abs(tensor).max()) for tensor in tensors if tensor.dtype == np.int8]
    layers = sum(isinstance(part, torch.nn.Linear) for part in backbone.modules())
    assert len(largest) == layers - 2  # Nothing reads those of the last block.
    assert 2 * 255 * max(largest) < 2**15


def test_the_graph_is_built_once(backbone):
    first = INT8.graph_of(backbone)
    with patch.object(quantised, "exported", side_effect=AssertionError("built again")):
        assert INT8.graph_of(backbone) == first


def test_it_runs_where_no_cache_can_be_written(backbone, tmp_path, monkeypatch):
    expected = embedded(INT8, backbone)
    (tmp_path / "file").touch()
    monkeypatch.setenv("PLANTLIT_CACHE", str(tmp_path / "file" / "cache"))
    np.testing.assert_array_equal(embedded(INT8, backbone), expected)


def test_a_backbone_that_8_bits_would_spoil_stays_in_floats():
    torch.manual_seed(0)
    spoilt = Backbone("test_convnext", 64).eval()
    for stage in spoilt.body.stages:  # One huge unit, which nothing reads, takes up the whole range.
        block = stage.blocks[0]
        block.gamma.data.fill_(100)
        block.mlp.fc1.bias.data[0], block.mlp.fc2.weight.data[:, 0] = 1e5, 0
    assert INT8.graph_of(spoilt) is None
    np.testing.assert_array_equal(embedded(INT8, spoilt), embedded(FLOAT, spoilt))


def test_a_backbone_of_convolutions_stays_in_floats():
    assert INT8.graph_of(Backbone(TINY, 64)) is None


def test_a_model_fitted_in_int8_predicts_alike_in_floats_as_on_a_gpu(default_run, photos):
    predictor = plantlit.load(default_run, "cpu")
    assert predictor.model.card.int8
    found = predictor.predict(photos)
    predictor.embedder = FLOAT.load(predictor.model.parts)
    expected = predictor.predict(photos)
    assert [one.label for one in found] == [one.label for one in expected]
    assert [one.confidence for one in found] == pytest.approx([one.confidence for one in expected], abs=0.03)


def default_backbone(size=192, pooling="blocks"):
    """With weights that the outline wasn't traced on."""
    made = Backbone(plantlit.DEFAULT_BACKBONE, size, pooling, pretrained=True).eval()
    for weight in made.state_dict().values():
        weight.mul_(1 + 0.1 * torch.rand(weight.shape, generator=torch.Generator().manual_seed(0)))
    return made


def test_the_default_backbone_needs_no_tracing_and_its_outline_embeds_as_it_does():
    """If it fails after a change to `Backbone`, run `python -m tests.features.trace_outline`."""
    backbone, pixels = default_backbone().to(memory_format=torch.channels_last), np.asarray(marked(1, [1], (192, 192)))
    (found,) = quantised.session(from_outline(backbone).SerializeToString()).run(None, {"pixels": pixels})
    with torch.no_grad():
        np.testing.assert_allclose(found, backbone(as_batch([pixels]))[0], atol=1e-3)
    with patch.object(quantised, "exported", side_effect=AssertionError("traced")):
        assert INT8.graph_of(backbone)


def test_the_outline_is_for_no_other_size_pooling_or_layer():
    changed = default_backbone()
    changed.body.stages[0].blocks[0].mlp.act = torch.nn.ReLU()
    for backbone in (changed, default_backbone(size=224), default_backbone(pooling="stages")):
        assert from_outline(backbone) is None
