"""Copies, from files on disk to the split."""

import shutil
from collections import Counter, defaultdict
from itertools import pairwise
from unittest.mock import patch

import cv2
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from plantlit import DataModule, Photo, PlantlitError
from plantlit.data.dataset import Dataset
from plantlit.data.leaks.apart import keep_apart
from plantlit.data.leaks.groups import form_groups
from plantlit.data.leaks.neighbours import nearest_pairs
from plantlit.data.leaks.thumbnails import THUMBNAIL
from plantlit.files import write_csv
from tests.support import TINY, scene, scenes, write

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


def split_of(root, **arguments):
    return DataModule(root, **{"likeness_backbone": None, **arguments}).manifest


@pytest.mark.parametrize("way", WAYS)
def test_a_copy_stays_with_its_original_and_is_scored_once(tmp_path, way):
    root = scenes(tmp_path / "photos", count=10)
    for file in list(root.glob("healthy/*")):
        write(WAYS[way](Image.open(file)), file.with_stem(f"{file.stem}_copy"), quality=80)
    found = split_of(root)
    places = {(p.file.replace("_copy", ""), p.split, p.group) for p in found.photos}
    assert len(places) == len({group for _, _, group in places}) == 30
    assert Counter(p.split for p in found.photos if p.label == "healthy") == {"train": 12, "val": 2, "test": 2}
    assert len(found.skipped) == 4


def test_groups_are_worked_out_once_and_again_when_a_label_changes(tmp_path, empty_cache):
    root = scenes(tmp_path / "photos", count=6)
    with patch("cv2.matchTemplate", wraps=cv2.matchTemplate) as compare:
        first, asked = split_of(root), compare.call_count
        assert (split_of(root), compare.call_count) == (first, asked)
        split_of(root, label_map={"rust": "blight"})
        assert compare.call_count > asked > 0


def test_one_photo_under_two_labels_is_left_out_and_listed(tmp_path):
    root = scenes(tmp_path / "photos", count=6)
    shutil.copy(root / "rust" / "2-0.jpg", root / "blight" / "same.jpg")
    skipped = dict(split_of(root).skipped)
    assert skipped.keys() == {"rust/2-0.jpg", "blight/same.jpg"}
    assert "different labels" in skipped["blight/same.jpg"]


def test_a_training_copy_of_a_given_test_photo_goes_and_the_test_photo_stays(tmp_path):
    scenes(tmp_path / "set" / "train", count=6)
    test = scenes(tmp_path / "set" / "test", count=2, seed=1)
    write(ImageOps.mirror(Image.open(test / "rust" / "2-0.jpg")), tmp_path / "set" / "train" / "rust" / "leak.png")
    found = split_of(tmp_path / "set")
    assert found.skipped == (("train/rust/leak.png", "copy of the test photo test/rust/2-0.jpg"),)
    assert len(found.part("test")) == 6


def test_the_split_follows_the_content_not_the_names(tmp_path):
    root = scenes(tmp_path / "photos")
    before = {photo.digest: photo.split for photo in split_of(root).photos}
    for number, file in enumerate(sorted(root.rglob("*.jpg"), reverse=True)):
        file.rename(file.with_stem(f"n{number}"))
    assert {photo.digest: photo.split for photo in split_of(root).photos} == before


def test_the_random_split_keeps_copies_and_says_what_that_means(tmp_path):
    root = scenes(tmp_path / "photos", count=4)
    for number in range(10):
        shutil.copy(root / "rust" / "2-0.jpg", root / "rust" / f"copy{number}.jpg")
    found = split_of(root, split="random")
    assert len({photo.split for photo in found.photos if "copy" in photo.file}) == 3
    assert "may be inflated" in found.notes[-1]


def test_an_unreadable_photo_is_left_out_with_its_reason(tmp_path):
    root = scenes(tmp_path / "photos", count=4)
    (root / "rust" / "empty.jpg").touch()
    cut = write(scene(9), root / "rust" / "cut.jpg")
    cut.write_bytes(cut.read_bytes()[:800])
    found = split_of(root)
    assert len(found.photos) == 12
    assert [reason.split()[0] for _, reason in sorted(found.skipped)] == ["damaged", "empty"]


def grouped(embeddings, tested=()):
    digests = [f"{index:012}" for index in range(len(embeddings))]
    thumbnails = np.zeros(len(digests), THUMBNAIL)
    thumbnails["digest"], thumbnails["taken"] = digests, np.nan
    photos = Dataset(tuple(Photo(d, "x", "test" if int(d) in tested else None, digest=d) for d in digests))
    return form_groups(photos, thumbnails, [], embeddings.astype(np.float16))


def test_repeat_shots_are_grouped_by_their_embeddings():
    random = np.random.default_rng(0)
    found = grouped(random.normal(size=(50, 600)).repeat(2, 0) + 0.5 * random.normal(size=(100, 600)))
    groups = [photo.group for photo in found.photos]
    assert groups[::2] == groups[1::2]
    assert len(set(groups)) == 50


def test_a_photo_between_two_groups_of_look_alikes_moves_neither_and_nothing_leaks():
    random = np.random.default_rng(0)
    shots = random.normal(size=(50, 3000)).repeat(6, 0) + 0.3 * random.normal(size=(300, 3000))
    before, after = grouped(shots), grouped(np.vstack([shots, shots[0] + shots[6] + 0.4 * random.normal(size=3000)]))
    assert [photo.group for photo in after.photos[:300]] == [photo.group for photo in before.photos]
    other = 6 * (after.photos[300].group == after.photos[0].group)
    assert set(after.links) == {(photo.digest, after.photos[300].digest) for photo in after.photos[other : other + 6]}


def test_a_chain_of_look_alikes_stops_at_half_its_class_and_the_links_that_are_cut_are_kept():
    steps = np.random.default_rng(0).normal(size=(310, 3000))
    found = grouped(np.stack([steps[index : index + 10].sum(0) for index in range(300)]))
    groups = [photo.group for photo in found.photos]
    assert 75 < max(Counter(groups).values()) <= 150
    cut = {(a.digest, b.digest) for a, b in pairwise(found.photos) if a.group != b.group}
    assert cut
    assert cut <= set(found.links)


def test_a_given_test_photo_takes_its_own_look_alikes_from_training_and_not_their_chain():
    steps = np.random.default_rng(0).normal(size=(310, 3000))
    found = grouped(np.stack([steps[index : index + 8].sum(0) for index in range(300)]), tested=[100])
    assert [int(path) for path in keep_apart(found, "test", given=True).left_out()] == [98, 99, 101, 102]


def sides_of(found, name):
    sides = defaultdict(set)
    for photo in found.photos:
        sides[name(photo)].add(photo.split)
    return sides


def film(folder, seed, count=8, **options):
    """Frames of one scene, from a hand that drifts."""
    whole = scene(seed, (120, 90))
    for frame, (x, y) in enumerate(np.random.default_rng(seed).uniform(0, (24, 18), (count, 2))):
        write(whole.crop((x, y, x + 96, y + 72)), folder / f"{seed}_{frame}.jpg", **options)


@pytest.mark.parametrize("backbone", [None, TINY])
def test_the_frames_of_a_burst_stay_on_one_side(tmp_path, backbone):
    for seed in range(8):
        film(tmp_path / "set" / "ab"[seed % 2], seed, 20)
    sides = sides_of(split_of("set", likeness_backbone=backbone), lambda photo: photo.file.partition("_")[0])
    assert Counter(map(tuple, sides.values())) == {("train",): 4, ("val",): 2, ("test",): 2}


@pytest.mark.parametrize(("between_leaves", "groups"), [(60, 10), (0, 30)])
def test_photos_taken_within_seconds_are_one_group_unless_the_clock_has_stopped(tmp_path, between_leaves, groups):
    for number in range(30):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"2026:05:01 10:{number // 3 * between_leaves // 60:02}:0{number % 3}"
        write(scene(number), tmp_path / "set" / "ab"[number // 15] / f"{number}.jpg", exif=exif)
    assert len({photo.group for photo in split_of("set").photos}) == groups


@pytest.mark.parametrize("name", ["{label}/{n}_jpg.rf.{version:016}.jpg", "{variant}/{label}/{n}.jpg"])
def test_versions_that_are_named_after_one_photo_stay_together(tmp_path, name):
    for label, n, version in np.ndindex(2, 6, 2):
        file = name.format(label="ab"[label], n=n, version=version, variant=("color", "segmented")[version])
        write(scene([label, n, version]), tmp_path / "set" / file)
    assert len({photo.group for photo in split_of("set", class_level=-1).photos}) == 12


def test_a_given_test_set_stays_whole_and_its_relatives_are_not_learnt(tmp_path):
    scenes(tmp_path / "set" / "train", count=8)
    test = scenes(tmp_path / "set" / "test", count=2, seed=1)
    film(tmp_path / "set" / "train" / "rust", 9, 3)
    shutil.move("set/train/rust/9_0.jpg", test / "rust")
    write(Image.open(test / "rust" / "2-0.jpg").resize((64, 48)), tmp_path / "set" / "train" / "blight" / "small.jpg")
    found = split_of("set")
    assert {photo.file for photo in found.part("test")} == {f"test/{f.parent.name}/{f.name}" for f in test.glob("*/*")}
    assert found.left_out().keys() == {"train/rust/9_1.jpg", "train/rust/9_2.jpg", "train/blight/small.jpg"}
    assert "different labels" in found.left_out()["train/blight/small.jpg"]


def test_a_given_split_that_parts_every_group_is_refused(photos, tmp_path):
    files = sorted(photos.rglob("*.jpg"))
    table = [(file, file.parent.name, "test" if n % 5 == 0 else "train", n % 2) for n, file in enumerate(files)]
    write_csv(tmp_path / "labels.csv", ("path", "label", "split", "group"), table)
    with pytest.raises(PlantlitError, match=r"would flatter the model.*--data\.split random"):
        split_of(photos, labels="labels.csv")


def test_a_box_outside_its_photo_and_photos_of_any_shape_end_no_run(tmp_path):
    root = scenes(tmp_path / "set", count=4)
    for number, size in enumerate([(1, 1), (1, 900), (900, 2)]):
        write(scene(number, size), root / "rust" / f"odd{number}.png")
    table = [(file, file.parent.name) for file in root.glob("*/*")] + [("rust/2-0.jpg#50,50,500,500", "rust")]
    write_csv(tmp_path / "labels.csv", ("path", "label"), table)
    found = split_of(root, labels="labels.csv", likeness_backbone=TINY)
    assert (len(found.photos), list(found.left_out())) == (15, ["rust/2-0.jpg#50,50,500,500"])


@pytest.mark.parametrize("count", [2, 70, 700])
def test_nearest_pairs_agree_with_brute_force(count):
    points = np.random.default_rng(0).normal(size=(count, 8)).astype(np.float32)
    unit = points / np.linalg.norm(points, axis=1, keepdims=True)
    nearest = np.argsort(-unit @ unit.T, 1)[:, 1:4]
    expected = {tuple(sorted((index, int(other)))) for index, row in enumerate(nearest) for other in row}
    assert set(map(tuple, nearest_pairs(points, 3).tolist())) == expected
