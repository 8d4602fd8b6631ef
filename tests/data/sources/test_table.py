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


def seen(dataset):
    return [(photo.file, photo.label, photo.split, photo.given_group) for photo in dataset.photos]


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").replace("/", "\\"),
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


def test_a_workbook_with_a_title_numbers_and_its_own_column_names(read, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Survey"], [], ["id", "grade", "plot"], [1, 0, 4.0], [2, 3.0, "x"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    found = read(name="a.xlsx", path_column="id", label_column="grade", group_column="plot")
    assert seen(found) == [("day/1.jpg", "0", None, "4"), ("day/2.jpg", "3", None, "x")]


def test_rows_without_a_file_or_label_are_listed(read):
    found = read(CLEAN + "gone.jpg,Saña,train,9\nday/3.jpg,,train,9\n")
    assert [reason for _, reason in found.skipped[:2]] == [
        "no such file (row 4 of the label table)",
        "no label (row 5 of the label table)",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "3,Saña,train,9\n", "Row 4 .* could be 'day/3.jpg', 'night/3.jpg'"),
        (CLEAN.replace("val", "holdout"), "Row 3 .* 'holdout'"),
        (CLEAN.replace("Saña", "Saña, grave"), "Row 2 .* more cells"),
        (CLEAN.replace("path", "file").replace("day/", "x").replace(".jpg", ""), "--data.path_column"),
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


@pytest.mark.parametrize(
    ("name", "encoding"), [("Araña", "cp1252"), ("苗", "gbk"), ("棉花枯萎病", "gbk"), ("pleśń", "cp1250")]
)
def test_a_guessed_encoding_never_names_a_class(read, name, encoding):
    table = f"path,label\nday/1.jpg,{name}\nday/2.jpg,none\n".encode(encoding)
    with pytest.raises(PlantlitError, match=r"aren't in UTF-8.*--data\.encoding"):
        read(table)
    assert set(read(table, encoding=encoding).classes) == {name, "none"}


def test_a_legacy_encoding_matters_only_in_class_names(read):
    assert read("path,label,note\nday/1.jpg,a,más\nday/2.jpg,b,\n".encode("cp1252")).classes == ["a", "b"]


@pytest.mark.parametrize("rest", ["day/3.jpg,b,\nnight/3.jpg,b,", 'day/3.jpg,b,\nnight/3.jpg,b,5"\n', ""])
def test_a_stray_quote_is_refused_with_its_row(read, rest):
    with pytest.raises(PlantlitError, match=r"Row 3 .* opens a quote"):
        read(f'path,label,note\nday/1.jpg,a,\nday/2.jpg,a,"at the tip\n{rest}')


def test_a_note_may_span_lines(read):
    assert len(read('path,label,note\nday/1.jpg,a,"wet,\nand torn, too"\nday/2.jpg,b,\n').photos) == 2


@pytest.mark.parametrize(("labels", "classes"), [("- + ++", "+ ++ -"), ("Na K NA", "K Na"), ("- a b", "a b")])
def test_a_sign_for_no_value_is_a_class_where_it_plainly_is(read, labels, classes):
    table = "".join(f"day/{n}.jpg,{label}\n" for n, label in enumerate(labels.split(), 1))
    assert read("path,label\n" + table).classes == classes.split()


def test_photos_that_the_table_does_not_name_are_listed(read):
    assert read(CLEAN).left_out() == dict.fromkeys(["day/3.jpg", "night/3.jpg"], "no label: not in the label table")


ROWS = [("day/1.jpg", "a", 7), ("day/2.jpg", "a", 7), ("day/3.jpg", "b", 8), ("night/3.jpg", "b", 8)]


def test_merged_cells_fill_down(read, tmp_path):
    book = openpyxl.Workbook()
    for row in (("path", "label", "group"), *ROWS):
        book.active.append(row)
    for cells in ("B2:B3", "C2:C4"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    assert [row[1::2] for row in seen(read(name="a.xlsx"))] == [("a", "7"), ("a", "7"), ("b", "7"), ("b", "8")]


def test_merged_groups_that_were_saved_as_csv_fill_down(read):
    table = "path,label,group\nday/1.jpg,a,7\nday/2.jpg,a,\nday/3.jpg,b,8\nnight/3.jpg,b,\n"
    assert [row[3] for row in seen(read(table))] == ["7", "7", "8", "8"]


def test_groups_fold_as_classes_do(read):
    table = "path,label,group\nday/1.jpg,a,North\nday/2.jpg,a,north_\nday/3.jpg,b,1_11\nnight/3.jpg,b,11_1\n"
    found = [row[2:] for row in seen(read(table, test_groups=["NORTH"]))]
    assert found == [("test", "North"), ("test", "North"), (None, "1_11"), (None, "11_1")]


@pytest.mark.parametrize(
    ("column", "cells"), [("set", ["train", "dev"]), ("Subset", ["Training", "Validation"]), ("is_valid", [0, "True"])]
)
def test_the_split_is_found_under_any_name(read, column, cells):
    table = f"path,label,{column}\nday/1.jpg,a,{cells[0]}\nday/2.jpg,b,{cells[1]}\n"
    assert [row[2] for row in seen(read(table))] == ["train", "val"]


def test_split_folders_are_kept_beside_a_table(read, tmp_path):
    (tmp_path / "day").rename(tmp_path / "train")
    (tmp_path / "night").rename(tmp_path / "test")
    assert [row[2] for row in seen(read("path,label\ntest/3.jpg,a\n1.jpg,b\n"))] == ["test", "train"]
    assert [row[2] for row in seen(read("path,label\ntest/3.jpg,a\n"))] == [None]


@pytest.mark.parametrize(
    "table",
    [
        "file,disease,date\n" + "".join(f"{path},{label},2026-01-0{n}\n" for path, label, n in ROWS),
        "Photo;Field;Diagnosis\n" + "".join(f"{path};{n};{label}\n" for path, label, n in ROWS),
        "image_id, a, b, Unlabeled\n" + "".join(f"{p[:-4]}, {int(c == 'a')}, {int(c == 'b')}, 0\n" for p, c, _ in ROWS),
        "".join(f"{path} {label}\n" for path, label, _ in ROWS),
        "".join(f"{label} {path}\n" for path, label, _ in ROWS),
        "".join(f"{path},{label}\n" for path, label, _ in ROWS),
        "".join(f"{path}\t{label}\n" for path, label, _ in ROWS),
    ],
)
def test_a_table_with_one_column_of_photos_and_one_of_labels_needs_no_flag(read, table):
    assert [row[:2] for row in seen(read(table))] == [row[:2] for row in ROWS]


def test_two_columns_that_could_be_the_labels_are_asked_about(read):
    table = "file,disease,severity\n" + "".join(f"{path},{label},{n}\n" for path, label, n in ROWS)
    with pytest.raises(PlantlitError, match=r"--data\.label_column \('disease', 'severity'\)"):
        read(table)
    assert read(table, label_column="severity").classes == ["7", "8"]


def test_many_photos_with_several_labels_are_refused_not_dropped(read):
    with pytest.raises(PlantlitError, match=r"2 of the 3 rows .* several labels"):
        read("image,a,b\nday/1.jpg,1,1\nday/2.jpg,1,1\nday/3.jpg,0,1\n")


def test_columns_of_zeros_and_ones_may_have_a_total_but_no_other_number(read):
    table = "image,a,b\n" + "day/1.jpg,1.0,0\nday/2.jpg,0,１\n" * 6
    assert read(f"{table}Total,6,6\n").classes == ["a", "b"]
    with pytest.raises(PlantlitError, match=r"Row 14 .* '2' where 0 or 1"):
        read(f"{table}day/3.jpg,2,0\n")


def test_a_list_for_each_split(read, tmp_path):
    (tmp_path / "test.txt").write_text("night/3.jpg 1\n")
    assert "give --data.labels all of them" in read("day/1.jpg 0\nday/2.jpg 1\n", "train.txt").notes[0]
    found = DataModule(tmp_path, [tmp_path / "train.txt", tmp_path / "test.txt"]).listing
    assert [row[1:3] for row in seen(found)] == [("0", "train"), ("1", "train"), ("1", "test")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("map.json", '{"0": "Healthy", "1": "Cane Rust (CR)", "2": "absent"}'),
        ("map.json", '["Healthy", "Cane Rust (CR)"]'),
        ("map.yaml", "0: Healthy\n1: Cane Rust (CR)\n"),
        ("map.csv", "id,name\n0,Healthy\n1,Cane Rust (CR)\n"),
        ("classes.txt", "Healthy\nCane Rust (CR)\n"),
    ],
)
def test_a_label_map_in_a_file(read, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    found = read("path,label\nday/1.jpg,0\nday/2.jpg,1\n", label_map=name)
    assert [photo.label for photo in found.photos] == ["Healthy", "Cane Rust (CR)"]
