import os
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest

from plantlit import Geometry, Photo, PlantlitError
from plantlit.data.dataset import Dataset
from plantlit.data.photos.cache import Cache
from plantlit.data.photos.pixels import PixelCache, with_digests
from tests.support import scene, write

pytestmark = pytest.mark.usefixtures("empty_cache")


def entries(folder):
    return [file for file in folder.rglob("*") if file.is_file()]


def test_an_entry_belongs_to_its_recipe():
    Cache("pixels", 1).put("abc", b"one")
    assert (Cache("pixels", 1).get("abc"), Cache("pixels", 2).get("abc")) == (b"one", None)


@pytest.mark.parametrize("damage", [lambda b: b[:-3], lambda b: b"", lambda b: b"X" + b[1:], lambda b: bytes(len(b))])
def test_a_damaged_entry_is_a_miss(empty_cache, damage):
    Cache("pixels").put("abc", b"some content")
    (file,) = entries(empty_cache)
    file.write_bytes(damage(file.read_bytes()))
    assert Cache("pixels").get("abc") is None


def test_the_cache_stays_within_its_limit_and_keeps_the_newest(empty_cache, monkeypatch):
    monkeypatch.setenv("PLANTLIT_CACHE_GB", "0.0001")
    cache = Cache("pixels")
    for number in range(100):
        cache.put(f"a{number}", bytes(5000))
    assert sum(file.stat().st_size for file in entries(empty_cache)) <= 100_000
    assert (cache.get("a0"), cache.get("a99")) == (None, bytes(5000))


def test_many_small_runs_stay_within_the_limit_and_few_look_at_every_file(empty_cache, monkeypatch):
    monkeypatch.setenv("PLANTLIT_CACHE_GB", "0.0001")
    walks = []
    with patch("os.walk", wraps=os.walk) as walk:
        for number in range(60):
            (cache := Cache("pixels")).put(f"a{number}", bytes(2000))
            cache.prune()
            walks.append(walk.call_count)
    assert walks[25] == 1
    assert 60_000 < sum(file.stat().st_size for file in entries(empty_cache)) <= 70_000


def test_readers_never_see_half_of_a_write():
    values = [bytes([number]) * 200_000 for number in range(4)]

    def churn(value):
        cache = Cache("pixels")
        return [cache.put("abc", value) or cache.get("abc") for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        assert all(seen in values for results in pool.map(churn, values) for seen in results)


def hashed(root):
    return with_digests(Dataset((Photo("a.bmp", "x"),), root=root)).photos[0]


def test_a_photo_replaced_under_the_same_name_size_and_date_is_decoded_anew(tmp_path):
    file, pixels = write(scene(0), tmp_path / "a.bmp"), PixelCache(tmp_path, Geometry(32))
    before, stat = pixels[hashed(tmp_path)], file.stat()
    os.utime(write(scene(1), file), ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert (pixels[hashed(tmp_path)] == Geometry(32).read(file)).all()
    assert (pixels[hashed(tmp_path)] != before).any()


def test_a_photo_that_changes_during_a_run_is_not_cached_under_its_old_key(tmp_path, empty_cache):
    write(scene(0), tmp_path / "a.bmp")
    photo = hashed(tmp_path)
    write(scene(1), tmp_path / "a.bmp")
    with pytest.raises(PlantlitError, match="changed during the run"):
        PixelCache(tmp_path, Geometry(32))[photo]
    assert not entries(empty_cache)
