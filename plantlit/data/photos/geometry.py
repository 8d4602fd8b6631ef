"""From a photo to the square of pixels that a network sees."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from plantlit.data.dataset import Box
from plantlit.data.photos.decode import Source, decode
from plantlit.errors import PlantlitError

Pixels = NDArray[np.uint8]
LeafStep = Literal["trim", "crop", "replace"]
MAX_SIZE = 2048
DEFAULT_METHOD_SIZE = 192
"""Thumbnails are made from pixels of this size too, so that a default fit decodes each photo once."""


@dataclass(frozen=True)
class Geometry:
    """Preprocessing that is saved with the model. By default, the whole frame is resized to a square.

    Args:
        size: Side of the square, in pixels.
        centre: Keep only a central square, of this share of the short side.
        leaf: `trim` the margins that hold no colour of a leaf or a lesion; `crop` to the main green region; or
            `replace` what lies outside that with black.
    """

    size: int = 224
    centre: float | None = None
    leaf: LeafStep | None = None

    def __post_init__(self) -> None:
        if not 16 <= self.size <= MAX_SIZE:
            raise PlantlitError(f"The image size must be from 16 to {MAX_SIZE}, not {self.size}.")
        if self.centre is not None and not 0 < self.centre <= 1:
            raise PlantlitError(f"The central share must be above 0 and at most 1, not {self.centre}.")

    def read(self, file: Source, box: Box | None = None) -> Pixels:
        """[size, size, 3]"""
        return self.apply(self.decode(file, box))[0]

    def decode(self, file: Source, box: Box | None = None) -> Image.Image:
        return decode(file, round(self.size / (self.centre or 1) * (2 if self.leaf in ("trim", "crop") else 1)), box)[0]

    def apply(self, picture: Image.Image) -> tuple[Pixels, Box]:
        """The pixels, and the region of the picture that they show."""
        width, height = picture.size
        region = (0, 0, width, height)
        if self.centre:
            side = max(1, round(min(width, height) * self.centre))
            left, top = (width - side) // 2, (height - side) // 2
            region = (left, top, left + side, top + side)
        if self.leaf:
            from plantlit.data.photos.leaf import isolate_leaf  # OpenCV loads only for those who need it.

            picture, region = isolate_leaf(picture, region, self.leaf)
        return np.asarray(picture.resize((self.size, self.size), Image.Resampling.BICUBIC, region)), region
