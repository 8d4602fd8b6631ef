import struct
import zlib
from unittest.mock import patch

import cv2
import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from plantlit import Geometry
from plantlit.data.photos.decode import UnreadableError, decode, header, why_no_photo
from tests.support import scene, write

pillow_heif.register_heif_opener()  # To write HEIC.
PICTURE = scene(0, tint=(1.0, 0.7, 0.4))


def gap(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "HEIF", "AVIF"])
def test_each_format_is_read_whatever_its_extension(tmp_path, kind):
    file = write(PICTURE, tmp_path / "照片.dat", format=kind, **({"quality": 95} if kind != "TIFF" else {}))
    assert why_no_photo(file) is None
    assert gap(decode(file, 96)[0], PICTURE) < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_exif_orientation_is_applied(tmp_path, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = write(PICTURE.transpose(Image.Transpose.ROTATE_90), tmp_path / "a", format=kind, exif=exif.tobytes())
    picture, size = decode(file, 96)
    assert size == header(file).size == PICTURE.size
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
    assert 2 * Image.MAX_IMAGE_PIXELS < 16320 * 12240  # Pillow's own limit still stands for everyone else.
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


@pytest.mark.parametrize("other_half", [(40, 160, 40), (215, 150, 60), (150, 30, 45)], ids=["green", "yellow", "red"])
def test_hsv_trims_the_backdrop_and_no_part_of_a_leaf_with_a_white_midrib(other_half):
    picture = Image.new("RGB", (256, 256), (235, 235, 235))
    picture.paste((40, 160, 40), (48, 32, 128, 224))
    picture.paste(other_half, (148, 32, 208, 224))
    assert Geometry(64, leaf="crop").apply(picture)[1] == (48, 32, 128, 224)
    assert Geometry(64, leaf="trim").apply(picture)[1] == (40, 24, 216, 232)


@pytest.mark.parametrize("mode", ["trim", "crop", "replace"])
def test_hsv_passes_a_photo_without_green(mode):
    picture = scene(1, tint=(1.0, 0.2, 0.9))
    assert (Geometry(64, leaf=mode).apply(picture)[0] == Geometry(64).apply(picture)[0]).all()


@pytest.mark.parametrize("orientation", [(3, 1, b"\6\0\0\0"), (2, 2, b"6\0\0\0")])
def test_a_mistyped_exif_tag_does_not_stop_the_turn(tmp_path, orientation):
    tags = struct.pack("<HHI4s", 0x0112, *orientation) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72\0\0")
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + b"\0\0\0\0"
    file = write(PICTURE.transpose(Image.Transpose.ROTATE_90), tmp_path / "a.jpg", exif=exif)
    assert gap(decode(file, 96)[0], PICTURE) < 5


@pytest.mark.filterwarnings("ignore")
@given(
    st.sampled_from(["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF"]),
    st.dictionaries(st.integers(2, 200), st.integers(0, 255)),
)
def test_a_damaged_header_gives_a_photo_or_a_reason(tmp_path_factory, kind, damage):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = write(PICTURE, tmp_path_factory.getbasetemp() / "damaged", format=kind, exif=exif.tobytes())
    file.write_bytes(bytes(damage.get(at, byte) for at, byte in enumerate(file.read_bytes())))
    try:
        outcome = Geometry(32).read(file).shape, bool(header(file).size)
    except UnreadableError as error:
        outcome = (32, 32, 3), bool(error.reason)
    assert outcome == ((32, 32, 3), True)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_sixteen_bits_that_hold_fewer_are_refused_and_whole_ones_read(tmp_path, name, mode):
    values = np.asarray(PICTURE.convert(mode)).astype(np.uint16)
    for factor in (1, 4, 16, 64):
        cv2.imwrite(name, values * factor)
        with pytest.raises(UnreadableError, match="16-bit file holds 10 or 12"):
            decode(tmp_path / name, 96)
    cv2.imwrite(name, (values[..., ::-1] if mode == "RGB" else values) * 257)
    assert gap(decode(tmp_path / name, 96)[0], PICTURE.convert(mode).convert("RGB")) == 0


@pytest.mark.parametrize("white", [1, 255])
@pytest.mark.parametrize("odd", [np.nan, np.inf, -9999, 1.02])
def test_an_odd_value_in_a_float_tiff_changes_no_other_pixel(tmp_path, white, odd):
    grey = np.asarray(PICTURE.convert("L"))
    values = grey / np.float32(255 / white)
    values[0, 0] = odd * white
    assert (np.asarray(decode(write(Image.fromarray(values), tmp_path / "a.tif"), 96)[0])[1:, :, 0] == grey[1:]).all()


def test_an_index_from_minus_one_to_one_is_no_photo(tmp_path):
    values = np.asarray(PICTURE.convert("L"), np.float32) / 128 - 1
    with pytest.raises(UnreadableError, match="no photo's range"):
        decode(write(Image.fromarray(values), tmp_path / "a.tif"), 96)


def test_a_fourth_band_is_not_transparency(tmp_path):
    banded = Image.merge("RGBA", [*PICTURE.split(), PICTURE.getchannel("G")])
    assert gap(decode(write(banded, tmp_path / "a.tif"), 96)[0], PICTURE) == 0


def test_a_preview_never_passes_for_the_photo(tmp_path):
    preview = PICTURE.resize((16, 12))
    for name in ("a.NEF", "a.tif"):
        with pytest.raises(UnreadableError, match="raw file"):
            decode(write(preview, tmp_path / name, format="TIFF", tiffinfo={254: 1}), 8)
    PICTURE.encoderinfo = {"tiffinfo": {254: 0}}
    paged = write(preview, tmp_path / "b.tif", tiffinfo={254: 1}, save_all=True, append_images=[PICTURE])
    del PICTURE.encoderinfo
    assert decode(paged, 8)[0].size == PICTURE.size
    large = write(scene(0, (640, 480)), tmp_path / "a.heic", thumbnails=[320])
    assert decode(large, 224)[0].size == (640, 480)


@pytest.mark.parametrize("read", [header, lambda file: decode(file, 64)])
def test_a_photo_too_large_for_the_memory_gives_its_reason(tmp_path, read):
    file = write(PICTURE, tmp_path / "a.png")
    with patch("PIL.ImageFile.ImageFile.load", side_effect=MemoryError), pytest.raises(UnreadableError, match="memory"):
        read(file)
