import random
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from plantlit import Photo, PlantlitError
from plantlit.data.dataset import Dataset
from plantlit.data.splits import check_split, folds, split_apart, split_photos, with_test_groups

seeds = st.integers(0, 1000)


def dataset_of(pairs):
    """From each photo's label and group."""
    return Dataset(
        tuple(Photo(f"{i}.jpg", label, given_group=group, group=group) for i, (label, group) in enumerate(pairs))
    )


mixed = st.lists(st.tuples(st.sampled_from("abcd"), st.integers(0, 30).map(str)), min_size=1, max_size=90).map(
    dataset_of
)
pure = st.dictionaries(st.sampled_from("abcd"), st.lists(st.integers(1, 30), min_size=1, max_size=9), min_size=1).map(
    lambda sizes: dataset_of(
        (c, f"{c}{g}") for c, groups in sizes.items() for g, n in enumerate(groups) for _ in range(n)
    )
)


def sides(dataset, field):
    found = defaultdict(set)
    for photo in dataset.photos:
        found[getattr(photo, field)].add(photo.split)
    return found


@given(mixed, seeds)
def test_every_photo_gets_a_split_and_no_group_is_parted(dataset, seed):
    split = split_photos(dataset, 0.2, 0.2, seed)
    assert len(split.photos) == len(dataset.photos)
    assert all(len(found) == 1 and None not in found for found in sides(split, "group").values())


@given(mixed, seeds)
def test_the_listing_order_does_not_matter(dataset, seed):
    shuffled = dataset.of(random.Random(seed).sample(dataset.photos, len(dataset.photos)))
    assert set(split_photos(dataset, 0.2, 0.2, seed).photos) == set(split_photos(shuffled, 0.2, 0.2, seed).photos)


@given(pure, seeds)
def test_a_class_reaches_as_many_splits_as_it_has_groups_training_first(dataset, seed):
    for label, found in sides(split_photos(dataset, 0.2, 0.2, seed), "label").items():
        groups = {photo.group for photo in dataset.photos if photo.label == label}
        assert found == set(("train", "val", "test")[: len(groups)])


def singles(sizes):
    return dataset_of((str(c), f"{c}-{n}") for c, size in enumerate(sizes) for n in range(size))


@given(st.lists(st.integers(10, 400), min_size=2, max_size=4), seeds)
def test_a_small_class_is_split_to_within_one_photo_and_a_large_one_to_within_chance(sizes, seed):
    counts = Counter((photo.label, photo.split) for photo in split_photos(singles(sizes), 0.1, 0.3, seed).photos)
    for label, size in enumerate(sizes):
        for side, share in (("val", 0.1), ("test", 0.3)):
            assert abs(counts[str(label), side] - share * size) <= (1 if size <= 40 else 0.4 * share * size)


@settings(max_examples=30)
@given(st.integers(2, 12), st.integers(1, 3), seeds, st.randoms(use_true_random=False))
def test_adding_one_photo_in_a_hundred_moves_at_most_two_in_a_hundred_test_photos(classes, size, seed, chance):
    pairs = [(str(number // size % classes), str(number // size)) for number in range(2000)]
    added = [chance.choice([chance.choice(pairs), (chance.choice(pairs)[0], f"new{n}")]) for n in range(20)]
    before, after = (split_photos(dataset_of(found), 0.2, 0.2, seed) for found in (pairs, pairs + added))
    moved = sum(a.split == "test" != b.split for a, b in zip(before.photos, after.photos, strict=False))
    assert moved <= 0.02 * len(before.part("test"))


@settings(max_examples=10)
@given(seeds)
def test_in_large_classes_a_side_depends_on_the_group_and_the_seed_alone(seed):
    few, many = (split_photos(singles(sizes), 0.2, 0.2, seed).photos for sizes in ([600, 500], [600, 1500, 70]))
    assert {(photo.group, photo.split) for photo in few} <= {(photo.group, photo.split) for photo in many}


@given(mixed, seeds, st.randoms(use_true_random=False), st.sets(st.sampled_from(["train", "val", "test"])))
def test_no_group_or_link_joins_two_sides_and_given_test_photos_stay(dataset, seed, chance, marks):
    pool = [None] * 9 + sorted(marks)
    marked = dataset.of(replace(p, split=chance.choice(pool), digest=p.file) for p in dataset.photos)
    links = tuple((chance.choice(marked.photos).digest, chance.choice(marked.photos).digest) for _ in range(6))
    try:
        found = split_apart(replace(marked, links=links), 0.2, 0.2, seed)
    except PlantlitError:
        reject()
    assert len(found.photos) + len(found.left_out()) == len(dataset.photos)
    assert not marked.part("test") or found.part("test") == marked.part("test")
    plans = [found]
    with suppress(PlantlitError):
        plans += folds(found, 2, 0.2, seed).values()
    for plan in plans:
        side = sides(plan, "digest")
        assert all(len(side[a] | side[b]) < 2 for a, b in links)
        assert all(len(found) == 1 for found in sides(plan, "group").values())


def test_a_validation_split_that_is_cut_because_the_given_one_leaked_whole_is_kept_apart_too():
    photos, marks = dataset_of(("a", group) for group in "00311").photos, ["val", "test", None, None, None]
    marked = (replace(photo, split=mark, digest=photo.file) for photo, mark in zip(photos, marks, strict=True))
    found = split_apart(Dataset(tuple(marked), links=(("2.jpg", "3.jpg"),)), 0.2, 0.2, 0)
    assert {photo.file: photo.split for photo in found.photos} == {"1.jpg": "test", "3.jpg": "train", "4.jpg": "train"}


@given(mixed, seeds, st.randoms(use_true_random=False))
def test_a_given_split_is_kept(dataset, seed, chance):
    marked = dataset.of(replace(p, split=chance.choice(["train", "val", "test"])) for p in dataset.photos)
    whole = {photo.split for photo in marked.photos} >= {"val", "test"}
    for before, after in zip(marked.photos, split_photos(marked, 0.2, 0.2, seed).photos, strict=True):
        assert after.split == before.split or (before.split == "train" and not whole)


MANY = dataset_of((label, f"{label}{number // 2}") for label in "abc" for number in range(40))


def test_the_seed_changes_the_split():
    assert split_photos(MANY, 0.2, 0.2, 0) != split_photos(MANY, 0.2, 0.2, 1)


@given(st.integers(2, 6), seeds)
def test_folds_hold_out_each_photo_once_and_never_touch_the_test_photos(count, seed):
    dataset = split_photos(MANY, 0.2, 0.2, seed)
    plan = folds(dataset, count, 0.2, seed)
    others = sorted(photo.file for photo in dataset.photos if photo.split != "test")
    assert sorted(photo.file for fold in plan.values() for photo in fold.part("test")) == others
    for fold in plan.values():
        assert sorted(photo.file for photo in fold.photos) == others
        assert all(len(found) == 1 for found in sides(fold, "group").values())


FIELDS = dataset_of((label, field) for label in "ab" for field in ("north", "south", "east", "west") for _ in range(5))


def test_named_groups_are_the_test_split_and_the_rest_are_left_out_in_turn():
    dataset = split_photos(with_test_groups(FIELDS, ["east"]), 0.2, 0.2, 0)
    assert {photo.group for photo in dataset.part("test")} == {"east"}
    plan = folds(dataset, "group", 0.2, 0)
    assert {name: {p.group for p in fold.part("test")} for name, fold in plan.items()} == {
        name: {name} for name in ("north", "south", "west")
    }


def test_a_mistyped_test_group_gets_a_suggestion():
    with pytest.raises(PlantlitError, match="did you mean 'east'"):
        with_test_groups(FIELDS, ["easst"])


def test_a_class_too_small_to_split_is_trained_on_and_noted():
    dataset = check_split(split_photos(MANY.of([*MANY.photos, Photo("x.jpg", "rare", group="x")]), 0.2, 0.2, 0))
    assert sides(dataset, "label")["rare"] == {"train"}
    assert any("unscored" in note and "'rare'" in note for note in dataset.notes)
