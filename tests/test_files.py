import pytest

from plantlit import atomic
from plantlit.files import write_csv


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def rows():
        yield ["new"]
        raise OSError(28, "No space left on device")

    write_csv(tmp_path / "a.csv", ["name"], [["old"]])
    with pytest.raises(OSError, match="No space"):
        write_csv(tmp_path / "a.csv", ["name"], rows())
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.csv", "name\nold\n")]


def test_a_folder_appears_only_when_it_is_whole(tmp_path):
    with atomic(tmp_path / "model") as scratch:
        scratch.mkdir()
        assert not (tmp_path / "model").exists()
    assert (tmp_path / "model").is_dir()


def test_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "a.csv", ["=a"], [["+1", "-x", "@y", "a=b", -1.5]])
    assert (tmp_path / "a.csv").read_text() == "'=a\n'+1,'-x,'@y,a=b,-1.5\n"
