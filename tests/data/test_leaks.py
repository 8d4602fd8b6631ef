"""Copies, from files on disk to the split."""

import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from plantlit import DataModule, Photo
from plantlit.data.groups import form_groups
from plantlit.data.manifest import Manifest
from plantlit.data.neighbours import nearest_pairs
from plantlit.data.sketches import SKETCH
from tests.support import scene, scenes, write

WAYS = {
    "re-encoded": lambda picture: picture,
    "resized": lambda picture: picture.resize((picture.width * 2, picture.height * 2)),
    "stretched": lambda picture: picture.resize((100, 100)),
    "mirrored": ImageOps.mirror,
    "upside down": ImageOps.flip,
    "right angle": lambda picture: picture.transpose(Image.Transpose.ROTATE_90),
    "any angle": lambda picture: picture.rotate(37, Image.Resampling.BICUBIC),
    "any angle, enlarged": lambda picture: picture.rotate(-23, Image.Resampling.BICUBIC, expand=True),
    "brightened": lambda picture: ImageEnhance.Brightness(picture).enhance(1.25),
}


def manifest(root, **arguments):
    return DataModule(root, likeness_backbone=None, **arguments).manifest


@pytest.mark.parametrize("way", WAYS)
def test_a_copy_stays_with_its_original_and_is_scored_once(tmp_path, way):
    root = scenes(tmp_path / "photos", count=10)
    for file in list(root.glob("healthy/*")):
        write(WAYS[way](Image.open(file)), file.with_stem(f"{file.stem}_copy"), quality=80)
    found = manifest(root)
    places = {(p.file.replace("_copy", ""), p.split, p.group) for p in found.photos}
    assert len(places) == len({group for _, _, group in places}) == 30
    assert Counter(p.split for p in found.photos if p.label == "healthy") == {"train": 12, "val": 2, "test": 2}
    assert len(found.skipped) == 4


def test_one_photo_under_two_labels_is_left_out_and_listed(tmp_path):
    root = scenes(tmp_path / "photos", count=6)
    shutil.copy(root / "rust" / "2-0.jpg", root / "blight" / "same.jpg")
    skipped = dict(manifest(root).skipped)
    assert skipped.keys() == {"rust/2-0.jpg", "blight/same.jpg"}
    assert "different labels" in skipped["blight/same.jpg"]


def test_a_training_copy_of_a_given_test_photo_goes_and_the_test_photo_stays(tmp_path):
    scenes(tmp_path / "set" / "train", count=6)
    test = scenes(tmp_path / "set" / "test", count=2, seed=1)
    write(ImageOps.mirror(Image.open(test / "rust" / "2-0.jpg")), tmp_path / "set" / "train" / "rust" / "leak.png")
    found = manifest(tmp_path / "set")
    assert found.skipped == (("train/rust/leak.png", "copy of the test photo test/rust/2-0.jpg"),)
    assert len(found.part("test")) == 6


def test_the_split_follows_the_content_not_the_names(tmp_path):
    root = scenes(tmp_path / "photos")
    before = {photo.digest: photo.split for photo in manifest(root).photos}
    for number, file in enumerate(sorted(root.rglob("*.jpg"), reverse=True)):
        file.rename(file.with_stem(f"n{number}"))
    assert {photo.digest: photo.split for photo in manifest(root).photos} == before


def test_the_random_split_keeps_copies_and_says_what_that_means(tmp_path):
    root = scenes(tmp_path / "photos", count=4)
    for number in range(10):
        shutil.copy(root / "rust" / "2-0.jpg", root / "rust" / f"copy{number}.jpg")
    found = manifest(root, split="random")
    assert len({photo.split for photo in found.photos if "copy" in photo.file}) == 3
    assert "may be inflated" in found.notes[-1]


def test_an_unreadable_photo_is_left_out_with_its_reason(tmp_path):
    root = scenes(tmp_path / "photos", count=4)
    (root / "rust" / "empty.jpg").touch()
    cut = write(scene(9), root / "rust" / "cut.jpg")
    cut.write_bytes(cut.read_bytes()[:800])
    found = manifest(root)
    assert len(found.photos) == 12
    assert [reason.split()[0] for _, reason in sorted(found.skipped)] == ["damaged", "empty"]


def groups_of(embeddings):
    digests = [f"{index:012}" for index in range(len(embeddings))]
    sketches = np.zeros(len(digests), SKETCH)
    sketches["digest"] = digests
    photos = Manifest(tuple(Photo(digest, "x", digest=digest) for digest in digests))
    return [photo.group for photo in form_groups(photos, sketches, [], embeddings.astype(np.float16)).photos]


def test_repeat_shots_are_grouped_by_their_embeddings():
    random = np.random.default_rng(0)
    groups = groups_of(random.normal(size=(50, 600)).repeat(2, 0) + 0.5 * random.normal(size=(100, 600)))
    assert groups[::2] == groups[1::2]
    assert len(set(groups)) == 50


def test_look_alikes_do_not_chain_into_one_group():
    steps = np.random.default_rng(0).normal(size=(310, 600))
    chain = np.stack([steps[index : index + 10].sum(0) for index in range(300)])
    assert 1 < max(Counter(groups_of(chain)).values()) <= 12


@pytest.mark.parametrize("count", [2, 70, 700])
def test_nearest_pairs_agree_with_brute_force(count):
    points = np.random.default_rng(0).normal(size=(count, 8)).astype(np.float32)
    unit = points / np.linalg.norm(points, axis=1, keepdims=True)
    nearest = np.argsort(-unit @ unit.T, 1)[:, 1:4]
    expected = {tuple(sorted((index, int(other)))) for index, row in enumerate(nearest) for other in row}
    assert set(map(tuple, nearest_pairs(points, 3).tolist())) == expected
