import openpyxl
import pytest

from plantlit import DataModule, PlantlitError
from plantlit.files import write_csv

CLEAN = "path,label,split,group\nday/1.jpg,Saña,train,7\nday/2.jpg,Mancha púrpura,val,8\n"
EXPECTED = [("day/1.jpg", "Saña", "train", "7"), ("day/2.jpg", "Mancha púrpura", "val", "8")]


@pytest.fixture
def read(tmp_path):
    for name in ("day/1.jpg", "day/2.jpg", "day/3.jpg", "night/3.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def listing(content=None, name="labels.csv", **arguments):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return DataModule(tmp_path, tmp_path / name, **arguments).listing

    return listing


def seen(manifest):
    return [(photo.file, photo.label, photo.split, photo.given_group) for photo in manifest.photos]


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").replace("/", "\\").encode("cp1252"),
    "title": "Survey, spring\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "spaces": CLEAN.replace(",", " , "),
    "header's case": CLEAN.replace("path,label", "Path,LABEL"),
    "ids": CLEAN.replace("day/", "").replace(".jpg", ""),
    "another machine's paths": CLEAN.replace("day/", "C:\\photos\\day\\"),
    "decimals": CLEAN.replace(",7", ",7.0"),
    "split's spelling": CLEAN.replace("val", "Validation"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_gives_the_clean_result(read, form):
    assert seen(read(SAVED[form])) == EXPECTED


def test_a_thousand_is_not_taken_for_one(read):
    assert [row[3] for row in seen(read(CLEAN.replace(",7", ",1").replace(",8", ",1.000")))] == ["1", "1.000"]


def test_chinese_windows_encoding(read):
    table = "path,label\nday/1.jpg,棉花枯萎病\nday/2.jpg,健康叶片\nday/3.jpg,棉花枯萎病\n"
    assert read(table.encode("gbk")).classes == ["健康叶片", "棉花枯萎病"]


def test_a_workbook_with_a_title_numbers_and_its_own_column_names(read, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Survey"], [], ["id", "grade", "plot"], [1, 0, 4.0], [2, 3.0, "x"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    found = read(name="a.xlsx", path_column="id", label_column="grade", group_column="plot")
    assert seen(found) == [("day/1.jpg", "0", None, "4"), ("day/2.jpg", "3", None, "x")]


def test_rows_without_a_file_or_label_are_listed(read):
    found = read(CLEAN + "gone.jpg,Saña,train,9\nday/3.jpg,,train,9\n")
    assert [reason for _, reason in found.skipped] == [
        "no such file (row 4 of the label table)",
        "no label (row 5 of the label table)",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "3,Saña,train,9\n", "Row 4 .* could be 'day/3.jpg', 'night/3.jpg'"),
        (CLEAN.replace("val", "holdout"), "Row 3 .* 'holdout'"),
        (CLEAN.replace("Saña", "Saña, grave"), "Row 2 .* more cells"),
        (CLEAN.replace("path", "file"), "--data.path_column"),
        (CLEAN.replace("group", "label"), "two columns"),
        ("", "no header"),
    ],
)
def test_an_ambiguous_table_names_the_cause(read, content, message):
    with pytest.raises(PlantlitError, match=message):
        read(content)


def test_our_guard_against_formulas_is_undone(read, tmp_path):
    write_csv(tmp_path / "labels.csv", ("path", "label"), [("day/1.jpg", "=1+1"), ("day/2.jpg", "'=x")])
    assert ",'=1+1" in (tmp_path / "labels.csv").read_text()
    assert read().classes == ["'=x", "=1+1"]
