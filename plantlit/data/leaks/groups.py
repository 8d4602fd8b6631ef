"""Deciding which photos must stay together."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from plantlit.data.dataset import Dataset, Photo, Split
from plantlit.data.leaks.copies import Match
from plantlit.data.leaks.lookalikes import ALIKE, Resemblance, nearest
from plantlit.data.leaks.relations import CANDIDATES, Repeats, bursts, coarse, versions
from plantlit.data.leaks.series import Shots, by_name, series
from plantlit.data.leaks.thumbnails import Thumbnails, digests_of
from plantlit.data.photos.cache import Cache
from plantlit.progress import progress

_Nearest = list[list[tuple[float, int]]]

_GROUPER = 4
"""Part of the cache's key. Raise it when the same photos give other groups."""
_IN_SERIES = (
    "Photos that follow each other by name often show one leaf, so such neighbours are grouped together. Renaming the "
    "files would hide that."
)
_ROUNDS = 6
_FEW = 8
_SURER = 0.1
"""Added to the cosine where a link costs more: a training photo, across a given split, or a whole group's place."""
_RETURNED = 2
"""A loose look-alike must have the photo among its own nearest two, or one typical photo would draw in many."""


def form_groups(
    dataset: Dataset, thumbnails: Thumbnails, matches: Sequence[Match], embeddings: NDArray[np.float16] | None
) -> Dataset:
    """Join given groups, copies and repeat shots. `embeddings` has a row for each thumbnail."""
    at = {digest: index for index, digest in enumerate(digests_of(thumbnails))}
    inputs = [ascii((dataset.photos, matches)).encode(), thumbnails, b"" if embeddings is None else embeddings]
    work = partial(_grouped, dataset, thumbnails, matches, embeddings, at)
    names, links, in_series = Cache("embeddings", "groups", _GROUPER).remembered(inputs, work)
    grouped = dataset.of(replace(photo, group=names[at[photo.digest]]) for photo in dataset.photos)
    return replace(grouped, links=tuple(map(tuple, links))).noting(*[_IN_SERIES] * in_series)


def _grouped(
    dataset: Dataset,
    thumbnails: Thumbnails,
    matches: Sequence[Match],
    embeddings: NDArray[np.float16] | None,
    at: dict[str, int],
) -> tuple[list[str], list[tuple[str, str]], bool]:
    """The group of each thumbnail, the links between groups, and whether any photos come in series."""

    def linked(runs: Sequence[Sequence[int]]) -> _Groups:
        groups = _Groups(dataset.photos, at, in_series=bool(runs))
        for first, second in (pair for run in runs for pair in pairwise(run)):
            groups.link(first, second)
        for match in matches:
            groups.link(match.first, match.second)
        for found in versions(dataset.photos):
            for first, second in pairwise(sorted(map(at.__getitem__, found))):
                groups.link(first, second)
        if not all(photo.given_group for photo in dataset.photos):
            for first, second in (pair for run in bursts(thumbnails, groups.labels) for pair in pairwise(run)):
                if groups.may_link(first, second):
                    groups.link(first, second)
            _link_repeat_shots(groups, thumbnails, embeddings)
        return groups

    groups = linked([])
    runs = [] if embeddings is None else _series(dataset.photos, groups, torch.from_numpy(embeddings), at)
    groups = linked(runs) if runs else groups  # Linked last, series would chain the groups of look-alikes.
    names = groups.names(digests := list(at))
    return names, sorted((digests[a], digests[b]) for a, b in groups.refused if names[a] != names[b]), bool(runs)


def _series(photos: Sequence[Photo], groups: "_Groups", points: torch.Tensor, at: dict[str, int]) -> list[list[int]]:
    """Across a given split, if its photos were named before they were dealt; or else within each side."""
    files: dict[int, dict[int, str]] = defaultdict(dict)
    for photo in sorted((photo for photo in photos if not photo.given_group), key=lambda photo: photo.file):
        files[groups.labels[at[photo.digest]]].setdefault(at[photo.digest], photo.file)
    if not files:
        return []
    resemblance, sides = Resemblance.of(points, torch.tensor(groups.labels)), groups.sides
    known = np.unique(groups.names(list(at)), return_inverse=True)[1]

    def shots(label: int, order: list[int], across: bool) -> Shots:
        held_out = torch.tensor([sides[index] != "train" for index in order]) if across else None
        names = torch.from_numpy(known[order])
        return Shots(order, resemblance.units(points[order], label), names, held_out)

    if len(set(sides)) > 1 and (found := series(shots(n, by_name(own, False), True) for n, own in files.items())):
        return found
    return series(
        shots(label, by_name({index: file for index, file in own.items() if sides[index] == side}, True), False)
        for label, own in files.items()
        for side in sorted({sides[index] for index in own})
    )


class _Groups:
    """Over the distinct files, by index. Label 0 is that of a file which isn't used."""

    def __init__(self, photos: Sequence[Photo], at: dict[str, int], in_series: bool) -> None:
        self.sets, self.labels, self.in_series = DisjointSet(range(len(at))), [0] * len(at), in_series
        self.sides: list[Split] = ["train"] * len(at)
        self.refused: set[tuple[int, int]] = set()
        self.loose: dict[int, int] = {}
        """The nearest photo of each that is loosely like one."""
        self._given: dict[int, str] = {}
        numbers = {label: number for number, label in enumerate(sorted({photo.sort for photo in photos}), 1)}
        firsts: dict[tuple[str, str], int] = {}
        for photo in sorted(photos, key=lambda photo: (photo.key, photo.path)):
            index = at[photo.digest]
            self.labels[index], self.sides[index] = numbers[photo.sort], photo.split or "train"
            self.sets.merge(index, firsts.setdefault(("copy", photo.original or photo.digest), index))
            if photo.given_group:
                self._given[index] = photo.given_group
                self.sets.merge(index, firsts.setdefault(("given", photo.given_group), index))
        self._named = {self.sets[index] for index in self._given}
        self._sizes = Counter(self.labels)
        self._spans: dict[int, set[Split]] = {}
        for index, side in enumerate(self.sides):
            self._spans.setdefault(self.sets[index], set()).add(side)

    def may_link(self, first: int, second: int) -> bool:
        """Where the user has named the group of both, that counts for more than how alike they are."""
        return not (self.sets.connected(first, second) or (first in self._given and second in self._given))

    def link(self, first: int, second: int, by_looks: bool = False) -> None:
        """Join their groups, or else keep the link for the split to honour.

        Two given groups stay two, and no group grows past half its class. A link `by_looks` alone doesn't join across
        a given split, where a chain of look-alikes would take many photos from training that are like no held-out one.
        """
        a, b = self.sets[first], self.sets[second]
        if a == b or not (self.labels[first] and self.labels[second]):
            return
        named, span = len({a, b} & self._named), self._spans[a] | self._spans[b]
        limit = max(2, *(self._sizes[self.labels[index]] // 2 for index in (first, second)))
        if named == 2 or self.sets.subset_size(a) + self.sets.subset_size(b) > limit or (by_looks and len(span) > 1):
            self.refuse(first, second)
            return
        self.sets.merge(a, b)
        self._spans[self.sets[a]] = span
        if named:
            self._named.add(self.sets[a])

    def refuse(self, first: int, second: int) -> None:
        self.refused.add((min(first, second), max(first, second)))

    def names(self, digests: Sequence[str]) -> list[str]:
        """From content, so that the split doesn't depend on how files are named or listed.

        A photo on its own goes with its loose look-alike, and changes no other photo's group by that: so weak a link
        comes and goes as photos are added.
        """
        own: dict[int, str] = {}
        for members in self.sets.subsets():
            given = (self._given[member] for member in members if member in self._given)
            own |= dict.fromkeys(members, min(given, default=f"g{digests[min(members)][:12]}"))
        alone = {
            a: b
            for a, b in self.loose.items()
            if self.sets.subset_size(a) == 1 and a not in self._given and self._spans[self.sets[b]] == {self.sides[a]}
        }
        paired = {a: own[min(a, b)] for a, b in alone.items() if alone.get(b) == a}
        own |= paired
        own |= {a: own[b] for a, b in alone.items() if b not in alone or b in paired}
        return [own[index] for index in range(len(digests))]


def _link_repeat_shots(groups: _Groups, thumbnails: Thumbnails, embeddings: NDArray[np.float16] | None) -> None:
    """Link each photo to those of its class that repeat it: as frames of one scene, and then by their looks."""
    points = coarse(thumbnails) if embeddings is None else torch.from_numpy(embeddings)
    labels = torch.tensor(groups.labels)
    resemblance, frames = Resemblance.of(points, labels), Repeats(thumbnails, math.inf)
    repeats = frames if embeddings is None else Repeats(thumbnails, resemblance.sure)
    surely = frames if embeddings is None else Repeats(thumbnails, resemblance.sure + _SURER)
    for label in progress(sorted(set(groups.labels) - {0}), "Grouping", unit="class"):
        members = (labels == label).nonzero()[:, 0].tolist()
        units, sides = resemblance.units(points[members], label), np.array([groups.sides[index] for index in members])
        if repeats is not frames and len(set(sides)) > 1:
            _grow(groups, members, units, frames, by_looks=False)
        found = _grow(groups, members, units, repeats, by_looks=repeats is not frames)
        for a, near in enumerate(found if repeats is not frames else ()):
            if near and near[0][0] >= ALIKE and a in [b for _, b in found[near[0][1]][:_RETURNED]]:
                groups.loose[members[a]] = members[near[0][1]]
        for held, rest in ((np.flatnonzero(sides == s), np.flatnonzero(sides != s)) for s in set(sides) - {"train"}):
            for a, near in zip(rest.tolist(), nearest(units[rest], units[held], 1), strict=False):
                ((cosine, b),) = near
                if groups.may_link(members[a], members[held[b]]) and surely(members[a], members[held[b]], cosine):
                    groups.link(members[a], members[held[b]], by_looks=True)


def _grow(groups: _Groups, members: list[int], units: torch.Tensor, repeats: Repeats, by_looks: bool) -> _Nearest:
    """Link the photos of one class to their nearest. Returns those that each had at the start."""
    asking, judged, answers = list(range(len(members))), set[tuple[int, int]](), list[_Nearest]()
    place = {index: at for at, index in enumerate(members)}
    # The frames of a burst are each other's nearest, so those that found any ask again, beyond their new group.
    while asking and len(answers) < _ROUNDS:
        names = torch.tensor([groups.sets[index] for index in members])
        answers.append(nearest(units[asking] if answers else units, units, CANDIDATES, (names[asking], names)))
        pairs = {
            (members[min(a, b)], members[max(a, b)]): cosine
            for a, near in zip(asking, answers[-1], strict=True)
            for cosine, b in near
        }
        before = [groups.sets.subset_size(index) for index in members]
        for first, second in sorted(pairs.keys() - judged, key=lambda pair: (-pairs[pair], pair)):
            across = by_looks and groups.sides[first] != groups.sides[second]
            if across or not (groups.may_link(first, second) and repeats(first, second, pairs[first, second])):
                continue
            own, other = ([place[at] for at in groups.sets.subset(one) if at in place] for one in (first, second))
            # A series touches others through each of its photos, so there only frames may make a chain.
            cosine = 0 if groups.in_series else pairs[first, second] - _SURER
            if not repeats(first, second, cosine) and _chained(units, own, other, repeats.sure):
                for a, b in (units[own] @ units[other].T >= repeats.sure - 1e-6).nonzero().tolist():
                    groups.refuse(members[own[a]], members[other[b]])
            else:
                groups.link(first, second, by_looks)
        judged |= pairs.keys()
        asking = [at for at, index in enumerate(members) if groups.sets.subset_size(index) > before[at]]
    return answers[0]


def _chained(units: torch.Tensor, first: list[int], second: list[int], sure: float) -> bool:
    """Whether two groups touch, but are on average no repeat shots of each other.

    Joined, such groups would grow into long chains, and one new photo could move all of one to another side.
    """
    several = min(len(first), len(second)) > 1 and len(first) + len(second) > _FEW
    return several and bool(units[first].mean(0) @ units[second].mean(0) < sure)
