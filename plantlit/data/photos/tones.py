"""From a picture's own numbers and bands to 8-bit RGB.

No photo is stretched to its own range, which would give each photo of a set another scale.
"""

import numpy as np
from PIL import ExifTags, Image

_LEAST_USED = 0.25
"""Of the range of 16 bits. A 14-bit camera stays just below this."""
_NO_DATA = -999


class ScaleError(Exception):
    """The numbers don't say what is white."""


def holds_sixteen_bits(image: Image.Image) -> bool:
    """Ask before the picture is loaded: Pillow keeps only the high byte of deep colour."""
    if image.format == "TIFF":
        return bool(np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 8)) == 16)
    return any(";16B" in str(tile.args) for tile in getattr(image, "tile", ()))


def as_rgb(image: Image.Image, sixteen_bits: bool) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _scaled(image)  # `convert` would clip these at 255.
    elif sixteen_bits:
        _check_used(256 * int(np.asarray(image.convert("RGB")).max()), 65535)
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    layer = image.convert("RGBA")
    if _is_a_band(layer.getchannel("A")):
        return layer.convert("RGB")
    image = Image.new("RGB", layer.size, "white")
    image.paste(layer, mask=layer)
    return image


def _scaled(image: Image.Image) -> Image.Image:
    """Pixels with no data become white, as transparent ones do."""
    values = np.asarray(image, dtype=np.float32)
    valid = np.isfinite(values) & (values > _NO_DATA) & (values < 1e9)
    if not valid.any():
        raise ScaleError("no pixel has a value")
    low, high = np.percentile(values[valid], [1, 99.9])
    if image.mode.startswith("I;16") or high > 1.5 * 255:
        white = _check_used(values[valid].max(), 65535)
    else:
        white = 1 if image.mode == "F" and high <= 1.5 else _check_used(values[valid].max(), 255)
    if low < -0.05 * white or high > 1.5 * white:
        raise ScaleError(f"its values run from {low:.3g} to {high:.3g}, which is no photo's range")
    return Image.fromarray((np.where(valid, values, white) * (255 / white)).round().clip(0, 255).astype(np.uint8))


def _check_used(brightest: float, white: int) -> int:
    if brightest < int(_LEAST_USED * (white + 1)):
        raise ScaleError(
            f"its values reach only about {brightest:.0f} of {white}, as when a 16-bit file holds 10 or 12 bits"
        )
    return white


def _is_a_band(alpha: Image.Image) -> bool:
    """Transparency is all or nothing but for its edges. Anything else is a measurement, such as near infrared."""
    counts = alpha.histogram()
    between, opaque = sum(counts[8:248]), sum(counts[248:])
    return between > sum(counts) / 4 or between > 20 * opaque
