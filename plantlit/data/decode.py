"""The one decoder, for training and prediction alike: any photo file to upright 8-bit RGB."""

import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from plantlit.data.manifest import Box
from plantlit.errors import PlantlitError

MAX_PIXELS = 256_000_000
MAX_BYTES = 1 << 30
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "HEIF")
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".heic", ".heif"}

_LARGE = 40_000_000
_one_large_at_a_time = threading.Lock()
_ORIENTATION = 0x0112

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("error", category=Image.DecompressionBombWarning)


class UnreadableError(PlantlitError):
    def __init__(self, file: Path, reason: str) -> None:
        super().__init__(file, reason)
        self.file, self.reason = file, reason

    def __str__(self) -> str:
        return f"The photo {self.file} can't be read: {self.reason}."


def is_photo(file: Path) -> bool:
    """Whether a file is named as a photo, or else begins as one."""
    if file.suffix.lower() in SUFFIXES:
        return True
    try:
        with _opened(file):
            return True
    except UnreadableError:
        return False


def decode(file: Path, at_least: int, box: Box | None = None) -> tuple[Image.Image, tuple[int, int]]:
    """The photo or a box in it, and the photo's full size. JPEGs decode only as large as `at_least` pixels a side."""
    with _opened(file) as image:
        width, height = _upright_size(image)
        shortest = min(box[2] - box[0], box[3] - box[1]) if box else min(width, height)
        scale = at_least / max(shortest, 1)
        image.draft(None, (math.ceil(image.width * scale), math.ceil(image.height * scale)))
        with _one_large_at_a_time if image.width * image.height > _LARGE else nullcontext():
            ImageOps.exif_transpose(image, in_place=True)
            picture = _rgb(image)
            if box:
                shrink = picture.width / width
                left, top, right, bottom = (round(edge * shrink) for edge in box)
                if right > picture.width + 1 or bottom > picture.height + 1:
                    raise ValueError("the box lies outside the photo")
                picture = picture.crop((left, top, right, bottom))
            if picture.width * picture.height > _LARGE:
                picture = picture.reduce(max(1, min(picture.size) // (4 * at_least)))
            return picture, (width, height)


def frame(file: Path) -> tuple[tuple[int, int], int]:
    """A photo's upright size and its EXIF orientation, from the header alone."""
    with _opened(file) as image:
        return _upright_size(image), image.getexif().get(_ORIENTATION, 1)


def check_size(file: Path) -> None:
    size = file.stat().st_size
    if not 0 < size <= MAX_BYTES:
        raise UnreadableError(file, f"the file is over the limit of {MAX_BYTES >> 30} GiB" if size else "empty file")


@contextmanager
def _opened(file: Path) -> Iterator[Image.Image]:
    try:
        check_size(file)
        with Image.open(file, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableError(file, f"over the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except UnidentifiedImageError as error:
        raise UnreadableError(file, "not a JPEG, PNG, WebP, TIFF, BMP, GIF or HEIC photo") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise UnreadableError(file, getattr(error, "strerror", None) or f"damaged ({str(error).strip()})") from error


def _upright_size(image: Image.Image) -> tuple[int, int]:
    # Pillow reports a TIFF's size upright already.
    turned = image.format != "TIFF" and image.getexif().get(_ORIENTATION, 1) in (5, 6, 7, 8)
    return (image.height, image.width) if turned else image.size


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # `convert` would clip these at 255.
        values = np.asarray(image, dtype=np.float32)
        peak = 65535 if image.mode.startswith("I;16") else next((p for p in (1, 255) if values.max() <= p), 65535)
        image = Image.fromarray((values * (255 / peak)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", layer.size, "white")
        image.paste(layer, mask=layer)
    image.load()
    return image if image.mode == "RGB" else image.convert("RGB")
