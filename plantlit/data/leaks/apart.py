"""Which photos must go, so that none that is scored is a copy or a relative of one that is learnt from."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from plantlit.data.dataset import SPLITS, Dataset, Photo, Split
from plantlit.data.leaks.copies import Match, same_colours
from plantlit.data.leaks.thumbnails import Thumbnails, digests_of
from plantlit.errors import so_many, some

CONFLICT = "the same photo has different labels"
LEAK = "copy of the"
RELATED = "like a repeat shot of, or of one group with, the"
_PRIORITY = {"test": 0, "val": 1, "train": 2, None: 3}
_SPLIT_WORDS = {"test": "test", "val": "validation", "train": "training", None: "training"}


def resolve_copies(dataset: Dataset, thumbnails: Thumbnails, matches: Sequence[Match]) -> Dataset:
    """Leave out photos with conflicting labels, and copies across given splits or groups. Name each one's original."""
    at = {digest: index for index, digest in enumerate(digests_of(thumbnails))}
    confirmed, same = [(m.first, m.second) for m in matches if m.confirmed], same_pictures(thumbnails, matches)
    labels, tested = defaultdict(set), defaultdict(set)
    for photo in dataset.photos:
        said = f"{photo.label}, grade {photo.grade}" if photo.grade else photo.label
        labels[same[at[photo.digest]], photo.box].add(said)
        if photo.split == "test":
            tested[same[at[photo.digest]], photo.box].add(said)

    def conflict(photo: Photo) -> str | None:
        # A given test set doesn't change for what lies outside it.
        found = (tested if photo.split == "test" else labels)[same[at[photo.digest]], photo.box]
        return f"{CONFLICT} ({some(sorted(found))})" if len(found) > 1 else None

    dataset = dataset.without(conflict)
    # Those left under two labels differ in colour, which may be just what matters: neither stands for the other.
    shown = defaultdict(set)
    for photo in dataset.photos:
        shown[at[photo.digest]].add("" if photo.box else photo.label)
    copies = _joined(len(at), (pair for pair in confirmed if shown[pair[0]] & shown[pair[1]]))
    originals: dict[int, Photo] = {}
    for photo in sorted(dataset.photos, key=lambda p: (_PRIORITY[p.split], not p.given_group, len(p.file), p.file)):
        originals.setdefault(copies[at[photo.digest]], photo)

    def crossing(photo: Photo) -> str | None:
        original = originals[copies[at[photo.digest]]]
        if original.split and photo.split != original.split:
            return f"{LEAK} {_SPLIT_WORDS[original.split]} photo {original.file}"
        if photo.file != original.file and photo.given_group not in (None, original.given_group) and not photo.split:
            return f"copy of {original.file}, which is in another group"
        return None

    dataset = dataset.without(crossing)
    return dataset.of(replace(p, original=originals[copies[at[p.digest]]].file) for p in dataset.photos)


def same_pictures(thumbnails: Thumbnails, matches: Sequence[Match]) -> DisjointSet:
    pairs = ((match.first, match.second) for match in matches if match.confirmed)
    return _joined(len(thumbnails), (pair for pair in pairs if same_colours(thumbnails[pair[0]], thumbnails[pair[1]])))


def _joined(size: int, pairs: Iterable[tuple[int, int]]) -> DisjointSet:
    sets = DisjointSet(range(size))
    for pair in pairs:
        sets.merge(*pair)
    return sets


def count_copies_once(dataset: Dataset) -> Dataset:
    def repeated(photo: Photo) -> str | None:
        if photo.split == "train" or photo.counts:
            return None
        return f"copy of {photo.original}, which is scored in its place"

    return dataset.without(repeated)


def keep_apart(dataset: Dataset, scored: Split, given: bool) -> Dataset:
    """Leave no group or link between the `scored` side and the sides that come before it.

    A side that was `given` stays whole, and its relatives aren't learnt from. One that we cut loses those photos.
    """
    side = dataset.part(scored)
    before = [photo for photo in dataset.photos if (photo.split or "train") in SPLITS[: SPLITS.index(scored)]]
    staying, leaving = (side, before) if given else (before, side)
    family = {photo.digest: photo.original or photo.digest for photo in dataset.photos}
    by_group = {photo.group: photo for photo in staying[::-1]}
    by_family = {family[photo.digest]: photo for photo in staying[::-1]}
    linked = {
        family[own]: by_family[family[other]]
        for link in dataset.links
        for own, other in (link, link[::-1])
        if own in family and family.get(other) in by_family
    }
    reasons = {
        photo: f"{RELATED} {_SPLIT_WORDS[relative.split]} photo {relative.file}"
        for photo in leaving
        if (relative := by_group.get(photo.group) or linked.get(family[photo.digest]))
    }
    if not reasons:
        return dataset
    count, name = len({photo.file for photo in reasons}), _SPLIT_WORDS[scored]
    if given:
        those = so_many(count, "photo isn't", "photos aren't")
        note = f"{those} learnt from, for looking like repeat shots of {name} photos or sharing their group."
    else:
        those = so_many(count, f"{name} photo isn't", f"{name} photos aren't")
        note = f"{those} scored, for looking like repeat shots of photos that are learnt from."
    return dataset.without(reasons.get).noting(*[note] * (given or scored == "test"))
