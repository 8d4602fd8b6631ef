"""What a model keeps of the photos that it learnt from, so that it is never tested on them or on their relatives."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from plantlit.data.classes import class_key
from plantlit.data.copies import find_matches
from plantlit.data.likeness import Likeness, nearest
from plantlit.data.manifest import Photo
from plantlit.data.relations import CANDIDATES, Repeats, bursts, coarse, origin
from plantlit.data.sketches import SKETCH, Sketches, digests_of, distinct_files, sketches_of

COPY = "the model was trained or validated on this photo, or on a copy"
GROUP = "the model was trained or validated on photos of its group"
REPEAT = "a repeat shot of a photo that the model was trained or validated on"
OWN_BACKBONE = "own"

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Learnt:
    sketches: Sketches
    labels: NDArray[np.int64] | None = None
    """The class of each sketch. A model from plantlit 0.1 has the sketches alone."""
    grouped: NDArray[np.bool_] | None = None
    """Whether each had a given group."""
    names: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))
    """Hashes of the given groups, and of the names that tools give to all versions of a photo."""
    backbone: str | None = None
    """What embedded them: a timm name, or `OWN_BACKBONE` for the model's own network."""
    likeness: Arrays = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        photos: Sequence[Photo],
        root: Path,
        classes: Sequence[str],
        backbone: str | None,
        embeddings: NDArray[np.float16] | None,
    ) -> "Learnt":
        """`embeddings` has a row for each of the photos' distinct files."""
        files, likeness = distinct_files(photos), {}
        labels = torch.tensor([classes.index(photo.label) for photo in files])
        if embeddings is not None:
            points = torch.from_numpy(embeddings)
            found = Likeness.of(points, labels)
            units = torch.empty(len(files), len(found.spread), dtype=torch.int8)
            for label in labels.unique().tolist():
                for rows in (labels == label).nonzero()[:, 0].split(4096):
                    block = found.units(points[rows], label)
                    units[rows] = (127 * block / block.abs().amax(1, keepdim=True).clamp(min=1e-9)).round().char()
            likeness = {"means": found.means.numpy(), "spread": found.spread.numpy(), "units": units.numpy()}
        grouped = np.array([photo.given_group is not None for photo in files])
        return cls(sketches_of(files, root), labels.numpy(), grouped, hashed_names(photos), backbone, likeness)

    def arrays(self) -> Arrays:
        assert self.labels is not None
        assert self.grouped is not None
        backbone = np.frombuffer((self.backbone or "").encode(), np.uint8)
        own = {"labels": self.labels, "grouped": self.grouped, "names": self.names, "backbone": backbone}
        return {"sketches": self.sketches.view(np.uint8), **own, **self.likeness}

    @classmethod
    def from_arrays(cls, saved: Arrays) -> "Learnt":
        if "labels" not in saved:
            pictures = saved["sketches"].view(np.dtype(SKETCH.descr[:4]))
            sketches = np.zeros(len(pictures), SKETCH)
            sketches[[name for name, *_ in SKETCH.descr[:4]]], sketches["taken"] = pictures, np.nan
            return cls(sketches)
        likeness = {name: saved[name] for name in ("means", "spread", "units") if name in saved}
        backbone = saved["backbone"].tobytes().decode() or None
        return cls(
            saved["sketches"].view(SKETCH), saved["labels"], saved["grouped"], saved["names"], backbone, likeness
        )

    def relatives(
        self,
        photos: Sequence[Photo],
        sketches: Sketches,
        classes: Sequence[str],
        embeddings: NDArray[np.float16] | None,
    ) -> dict[str, str]:
        """The digest of each photo that is related to a learnt one, with how. The arrays follow its distinct files."""
        files, start = distinct_files(photos), len(self.sketches)
        both, labels = np.concatenate([self.sketches, sketches]), [classes.index(photo.label) for photo in files]
        repeats = self._repeat_shots(both, files, labels, embeddings)
        if self.labels is not None and self.grouped is not None:
            for run in bursts(both, [*self.labels, *labels]):
                if learnt := [index for index in run if index < start]:
                    told = self.grouped[learnt].all()
                    repeats |= {i - start for i in run if i >= start and not (told and files[i - start].given_group)}
        found = {files[index].digest: REPEAT for index in repeats}
        names = set(self.names.tolist())
        for photo in photos:
            if (name := origin(photo)) and _hashed(name) in names:
                found[photo.digest] = REPEAT
            if photo.given_group and _hashed(class_key(photo.given_group)) in names:
                found[photo.digest] = f"{GROUP}, {photo.given_group!r}"
        for match in sorted(find_matches(both, among_first=start), key=lambda match: match.confirmed):
            found[files[match.second - start].digest] = COPY if match.confirmed else REPEAT
        return found | dict.fromkeys(set(digests_of(self.sketches)) & set(digests_of(sketches)), COPY)

    def _repeat_shots(
        self, both: Sketches, files: Sequence[Photo], labels: list[int], embeddings: NDArray[np.float16] | None
    ) -> set[int]:
        start, found = len(self.sketches), set()
        known = np.zeros(start, np.int64) if self.labels is None else self.labels
        new = np.zeros(len(files), np.int64) if self.labels is None else np.array(labels)
        if embeddings is None:
            learnt, points = coarse(both).split([start, len(files)])
            likeness = Likeness.of(learnt, torch.from_numpy(known))
        else:
            learnt, points = torch.from_numpy(self.likeness["units"]), torch.from_numpy(embeddings)
            likeness = Likeness(*(torch.from_numpy(self.likeness[name]) for name in ("means", "spread")))
        repeats = Repeats(both, math.inf if embeddings is None else likeness.sure)
        for label in np.intersect1d(known, new).tolist():
            pool, asking = np.flatnonzero(known == label), np.flatnonzero(new == label)
            units = likeness.units(learnt[pool], label) if embeddings is None else learnt[pool].float()
            near = nearest(likeness.units(points[asking], label), torch.nn.functional.normalize(units), CANDIDATES)
            for index, candidates in zip(asking.tolist(), near, strict=True):
                for cosine, at in candidates:
                    told = files[index].given_group and self.grouped is not None and self.grouped[pool[at]]
                    if repeats(pool[at], start + index, 0 if told else cosine):
                        found.add(index)
        return found


def hashed_names(photos: Iterable[Photo]) -> NDArray[np.uint64]:
    names = {name for p in photos for name in (p.given_group and class_key(p.given_group), origin(p)) if name}
    return np.array(sorted(map(_hashed, names)), np.uint64)


def _hashed(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:8])
