import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from plantlit import Geometry
from plantlit.data.decode import UnreadableError, decode, frame, is_photo
from tests.support import scene, write

PICTURE = scene(0, tint=(1.0, 0.7, 0.4))


def gap(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "HEIF"])
def test_each_format_is_read_whatever_its_extension(tmp_path, kind):
    file = write(PICTURE, tmp_path / "照片.dat", format=kind, **({"quality": 95} if kind != "TIFF" else {}))
    assert is_photo(file)
    assert gap(decode(file, 96)[0], PICTURE) < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
def test_exif_orientation_is_applied(tmp_path, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = write(PICTURE.transpose(Image.Transpose.ROTATE_90), tmp_path / "a", format=kind, exif=exif.tobytes())
    picture, size = decode(file, 96)
    assert size == frame(file)[0] == PICTURE.size
    assert gap(picture, PICTURE) < 5


@pytest.mark.parametrize(("mode", "name"), [("L", "a.png"), ("P", "a.png"), ("CMYK", "a.jpg"), ("LA", "a.png")])
def test_colour_modes_become_rgb(tmp_path, mode, name):
    converted = PICTURE.convert(mode)
    assert gap(decode(write(converted, tmp_path / name), 96)[0], converted.convert("RGB")) < 4


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bits_are_scaled_not_clipped(tmp_path, name):
    grey = PICTURE.convert("L")
    file = write(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), tmp_path / name)
    assert gap(decode(file, 96)[0], grey.convert("RGB")) == 0


def test_what_lies_under_transparent_pixels_stays_hidden(tmp_path):
    file = write(Image.new("RGBA", (20, 20), (200, 0, 0, 0)), tmp_path / "a.png")
    assert decode(file, 20)[0].getpixel((3, 3)) == (255, 255, 255)


def test_a_200_megapixel_jpeg_is_decoded_small(tmp_path):
    file = write(Image.new("L", (16320, 12240), 90), tmp_path / "a.jpg")
    picture, size = decode(file, 224)
    assert (size, picture.size, picture.getpixel((9, 9))) == ((16320, 12240), (2040, 1530), (90, 90, 90))


def test_a_photo_past_the_limit_is_refused_from_its_header(tmp_path):
    content = bytearray(write(PICTURE, tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", 60_000, 60_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(UnreadableError, match="256 megapixels"):
        decode(tmp_path / "a.png", 224)


@pytest.mark.parametrize(("kept", "reason"), [(0, "empty file"), (1, "not a JPEG"), (900, "truncated")])
def test_a_cut_file_gives_its_reason(tmp_path, kept, reason):
    file = write(PICTURE, tmp_path / "a.jpg")
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(UnreadableError, match=reason):
        decode(file, 64)


def test_the_default_geometry_keeps_the_leafs_tip_and_a_central_one_cuts_it():
    picture = Image.new("RGB", (200, 100))
    picture.paste("white", (180, 0, 200, 100))
    assert Geometry(32).apply(picture)[0][:, -1].min() == 255
    pixels, region = Geometry(32, centre=0.8).apply(picture)
    assert (pixels.max(), region) == (0, (60, 10, 140, 90))


def leaf_with_a_lesion():
    picture = Image.new("RGB", (256, 256), (120, 60, 130))
    picture.paste((40, 160, 40), (64, 32, 192, 224))
    picture.paste((200, 20, 20), (110, 110, 146, 146))
    return picture


def test_hsv_crops_to_the_green_region():
    assert Geometry(64, leaf="crop").apply(leaf_with_a_lesion())[1] == (64, 32, 192, 224)


def test_hsv_replaces_the_background_and_keeps_the_lesion():
    pixels = Geometry(64, leaf="replace").apply(leaf_with_a_lesion())[0]
    assert (pixels[2, 2].tolist(), pixels[32, 32].tolist()) == ([0, 0, 0], [200, 20, 20])


@pytest.mark.parametrize("mode", ["crop", "replace"])
def test_hsv_passes_a_photo_without_green(mode):
    picture = scene(1, tint=(1.0, 0.2, 0.9))
    assert (Geometry(64, leaf=mode).apply(picture)[0] == Geometry(64).apply(picture)[0]).all()
