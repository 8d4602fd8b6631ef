from pathlib import Path

import pytest

from plantlit import PlantlitError
from tests.support import cli

COMMANDS = {
    "a.csv": ["predict", "RUN", "PHOTO", "--out"],
    "summary.csv": ["predict", "RUN", "PHOTO", "--summary"],
    "a.svg": ["compare", "RUN", "--plot"],
    "a.onnx": ["export", "RUN", "--out"],
}


@pytest.fixture
def write_to(run_of, photos):
    words = {"RUN": run_of("small_cnn"), "PHOTO": photos / "rust" / "2-0.jpg"}
    return lambda name, *rest: cli(*(words.get(word, word) for word in COMMANDS[name]), *rest)


@pytest.mark.parametrize("name", COMMANDS)
def test_no_file_is_replaced_without_overwrite(write_to, name):
    corrected = "path,label,confidence,status,p_blight,p_healthy,p_rust\na.jpg,corrected\n"
    Path(name).write_text(corrected)
    with pytest.raises(PlantlitError, match="--overwrite"):
        write_to(name, name)
    assert Path(name).read_text() == corrected
    write_to(name, name, "--overwrite")
    assert b"corrected" not in Path(name).read_bytes()


def test_two_names_of_one_file_are_refused(write_to):
    with pytest.raises(PlantlitError, match="the same file"):
        write_to("a.csv", "a.csv", "--summary", "x/../a.csv", "--overwrite", "true")


@pytest.mark.parametrize(("name", "wrong"), [("a.onnx", "m.tflite"), ("a.csv", "a.xlsx"), ("a.svg", "a.png")])
def test_no_file_is_written_under_another_formats_name(write_to, name, wrong):
    with pytest.raises(PlantlitError, match=f"end its name in {Path(name).suffix}"):
        write_to(name, wrong)
