import pytest

from plantlit import DataModule, PlantlitError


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


def test_unlabelled_test_photos_are_listed(tmp_path):
    found = listing(tmp_path, "train/a/1.jpg, train/b/1.jpg, test/7.jpg")
    assert found.skipped == (("test/7.jpg", "no label: not in a class folder"),)


def test_spellings_of_one_class_are_merged_and_noted(tmp_path):
    found = listing(
        tmp_path,
        "train/Red rot/1.jpg, train/Red rot/2.jpg, test/red_rot/1.jpg, train/café/1.jpg, test/cafe\u0301/1.jpg",
    )
    assert found.classes == ["Red rot", "café"]
    assert len(found.notes) == 2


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
