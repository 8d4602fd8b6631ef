"""Labelling without the page."""

import json
import subprocess
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

import plantlit
from plantlit import PlantlitError
from plantlit.files import write_csv
from plantlit.labelling.server import serving
from plantlit.labelling.start import opened
from tests.support import TINY, cli, command, marked, rows, scenes, write


def test_suggestions_cover_the_set_and_an_unfilled_row_is_no_label():
    for number in range(60):
        write(marked(0 if number < 52 else 2, [number]), Path("p", f"{number}.jpg"))
    cli("label", "p", "--out", "t.csv", "--suggest", 4, "--backbone", TINY)
    first = rows("t.csv")
    assert [(row["label"], row["chosen_by"]) for row in first] == [("", "model")] * 4
    assert {int(Path(row["path"]).stem) < 52 for row in first} == {True, False}
    Path("t.csv").write_text(
        f"path;label;chosen_by;remark\n{first[0]['path']};a|b;model;wet\n{first[1]['path']};;model;\n"
    )
    more = plantlit.label("p", "t.csv", suggest=3, backbone=TINY)
    assert [row["path"] for row in rows("t.csv")] == [first[0]["path"], first[1]["path"], *more]
    assert rows("t.csv")[0]["remark"] == "wet"
    assert [photo.label for photo in plantlit.DataModule("p", "t.csv", task="multilabel").listing.photos] == ["a|b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label,confidence,status\nrust/2-0.jpg,rust,1,ok", "predictions"),
        ("Trial 7\npath,label\nrust/2-0.jpg,rust", "without loss"),
        ("path,label\nrust/2-0.jpg,rust\n2-0.jpg,miner", "one row for each photo"),
    ],
)
def test_a_table_that_would_lose_something_is_left_alone(photos, text, message):
    Path("t.csv").write_text(text)
    with pytest.raises(PlantlitError, match=message):
        plantlit.label(photos, "t.csv", suggest=2, random=True)
    assert Path("t.csv").read_text() == text


def test_the_estimate_comes_from_unaided_random_photos_alone():
    with opened(scenes(Path("p"), count=20), "t.csv", classes=["blight", "healthy", "rust"], backbone=TINY) as session:
        for _ in range(25):
            session.think()
            shown = session.state()["queue"][0]
            true, blind = shown["name"].partition("/")[0], "random" in shown["why"]
            assert not (blind and shown["guess"])
            session.label([shown["id"]], [{"rust": "blight"}.get(true, "rust") if blind else true], None)
        session.think()
        assert [session.state()["estimate"][key] for key in ("n", "accuracy")] == [5, 0]


def test_a_photo_that_the_run_learnt_from_is_never_drawn_as_a_check(photos, run_of):
    unseen = {row["path"] for row in rows(run_of("probe") / "split.csv") if row["split"] == "test"}
    assert set(plantlit.label(photos, "t.csv", run_of("probe"), suggest=45, random=True)) == unseen
    with opened(photos, "page.csv", run_of("probe"), random=True) as session:
        assert {shown["name"] for shown in session.state()["queue"]} < unseen


def test_the_server_gives_only_its_photos_and_only_for_the_token(photos):
    def status(address, **options):
        try:
            return urlopen(Request(address, **options)).status
        except HTTPError as error:
            return error.code

    with opened(photos, "t.csv", random=True) as session, serving(session) as address:
        assert address.startswith("http://127.0.0.1:")
        assert [status(address + path) for path in ("", "photo/small/44", "photo/small/45", "..%2Fserver.py")] == [
            200,
            200,
            404,
            404,
        ]
        assert [status(address[:-2] + path) for path in ("/", "/photo/small/0", "/api/state")] == [403] * 3
        assert status(address, headers={"Host": "farm.example"}) == 400
        with pytest.raises(PlantlitError, match="Another `plantlit label`"):
            plantlit.label(photos, "t.csv", suggest=1)


def test_a_kill_loses_no_label_and_the_next_start_goes_on(photos):
    arguments = ["label", photos, "--out", "t.csv", "--random", "true", "--classes", "[a]", "--browser", "false"]
    with subprocess.Popen(command(*arguments), stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().split()[-1]
            first, second = json.load(urlopen(f"{address}api/state"))["queue"][:2]
            body = json.dumps({"ids": [first["id"]], "labels": ["a"]}).encode()
            urlopen(Request(f"{address}api/label", body, {"Content-Type": "application/json"}))
        finally:
            process.kill()
    assert rows("t.csv") == [{"path": first["name"], "label": "a", "chosen_by": "random"}]
    with opened(photos, "t.csv", random=True) as session:
        assert session.state()["queue"][0] == second


def test_an_edit_in_a_spreadsheet_meanwhile_is_kept(photos):
    with opened(photos, "t.csv", random=True, classes=["a"]) as session:
        write_csv(Path("t.csv"), ("path", "label"), [("gone.jpg", "=b")])
        session.label([session.state()["queue"][0]["id"]], ["a"], None)
    assert [row["label"] for row in rows("t.csv")] == ["'=b", "a"]
