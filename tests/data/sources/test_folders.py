import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from PIL import Image

from plantlit import DataModule, PlantlitError
from plantlit.files import write_csv
from tests.support import CLASSES, cli, scene, scenes, write


def listing(root, paths, **arguments):
    for path in paths.split(", "):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(b"x")
    return DataModule(root, **arguments).listing


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("a/1.jpg, b/2.PNG", {("a", None), ("b", None)}),
        ("set/raw/a/1.jpg, set/raw/b/2.jpg, readme.txt", {("a", None), ("b", None)}),
        ("a/day1/1.jpg, a/day2/1.jpg, b/2.jpg", {("a", None), ("b", None)}),
        ("Train/a/1.jpg, VALID/a/1.jpg, test/b/1.jpg", {("a", "train"), ("a", "val"), ("b", "test")}),
        ("set/train/a/1.jpg, set/validation/b/1.jpg", {("a", "train"), ("b", "val")}),
        ("train/train/a/1.jpg, train/train/b/1.jpg, test/test/1.jpg", {("a", "train"), ("b", "train")}),
        ("a/train/1.jpg, a/test/1.jpg, b/train/1.jpg", {("a", "train"), ("a", "test"), ("b", "train")}),
        ("a/1.jpg, a/._1.jpg, a/Thumbs.db, b/1.jpg, .git/1.jpg, __MACOSX/a/1.jpg", {("a", None), ("b", None)}),
        ("枯萎病/叶.jpg, здоровый/1.jpg", {("枯萎病", None), ("здоровый", None)}),
    ],
)
def test_layouts(tmp_path, paths, expected):
    assert {(photo.label, photo.split) for photo in listing(tmp_path, paths).photos} == expected


@pytest.mark.parametrize("file", ["test/7.jpg", "test/images/7.jpg", "test/unknown/7.jpg"])
def test_unlabelled_test_photos_are_listed(tmp_path, file):
    found = listing(tmp_path, f"train/a/1.jpg, train/b/1.jpg, {file}")
    assert [(path, reason[:8]) for path, reason in found.skipped] == [(file, "no label")]


def test_spellings_of_one_class_are_merged_and_noted(tmp_path):
    found = listing(
        tmp_path,
        "train/Red rot/1.jpg, train/Red rot/2.jpg, test/red_rot/1.jpg, train/café/1.jpg, test/cafe\u0301/1.jpg",
    )
    assert found.classes == ["Red rot", "café"]
    assert len(found.notes) == 2


@pytest.mark.parametrize("stray", ["Rust.", "Rust,", "\x1b[31mRust\x1b[0m", "\u200eRust"])
def test_a_stray_mark_makes_no_class(tmp_path, stray):
    for number, name in enumerate(["Rust", "Rust", stray, "+", "++"]):
        write(scene(number), tmp_path / "p" / f"{number}.jpg")
        with open("t.csv", "a", encoding="utf-8") as table:
            table.write(f'{number}.jpg,"{name}"\n')
    assert DataModule("p", "t.csv").listing.classes == ["+", "++", "Rust"]


def test_a_label_map_renames_merges_and_drops(tmp_path):
    found = listing(tmp_path, "a/1.jpg, b/1.jpg, c/1.jpg, d/1.jpg", label_map={"a": "x", "B": "c", "d": None})
    assert [photo.label for photo in found.photos] == ["x", "c", "c"]
    assert [path for path, _ in found.skipped] == ["d/1.jpg"]


def test_a_mistyped_label_map_is_refused(tmp_path):
    with pytest.raises(PlantlitError, match="did you mean 'rust'"):
        listing(tmp_path, "rust/1.jpg, spot/1.jpg", label_map={"rusty": "x"})


def test_photos_without_class_folders_point_to_a_table(tmp_path):
    with pytest.raises(PlantlitError, match=r"--data\.labels"):
        listing(tmp_path, "1.jpg, 2.jpg")


def test_a_link_in_a_circle_is_followed_once(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    assert len(listing(tmp_path, "a/1.jpg, b/1.jpg").photos) == 2


def tree(*folders):
    """Three photos in each folder, all with names of their own."""
    return ", ".join(f"{folder}/{at}-{n}.jpg" for at, folder in enumerate(folders) for n in range(3))


def both(*tops, classes=("Rust", "Spot")):
    return tree(*(f"{top}/{name}" for top in tops for name in classes))


@pytest.mark.parametrize(
    "names",
    [
        ("Train_Data", "Val_Data", "Test_Data"),
        ("TrainingSet", "ValidationSet", "TestSet"),
        ("trainset", "dev", "testset"),
        ("Rice_train", "Rice_valid", "Rice_test"),
        ("1. Training images", "2. Validation images", "3. Testing images"),
        ("train2017", "val2017", "test2017"),
        ("训练集", "验证集", "测试集"),
        ("my_test/train", "my_test/val", "my_test/test/images"),
    ],
)
def test_splits_are_known_by_their_stem(tmp_path, names):
    found = listing(tmp_path, both(*names))
    assert found.classes == ["Rust", "Spot"]
    splits = dict(zip(names, ("train", "val", "test"), strict=True))
    assert {photo.file.rsplit("/", 2)[0]: photo.split for photo in found.photos} == splits


@pytest.mark.parametrize(
    ("paths", "classes"),
    [
        (both("2021", "2022"), ["Rust", "Spot"]),
        (both("siteA", "Site B", "north"), ["Rust", "Spot"]),
        (both("2021-05-01/train", "2021-06-01/test"), ["Rust", "Spot"]),
        (tree("Rust_train", "Rust_test", "Spot_train", "Spot_test"), ["Rust", "Spot"]),
        (both("Rust", "Spot", classes=("day1", "day2")), ["Rust", "Spot"]),
        (both("Rust", "Healthy", classes=("anna", "bob")), ["Healthy", "Rust"]),
        (tree("Rust", "Rust/blurred", "Rust/sharp", "Spot"), ["Rust", "Spot"]),
        (tree("Rust/Rust", "Spot/Spot"), ["Rust", "Spot"]),
        (tree("day 1", "day 7"), ["day 1", "day 7"]),
        (tree("leaf", "open boll", "Valsa canker", "soil test"), ["Valsa canker", "leaf", "open boll", "soil test"]),
        (tree("raw", "ripe"), ["raw", "ripe"]),
    ],
)
def test_a_layout_with_one_sensible_reading_is_read(tmp_path, paths, classes):
    found = listing(tmp_path, paths)
    assert (found.classes, found.skipped) == (classes, ())


@pytest.mark.parametrize(
    "paths",
    [
        both("color", "grayscale"),
        both("Original Dataset", "Augmented Dataset"),
        both("Tomato", "Potato"),
        both("train/Kenya", "train/Uganda"),
        tree("Tomato/Rust", "Tomato/Healthy", "Potato/Spot", "Potato/Healthy"),
        tree("Healthy", "Diseased/Rust", "Diseased/Spot"),
        tree("Apple/Spot", "Corn/Rust"),
        tree("dataset/Rust", "dataset/Spot", "misc"),
        tree("Healthy", "Rust", "Spot", "older/Rust", "older/Spot"),
    ],
)
def test_other_layouts_are_refused_with_the_readings_and_the_flag_picks_one(tmp_path, paths):
    with pytest.raises(PlantlitError, match=r"(?s)--data.class_level 1 gives .*--data.class_level 2 gives .*'Rust'"):
        listing(tmp_path, paths)
    assert {"Rust", "Spot"} <= set(listing(tmp_path, paths, class_level=2).classes)


def test_levels_can_be_joined_or_taken_as_groups(tmp_path):
    paths = both("Kenya", "Uganda")
    assert listing(tmp_path, paths, class_level=[1, 2]).classes[:2] == ["Kenya Rust", "Kenya Spot"]
    found = listing(tmp_path, paths, class_level=-1, group_level=1, test_groups=["uganda"])
    assert {(photo.given_group, photo.split) for photo in found.photos} == {("Kenya", None), ("Uganda", "test")}


def test_a_folder_for_each_plant_is_a_group(tmp_path):
    found = listing(tmp_path, both("Rust", "Spot", classes=("plant 1", "plant 2", "plant 3")))
    assert {photo.given_group for photo in found.photos} == {photo.file.rpartition("/")[0] for photo in found.photos}


@pytest.mark.parametrize(
    "folder", ["masks", "Rust/Masks", "ground_truth", "unlabeled", "to label", "docs", "images", "New folder (2)"]
)
def test_folders_that_hold_no_class_are_listed(tmp_path, folder):
    found = listing(tmp_path, tree("Rust", "Spot", folder))
    assert (len(found.photos), {path.rpartition("/")[0] for path, _ in found.skipped}) == (6, {folder})


def test_the_label_map_keeps_such_a_folder(tmp_path):
    assert listing(tmp_path, tree("Rust", "masks"), label_map={"masks": "masks"}).classes == ["Rust", "masks"]


@pytest.mark.parametrize("name", ["lesions/{}.png", "rust/{}_mask.png", "rust/{}.png", "bw/{}.jpg"])
def test_masks_are_known_by_their_pixels_under_any_name(tmp_path, name):
    for file in list(scenes(tmp_path, count=3).glob("rust/*")):
        write(Image.open(file).convert("L").point(lambda v: 255 * (v > 128)), tmp_path / name.format(file.stem))
    found = DataModule(tmp_path).listing
    assert (len(found.photos), [reason[:6] for _, reason in found.skipped]) == (9, ["a mask"] * 3)


def test_the_pictures_of_explain_are_no_class(run_of, tmp_path):
    cli("explain", run_of("probe"), scenes(tmp_path / "set", count=2), "--out", "set/why")
    assert DataModule("set").listing.classes == list(CLASSES)
    (tmp_path / "set" / "why" / "index.csv").unlink()
    with pytest.raises(PlantlitError, match="'why' are named after photos of other classes"):
        DataModule("set").listing  # noqa: B018


def test_avif_is_read_and_other_pictures_and_dead_links_are_listed(tmp_path):
    for name in ("a/1.avif", "b/1.jpg", "b/2.jp2", "b/3.ppm"):
        write(scene(0), tmp_path / name)
    (tmp_path / "b" / "notes.txt").write_text("wet")
    (tmp_path / "c").symlink_to("absent")
    (tmp_path / "d").symlink_to("d")
    found = DataModule(tmp_path).listing
    assert (found.classes, dict(found.skipped).keys()) == (["a", "b"], {"b/2.jp2", "b/3.ppm", "c", "d"})
    assert dict(found.skipped)["c"] == "a link that leads nowhere"


def test_a_garbled_folder_name_is_never_a_class(tmp_path):
    with pytest.raises(PlantlitError, match="garbled"):
        listing(tmp_path, "Ara\ufffda/1.jpg, b/1.jpg")


FOLDERS = ["Rust", "Healthy", "rust", "train", "Test_Data", "2021", "color", "masks", "images", "plant 1", "Tomato"]
FILES = ["1.jpg", "2.jpg", "2.png", "3.avif", "4.nef", "5.psd", "6", "7.txt", "8.csv", "9.mov"]
DOCUMENTS = (".txt", ".csv", ".mov")


@given(
    st.sets(st.tuples(st.lists(st.sampled_from(FOLDERS), max_size=3).map(tuple), st.sampled_from(FILES)), min_size=4),
    st.sampled_from([{}, {"class_level": 1}, {"class_level": -1}, {"labels": "table"}]),
)
def test_every_visible_file_is_used_listed_or_no_photo(tmp_path_factory, entries, arguments):
    root, paths = tmp_path_factory.mktemp("layout"), sorted("/".join((*folders, name)) for folders, name in entries)
    if "labels" in arguments:
        write_csv(root / ".t.csv", ("path", "label"), [(path, "ab"[n % 2]) for n, path in enumerate(paths[1::2])])
        arguments = {"labels": root / ".t.csv"}
    try:
        found = listing(root, ", ".join(paths), **arguments)
    except PlantlitError:
        reject()
    used, listed = {photo.file for photo in found.photos}, set(found.left_out())
    assert {path for path in paths if not path.endswith(DOCUMENTS)} <= used | listed
    assert not used & listed
