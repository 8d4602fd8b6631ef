"""What shows two photos to be related, short of being copies. Fitting and testing both go by this."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from plantlit.data.dataset import Photo
from plantlit.data.leaks.thumbnails import SIDE, Thumbnails
from plantlit.data.sources.words import is_variant

CANDIDATES = 3
_OVERLAP = 0.7
_MARGIN = SIDE // 4
_BURST_SECONDS = 2
_MOST_VERSIONS = 50
_ROBOFLOW = re.compile(r"\.rf\.[0-9a-zA-Z]{16,}$")


def coarse(thumbnails: Thumbnails) -> torch.Tensor:
    """Stands in for embeddings where there are none: good enough to propose frames, but no evidence."""
    blocks = thumbnails["grey"].reshape(len(thumbnails), 7, SIDE // 7, 7, SIDE // 7).mean((2, 4), np.float32)
    return torch.from_numpy(blocks.reshape(len(thumbnails), 49))


class Repeats:
    """Says whether two photos, by their index among the thumbnails, are repeat shots."""

    def __init__(self, thumbnails: Thumbnails | None, sure: float) -> None:
        """From a cosine of `sure` they are; below it, their frames must overlap."""
        self.sure = sure
        self._detail = None if thumbnails is None else lru_cache(1 << 14)(lambda at: _detail(thumbnails["grey"][at]))

    def __call__(self, first: int, second: int, cosine: float) -> bool:
        if cosine >= self.sure or self._detail is None:
            return cosine >= self.sure
        return _overlap(self._detail(min(first, second)), self._detail(max(first, second))) >= _OVERLAP


def _detail(thumbnail: NDArray[np.uint8]) -> NDArray[np.float32]:
    grey = thumbnail.astype(np.float32)
    band = cv2.GaussianBlur(grey, (0, 0), 0.9) - cv2.GaussianBlur(grey, (0, 0), 2.2)
    return np.asarray(band / (np.sqrt(cv2.GaussianBlur(band * band, (0, 0), 3)) + 1), np.float32)


def _overlap(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    """How well two frames agree where they overlap, once shifted by up to a quarter, as a hand or a video drifts."""
    middle = first[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    x, y = (at - _MARGIN for at in cv2.minMaxLoc(cv2.matchTemplate(second, middle, cv2.TM_CCOEFF_NORMED))[3])
    a = first[max(0, -y) : SIDE - max(0, y), max(0, -x) : SIDE - max(0, x)]
    b = second[max(0, y) : SIDE + min(0, y), max(0, x) : SIDE + min(0, x)]
    return float((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum() + 1))


def bursts(thumbnails: Thumbnails, labels: Sequence[int]) -> Iterator[list[int]]:
    """Runs of one class that one camera took within seconds of each other.

    A run of most of a class is no burst, but a timer or a clock that has stopped.
    """
    timed = np.flatnonzero(np.isfinite(thumbnails["taken"]))
    taken, camera, label = thumbnails["taken"][timed], thumbnails["camera"][timed], np.asarray(labels)[timed]
    order, sizes = np.lexsort((taken, camera, label)), np.bincount(labels)
    apart = (np.diff(taken[order]) > _BURST_SECONDS) | (np.diff(camera[order]) != 0) | (np.diff(label[order]) != 0)
    for run in np.split(timed[order], np.flatnonzero(apart) + 1):
        if 1 < len(run) <= sizes[labels[run[0]]] / 2:
            yield run.tolist()


def origin(photo: Photo) -> str | None:
    """What the versions of one photo share, where a tool has named them after it."""
    *folders, name = os.path.splitext(photo.file)[0].split("/")
    if _ROBOFLOW.search(name):
        return f"{photo.label}/{_ROBOFLOW.sub('', name)}"
    if any(map(is_variant, folders)):
        return "/".join([*(folder for folder in folders if not is_variant(folder)), name.removesuffix("_final_masked")])
    return None


def versions(photos: Sequence[Photo]) -> list[set[str]]:
    """The digests of each photo's versions. A name that very many share, such as `image`, says nothing."""
    found = defaultdict(set)
    for photo in photos:
        if name := origin(photo):
            found[name].add(photo.digest)
    return [digests for digests in found.values() if 1 < len(digests) <= _MOST_VERSIONS]
