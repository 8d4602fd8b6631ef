import copy
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch

from plantlit import DataModule, Frozen, Geometry, LinearNetwork
from plantlit.data.photos.pixels import with_digests
from plantlit.features import engine
from plantlit.features.engine import Engine, as_batch
from plantlit.features.record import Features
from plantlit.features.store import EmbeddingStore
from tests.support import TINY, cli, small

CPU = Engine(torch.device("cpu"), bf16=False)
FEATURES = Features(Geometry(32), (Frozen(TINY),))


@pytest.fixture
def some(photos):
    return with_digests(DataModule(photos).listing).photos[::4]


@pytest.mark.parametrize("features", [FEATURES, Features(Geometry(32))])
def test_the_store_gives_each_photos_own_embedding_in_order(photos, some, features):
    network = LinearNetwork(2, TINY, 32).eval()
    with torch.no_grad():
        expected = network.embed(as_batch([Geometry(32).read(photos / photo.file) for photo in some]))
    for _ in ("computed", "from disk"):
        found = EmbeddingStore(photos, CPU).embed(features, some, features.parts_of(network))[:]
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=1e-4)


def test_all_that_shapes_an_embedding_is_in_its_key(photos, some):
    store, network = EmbeddingStore(photos, CPU), LinearNetwork(2, TINY, 32)
    nudged = copy.deepcopy(network)
    nudged.backbone.body.conv1[0].weight.data += 0.1
    found = [
        store.embed(FEATURES, some),
        store.embed(replace(FEATURES, geometry=Geometry(48)), some),
        store.embed(replace(FEATURES, geometry=Geometry(32, centre=0.5)), some),
        store.embed(replace(FEATURES, views=2, augmentation=[{"name": "VerticalFlip", "p": 1.0}]), some, view=1),
        store.embed(replace(FEATURES, views=2, augmentation=[{"name": "HorizontalFlip", "p": 1.0}]), some, view=1),
        store.embed(replace(FEATURES, backbones=(Frozen(TINY, "pooled"),)), some),
        EmbeddingStore(photos, replace(CPU, bf16=True)).embed(FEATURES, some),
        store.embed(FEATURES, some, [network.backbone]),
        store.embed(FEATURES, some, [nudged.backbone]),
    ]
    assert len({embeddings[:].tobytes() for embeddings in found}) == len(found)


@pytest.mark.usefixtures("empty_cache")
def test_a_fit_embeds_each_photo_once_and_a_second_fit_decodes_and_embeds_nothing(photos):
    def work():
        with (
            patch.object(Geometry, "read", autospec=True, side_effect=Geometry.read) as read,
            patch.object(engine, "as_batch", side_effect=as_batch) as embed,
        ):
            cli("fit", "--data.root", photos)
        return read.call_count, sum(len(call.args[0]) for call in embed.call_args_list)

    assert (work(), work()) == ((45, 45), (0, 0))


def test_a_cache_too_small_for_the_photos_still_gives_a_whole_run(photos, empty_cache, monkeypatch, capsys):
    monkeypatch.setenv("PLANTLIT_CACHE_GB", "0")
    cli("fit", "--data.root", photos, *small(), "--xgboost", "false")
    assert "Test accuracy: 100.0%" in capsys.readouterr().out
    assert (
        sum(file.stat().st_size for file in empty_cache.rglob("*") if file.is_file() and file.suffix != ".tally") == 0
    )


@pytest.mark.usefixtures("empty_cache")
def test_embedding_uses_what_an_overflowing_pixel_cache_still_holds(photos, monkeypatch):
    monkeypatch.setenv("PLANTLIT_CACHE_GB", "0.006")  # The pixels of about 35 of the 45 photos.
    with patch.object(Geometry, "read", autospec=True, side_effect=Geometry.read) as read:
        assert len(DataModule(photos).manifest.photos) == 45
    assert 45 < read.call_count < 70


def test_rows_that_overflow_to_a_file_are_the_same_and_leave_nothing_behind(photos, some, empty_cache, monkeypatch):
    expected, before = EmbeddingStore(photos, CPU).embed(FEATURES, some)[:], set(empty_cache.iterdir())
    monkeypatch.setattr("plantlit.features.rows._IN_MEMORY", 3000)
    found = EmbeddingStore(photos, CPU).embed(FEATURES, some)
    assert expected.nbytes > 3000
    np.testing.assert_array_equal(found[np.array([7, 0, 3])], expected[[7, 0, 3]])
    assert set(empty_cache.iterdir()) == before
