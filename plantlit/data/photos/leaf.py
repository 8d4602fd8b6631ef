"""Finding the main green region of a photo in HSV, as in XEffDa's preprocessing."""

from typing import Literal

import cv2
import numpy as np
from PIL import Image

from plantlit.data.dataset import Box

_SIDE = 128
_GREEN = ((20, 40, 30), (95, 255, 255))  # OpenCV's hue is in half degrees: from yellow to blue-green.
_LEAST_SHARE = 0.05


def isolate_leaf(picture: Image.Image, region: Box, mode: Literal["crop", "replace"]) -> tuple[Image.Image, Box]:
    """Narrow the region to the leaf, or black out the rest. A photo with too little green passes unchanged."""
    small = np.asarray(picture.resize((_SIDE, _SIDE), Image.Resampling.BOX, region))
    green = cv2.inRange(cv2.cvtColor(small, cv2.COLOR_RGB2HSV), np.array(_GREEN[0]), np.array(_GREEN[1]))
    green = cv2.morphologyEx(green, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    green = cv2.morphologyEx(green, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    outlines, _ = cv2.findContours(green, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    outline = max(outlines, key=cv2.contourArea, default=None)
    if outline is None or cv2.contourArea(outline) < _LEAST_SHARE * _SIDE**2:
        return picture, region
    left, top, right, bottom = region
    if mode == "crop":
        x, y, width, height = cv2.boundingRect(outline)
        across, down = (right - left) / _SIDE, (bottom - top) / _SIDE
        far = (left + int(np.ceil((x + width) * across)), top + int(np.ceil((y + height) * down)))
        return picture, (left + int(x * across), top + int(y * down), *far)
    # Filling the outer outline keeps the lesions, which aren't green.
    inside = cv2.drawContours(np.zeros_like(green), [outline], -1, (255,), cv2.FILLED)
    kept = Image.new("RGB", picture.size)
    kept.paste(picture.crop(region), region, Image.fromarray(inside).resize((right - left, bottom - top)))
    return kept, region
