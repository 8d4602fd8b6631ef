"""Finding a photo's leaf in HSV, as in XEffDa's preprocessing."""

import cv2
import numpy as np
from PIL import Image

from plantlit.data.dataset import Box
from plantlit.data.photos.geometry import LeafStep

_SIDE = 128
_GREEN = ((20, 40, 30), (95, 255, 255))  # OpenCV's hue is in half degrees: from yellow to blue-green.
_TISSUE = ((0, 40, 30), (95, 255, 255)), ((165, 40, 30), (180, 255, 255))  # From red, on both sides of 0.
_LEAST_SHARE = 0.05
_MARGIN = 4


def isolate_leaf(picture: Image.Image, region: Box, mode: LeafStep) -> tuple[Image.Image, Box]:
    """Narrow the region to the leaf, or black out the rest. A photo with too little leaf passes unchanged."""
    small = cv2.cvtColor(np.asarray(picture.resize((_SIDE, _SIDE), Image.Resampling.BOX, region)), cv2.COLOR_RGB2HSV)
    leaf = _all_tissue(small) if mode == "trim" else _main_green(small)
    if leaf is None:
        return picture, region
    left, top, right, bottom = region
    if mode != "replace":
        x, y, width, height = cv2.boundingRect(leaf)
        across, down = (right - left) / _SIDE, (bottom - top) / _SIDE
        far = (left + int(np.ceil((x + width) * across)), top + int(np.ceil((y + height) * down)))
        return picture, (left + int(x * across), top + int(y * down), *far)
    kept = Image.new("RGB", picture.size)
    kept.paste(picture.crop(region), region, Image.fromarray(leaf).resize((right - left, bottom - top)))
    return kept, region


def _all_tissue(hsv: cv2.typing.MatLike) -> cv2.typing.MatLike | None:
    """Every patch with a leaf's or a lesion's colour, since a white midrib or a lesion parts a leaf's green."""
    tissue = cv2.bitwise_or(*(cv2.inRange(hsv, np.array(low), np.array(high)) for low, high in _TISSUE))
    tissue = cv2.morphologyEx(tissue, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    if cv2.countNonZero(tissue) < _LEAST_SHARE * _SIDE**2:
        return None
    return cv2.dilate(tissue, np.ones((2 * _MARGIN + 1,) * 2, np.uint8))


def _main_green(hsv: cv2.typing.MatLike) -> cv2.typing.MatLike | None:
    green = cv2.inRange(hsv, np.array(_GREEN[0]), np.array(_GREEN[1]))
    green = cv2.morphologyEx(green, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    green = cv2.morphologyEx(green, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    outlines, _ = cv2.findContours(green, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    outline = max(outlines, key=cv2.contourArea, default=None)
    if outline is None or cv2.contourArea(outline) < _LEAST_SHARE * _SIDE**2:
        return None
    # Filling the outer outline keeps the lesions, which aren't green.
    return cv2.drawContours(np.zeros_like(green), [outline], -1, (255,), cv2.FILLED)
