"""Deciding which photos must stay together."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

from plantlit.data.copies import Match
from plantlit.data.disjoint import Sets
from plantlit.data.likeness import ALIKE, Likeness, nearest
from plantlit.data.manifest import Manifest, Photo
from plantlit.data.relations import CANDIDATES, Repeats, bursts, coarse, versions
from plantlit.data.sketches import Sketches, digests_of
from plantlit.ranks import progress

_ROUNDS = 6
_RETURNED = 2
"""A loose look-alike must have the photo among its own nearest two, or one typical photo would draw in many."""


def form_groups(
    manifest: Manifest, sketches: Sketches, matches: Sequence[Match], embeddings: NDArray[np.float16] | None
) -> Manifest:
    """Join given groups, copies and repeat shots. `embeddings` has a row for each sketch."""
    digests = digests_of(sketches)
    at = {digest: index for index, digest in enumerate(digests)}
    groups = _Groups(manifest.photos, at)
    for match in matches:
        groups.link(match.first, match.second)
    for found in versions(manifest.photos):
        for first, second in pairwise(sorted(found)):
            groups.link(at[first], at[second])
    loose = {}
    if not all(photo.given_group for photo in manifest.photos):
        for run in bursts(sketches, groups.labels):
            for pair in pairwise(run):
                if not groups.told_apart(*pair):
                    groups.link(*pair)
        loose = _link_repeat_shots(groups, sketches, embeddings)
    names = groups.names(digests, loose)
    links = sorted((digests[a], digests[b]) for a, b in groups.refused if names[a] != names[b])
    return replace(manifest.of(replace(p, group=names[at[p.digest]]) for p in manifest.photos), links=tuple(links))


class _Groups:
    """Over the distinct files, by index. Label 0 is that of a file which isn't used."""

    def __init__(self, photos: Sequence[Photo], at: dict[str, int]) -> None:
        self.sets, self.labels = Sets(len(at)), [0] * len(at)
        self.refused: set[tuple[int, int]] = set()
        self._given: dict[int, str] = {}
        numbers = {label: number for number, label in enumerate(sorted({photo.label for photo in photos}), 1)}
        firsts: dict[tuple[str, str], int] = {}
        for photo in sorted(photos, key=lambda photo: (photo.key, photo.path)):
            index = at[photo.digest]
            self.labels[index] = numbers[photo.label]
            self.sets.join(index, firsts.setdefault(("copy", photo.original or photo.digest), index))
            if photo.given_group:
                self._given[index] = photo.given_group
                self.sets.join(index, firsts.setdefault(("given", photo.given_group), index))
        self._named = {self.sets.name(index) for index in self._given}
        self._sizes = Counter(self.labels)

    def told_apart(self, first: int, second: int) -> bool:
        """Whether the user has named the group of both, which counts for more than how alike they look."""
        return first in self._given and second in self._given

    def link(self, first: int, second: int) -> None:
        """Two given groups stay two, and no group grows past half its class. The link is then kept for the split."""
        a, b = self.sets.members[first], self.sets.members[second]
        if a is b or not (self.labels[first] and self.labels[second]):
            return
        named = (a[0] in self._named) + (b[0] in self._named)
        if named == 2 or len(a) + len(b) > max(2, *(self._sizes[self.labels[one]] // 2 for one in (first, second))):
            self.refused.add((min(first, second), max(first, second)))
            return
        self.sets.join(first, second)
        if named:
            self._named.add(self.sets.name(first))

    def names(self, digests: Sequence[str], loose: dict[int, int]) -> list[str]:
        """From content, so that the split doesn't depend on how files are named or listed.

        A photo on its own goes with its `loose` look-alike, and changes no other photo's group by that: so weak a
        link comes and goes as photos are added.
        """
        own: dict[int, str] = {}
        for members in (members for index, members in enumerate(self.sets.members) if members[0] == index):
            given = (self._given[member] for member in members if member in self._given)
            own |= dict.fromkeys(members, min(given, default=f"g{digests[min(members)][:12]}"))
        alone = {a: b for a, b in loose.items() if len(self.sets.members[a]) == 1 and a not in self._given}
        paired = {a: own[min(a, b)] for a, b in alone.items() if alone.get(b) == a}
        own |= paired
        own |= {a: own[b] for a, b in alone.items() if b not in alone or b in paired}
        return [own[index] for index in range(len(digests))]


def _link_repeat_shots(groups: _Groups, sketches: Sketches, embeddings: NDArray[np.float16] | None) -> dict[int, int]:
    """Link each photo to those of its class that repeat it. Returns the nearest of each that is loosely like one."""
    points, labels = (
        coarse(sketches) if embeddings is None else torch.from_numpy(embeddings),
        torch.tensor(groups.labels),
    )
    likeness, loose = Likeness.of(points, labels), dict[int, int]()
    repeats = Repeats(sketches, math.inf if embeddings is None else likeness.sure)
    for label in progress(sorted(set(groups.labels) - {0}), "Grouping", unit="class"):
        members = (labels == label).nonzero()[:, 0].tolist()
        units, asking, judged = (
            likeness.units(points[members], label),
            list(range(len(members))),
            set[tuple[int, int]](),
        )
        # The frames of a burst are each other's nearest, so those that found any ask again, beyond their new group.
        for turn in range(_ROUNDS):
            names = torch.tensor([groups.sets.name(index) for index in members])
            found = nearest(units[asking] if turn else units, units, CANDIDATES, (names[asking], names))
            pairs = {
                (members[min(a, b)], members[max(a, b)]): cosine
                for a, near in zip(asking, found, strict=True)
                for cosine, b in near
            }
            if embeddings is not None and not turn:
                loose |= {
                    members[a]: members[near[0][1]]
                    for a, near in enumerate(found)
                    if near and near[0][0] >= ALIKE and a in [b for _, b in found[near[0][1]][:_RETURNED]]
                }
            grown: set[int] = set()
            for pair in sorted(pairs.keys() - judged, key=lambda pair: (-pairs[pair], pair)):
                apart = groups.sets.name(pair[0]) != groups.sets.name(pair[1])
                if apart and not groups.told_apart(*pair) and repeats(pair[0], pair[1], pairs[pair]):
                    groups.link(*pair)
                    grown.update(pair)
            judged |= pairs.keys()
            changed = set(map(groups.sets.name, grown))
            asking = [at for at, index in enumerate(members) if groups.sets.name(index) in changed]
    return loose
