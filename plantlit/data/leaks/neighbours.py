"""Exact nearest neighbours, in blocks, so that memory doesn't grow with the square of the number of photos."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from plantlit.progress import progress

_BLOCK_CELLS = 1 << 24
_TILE = 64


def nearest_pairs(points: NDArray[np.float32], k: int, among_first: int | None = None) -> NDArray[np.int64]:
    """[pairs, 2]: each point with its `k` nearest by cosine, each pair once and the lower index first.

    With `among_first`, the points from that index on look for neighbours among those before it.
    """
    unit = functional.normalize(torch.from_numpy(points))
    start, pool = among_first or 0, unit[:among_first]
    k = min(k + (among_first is None), len(pool))
    if k < 1 or start == len(unit):
        return np.empty((0, 2), np.int64)
    padded = functional.pad(pool, (0, 0, 0, -len(pool) % _TILE))
    rows = min(max(1, _BLOCK_CELLS // len(padded)), len(unit) - start)
    # Made once: small results kept between large temporaries would fragment the heap without bound.
    buffer, found = torch.empty(rows, len(padded)), torch.empty(len(unit) - start, k, dtype=torch.long)
    blocks = list(zip(unit[start:].split(rows), found.split(rows), strict=True))
    for block, nearest in progress(blocks, "Comparing", unit="block"):
        scores = torch.mm(block, padded.T, out=buffer[: len(block)])
        scores[:, len(pool) :] = -2
        # The best k lie in the k tiles with the best maxima, and a maximum is far cheaper than a selection.
        tiles = scores.view(len(block), _TILE, -1).amax(1).topk(min(k, len(padded) // _TILE)).indices
        columns = (tiles[:, :, None] + torch.arange(_TILE) * (len(padded) // _TILE)).flatten(1)
        nearest.copy_(columns.gather(1, scores.gather(1, columns).topk(k).indices))
    pairs = np.sort(np.c_[np.arange(start, len(unit)).repeat(k), found.flatten().numpy()], axis=1)
    return np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)
