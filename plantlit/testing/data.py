"""Checks of a data module. Each takes a function that builds a new one."""

from collections import Counter, defaultdict
from collections.abc import Callable

import torch

from plantlit.data.classes import class_key
from plantlit.data.photos.geometry import Geometry
from plantlit.errors import some
from plantlit.testing.require import require, require_pickles
from plantlit.training.datamodule import DataModule
from plantlit.training.input import Input

MakeData = Callable[[], DataModule]
_AUGMENTED = Input(Geometry(32), [{"name": "Rotate", "p": 1.0}])


def check_declarations_agree(make: MakeData) -> None:
    crop = make().crop
    keys = Counter(key for name, others in crop.classes.items() for key in set(map(class_key, (name, *others))))
    twice = [key for key, count in keys.items() if count > 1]
    require(not twice, f"Several classes claim the spelling {some(twice)}; keep it under one in `classes`.")
    named = {*crop.causes, *(name for rate in crop.rates for name in (*rate.of, *rate.among))}
    unknown = sorted(named - set(crop.classes))
    require(not unknown, f"`causes` or `rates` name {some(unknown)}; spell them as the keys of `classes`.")
    for rate in crop.rates:
        require(set(rate.of) <= set(rate.among), f"The rate {rate.name!r} could pass 1; put all of `of` in `among`.")


def check_classes_are_stable(make: MakeData) -> None:
    first, second = make().classes, make().classes
    require(
        first == second and (first == sorted(set(first)) or tuple(first) == make().listing.grades),
        f"The classes came as {first}, then as {second}. They must be sorted and the same each time: declare them in "
        "`crop`, and leave `classes` to the base class.",
    )


def check_splits_are_disjoint(make: MakeData) -> None:
    data, sides = make(), defaultdict(set)
    ours = not any(photo.split for photo in data.listing.photos)
    for photo in data.manifest.photos:
        sides["photo", photo.digest].add(photo.split)
        if ours and photo.given_group:
            sides["group", photo.given_group].add(photo.split)
    for (kind, name), splits in sides.items():
        require(
            len(splits) == 1,
            f"The {kind} {name} is in several splits. Say how photos group in `group_of`, and leave `dataset` and "
            "`split` to the base class.",
        )


def check_splits_are_repeatable(make: MakeData) -> None:
    first, second = (
        {(p.path, p.label, p.grade, p.split, p.given_group) for p in make().manifest.photos} for _ in range(2)
    )
    require(
        first == second,
        "Two data modules with the same arguments split differently. `group_of` must depend on the photo alone: use "
        "no counter, clock or unseeded chance.",
    )


def check_evaluation_is_deterministic(make: MakeData) -> None:
    data = make()
    data.serve(_AUGMENTED)
    for loader in (data.val_dataloader, data.test_dataloader):
        first, second = ([part for batch in loader() for part in batch] for _ in range(2))
        require(
            len(first) == len(second) and all(map(torch.equal, first, second)),
            f"`{loader.__name__}` gave other batches the second time. Augment and shuffle only in training.",
        )


def check_data_pickles(make: MakeData) -> None:
    data = make()
    data.serve(_AUGMENTED)
    require_pickles(data.train_dataloader().dataset)
    require_pickles(data)


DATA_CHECKS = (
    check_declarations_agree,
    check_classes_are_stable,
    check_splits_are_disjoint,
    check_splits_are_repeatable,
    check_evaluation_is_deterministic,
    check_data_pickles,
)
