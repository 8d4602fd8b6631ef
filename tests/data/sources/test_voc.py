import pytest
from PIL import Image

from plantlit import DataModule, Geometry, PlantlitError
from plantlit.data.photos.pixels import PixelCache
from plantlit.files import write_text
from tests.support import scene, scenes, write


def annotate(file, boxes, size=(96, 72)):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{a}</xmin><ymin>{b}</ymin><xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>"
        for name, (a, b, c, d) in boxes
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    frame = "<size><width>{}</width><height>{}</height></size>".format(*size)
    file.write_text(f"<annotation><filename>stale.jpg</filename>{frame}{objects}</annotation>")


def test_each_box_is_a_sample_and_a_photos_boxes_stay_together(tmp_path):
    for number in range(10):
        picture = scene(number)
        picture.paste("red", (0, 0, 30, 20))
        write(picture, tmp_path / "JPEGImages" / f"{number}.png")
        annotate(tmp_path / "Annotations" / f"{number}.xml", [("rust", (0, 0, 30, 20)), ("spot", (40, 30, 90, 70))])
    photos = DataModule(tmp_path, likeness_backbone=None).manifest.photos
    assert (len(photos), len({(photo.file, photo.split) for photo in photos})) == (20, 10)
    assert photos[0].path == "JPEGImages/0.png#0,0,30,20"
    assert (PixelCache(tmp_path, Geometry(16))[photos[0]] == (255, 0, 0)).all()


def test_boxes_follow_a_photo_that_was_resized_or_is_turned_by_exif(tmp_path):
    write(scene(0), tmp_path / "resized.jpg")
    annotate(tmp_path / "resized.xml", [("a", (20, 20, 100, 60))], size=(192, 144))
    exif = Image.Exif()
    exif[0x0112] = 6
    write(scene(1), tmp_path / "turned.jpg", exif=exif)
    annotate(tmp_path / "turned.xml", [("b", (0, 0, 30, 20))])
    assert [photo.box for photo in DataModule(tmp_path).listing.photos] == [(10, 10, 50, 30), (52, 0, 72, 30)]


def test_faulty_annotations_are_listed(tmp_path):
    for name in ("good", "bare", "broken"):
        write(scene(0), tmp_path / f"{name}.jpg")
    annotate(tmp_path / "good.xml", [("a", (0, 0, 30, 20)), ("a", (200, 200, 300, 300))])
    annotate(tmp_path / "orphan.xml", [("a", (0, 0, 30, 20))])
    (tmp_path / "broken.xml").write_text("<annotation><obj")
    found = DataModule(tmp_path).listing
    assert len(found.photos) == 1
    assert dict(found.skipped).keys() == {"good.jpg", "bare.jpg", "broken.jpg", "broken.xml", "orphan.xml"}


def test_image_sets_give_the_split(tmp_path):
    for name in "abcd":
        write(scene(0), tmp_path / "JPEGImages" / f"{name}.jpg")
        write(scene(0), tmp_path / "SegmentationClass" / f"{name}.png")
        annotate(tmp_path / "Annotations" / f"{name}.xml", [("rust", (0, 0, 30, 20))])
    for name, listed in {"trainval": "a\nb\nc", "val": "c", "test": "d", "rust_test": "a -1"}.items():
        write_text(tmp_path / "ImageSets" / "Main" / f"{name}.txt", listed)
    assert [photo.split for photo in DataModule(tmp_path).listing.photos] == ["train", "train", "val", "test"]


@pytest.mark.parametrize("annotated", [1, 5])
def test_class_folders_with_some_annotations_are_ambiguous(tmp_path, annotated):
    for file in sorted(scenes(tmp_path, count=5).rglob("*.jpg"))[:annotated]:
        annotate(file.with_suffix(".xml"), [("lesion", (0, 0, 30, 20))])
    with pytest.raises(PlantlitError, match=rf"(?s)--data.layout voc .* {annotated} of the 15.*--data.layout folders"):
        DataModule(tmp_path).listing  # noqa: B018
    assert [len(DataModule(tmp_path, layout=way).listing.photos) for way in ("voc", "folders")] == [annotated, 15]


def test_xml_in_gbk(tmp_path):
    write(scene(0), tmp_path / "a.jpg")
    annotate(file := tmp_path / "a.xml", [("rust", (0, 0, 30, 20))])
    text = file.read_text().replace("stale", "甘蔗")
    file.write_bytes(text.encode("gbk"))
    assert DataModule(tmp_path).listing.classes == ["rust"]
    file.write_bytes(chinese := text.replace("rust", "锈病").encode("gbk"))
    with pytest.raises(PlantlitError, match=r"a\.xml aren't in UTF-8"):
        DataModule(tmp_path).listing  # noqa: B018
    assert DataModule(tmp_path, encoding="gbk").listing.classes == ["锈病"]
    file.write_bytes(b'<?xml version="1.0" encoding="gbk"?>' + chinese)
    assert DataModule(tmp_path).listing.classes == ["锈病"]
