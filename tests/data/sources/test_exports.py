"""What labelling tools export."""

import json

import pytest

from plantlit import DataModule, PlantlitError
from plantlit.files import write_csv, write_text
from tests.support import scene, scenes, write

BOXES = {"rust": (12, 18, 60, 54), "no": (48, 0, 96, 36)}
FOLDERS = {"train": "train", "valid": "val", "test": "test"}
NAME = "leaf_jpg.rf.0123456789abcdef0123456789abcdef"


def coco(file_name):
    return json.dumps(
        {
            "categories": [{"id": 0, "name": "diseases"}, {"id": 5, "name": "rust"}, {"id": 2, "name": "no"}],
            "images": [{"id": 0, "file_name": file_name, "width": 96, "height": 72}],
            "annotations": [
                {"id": 0, "image_id": 0, "category_id": 5, "bbox": [12, 18, 48, 36]},
                {"id": 1, "image_id": 0, "category_id": 2, "segmentation": [[48, 0, 96, 10, 70, 36]]},
            ],
        }
    )


YOLO = "0 0.375 0.5 0.5 0.5\n1 0.5 0 1 0.2 0.7 0.5\n"
EDGES = [(name, ",".join(map(str, box))) for name, box in BOXES.items()]
EXPORTS = {
    "Roboflow's COCO": ("{}/", {"{}/_annotations.coco.json": coco(f"{NAME}.jpg")}),
    "COCO's own": ("images/{}2017/", {"annotations/instances_{}2017.json": coco(f"{NAME}.jpg")}),
    "Roboflow's YOLO": ("{}/images/", {f"{{}}/labels/{NAME}.txt": YOLO, "data.yaml": "nc: 2\nnames: [rust, no]"}),
    "Ultralytics'": ("images/{}/", {f"labels/{{}}/{NAME}.txt": YOLO, "set.yaml": "names:\n  0: rust\n  1: no"}),
    "Darknet's": ("{}/", {f"{{}}/{NAME}.txt": YOLO, "{}/_darknet.labels": "rust\nno\n"}),
    "Roboflow's CSV": (
        "{}/",
        {
            "{}/_annotations.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n\n"
            + "".join(f"{NAME}.jpg,96,72,{name},{edges}\n" for name, edges in EDGES)
        },
    ),
    "RetinaNet's CSV": ("{}/", {"{}/_annotations.csv": "".join(f"{NAME}.jpg,{e},{name}\n" for name, e in EDGES)}),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_each_box_is_a_sample_in_its_given_split(tmp_path, export):
    place, files = EXPORTS[export]
    for folder in FOLDERS:
        write(scene(0), tmp_path / f"{place.format(folder)}{NAME}.jpg")
        for name, content in files.items():
            write_text(tmp_path / name.format(folder), content)
    write(scene(0), tmp_path / f"{place.format('train')}bare.jpg")
    found = DataModule(tmp_path).listing
    assert {(p.file, p.split, p.label, p.box) for p in found.photos} == {
        (f"{place.format(folder)}{NAME}.jpg", split, *box) for folder, split in FOLDERS.items() for box in BOXES.items()
    }
    assert list(found.left_out()) == [f"{place.format('train')}bare.jpg"]


def test_yolo_keypoints_are_no_outline_and_an_unknown_number_is_listed(tmp_path):
    for name, line in (("a", "0 0.375 0.5 0.5 0.5 0.1 0.1 0.9 0.9"), ("b", "7 0.5 0.5 0.5 0.5")):
        write(scene(0), tmp_path / "images" / f"{name}.jpg")
        write_text(tmp_path / "labels" / f"{name}.txt", line)
    write_text(tmp_path / "data.yaml", "kpt_shape: [2, 2]\nnames: [rust]")
    found = DataModule(tmp_path).listing
    assert [photo.box for photo in found.photos] == [BOXES["rust"]]
    assert "data.yaml has no class 7" in found.left_out()["labels/b.txt"]


def test_two_exports_that_differ_are_asked_about(tmp_path):
    write(scene(0), tmp_path / "a.jpg")
    write_text(tmp_path / "a.txt", YOLO)
    write_text(tmp_path / "result.json", coco("/home/somebody/media/a.jpg"))
    with pytest.raises(PlantlitError, match=r"(?s)--data.layout coco .*'rust'.*--data.layout yolo .*'0'"):
        DataModule(tmp_path).listing  # noqa: B018
    assert DataModule(tmp_path, layout="coco").listing.classes == ["no", "rust"]


def test_roboflows_classes(tmp_path):
    for number, folder in enumerate(FOLDERS):
        write(scene(0), tmp_path / folder / "a.jpg")
        write_text(tmp_path / folder / "_classes.csv", f"filename, Rust, Spot\na.jpg, {number % 2}, {1 - number % 2}\n")
    found = {photo.split: photo.label for photo in DataModule(tmp_path).listing.photos}
    assert found == {"train": "Spot", "val": "Rust", "test": "Spot"}


@pytest.fixture
def uploads(tmp_path):
    for name in ("IMG 1 (2).jpg", "IMG_2.jpg"):
        write(scene(0), tmp_path / "photos" / "may" / name)
    return lambda table: [(photo.label, photo.box) for photo in DataModule("photos", table).listing.photos]


@pytest.mark.parametrize(
    "addresses",
    [
        ["/data/upload/3/0a1b2c3d-IMG_1_2.jpg", "/data/upload/3/12345678-IMG_2.jpg"],
        ["/data/local-files/?d=home/may/IMG%201%20%282%29.jpg", "/data/local-files/?d=home/may/IMG_2.jpg"],
        ["s3://bucket/IMG 1 (2).jpg", "https://example.org/IMG_2.jpg?token=1"],
    ],
)
def test_label_studios_table(uploads, tmp_path, addresses):
    header = ["annotation_id", "annotator", "created_at", "disease", "id", "image", "lead_time"]
    write_csv(tmp_path / "a.csv", header, [[n, 1, "2026", "ab"[n], n, addresses[n], 2.5 + n] for n in range(2)])
    assert uploads("a.csv") == [("a", None), ("b", None)]


def test_label_studios_boxes_and_json(uploads, tmp_path):
    box = {"x": 12.5, "y": 25, "width": 50, "height": 50, "rotation": 0, "rectanglelabels": ["rust"]}
    image = "/data/upload/3/0a1b2c3d-IMG_2.jpg"
    write_csv(tmp_path / "a.csv", ["image", "label"], [[image, json.dumps([box])]])
    write_text(tmp_path / "min.json", json.dumps([{"image": image, "label": [box]}]))
    assert uploads("a.csv") == uploads("min.json") == [("rust", BOXES["rust"])]
    chosen = [{"was_cancelled": c == "b", "result": [{"from_name": "choice", "value": {"choices": [c]}}]} for c in "ab"]
    write_text(tmp_path / "all.json", json.dumps([{"data": {"image": image}, "annotations": chosen}]))
    assert uploads("all.json") == [("a", None)]


def test_kobotoolbox_tells_photos_of_one_name_apart_by_their_submission(tmp_path):
    lines = ["start;Take a photo;Take a photo_URL;Which disease?;_id;_uuid;_status"]
    for number, label in enumerate("abab"):
        write(scene(0), tmp_path / "user" / "attachments" / "form" / f"u{number}" / "leaf_1-9_51_0.jpg")
        address = f"https://example.org/api/v2/assets/a/data/{number}/attachments/{number}/"
        lines.append(f'"2026";"leaf (1)-9_51_0.jpg";"{address}";"{label}";"{number}";"u{number}";"submitted_via_web"')
    write_text(tmp_path / "a.csv", "\n".join(lines))
    assert [photo.label for photo in DataModule(tmp_path, "a.csv").listing.photos] == list("abab")


def test_the_phones_guesses_never_stand_in_for_a_lost_label_column(tmp_path):
    scenes(tmp_path, count=3)
    guesses = [f"{file.relative_to(tmp_path).as_posix()},{file.parent.name}" for file in tmp_path.glob("*/*.jpg")]
    (tmp_path / "plantlit-records.csv").write_text("\n".join(["path,answer", *guesses]))
    with pytest.raises(PlantlitError, match="model's guesses"):
        DataModule(tmp_path).listing  # noqa: B018
