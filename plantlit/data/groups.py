"""Deciding which photos must stay together, and which copies must go."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from plantlit.data.copies import Match, identical
from plantlit.data.likeness import ALIKE, Likeness
from plantlit.data.manifest import Manifest, Photo
from plantlit.data.sketches import Sketches, digests_of
from plantlit.errors import some

CONFLICT = "the same photo has different labels"
LEAK = "copy of the"
_PRIORITY = {"test": 0, "val": 1, "train": 2, None: 3}
_SPLIT_WORDS = {"test": "test", "val": "validation", "train": "training"}
_LINKAGE = ALIKE - 0.1


class _Sets:
    """Disjoint sets of indices that know their members."""

    def __init__(self, size: int, pairs: Iterable[tuple[int, int]] = ()) -> None:
        self.members = [[index] for index in range(size)]
        for first, second in pairs:
            self.join(first, second)

    def join(self, first: int, second: int) -> None:
        small, large = sorted((self.members[first], self.members[second]), key=len)
        if small is not large:
            large += small
            for index in small:
                self.members[index] = large

    def name(self, index: int) -> int:
        return self.members[index][0]


def resolve_copies(manifest: Manifest, sketches: Sketches, matches: Sequence[Match]) -> Manifest:
    """Leave out photos with conflicting labels, and copies across given splits or groups. Name each one's original."""
    at = {digest: index for index, digest in enumerate(digests_of(sketches))}
    confirmed = [(match.first, match.second) for match in matches if match.confirmed]
    same = _Sets(len(at), (pair for pair in confirmed if identical(sketches[pair[0]], sketches[pair[1]])))
    labels = defaultdict(set)
    for photo in manifest.photos:
        labels[same.name(at[photo.digest]), photo.box].add(photo.label)

    def conflict(photo: Photo) -> str | None:
        found = labels[same.name(at[photo.digest]), photo.box]
        return f"{CONFLICT} ({some(sorted(found))})" if len(found) > 1 else None

    manifest = manifest.without(conflict)
    # Pictures that agree in grey but not in label may differ in just what matters, so neither stands for the other.
    shown = defaultdict(set)
    for photo in manifest.photos:
        shown[at[photo.digest]].add("" if photo.box else photo.label)
    copies = _Sets(len(at), (pair for pair in confirmed if shown[pair[0]] & shown[pair[1]]))
    originals: dict[int, Photo] = {}
    for photo in sorted(manifest.photos, key=lambda p: (_PRIORITY[p.split], not p.given_group, len(p.file), p.file)):
        originals.setdefault(copies.name(at[photo.digest]), photo)

    def crossing(photo: Photo) -> str | None:
        original = originals[copies.name(at[photo.digest])]
        if original.split and photo.split != original.split:
            return f"{LEAK} {_SPLIT_WORDS[original.split]} photo {original.file}"
        if photo.file != original.file and photo.given_group not in (None, original.given_group) and not photo.split:
            return f"copy of {original.file}, which is in another group"
        return None

    manifest = manifest.without(crossing)
    return manifest.of(replace(p, original=originals[copies.name(at[p.digest])].file) for p in manifest.photos)


def count_copies_once(manifest: Manifest) -> Manifest:
    def repeated(photo: Photo) -> str | None:
        if photo.split == "train" or counts(photo):
            return None
        return f"copy of {photo.original}, which is scored in its place"

    return manifest.without(repeated)


def counts(photo: Photo) -> bool:
    """Whether a photo may be scored: of each set of copies, one is."""
    return photo.original in ("", photo.file)


def form_groups(
    manifest: Manifest, sketches: Sketches, matches: Sequence[Match], embeddings: NDArray[np.float16] | None
) -> Manifest:
    """Join given groups, copies and look-alikes. `embeddings` has a row for each sketch."""
    at = {digest: index for index, digest in enumerate(digests_of(sketches))}
    sets = _Sets(len(at))
    firsts: dict[tuple[str, str], int] = {}
    label, given = [""] * len(at), dict[int, str]()
    for photo in sorted(manifest.photos, key=lambda photo: (photo.key, photo.path)):
        index = at[photo.digest]
        label[index] = photo.label
        sets.join(index, firsts.setdefault(("copy", photo.original or photo.digest), index))
        if photo.given_group:
            given[index] = photo.given_group
            sets.join(index, firsts.setdefault(("given", photo.given_group), index))
    _join_look_alikes(sets, label, set(given), matches, embeddings)

    # Names come from content, so that the split doesn't depend on how files are named or listed.
    digests, names = list(at), dict[int, str]()
    for index in range(len(at)):
        if sets.name(index) not in names:
            members = sets.members[index]
            names[sets.name(index)] = min((given[m] for m in members if m in given), default=f"g{digests[index][:12]}")
    return manifest.of(replace(photo, group=names[sets.name(at[photo.digest])]) for photo in manifest.photos)


def _join_look_alikes(
    sets: _Sets, label: list[str], given: set[int], matches: Sequence[Match], embeddings: NDArray[np.float16] | None
) -> None:
    """The most alike go first. Two groups join only if they are alike as wholes and stay small, so nothing chains."""
    likeness = None if embeddings is None else Likeness(embeddings, label)
    links = [(2.0 + match.confirmed, match.first, match.second) for match in matches]
    sizes = Counter(label)
    for cosine, first, second in sorted(links + (likeness.pairs() if likeness else []), key=lambda link: -link[0]):
        a, b = sets.members[first], sets.members[second]
        limit = max(2, min(max(12, len(label) // 100), sizes[label[first]] // 5))
        if a is b or not (label[first] and label[second]) or len(a) + len(b) > limit:
            continue
        if given.intersection(a) and given.intersection(b):
            continue
        if cosine > 1.5 or (likeness and likeness.between(a, b) >= _LINKAGE):
            sets.join(first, second)
