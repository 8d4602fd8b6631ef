"""Views of one leaf that are too unalike to be told by their looks, and follow each other by name."""

import hashlib
import uuid
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from plantlit import Photo
from plantlit.data.dataset import Dataset
from plantlit.data.leaks.groups import form_groups
from plantlit.data.leaks.learnt import Learnt
from plantlit.data.leaks.thumbnails import THUMBNAIL
from plantlit.data.splits import split_apart
from plantlit.features.store import EmbeddingStore
from tests.support import TINY, cli, metrics, rows, scene, small, write

LEAVES, VIEWS = 60, 4
SHOTS = np.arange(LEAVES * VIEWS)
DIGESTS = [hashlib.sha256(str(shot).encode()).hexdigest() for shot in SHOTS]
LEAF = dict(zip(DIGESTS, SHOTS // VIEWS, strict=True))
SHUFFLED = np.random.default_rng(1).permutation(SHOTS)


def looks(views=VIEWS):
    """Views of one leaf have a cosine of about 0.3."""
    random = np.random.default_rng(0)
    return random.normal(size=(len(SHOTS), 1200))[SHOTS // views] + 1.5 * random.normal(size=(len(SHOTS), 1200))


def shot(name="x/IMG_{}.JPG".format, **fields):
    return [Photo(name(n), "x", digest=DIGESTS[n], **{key: of(n) for key, of in fields.items()}) for n in SHOTS]


def arrays(photos, embeddings):
    """Thumbnails and embeddings, in the order of digests."""
    digests = sorted(photo.digest for photo in photos)
    thumbnails = np.zeros(len(digests), THUMBNAIL)
    thumbnails["digest"], thumbnails["taken"] = digests, np.nan
    return thumbnails, embeddings[[DIGESTS.index(digest) for digest in digests]].astype(np.float16)


def grouped(photos, embeddings=None):
    thumbnails, points = arrays(photos, looks() if embeddings is None else embeddings)
    return form_groups(Dataset(tuple(photos)), thumbnails, [], points)


def leaves(photos):
    return {LEAF[photo.digest] for photo in photos}


@pytest.mark.parametrize(
    "name",
    [
        "x/IMG_{}.JPG".format,
        "x/rust ({}).jpeg".format,
        lambda n: f"x/20260501_10{n // 10:02}{n % 10 * 6:02}.jpg",
        lambda n: f"x/{uuid.uuid5(uuid.NAMESPACE_OID, str(n))}___RS_Erly.B {n}.JPG",
        lambda n: f"x/card {n // 40}/DSC_{n % 40}.JPG",
    ],
)
def test_the_views_of_a_leaf_are_one_group(name):
    found = grouped(shot(name))
    assert len({(photo.group, LEAF[photo.digest]) for photo in found.photos}) == LEAVES
    assert len({photo.group for photo in found.photos}) == LEAVES
    assert "follow each other by name" in found.notes[0]


@pytest.mark.parametrize("case", ["names in no order", "one view of each leaf", "a light that drifts", "repeat shots"])
def test_names_count_for_nothing_unless_they_show_views_that_looks_miss(case):
    random = np.random.default_rng(2)
    embeddings = {
        "names in no order": looks()[SHUFFLED],
        "one view of each leaf": looks(1),
        "a light that drifts": looks(1) + random.normal(size=(len(SHOTS), 1200))[SHOTS // 30],
        "repeat shots": looks() + 3 * random.normal(size=(LEAVES, 1200))[SHOTS // VIEWS],
    }[case]
    found, renamed = grouped(shot(), embeddings), grouped(shot(lambda n: f"x/{DIGESTS[n]}.jpg"), embeddings)
    assert [photo.group for photo in found.photos] == [photo.group for photo in renamed.photos]
    assert not found.notes


@pytest.mark.parametrize("size", [2, 4, 6, 8, 12, 20])
def test_small_classes_are_no_series_for_having_all_their_photos_close_by(size):
    found = grouped([replace(photo, label=f"c{n // size}") for n, photo in enumerate(shot())], looks(1))
    assert not found.notes


def test_photos_with_a_given_group_are_in_no_series():
    found = grouped(shot(given_group=lambda n: f"plant {n}" if n < 40 else None))
    assert Counter(Counter(photo.group for photo in found.photos).values()) == {1: 40, VIEWS: LEAVES - 10}


def test_later_photos_change_no_earlier_group():
    before, after = grouped(shot()[:200]), grouped(shot())
    assert [photo.group for photo in before.photos] == [photo.group for photo in after.photos[:200]]


def test_look_alikes_in_other_series_make_no_chain_and_are_still_kept_apart():
    embeddings, random = looks(), np.random.default_rng(3)
    pairs = [(n + 1, n + 14) for n in range(0, 220, 3 * VIEWS)]  # From every third leaf to the next such.
    for pair in pairs:
        embeddings[list(pair)] += 4 * random.normal(size=1200)
    found = grouped(shot(), embeddings)
    assert max(Counter(photo.group for photo in found.photos).values()) <= 4 * VIEWS
    for seed in range(5):
        sides = {DIGESTS.index(p.digest): p.split for p in split_apart(found, 0.2, 0.2, seed).photos}
        assert all(sides[a] == sides[b] for a, b in pairs if a in sides and b in sides)


def test_a_given_split_that_cuts_through_series_loses_their_training_photos():
    def side(n):
        return "test" if SHUFFLED[n] < 36 else "train"

    found = split_apart(grouped(shot(lambda n: f"{side(n)}/x/IMG_{n}.JPG", split=side)), 0.2, 0.2, 0)
    tested = leaves(found.part("test"))
    assert len(found.part("test")) == 36
    assert leaves(photo for photo in found.photos if photo.split != "test") == set(range(LEAVES)) - tested


def test_a_given_split_whose_sides_are_numbered_apart_loses_nothing():
    photos = shot(lambda n: f"{n // 120}/x/{n % 120}.jpg", split=lambda n: ("train", "test")[n // 120])
    found = split_apart(grouped(photos), 0.2, 0.2, 0)
    assert not found.skipped
    assert len({photo.group for photo in found.photos}) == LEAVES


@pytest.mark.parametrize("by_leaf", [False, True])
def test_a_model_knows_other_views_of_its_leaves_among_new_photos(by_leaf):
    held = SHUFFLED[SHOTS // VIEWS * VIEWS if by_leaf else SHOTS] < 120
    old, new = ([photo for photo, own in zip(shot(), held, strict=True) if own == side] for side in (False, True))
    thumbnails, points = arrays(old, looks())
    learnt = replace(Learnt.of(thumbnails, old, ["x"], "any", points), thumbnails=None)
    new = new + old[:20]
    thumbnails, points = arrays(new, looks())
    thumbnails["grey"] = np.random.default_rng(0).integers(256, size=thumbnails["grey"].shape)
    found = learnt.relatives(new, thumbnails, ["x"], points)
    assert found.keys() == {photo.digest for photo in new if LEAF[photo.digest] in leaves(old)}


def number(path):
    return int(path[-7:-4])


def leaves_in(table, *splits):
    return {number(row["path"]) // VIEWS for row in rows(table) if row.get("split") in (None, *splits)}


@pytest.fixture
def looks_by_number(monkeypatch):
    def embed(store, features, photos, **_):
        return looks()[[number(photo.file) for photo in photos]].astype(np.float16)

    monkeypatch.setattr(EmbeddingStore, "embed_lookalikes", embed)


@pytest.mark.usefixtures("looks_by_number")
def test_a_few_views_that_are_added_to_the_runs_own_folder_join_their_leaves(tmp_path):
    def add(shots):
        for n in shots:
            write(scene(n), tmp_path / "set" / "ab"[n // 60] / f"IMG_{n:03}.jpg")

    late = range(1, 120, 3 * VIEWS)[:8]  # Too few to show series by themselves.
    add(set(range(120)) - set(late))
    cli("fit", "--data.root", "set", *small(), "--data.likeness_backbone", TINY, "--xgboost", "false", "--out", "run")
    add(late)
    cli("fit", "--from", "run", "--data.root", "set", "--out", "update")
    assert {n // VIEWS for n in late} - leaves_in("run/split.csv", "train")
    for side in ("train", "val", "test"):
        assert leaves_in("update/split.csv", side) == leaves_in("run/split.csv", side)


@pytest.mark.usefixtures("looks_by_number")
def test_no_command_puts_views_of_one_leaf_on_both_sides(tmp_path):
    for n in SHOTS:
        folder = "later" if n % VIEWS == 1 else "first"
        write(scene(n), tmp_path / folder / "ab"[n // 120] / f"IMG_{n:03}.jpg")
    cli("fit", "--data.root", "first", *small(), "--data.likeness_backbone", TINY, "--out", "run")
    learnt, tested = leaves_in("run/split.csv", "train", "val"), leaves_in("run/predictions.csv")
    assert learnt.isdisjoint(tested)
    assert any("follow each other by name" in note for note in metrics(tmp_path / "run")["notes"])
    cli("test", "run", "--data.root", "later", "--out", "out")
    assert leaves_in("out/skipped.csv") >= learnt
    for n in range(200, 240):  # New pictures in another class, so that none is left out.
        write(scene([1, n]), tmp_path / "other" / "a" / f"DSC_{n}.jpg")
    cli("test", "run", "--data.root", "other", "--out", "other-test")
    assert [metrics(tmp_path / "other-test")["test"][key] for key in ("n", "groups")] == [40, 40 // VIEWS]
    cli("fit", "--from", "run", "--data.root", "later", "--xgboost", "false", "--out", "update")
    assert leaves_in("update/split.csv", "train", "val") == learnt
    assert len(rows("update/split.csv")) > len(rows("run/split.csv")) + 0.9 * len(learnt)
