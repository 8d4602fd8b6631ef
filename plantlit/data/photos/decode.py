"""The one decoder, for training and prediction alike: any photo file to upright 8-bit RGB."""

import io
import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import pillow_heif
from PIL import ExifTags, Image, JpegImagePlugin, TiffImagePlugin, UnidentifiedImageError

from plantlit.data.dataset import Box
from plantlit.data.photos import formats
from plantlit.data.photos.tones import ScaleError, as_rgb, holds_sixteen_bits
from plantlit.errors import PlantlitError

MAX_PIXELS = 256_000_000
MAX_BYTES = 1 << 30
Source = Path | bytes | Image.Image

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF")
_LARGE = 40_000_000
_one_large_at_a_time = threading.RLock()
_RAW = "a camera's raw file, of which only a small preview could be read; develop it to JPEG or TIFF"
_Tag = ExifTags.Base
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadableError(PlantlitError):
    def __init__(self, file: object, reason: str) -> None:
        super().__init__(file, reason)
        self.file, self.reason = file, reason

    def __str__(self) -> str:
        return f"The photo {self.file} can't be read: {self.reason}."


@dataclass(frozen=True)
class Header:
    size: tuple[int, int]
    """Of the upright photo."""
    orientation: int
    camera: str
    taken: float
    """Seconds by the camera's clock, or NaN."""
    position: tuple[float, float] | None = None
    """Latitude and longitude."""


def why_no_photo(file: Path) -> str | None:
    """None if a file is named as a photo, or else begins as one."""
    try:
        with nullcontext() if formats.suffix(file) in formats.PHOTOS else _opened(file):
            return None
    except UnreadableError as error:
        return error.reason


def decode(file: Source, at_least: int, box: Box | None = None) -> tuple[Image.Image, tuple[int, int]]:
    """The photo or a box in it, and the photo's full size. JPEGs decode only as large as `at_least` pixels a side."""
    with _opened(file) as image:
        stored, deep = image.size, holds_sixteen_bits(image)
        scale = at_least / max(min(box[2] - box[0], box[3] - box[1]) if box else min(stored), 1)
        if isinstance(image, JpegImagePlugin.JpegImageFile):  # A HEIC's draft would be its thumbnail.
            image.draft(None, (math.ceil(image.width * scale), math.ceil(image.height * scale)))
        with _room_for(image):
            image.load()
            orientation = _orientation(image)
            picture = as_rgb(image, deep)
            if isinstance(file, Image.Image) and file.format in (None, "JPEG", "MPO"):  # As near as can be to a draft.
                picture = picture.reduce(max(factor for factor in (1, 2, 4, 8) if factor * scale <= 1 or factor == 1))
            if orientation in _TURNS:
                picture = picture.transpose(_TURNS[orientation])
            size = _upright(stored, orientation)
            if box:
                left, top, right, bottom = (round(edge * picture.width / size[0]) for edge in box)
                picture = picture.crop((left, top, right, bottom))
            if picture.width * picture.height > _LARGE:
                picture = picture.reduce(max(1, min(picture.size) // (4 * at_least)))
            return picture, size


def header(file: Path) -> Header:
    with _opened(file) as image, _room_for(image):  # A PNG's EXIF may follow its pixels, so Pillow loads those.
        orientation, camera, taken = _orientation(image), "", math.nan
        with suppress(Exception):
            exif = image.getexif()
            shot = exif.get_ifd(ExifTags.IFD.Exif)
            camera = f"{exif.get(_Tag.Make)} {exif.get(_Tag.Model)} {shot.get(_Tag.BodySerialNumber)}"
            when = datetime.strptime(shot[_Tag.DateTimeOriginal][:19], "%Y:%m:%d %H:%M:%S")
            taken = when.replace(tzinfo=UTC).timestamp()
        return Header(_upright(image.size, orientation), orientation, camera, taken, _position(image))


def _position(image: Image.Image) -> tuple[float, float] | None:
    with suppress(Exception):
        gps = image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
        north, east = (
            sum(float(part) / 60**at for at, part in enumerate(gps[tag + 1])) * (-1 if gps[tag][:1] in "SW" else 1)
            for tag in (ExifTags.GPS.GPSLatitudeRef, ExifTags.GPS.GPSLongitudeRef)
        )
        if abs(north) <= 90 and abs(east) <= 180 and (north or east):  # A phone with no fix writes zeros.
            return north, east
    return None


def check_file(file: Path) -> None:
    if file.is_symlink() and not file.exists():
        raise UnreadableError(file, "a link that leads nowhere")
    if file.is_dir():
        raise UnreadableError(file, "a folder that can't be opened")
    size = file.stat().st_size
    if not 0 < size <= MAX_BYTES:
        raise UnreadableError(file, f"the file is over the limit of {MAX_BYTES >> 30} GiB" if size else "empty file")


@contextmanager
def _opened(file: Source) -> Iterator[Image.Image]:
    """Whatever goes wrong with the photo, in the caller's block too, is an `UnreadableError`."""
    name = file if isinstance(file, Path) else "in memory"
    try:
        if isinstance(file, Image.Image):
            yield file.copy()
            return
        if isinstance(file, Path):
            if formats.suffix(file) in formats.RAW:
                raise UnreadableError(file, _RAW)
            if formats.suffix(file) in formats.ARCHIVES:
                raise UnreadableError(file, "an archive; unpack it if it holds photos")
            check_file(file)
        with file.open("rb") if isinstance(file, Path) else io.BytesIO(file) as stream, ExitStack() as held:
            try:
                image = _open(stream)
            except Image.DecompressionBombError:
                held.enter_context(_our_limit())
                image = _open(stream)
            if isinstance(image, TiffImagePlugin.TiffImageFile):
                _seek_photo(image, name)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except UnreadableError:
        raise
    except Exception as error:  # Decoders raise errors of every kind on a damaged file.
        raise UnreadableError(name, _reason(error)) from error


def _open(stream: IO[bytes]) -> Image.Image:
    """HEIC's reader isn't registered with Pillow, as that would hold for the whole of the program that calls us."""
    try:
        return Image.open(stream, formats=_FORMATS)
    except UnidentifiedImageError:
        stream.seek(0)
        if not pillow_heif.is_supported(stream):
            raise
        return pillow_heif.HeifImageFile(stream)


@contextmanager
def _our_limit() -> Iterator[None]:
    """Pillow's limit is below the photos of some phones. It is the whole program's, so it is put back."""
    with _one_large_at_a_time:
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def _reason(error: Exception) -> str:
    match error:
        case Image.DecompressionBombError():
            return f"over the limit of {MAX_PIXELS // 10**6} megapixels"
        case UnidentifiedImageError():
            return "not a JPEG, PNG, WebP, TIFF, BMP, GIF, AVIF or HEIC photo that can be read"
        case MemoryError():
            return "too large for the memory that is free"
        case ScaleError():
            return f"{error}; save the whole set in 8 bits, on one scale"
    return getattr(error, "strerror", None) or f"damaged ({str(error).strip()})"


def _seek_photo(image: TiffImagePlugin.TiffImageFile, file: object) -> None:
    """Go past the pages that are marked as reduced. Raw files are TIFFs that start with one, whatever their name."""
    while image.tag_v2.get(_Tag.NewSubfileType, 0) & 1 and image.tell() + 1 < image.n_frames:
        image.seek(image.tell() + 1)
    if image.tag_v2.get(_Tag.NewSubfileType, 0) & 1 or _Tag.DNGVersion in image.tag_v2:
        raise UnreadableError(file, _RAW)
    if len(image.getbands()) == 1 and (bands := image.tag_v2.get(_Tag.SamplesPerPixel, 1)) > 2:
        raise UnreadableError(file, f"it has {bands} bands, and doesn't say which are red, green and blue")


@contextmanager
def _room_for(image: Image.Image) -> Iterator[None]:
    with _one_large_at_a_time if image.width * image.height > _LARGE else nullcontext():
        yield


def _orientation(image: Image.Image) -> int:
    """This one tag alone: `exif_transpose` rewrites all of them, and fails on any that is mistyped."""
    try:
        # Pillow turns a TIFF upright itself.
        return 1 if image.format == "TIFF" else int(image.getexif().get(_Tag.Orientation, 1))
    except MemoryError:
        raise
    except Exception:
        return 1


def _upright(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size[1], size[0]) if orientation in (5, 6, 7, 8) else size
