"""What is kept of the photos that a model learnt from, so that it is never tested on them or on their relatives."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, permutations
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from plantlit.data.classes import class_key
from plantlit.data.dataset import Photo
from plantlit.data.leaks.copies import find_matches
from plantlit.data.leaks.hashes import among, picture_hashes
from plantlit.data.leaks.lookalikes import Resemblance, nearest
from plantlit.data.leaks.relations import CANDIDATES, Repeats, bursts, coarse, origin
from plantlit.data.leaks.series import Shots, by_name, series
from plantlit.data.leaks.thumbnails import Thumbnails, distinct_files

COPY = "the model was trained or validated on this photo, or on a copy"
GROUP = "the model was trained or validated on photos of its group"
REPEAT = "a repeat shot of a photo that the model was trained or validated on"
OWN_BACKBONE = "own"

Arrays = Mapping[str, NDArray[Any]]
_SAVED = ("digests", "hashes", "labels", "grouped", "names")


class Tie(NamedTuple):
    """Between a photo and a learnt one, by their digests."""

    digest: str
    learnt: str
    """Empty where only a hash of it is known."""
    reason: str


@dataclass(frozen=True)
class Learnt:
    """With a row for each distinct file."""

    digests: NDArray[np.uint8]
    hashes: NDArray[np.uint8]
    labels: NDArray[np.int64]
    """Each one's class, or -1 if that isn't known."""
    grouped: NDArray[np.bool_]
    """Whether each had a given group."""
    names: NDArray[np.uint64]
    """Hashes of the given groups, and of the names that tools give to all versions of a photo."""
    backbone: str | None = None
    """What embedded them: a timm name, or `OWN_BACKBONE` for the model's own network."""
    embedded: Arrays = field(default_factory=dict)
    thumbnails: Thumbnails | None = None
    """They show the photos, so they are no part of `arrays`. With them, frames and any turned copy are known too."""
    photos: Sequence[Photo] = ()
    """These, and perhaps others; no part of `arrays` either. With their names, series are known too."""

    @classmethod
    def of(
        cls,
        thumbnails: Thumbnails,
        photos: Sequence[Photo] = (),
        classes: Sequence[str] = (),
        backbone: str | None = None,
        embeddings: NDArray[np.float16] | None = None,
    ) -> "Learnt":
        """The arrays follow the photos' distinct files. The thumbnails alone will do, where no more is known."""
        files, embedded = distinct_files(photos), {}
        labels = torch.tensor([[*classes, ""].index(photo.sort) for photo in files] or [-1] * len(thumbnails))
        if embeddings is not None:
            points = torch.from_numpy(embeddings)
            found = Resemblance.of(points, labels)
            units = torch.empty(len(files), len(found.spread), dtype=torch.int8)
            for label in labels.unique().tolist():
                for rows in (labels == label).nonzero()[:, 0].split(4096):
                    block = found.units(points[rows], label)
                    units[rows] = (127 * block / block.abs().amax(1, keepdim=True).clamp(min=1e-9)).round().char()
            embedded = {"means": found.means.numpy(), "spread": found.spread.numpy(), "units": units.numpy()}
        grouped = np.array([photo.given_group is not None for photo in files] or [False] * len(thumbnails))
        names = np.array(sorted({name for photo in photos for name in _names(photo)}), np.uint64)
        known = _digests(thumbnails), picture_hashes(thumbnails), labels.numpy(), grouped, names
        return cls(*known, backbone if embedded else None, embedded, thumbnails, photos)

    def arrays(self) -> dict[str, NDArray[Any]]:
        backbone = np.frombuffer((self.backbone or "").encode(), np.uint8)
        return {name: getattr(self, name) for name in _SAVED} | {"backbone": backbone, **self.embedded}

    @classmethod
    def from_arrays(cls, saved: Arrays, thumbnails: Thumbnails | None) -> "Learnt":
        """The thumbnails count only if they are of these very photos."""
        ours = thumbnails is not None and np.array_equal(_digests(thumbnails), saved["digests"])
        return cls(
            **{name: saved[name] for name in _SAVED},
            backbone=saved["backbone"].tobytes().decode() or None,
            embedded={name: saved[name] for name in ("means", "spread", "units") if name in saved},
            thumbnails=thumbnails if ours else None,
            photos=(),
        )

    def relatives(
        self,
        photos: Sequence[Photo],
        thumbnails: Thumbnails,
        classes: Sequence[str],
        embeddings: NDArray[np.float16] | None,
    ) -> dict[str, str]:
        """The digest of each photo that is related to a learnt one, with how. The arrays follow its distinct files."""
        ties = self.ties(photos, thumbnails, classes, embeddings)
        return {tie.digest: tie.reason for tie in ties + self.in_series(photos, classes, embeddings, ties)}

    def ties(
        self,
        photos: Sequence[Photo],
        thumbnails: Thumbnails,
        classes: Sequence[str],
        embeddings: NDArray[np.float16] | None,
    ) -> list[Tie]:
        """All but those of series, with the most telling last."""
        files, start, digests = distinct_files(photos), len(self.digests), self.hex_digests
        labels = self._labels_of(files, classes)
        both = None if self.thumbnails is None else np.concatenate([self.thumbnails, thumbnails])
        shots = [] if embeddings is None else self._repeat_shots(both, files, labels, embeddings)
        found = [(*pair, REPEAT) for pair in shots + self._repeat_shots(both, files, labels, None)]
        if both is not None:
            for run in bursts(both, (np.r_[self.labels, labels] + 1).tolist()):
                learnt, new = [at for at in run if at < start], [at - start for at in run if at >= start]
                told = self.grouped[learnt].all()
                found += [(at, learnt[0], REPEAT) for at in new if learnt and not (told and files[at].given_group)]
            for match in sorted(find_matches(both, among_first=start), key=lambda match: match.confirmed):
                found.append((match.second - start, match.first, COPY if match.confirmed else REPEAT))
        ties = [Tie(files[new].digest, digests[learnt], reason) for new, learnt, reason in found]
        if both is None:
            ties += [Tie(p.digest, "", COPY) for p in compress(files, among(picture_hashes(thumbnails), self.hashes))]
        names, bearers = set(self.names.tolist()), {name: p.digest for p in self.photos for name in _names(p)}
        ties += [Tie(p.digest, bearers.get(n, ""), why) for p in photos for n, why in _names(p).items() if n in names]
        return ties + [Tie(digest, digest, COPY) for digest in sorted({p.digest for p in files}.intersection(digests))]

    @property
    def hex_digests(self) -> list[str]:
        return [digest.tobytes().hex() for digest in self.digests]

    def _labels_of(self, files: Sequence[Photo], classes: Sequence[str]) -> NDArray[np.int64]:
        return np.array([[*classes, ""].index(photo.sort) if self.labels[0] >= 0 else -1 for photo in files])

    @property
    def _resemblance(self) -> Resemblance:
        return Resemblance(*(torch.from_numpy(self.embedded[name]) for name in ("means", "spread")))

    def in_series(
        self,
        photos: Sequence[Photo],
        classes: Sequence[str],
        embeddings: NDArray[np.float16] | None,
        others: Iterable[Tie],
    ) -> list[Tie]:
        """Of the photos that have no `others`."""
        if embeddings is None or not self.photos:
            return []
        files, digests, known = distinct_files(photos), self.hex_digests, {tie.digest for tie in others}
        start, labels = len(digests), self._labels_of(files, classes)
        sorts, named = np.r_[self.labels, labels], list(map({p.digest: p.file for p in self.photos}.get, digests))
        named += [None if photo.digest in known else photo.file for photo in files]
        grouped = [*self.grouped, *(bool(photo.given_group) for photo in files)]

        def shots(label: int) -> Shots:
            own = {
                at: name for at in np.flatnonzero(sorts == label).tolist() if (name := named[at]) and not grouped[at]
            }
            order = torch.tensor(by_name(own, folders=False), dtype=torch.long)
            new, units = order >= start, torch.empty(len(order), embeddings.shape[1])
            units[~new] = torch.nn.functional.normalize(torch.from_numpy(self.embedded["units"])[order[~new]].float())
            units[new] = self._resemblance.units(torch.from_numpy(embeddings)[order[new] - start], label)
            return Shots(order.tolist(), units, order, new)

        runs = series(map(shots, np.intersect1d(self.labels, labels).tolist()))
        pairs = (pair for run in runs for pair in permutations(run, 2))
        return [Tie(files[new - start].digest, digests[old], REPEAT) for new, old in pairs if old < start <= new]

    def _repeat_shots(
        self,
        both: Thumbnails | None,
        files: Sequence[Photo],
        labels: NDArray[np.int64],
        embeddings: NDArray[np.float16] | None,
    ) -> list[tuple[int, int]]:
        """Each photo with the learnt ones among its nearest: by the embeddings or, without them, by the thumbnails."""
        start, found = len(self.digests), list[tuple[int, int]]()
        if embeddings is not None:
            learnt, points = torch.from_numpy(self.embedded["units"]), torch.from_numpy(embeddings)
            resemblance = self._resemblance
        elif both is not None:
            learnt, points = coarse(both).split([start, len(files)])
            resemblance = Resemblance.of(learnt, torch.from_numpy(self.labels).clamp(min=0))
        else:
            return found
        repeats = Repeats(both, math.inf if embeddings is None else resemblance.sure)
        for label in np.intersect1d(self.labels, labels).tolist():
            pool, asking = np.flatnonzero(self.labels == label), np.flatnonzero(labels == label)
            units = resemblance.units(learnt[pool], label) if embeddings is None else learnt[pool].float()
            near = nearest(resemblance.units(points[asking], label), torch.nn.functional.normalize(units), CANDIDATES)
            for index, candidates in zip(asking.tolist(), near, strict=True):
                for cosine, at in candidates:
                    told = files[index].given_group and self.grouped[pool[at]]
                    if repeats(pool[at], start + index, 0 if told else cosine):
                        found.append((index, pool[at]))
        return found


def with_families(reasons: Mapping[str, str], grouped: Sequence[Photo]) -> dict[str, str]:
    """Each digest's reason passes to its copies and repeat shots; not to a given group, which may be a whole field."""
    family = {p.digest: p.original if p.given_group else p.group for p in grouped}
    spoilt = {family[digest]: reason for digest, reason in sorted(reasons.items()) if digest in family}
    return {digest: reasons.get(digest) or spoilt[name] for digest, name in family.items() if name in spoilt}


def _digests(thumbnails: Thumbnails) -> NDArray[np.uint8]:
    return np.frombuffer(bytes.fromhex(thumbnails["digest"].tobytes().decode()), np.uint8).reshape(-1, 32)


def _names(photo: Photo) -> dict[int, str]:
    """The hash of each that it has, with what it means to share it."""
    reasons = {origin(photo): REPEAT, class_key(photo.given_group or ""): f"{GROUP}, {photo.given_group!r}"}
    return {_hashed(name): reason for name, reason in reasons.items() if name}


def _hashed(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:8])
