"""Seeded splits in whole groups. A group's side follows from its name and the seed, so it outlasts new photos."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from plantlit.data.classes import class_key
from plantlit.data.dataset import SPLITS, Dataset, Photo, Split, classes_of
from plantlit.data.leaks.apart import count_copies_once, keep_apart
from plantlit.errors import PlantlitError, some, suggest

_SCORED: tuple[Split, ...] = ("test", "val")
_EXACT_UP_TO = 40
_LEEWAY = 0.4


def sides(photos: Sequence[Photo], val: float, test: float, seed: int) -> dict[str, Split]:
    """Each group draws a lot from 0 to 1: the lowest are tested, and the next validated.

    In a small class chance could leave a side empty, so there the lines between the sides move as far as they must.
    That keeps the order of the lots, so a new photo moves only a neighbour of a line.
    """
    held = _held(photos)
    lots = {group: lot(seed, group) for group in held}
    of_class = defaultdict(list)
    for group, counts in held.items():
        for label in counts:
            of_class[label].append(group)
    placed: dict[str, Split] = {}
    shares: list[tuple[Split, float, float]] = [("test", test, test), ("val", val, test + val)]
    # Classes in few groups go while there is still a choice.
    for label in sorted(of_class, key=lambda label: (len(of_class[label]), label)):
        sizes = {group: held[group][label] for group in of_class[label]}
        total, have = sum(sizes.values()), Counter[Split]()
        for group in sizes.keys() & placed.keys():
            have[placed[group]] += sizes[group]
        # A group that holds much of its class is learnt from, while there are others.
        free = sorted(sizes.keys() - placed.keys(), key=lambda group: (sizes[group] > total / 3, lots[group]))
        for side, share, line in (entry for entry in shares if entry[1] > 0):
            spare = len(free) - ("train" not in have) - (side == "test" and val > 0 and "val" not in have)
            reached = list(accumulate((sizes[group] for group in free[: max(0, spare)]), initial=have[side]))
            leeway = _LEEWAY * share * max(0, total - _EXACT_UP_TO)
            drawn = sum(lots[group] < line for group in free)
            count = min(
                range(len(reached)),
                key=lambda n: (not reached[n], round(max(leeway, abs(reached[n] - share * total)), 6), abs(n - drawn)),
            )
            placed |= dict.fromkeys(free[:count], side)
            free = free[count:]
        placed |= dict.fromkeys(free, "train")
    for groups in of_class.values():  # The groups that a class shares with others may all have been held out.
        if all(placed[group] != "train" for group in groups):
            placed[max(groups, key=lots.__getitem__)] = "train"
    return placed


def deal(photos: Sequence[Photo], parts: int, seed: int) -> dict[str, int]:
    """Give each group one of some equal parts, for cross-validation: the one that most lacks its classes."""
    held, have, dealt = _held(photos), [Counter[str]() for _ in range(parts)], {}
    totals = Counter(name for photo in photos for name in photo.strata)
    for group in sorted(held, key=lambda group: (-held[group].total(), lot(seed, group))):
        crowding = [sum(n * has[label] / totals[label] for label, n in held[group].items()) for has in have]
        dealt[group] = part = min(range(parts), key=lambda part: (crowding[part], have[part].total()))
        have[part].update(held[group])
    return dealt


def _held(photos: Sequence[Photo]) -> Mapping[str, Counter[str]]:
    """Each group's count of each class, without copies."""
    held: dict[str, Counter[str]] = defaultdict(Counter)
    for photo in photos:
        for name in photo.strata:
            held[photo.group][name] += photo.counts
    return held


def lot(seed: int, group: str) -> float:
    return int.from_bytes(hashlib.sha256(f"{seed} {class_key(group)}".encode(errors="replace")).digest()[:6]) / 2**48


def split_photos(dataset: Dataset, val: float, test: float, seed: int) -> Dataset:
    """Keep the split that was given, and cut what it lacks from the training photos."""
    given = {photo.split for photo in dataset.photos}
    free = [photo for photo in dataset.photos if photo.split in (None, "train")]
    placed = sides(free, val * ("val" not in given), test * ("test" not in given), seed)
    return dataset.of(replace(p, split=placed[p.group]) if p.split in (None, "train") else p for p in dataset.photos)


def split_apart(dataset: Dataset, val: float, test: float, seed: int) -> Dataset:
    """As `split_photos`, without the photos that would tie a scored side to another."""
    given = {photo.split for photo in dataset.photos}
    learnable = classes_of(photo for photo in dataset.photos if photo.split in (None, "train"))
    for side in (side for side in _SCORED if side in given):
        dataset = keep_apart(dataset, side, given=True)
    if lost := sorted(learnable - classes_of(photo for photo in dataset.photos if photo.split in (None, "train"))):
        raise PlantlitError(
            f"In the split that you gave, every training photo of {some(lost)} is a repeat shot of a held-out photo, "
            "or of one group with it, so a score would flatter the model. Mend the split or the groups, or accept that "
            "with --data.split random."
        )
    given = {photo.split for photo in dataset.photos}  # Validation may have lost all its photos, and is then cut anew.
    dataset = split_photos(dataset, val, test, seed)
    for side in (side for side in _SCORED if side not in given):
        dataset = keep_apart(dataset, side, given=False)
    return count_copies_once(dataset)


def with_test_groups(dataset: Dataset, names: Sequence[str]) -> Dataset:
    groups = {class_key(photo.given_group): photo.given_group for photo in dataset.photos if photo.given_group}
    if not groups:
        raise PlantlitError(
            "--data.test_groups needs groups; name a column of the table with --data.group_column, or a level of "
            "folders with --data.group_level."
        )
    if unknown := [name for name in names if class_key(name) not in groups]:
        raise PlantlitError(
            f"There is no group named {unknown[0]!r} to test on; {suggest(unknown[0], groups.values())}"
        )
    if dataset.part("test"):
        raise PlantlitError(
            "--data.test_groups can't be used where the table or the folders give the test photos; drop one of them."
        )
    tested = {groups[class_key(name)] for name in names}
    return dataset.of(replace(p, split="test") if p.given_group in tested else p for p in dataset.photos)


def check_split(dataset: Dataset) -> Dataset:
    """Refuse a split that can't be learnt from, and note what it can't score."""
    trained, validated, tested = (_shown(dataset.part(split)) for split in SPLITS)
    if len({photo.label for photo in dataset.part("train")}) < 2:
        raise PlantlitError(f"The training photos hold under two classes ({some(trained) or 'none'}); add more.")
    if not dataset.part("val"):
        raise PlantlitError(
            "No photos are left for validation: a class needs at least three that aren't copies, repeat shots or of "
            "one group."
        )
    notes = []
    if missing := sorted(_shown(dataset.photos) - trained):
        notes.append(
            f"No training photo shows {some(missing)}: the model can't learn it, and its photos count as wrong."
        )
    if missing := sorted(trained - tested):
        notes.append(f"Trained on but unscored, with no photo in the test split: {some(missing, 20)}.")
    if missing := sorted(trained - validated):
        notes.append(f"No validation photo shows {some(missing, 20)}.")
    if chosen := sum(photo.chosen for photo in dataset.part("test")):
        notes.append(f"A model chose {chosen} of the test photos for labelling, so they aren't a fair test.")
    return dataset.noting(*notes)


def _shown(photos: Sequence[Photo]) -> set[str]:
    return classes_of(photos) | {f"grade {photo.grade}" for photo in photos if photo.grade}


def folds(dataset: Dataset, count: int | str, val: float, seed: int) -> dict[str, Dataset]:
    """Cross-validation over all but the test photos. In each fold, the held-out photos are its `test` split."""
    photos = [photo for photo in dataset.photos if photo.split != "test"]
    names = sorted({photo.group for photo in photos})
    if count == "group":
        if not all(photo.given_group for photo in photos) or not 2 <= len(names) <= 100:
            raise PlantlitError(
                "--folds group needs every photo to be in one of 2 to 100 groups; give a number instead."
            )
        fold_of = {name: name for name in names}
    elif isinstance(count, int) and 2 <= count <= len(names):
        fold_of = {group: str(part + 1) for group, part in deal(photos, count, seed).items()}
    else:
        raise PlantlitError(f"--folds must be `group`, or from 2 to the {len(names)} groups here, not {count}.")
    result = {}
    for fold in sorted(set(fold_of.values())):
        rest = [photo for photo in photos if fold_of[photo.group] != fold]
        inner = sides(rest, val, 0, seed)
        if "val" not in inner.values():  # A single field is left: validate inside it.
            rest = [replace(photo, group=photo.original or photo.digest) for photo in rest]
            inner = sides(rest, val, 0, seed)
        placed = [replace(photo, split=inner[photo.group]) for photo in rest]
        placed += [replace(photo, split="test") for photo in photos if fold_of[photo.group] == fold]
        apart = replace(dataset, photos=tuple(placed), skipped=(), notes=())
        for side in _SCORED:
            apart = keep_apart(apart, side, given=False)
        result[fold] = check_split(count_copies_once(apart))
    return {fold: plan for fold, plan in result.items() if plan.part("test")}
