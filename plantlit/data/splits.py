"""Stratified, grouped, seeded splits: a pure function of the photos, their groups and the seed."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from plantlit.data.groups import counts
from plantlit.data.manifest import Manifest, Photo, Split
from plantlit.errors import PlantlitError, some, suggest

Part = TypeVar("Part")


def deal(photos: Sequence[Photo], shares: Mapping[Part, float], seed: int) -> dict[str, Part]:
    """Give each group a part, keeping each class near the shares. Parts get their first photos in the order given."""
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for photo in photos:
        groups[photo.group][photo.label] += counts(photo)
    totals: Counter[str] = Counter()
    to_come: Counter[str] = Counter()
    for held in groups.values():
        totals.update(held)
        to_come.update(held.keys())
    spread = to_come.copy()
    parts = [part for part, share in shares.items() if share > 0]
    have: dict[Part, Counter[str]] = {part: Counter() for part in parts}
    dealt = {}

    def order(group: str) -> tuple[int, bool, bytes]:
        held = groups[group]
        # Groups with a scarce class go while there is still a choice, and bulky ones while there is room.
        bulky = any(count > totals[label] / 10 for label, count in held.items())
        return min(2 * len(parts), *map(spread.get, held)), not bulky, _lot(seed, group)  # type: ignore[type-var,return-value]

    def merit(part: Part, held: Counter[str], lot: bytes) -> tuple[int, int, float]:
        urgent = [
            label
            for label in held
            if label not in have[part] and part in [p for p in parts if label not in have[p]][: to_come[label]]
        ]
        forced = [label for label in urgent if to_come[label] <= sum(label not in have[p] for p in parts)]
        last_chance = sum(to_come[label] == 1 for label in forced) if part == parts[0] else 0
        # The fall in the squared distance from the wanted counts, relative to them.
        gain = sum(
            count * (2 * (want - have[part][label]) - count) / (want * totals[label])
            for label, count in held.items()
            if (want := shares[part] * totals[label])
        )
        return last_chance, len(forced), gain + 1e-12 * lot[parts.index(part) % len(lot)]

    for group in sorted(groups, key=order):
        held, lot = groups[group], _lot(seed, group)
        dealt[group] = best = max(parts, key=lambda part: merit(part, held, lot))
        have[best].update(held)
        to_come.subtract(held.keys())
    return dealt


def _lot(seed: int, group: str) -> bytes:
    return hashlib.sha256(f"{seed} {group}".encode(errors="replace")).digest()


def split_photos(manifest: Manifest, val: float, test: float, seed: int) -> Manifest:
    """Keep the split that was given, and cut what it lacks from the training photos."""
    fixed = {photo.group: photo.split for photo in sorted(manifest.photos, key=lambda p: p.split or "") if photo.split}
    given = {photo.split for photo in manifest.photos}
    shares: dict[Split, float] = {"train": 1, "val": val * ("val" not in given), "test": test * ("test" not in given)}
    shares["train"] -= shares["val"] + shares["test"]
    free = [photo for photo in manifest.photos if (photo.split or fixed.get(photo.group, "train")) == "train"]
    dealt = deal(free, shares, seed)

    def place(photo: Photo) -> Split:
        given = photo.split or fixed.get(photo.group) or "train"
        return dealt[photo.group] if given == "train" else given

    return manifest.of(replace(photo, split=place(photo)) for photo in manifest.photos)


def with_test_groups(manifest: Manifest, names: Sequence[str]) -> Manifest:
    groups = {photo.given_group for photo in manifest.photos if photo.given_group}
    if not groups:
        raise PlantlitError("--data.test_groups needs groups; name a column of the table with --data.group_column.")
    if unknown := [name for name in names if name not in groups]:
        raise PlantlitError(f"There is no group named {unknown[0]!r} to test on; {suggest(unknown[0], groups)}")
    if any(photo.split for photo in manifest.photos):
        raise PlantlitError("--data.test_groups can't be used with a split that the table gives; drop one of them.")
    return manifest.of(replace(p, split="test") if p.given_group in names else p for p in manifest.photos)


def check_split(manifest: Manifest) -> Manifest:
    """Refuse a split that can't be learnt from, and note what it can't score."""
    trained, validated, tested = ({p.label for p in manifest.part(split)} for split in ("train", "val", "test"))
    if len(trained) < 2:
        raise PlantlitError(f"The training photos hold under two classes ({some(trained) or 'none'}); add more.")
    if not validated:
        raise PlantlitError(
            "No photos are left for validation: a class needs at least three that aren't copies or of one group."
        )
    notes = []
    if missing := sorted(set(manifest.classes) - trained):
        notes.append(
            f"No training photo shows {some(missing)}: the model can't learn it, and its photos count as wrong."
        )
    if missing := sorted(trained - tested):
        notes.append(f"Trained on but unscored, with no photo in the test split: {some(missing, 20)}.")
    if missing := sorted(trained - validated):
        notes.append(f"No validation photo shows {some(missing, 20)}.")
    sides = defaultdict(set)
    for photo in manifest.photos:
        sides[photo.group].add(photo.split)
    if across := sum(len(sides[photo.group]) > 1 for photo in manifest.part("test")):
        notes.append(
            f"In the split that you gave, {across} of {len(manifest.part('test'))} test photos share a group or a "
            "look-alike with another split, so the score may be inflated."
        )
    return manifest.noting(*notes)


def folds(manifest: Manifest, count: int | str, val: float, seed: int) -> dict[str, Manifest]:
    """Cross-validation over all but the test photos. In each fold, the held-out photos are its `test` split."""
    photos = [photo for photo in manifest.photos if photo.split != "test"]
    names = sorted({photo.group for photo in photos})
    if count == "group":
        if not all(photo.given_group for photo in photos) or not 2 <= len(names) <= 100:
            raise PlantlitError(
                "--folds group needs every photo to be in one of 2 to 100 groups; give a number instead."
            )
        fold_of = {name: name for name in names}
    elif isinstance(count, int) and 2 <= count <= len(names):
        fold_of = deal(photos, {str(fold + 1): 1 / count for fold in range(count)}, seed)
    else:
        raise PlantlitError(f"--folds must be `group`, or from 2 to the {len(names)} groups here, not {count}.")
    result = {}
    for fold in sorted(set(fold_of.values())):
        rest = [photo for photo in photos if fold_of[photo.group] != fold]
        inner = deal(rest, {"train": 1 - val, "val": val}, seed)
        if "val" not in inner.values():  # A single field is left: validate inside it.
            rest = [replace(photo, group=photo.original or photo.digest) for photo in rest]
            inner = deal(rest, {"train": 1 - val, "val": val}, seed)
        placed = [replace(photo, split="val" if inner[photo.group] == "val" else "train") for photo in rest]
        placed += [replace(photo, split="test") for photo in photos if fold_of[photo.group] == fold]
        result[fold] = Manifest(tuple(photo for photo in placed if photo.split == "train" or counts(photo)))
        check_split(result[fold])
    return result
