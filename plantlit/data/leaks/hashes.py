"""A hash of how a photo looks: enough to know its copies by, and too little to show it."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from plantlit.data.leaks.thumbnails import Thumbnails

_WAVES = 16
_AGREE = 0.7
"""Of the signs. Resized, re-encoded and brightened copies reach 0.85, and other leaves on white seldom 0.6."""
_BLOCK = 1024


def picture_hashes(thumbnails: Thumbnails) -> NDArray[np.uint8]:
    """[photos, 32]: the signs of the coarsest cosine waves."""
    signs = [cv2.dct(grey.astype(np.float32))[:_WAVES, :_WAVES].ravel() > 0 for grey in thumbnails["grey"]]
    return np.packbits(np.reshape(signs, (len(thumbnails), -1)), axis=1)


def among(hashes: NDArray[np.uint8], known: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Whether each is like a known one, as it is, flipped, or turned by a right angle."""
    asking, pool = (torch.from_numpy(np.unpackbits(bits, axis=1)).float() * 2 - 1 for bits in (hashes, known))
    odd = (-1.0) ** torch.arange(_WAVES)  # A flip negates the odd waves.
    flips, best = [torch.ones(1), odd, odd[:, None], odd * odd[:, None]], []
    for block in asking.view(-1, _WAVES, _WAVES).split(_BLOCK):
        forms = ((form * flip).flatten(1) for form in (block, block.mT) for flip in flips)
        best.append(torch.stack([(form @ pool.T).amax(1) for form in forms]).amax(0))
    return (torch.cat(best) >= _AGREE * _WAVES**2).numpy()
