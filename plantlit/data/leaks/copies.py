"""Finding copies of a photo: re-encoded, resized, flipped, turned by any angle, or brightened.

Each thumbnail is resampled on rings around its centre, where a turn is a shift and a flip is a reversal. The rings'
spectra give candidates, their correlation gives the angle, and the aligned thumbnails must then agree in their detail.
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from plantlit.data.leaks.neighbours import nearest_pairs
from plantlit.data.leaks.thumbnails import SIDE, Thumbnails
from plantlit.data.photos.cache import Cache
from plantlit.machine import chunks, threaded
from plantlit.progress import progress

Floats = NDArray[np.floating[Any]]

_MATCHER = 1
"""Part of the cache's key. Raise it when the same thumbnails give other matches."""
_RINGS, _SPOKES, _WAVES, _ANGLES = 10, 64, 13, 256
_CANDIDATES = 6
_RINGS_AGREE = 0.78
_SAME_SCENE = 0.9
_SAME_PICTURE = 0.96
_WORST_PATCH = 0.2
_MOST_DRIFT = 3.0
_CENTRE = (SIDE - 1) / 2

_radii = np.linspace(0.15, 0.92, _RINGS)[:, None]
_turns = np.linspace(0, 2 * np.pi, _SPOKES, endpoint=False)
_RING_X, _RING_Y = (_radii * np.cos(_turns)).astype(np.float32), (_radii * np.sin(_turns)).astype(np.float32)


@dataclass(frozen=True)
class Match:
    """Two thumbnails, by index, that show one scene. If `confirmed`, they are one picture."""

    first: int
    second: int
    confirmed: bool


def find_matches(thumbnails: Thumbnails, among_first: int | None = None) -> list[Match]:
    """All matches; with `among_first`, only those between a thumbnail before that index and one from it on."""
    found: dict[tuple[int, int], bool] = {}
    for owners, axes in _discs(thumbnails):
        rings = np.stack([_spectrum(thumbnails["grey"][owner], axis) for owner, axis in zip(owners, axes, strict=True)])
        first = None if among_first is None else int(np.searchsorted(owners, among_first))
        pairs = nearest_pairs(_signatures(rings), _CANDIDATES, first)
        jobs = []
        for block in np.array_split(pairs, len(pairs) // 1024 + 1):
            for (a, b), (score, turn) in zip(block, _best_turns(rings[block[:, 0]], rings[block[:, 1]]), strict=True):
                pair = (int(owners[a]), int(owners[b]))
                if score >= _RINGS_AGREE and pair[0] != pair[1] and not found.get(pair):
                    jobs.append((pair, np.diag(axes[b]) @ turn @ np.diag(1 / axes[a])))
        batches = threaded(lambda batch: [_compare(thumbnails, *job) for job in batch], chunks(jobs, 32))
        results = (result for batch in batches for result in batch)
        for (pair, _), (agreement, worst) in zip(jobs, progress(results, "Checking", len(jobs), "pair"), strict=True):
            if agreement >= _SAME_SCENE:
                found[pair] = found.get(pair, False) or (agreement >= _SAME_PICTURE and worst <= _WORST_PATCH)
    return [Match(*pair, confirmed) for pair, confirmed in sorted(found.items())]


def remembered_matches(thumbnails: Thumbnails) -> list[Match]:
    """`find_matches`, done once for the same thumbnails."""
    cache = Cache("embeddings", "matches", _MATCHER)
    found = cache.remembered([thumbnails], lambda: list(map(astuple, find_matches(thumbnails))))
    return [Match(*match) for match in found]


def same_colours(first: np.void, second: np.void) -> bool:
    """Whether two thumbnails have one mean colour, but for brightness."""
    a, b = (thumbnail["colour"] / max(thumbnail["colour"].sum(), 1) for thumbnail in (first, second))
    return bool(np.abs(a - b).max() <= 0.01)


def _discs(thumbnails: Thumbnails) -> list[tuple[NDArray[np.int64], Floats]]:
    """Sets of discs to compare: whose each is, and its half-axes in thumbnail pixels.

    One set is round in the photo, which a turn keeps. The other fills the frame, which stretching keeps.
    """
    if len(thumbnails) < 2:
        return []
    sizes = thumbnails["size"].astype(np.float64)
    round_axes = SIDE / 2 * sizes.min(1, keepdims=True) / sizes
    owners, axes = [], []
    for index, (grey, axis) in enumerate(zip(thumbnails["grey"], round_axes, strict=True)):
        owners.append(index)
        axes.append(axis)
        # A turn that enlarges the canvas leaves the original's disc touching the fill.
        rows, columns = np.nonzero(_fill(grey))
        if len(rows):
            reach = np.hypot((columns - _CENTRE) / axis[0], (rows - _CENTRE) / axis[1]).min() - 0.6 / axis.mean()
            if 0.2 < reach < 0.95:
                owners.append(index)
                axes.append(axis * reach)
    discs = [(np.array(owners), np.array(axes))]
    if np.ptp(sizes[:, 0] / sizes[:, 1]) > 0.01:
        discs.append((np.arange(len(thumbnails)), np.full((len(thumbnails), 2), SIDE / 2)))
    return discs


def _fill(grey: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """The flat colour that a turn leaves in all four corners, if there is one."""
    corners = grey[:: SIDE - 1, :: SIDE - 1].ravel().tolist()
    if max(corners) - min(corners) > 6:
        return np.zeros(grey.shape, bool)
    _, regions = cv2.connectedComponents((np.abs(grey - np.median(corners)) <= 6).astype(np.uint8), connectivity=4)
    return np.isin(regions, regions[[0, 0, -1, -1], [0, -1, 0, -1]])


def _spectrum(grey: NDArray[np.uint8], axes: Floats) -> NDArray[np.complex64]:
    """[rings, waves], of unit norm, with the fine waves raised to the strength of the coarse ones."""
    x, y = _CENTRE + _RING_X * np.float32(axes[0]), _CENTRE + _RING_Y * np.float32(axes[1])
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), sigmaX=axes[0] / 28, sigmaY=axes[1] / 28)
    rings = cv2.remap(smooth, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    spectrum = np.fft.rfft(rings - rings.mean())[:, :_WAVES]
    spectrum /= np.sqrt(np.abs(spectrum)) + 1e-6
    return np.asarray(spectrum / (np.linalg.norm(spectrum) + 1e-6), np.complex64)


def _signatures(rings: NDArray[np.complex64]) -> NDArray[np.float32]:
    """What no turn or flip changes: the waves' strengths, and their phases relative to a ring further out."""
    strengths = np.abs(rings[:, ::2, :10]).reshape(len(rings), -1)
    phases = (rings[:, :-2:2, :10] * rings[:, 2::2, :10].conj()).real.reshape(len(rings), -1)
    joined = np.c_[strengths, np.sign(phases) * np.sqrt(np.abs(phases))]
    return np.asarray((joined - joined.mean(0)) / (joined.std(0) + 1e-6), np.float32)


def _best_turns(first: NDArray[np.complex64], second: NDArray[np.complex64]) -> list[tuple[float, Floats]]:
    """For each pair, the rings' best correlation, and the turn or reflection that takes the first to the second."""
    crossed = np.stack([(first.conj() * second).sum(1), (first * second).sum(1)], 1)
    waves = np.exp(2j * np.pi * np.outer(np.arange(_WAVES), np.arange(_ANGLES)) / _ANGLES).astype(np.complex64)
    scores = (crossed @ waves).real.reshape(len(first), 2 * _ANGLES)
    flipped, step = np.divmod(scores.argmax(1), _ANGLES)
    cos, sin, sign = np.cos(step * 2 * np.pi / _ANGLES), np.sin(step * 2 * np.pi / _ANGLES), 1 - 2 * flipped
    return list(zip(scores.max(1), np.stack([cos, -sin * sign, sin, cos * sign], 1).reshape(-1, 2, 2), strict=True))


def _compare(thumbnails: Thumbnails, pair: tuple[int, int], linear: Floats) -> tuple[float, float]:
    """Align two thumbnails. Returns their detail's correlation, and their worst local difference relative to it."""
    a, b = (thumbnails["grey"][index] for index in pair)
    if abs(np.linalg.det(linear)) < 1:  # Compare on the coarser grid.
        a, b, linear = b, a, np.linalg.inv(linear)
    usable_a, usable_b = (cv2.erode((~_fill(grey)).astype(np.uint8), np.ones((3, 3), np.uint8)) for grey in (a, b))
    warp = np.c_[linear, _CENTRE - linear @ (_CENTRE, _CENTRE)].astype(np.float32)
    first, second = a.astype(np.float32), b.astype(np.float32)

    def measure(warp: Any) -> tuple[float, float]:
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        moved = cv2.warpAffine(second, warp, (SIDE, SIDE), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        covered = cv2.warpAffine(usable_b.astype(np.float32), warp, (SIDE, SIDE), flags=flags) > 0.95
        # Brightening burns out detail, which is then no evidence either way.
        shared = (covered & (usable_a > 0) & (np.maximum(first, moved) < 245)).astype(np.float32)
        if shared.mean() < 0.08:
            return 0.0, 1.0
        x, y = _details((first, moved), shared)
        return float((x * y).sum() / shared.sum()), float(cv2.blur((x - y) ** 2, (7, 7)).max() / 4)

    result = measure(warp)
    if 0.6 < result[0] < 0.99:
        try:
            stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 1e-3)
            refined = cv2.findTransformECC(first, second, warp.copy(), cv2.MOTION_AFFINE, stop, usable_b, 1)[1]
        except cv2.error:  # How OpenCV says that the alignment diverged.
            return result
        agreement, worst = measure(refined)
        # Given freedom enough, any two plain shapes can be laid on each other.
        drift = np.abs((refined - warp) @ [[0, 0, SIDE, SIDE], [0, SIDE, 0, SIDE], [1, 1, 1, 1]]).max()
        result = max(result, (agreement, worst if drift <= _MOST_DRIFT else 1.0))
    return result


def _details(greys: tuple[Any, Any], mask: Floats) -> Iterator[Floats]:
    """Of each, the band between noise and shading, within the mask, with faint and strong parts brought level."""
    covered = {sigma: cv2.GaussianBlur(mask, (0, 0), sigma) + 1e-6 for sigma in (0.9, 2.2, 3)}

    def blurred(values: Any, sigma: float) -> Any:
        return cv2.GaussianBlur(values * mask, (0, 0), sigma) / covered[sigma]

    for grey in greys:
        band = (blurred(grey, 0.9) - blurred(grey, 2.2)) * mask
        band /= np.sqrt(blurred(band**2, 3)) + 1
        yield band / (np.sqrt((band**2).sum() / mask.sum()) + 1e-6)
