import copy
from unittest.mock import patch

import numpy as np
import pytest
import torch

from plantlit import Backbone, DataModule, Frozen, Geometry
from plantlit.embeddings.forward import Forward, as_batch
from plantlit.embeddings.store import EmbeddingStore, View
from tests.support import TINY, cli, small

CPU = torch.device("cpu")


@pytest.fixture
def some(photos):
    return DataModule(photos).hashed.photos[::4]


def test_the_store_gives_each_photos_own_embedding_in_order(photos, some):
    backbone = Backbone(TINY, 32).eval()
    with torch.no_grad():
        expected = backbone(as_batch([Geometry(32).read(photos / photo.file) for photo in some]))
    for _ in ("computed", "from disk"):
        found = EmbeddingStore(photos, CPU, False).embed([backbone], some, Geometry(32))
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=1e-4)


def test_all_that_shapes_an_embedding_is_in_its_key(photos, some):
    store, part = EmbeddingStore(photos, CPU, False), Frozen(TINY)
    flipped = [{"name": "VerticalFlip", "p": 1.0}]
    backbone = Backbone(TINY, 32)
    nudged = copy.deepcopy(backbone)
    nudged.body.conv1[0].weight.data += 0.1
    found = [
        store.frozen(part, some, Geometry(32)),
        store.frozen(part, some, Geometry(48)),
        store.frozen(part, some, Geometry(32, centre=0.5)),
        store.frozen(part, some, Geometry(32), View(1, flipped)),
        store.frozen(Frozen(TINY, "pooled"), some, Geometry(32)),
        EmbeddingStore(photos, CPU, True).frozen(part, some, Geometry(32)),
        store.embed([backbone], some, Geometry(32)),
        store.embed([nudged], some, Geometry(32)),
    ]
    assert len({embeddings.tobytes() for embeddings in found}) == len(found)


@pytest.mark.usefixtures("empty_cache")
def test_a_fit_embeds_each_photo_once_and_a_second_fit_decodes_and_embeds_nothing(photos):
    def work():
        with (
            patch.object(Geometry, "read", autospec=True, side_effect=Geometry.read) as read,
            patch.object(Forward, "_embed", autospec=True, side_effect=Forward._embed) as embed,
        ):
            cli("fit", "--data.root", photos, "--model.backbone", TINY, "--data.likeness_backbone", TINY)
        return read.call_count, sum(pixels is not None for call in embed.call_args_list for _, pixels in call.args[1])

    assert (work(), work()) == ((45, 45), (0, 0))


def test_a_cache_too_small_for_the_photos_still_gives_a_whole_run(photos, empty_cache, monkeypatch, capsys):
    monkeypatch.setenv("PLANTLIT_CACHE_GB", "0")
    cli("fit", "--data.root", photos, *small(), "--xgboost", "false")
    assert "Test accuracy: 100.0%" in capsys.readouterr().out
    assert sum(file.stat().st_size for file in empty_cache.rglob("*") if file.is_file()) == 0


@pytest.mark.usefixtures("empty_cache")
def test_embedding_uses_what_an_overflowing_pixel_cache_still_holds(photos, monkeypatch):
    monkeypatch.setenv("PLANTLIT_CACHE_GB", "0.008")  # The pixels of about 35 of the 45 photos.
    with patch.object(Geometry, "read", autospec=True, side_effect=Geometry.read) as read:
        assert len(DataModule(photos, likeness_backbone=TINY).manifest.photos) == 45
    assert 45 < read.call_count < 70
