import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plantlit import Crop, DataModule, Photo, PlantlitError
from plantlit.data.splits import sides
from plantlit.tasks.grades import ordered
from tests.support import scene, write

EXPECTED = ["leaf miner", "rust", "leaf miner|rust", "", "leaf miner|rust", "rust"]


@pytest.fixture
def table():
    for number in range(6):
        write(scene(number), Path("p", f"{number}.jpg"))

    def data(text, cls=DataModule, **settings):
        Path("t.csv").write_text(text)
        return cls("p", "t.csv", likeness_backbone=None, **settings)

    return data


def cells(*labels, header="path,label"):
    return header + "".join(f"\n{number}.jpg,{label}" for number, label in enumerate(labels))


def labels(data):
    return [photo.label for photo in data.listing.photos]


BITS = cells("1,0", "0,1", "1,1", "0,0", "1,1", "0,1", header="path,leaf miner,rust")
ROWS = cells("leaf miner", "rust", "rust", "", "rust", "rust") + "\n2.jpg,leaf miner\n4.jpg,leaf miner"
LISTS = [
    cells("leaf miner", "rust", one, none, other, "rust")
    for one, other, none in [
        ("leaf miner;rust", "Rust; leaf miner;", ""),
        ("leaf miner|rust", "rust|rust|leaf miner", "none"),
        ('"leaf miner, rust"', '"rust,leaf miner"', "None"),
        ("leaf miner rust", "rust leaf miner", ""),
        ("leaf miner + rust", "rust and leaf miner", ""),
        ("\"['leaf miner', 'rust']\"", '"[rust, leaf miner]"', "[]"),
        ('"[""leaf miner"", ""rust""]"', '"{""choices"": [""rust"", ""leaf miner""]}"', "[]"),
    ]
]


@pytest.mark.parametrize("text", [BITS, BITS.replace(",0", ",no").replace(",1", ",yes"), ROWS, *LISTS])
def test_every_way_to_write_several_labels_gives_the_same_or_a_question(table, text):
    data = table(text, task="multilabel")
    assert labels(data) == EXPECTED
    assert not data.listing.left_out()
    with pytest.raises(PlantlitError, match=r"--data\.task multilabel"):
        labels(table(text))


def test_a_list_of_columns_asks_for_several_labels(table):
    text = BITS.replace("\n", ",0\n").replace("rust,0", "rust,phoma") + ",1"
    assert labels(table(text, label_column=["rust", "leaf miner"])) == EXPECTED
    assert labels(table(text, label_column=["phoma"])) == [""] * 5 + ["phoma"]


def test_a_row_that_nobody_filled_in_is_not_a_healthy_photo(table):
    data = table(cells("1,0", "0,1", ",", "?,1", "0,0", "1,", header="path,a,b"), task="multilabel")
    assert labels(data) == ["a", "b", "", "a"]
    assert list(data.listing.left_out()) == ["2.jpg", "3.jpg"]
    assert labels(table(cells("a", "b", "NA", "", "a;b"), task="multilabel")) == ["a", "b", "", "a|b"]


def test_combinations_are_classes_only_when_that_is_asked_for(table):
    assert table(LISTS[0], task="single_label").listing.classes[-2:] == ["leaf miner;rust", "rust"]
    data = table(BITS, task="single_label")
    assert labels(data) == ["leaf miner", "rust", "rust"]
    assert "only for photos with one" in data.listing.notes[0]


@pytest.mark.parametrize(
    "names", [("leaf rust", "rust", "stem rust"), ('"Pepper, bell spot"', '"Pepper, bell healthy"', "Tomato")]
)
def test_names_that_only_share_words_raise_no_question(table, names):
    assert len(table(cells(*names)).listing.classes) == 3


def test_spaces_that_may_or_may_not_part_labels_raise_a_question(table):
    text = cells("scab", "scab complex", "rust")
    with pytest.raises(PlantlitError, match="label_separator ' '"):
        labels(table(text, task="multilabel"))
    assert labels(table(text, label_separator=" ")) == ["scab", "complex|scab", "rust"]
    assert labels(table(text, label_separator="|")) == ["scab", "scab complex", "rust"]


def test_a_label_map_works_on_each_label(table):
    data = table(LISTS[0], task="multilabel", label_map={"rust": None, "leaf miner": "miner"})
    assert labels(data) == ["miner", "", "miner", "", "miner", ""]


def test_a_photo_in_several_class_folders_has_all_their_labels():
    for number in range(24):
        write(scene(number), Path("p", "rust" if number % 2 else "miner", f"{number}.jpg"))
    for file in sorted(Path("p/rust").iterdir())[:11]:
        shutil.copy(file, "p/miner")
    assert labels(DataModule("p", task="multilabel")).count("miner|rust") == 22
    with pytest.raises(PlantlitError, match="11 of the 24 photos"):
        _ = DataModule("p", likeness_backbone=None).manifest


@pytest.mark.parametrize(
    "grades",
    [
        ("1", "2", "10"),
        ("5.0E-01", "1.0E+00", "2"),
        ("-1", "0", "0,5"),
        ("grade_2", "Grade 9", "grade_10"),
        ("5%", "25%", "100%"),
        ("0", "1-9", "10+"),
    ],
)
def test_numbered_grades_sort_by_number(grades):
    assert ordered(sorted(grades), ())[0] == grades


def test_named_grades_need_their_order(table):
    text = cells("High", "none", "low", "high")
    with pytest.raises(PlantlitError, match=r"--data\.grades"):
        labels(table(text, task="ordinal"))
    with pytest.raises(PlantlitError, match="'low' isn't on the scale"):
        labels(table(text, grades=["none", "high"]))
    data = table(text, grades=["none", "low", "high"])
    assert (labels(data), data.listing.grades) == (["high", "none", "low", "high"], ("none", "low", "high"))


def test_a_crop_declares_its_task_and_grades(table):
    class Coffee(DataModule):
        crop = Crop(task="multilabel", grades=("low", "high"))

    found = table(cells("a,low", "b,HIGH", "a;b,low", header="path,label,grade"), Coffee).listing
    assert [(photo.label, photo.grade) for photo in found.photos] == [("a", "low"), ("b", "high"), ("a|b", "low")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (cells("a,1", "b,2", "a,", "b,NA", header="path,label,severity"), "2 of the 4 photos have no grade"),
        (cells("a,1", "b,1", header="path,label,severity"), "at least two"),
        (cells("a,1", "b,2", header="path,label,severity") + "\n0.jpg,a,2\n1.jpg,b,3", "different grades"),
        (cells("a,1", "b,2", header="path,label,grade"), "no column 'severity'"),
    ],
)
def test_grades_that_cannot_be_learnt_are_refused(table, text, message):
    with pytest.raises(PlantlitError, match=message):
        labels(table(text, grade_column="severity"))


@given(st.integers(0, 999), st.integers(3, 8))
def test_a_rare_label_and_a_rare_grade_are_on_every_side(seed, rare):
    def photo(number):
        label = ("a", "b", "a|b", "")[number % 4]
        label = f"{label}|rare".strip("|") if number < rare else label
        return Photo(str(number), label, group=str(number), several=True, grade="9" if number > 196 else "0")

    placed = sides(photos := list(map(photo, range(200))), 0.2, 0.2, seed)
    assert len({placed[photo.group] for photo in photos[:rare]}) == 3
    assert len({placed[photo.group] for photo in photos[197:]}) == 3
