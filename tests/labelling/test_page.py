"""The labelling page, in a real browser."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

import plantlit
from plantlit.labelling.server import serving
from plantlit.labelling.start import opened
from tests.run.test_update import farm
from tests.support import CLASSES, TINY, cli, metrics, rows, scenes, small, wait_for

expect.set_options(timeout=30_000)


@contextmanager
def labelling(page, *arguments, **options):
    with opened(*arguments, backbone=TINY, **options) as session, serving(session) as address:
        page.goto(address)
        yield session


def shown(page):
    expect(page.locator("#photo")).to_be_visible()
    return page.locator("#name").inner_text()


def pressed(page, *keys):
    """Returns the photo that they were pressed on, once it has gone."""
    name = shown(page)
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator("#name")).not_to_have_text(name)
    return name


def label_truly(page, count):
    for _ in range(count):
        pressed(page, str(1 + CLASSES.index(shown(page).partition("/")[0])))


def test_the_whole_loop(page, capsys):
    with labelling(page, scenes(Path("home"), count=20), "home.csv", classes=CLASSES):
        label_truly(page, 36)
        expect(page.locator("#estimate")).to_contain_text("photos drawn at random")
    cli("fit", "--data.root", "home", "--data.labels", "home.csv", *small(), "--xgboost", "false", "--out", "first")
    cli("predict", "first", farm("away", 10), "--out", "before.csv")
    assert "plantlit label" in capsys.readouterr().err
    with labelling(page, "away", "away.csv", run="first"):
        expect(page.locator("#accept")).to_be_enabled()
        label_truly(page, 15)
    cli("fit", "--from", "first", "--data.root", "away", "--data.labels", "away.csv", "--out", "second")
    cli("predict", "second", "away", "--out", "after.csv")
    before, after = (sum(row["label"] in row["path"] for row in rows(table)) for table in ("before.csv", "after.csv"))
    assert before < 20 < 26 < after
    assert metrics(Path("second"))["update"]["new"] == 15


def test_a_guess_is_written_only_once_it_is_accepted_and_all_can_be_undone(page, run_of):
    with labelling(page, scenes(Path("p"), seed=1), "t.csv", run=run_of("probe")):
        name = shown(page)
        assert page.locator("#photo").evaluate("image => image.decode().then(() => image.naturalWidth)") == 96
        page.keyboard.press("z")
        expect(page.locator("#photo")).to_have_class("zoomed")
        assert rows("t.csv") == []
        pressed(page, "Enter")
        skipped = pressed(page, "ArrowRight")
        assert [list(row.values()) for row in rows("t.csv")] == [
            [name, name.partition("/")[0], "model"],
            [skipped, "", "skipped"],
        ]
        pressed(page, "Backspace")
        pressed(page, "Backspace")
        assert (shown(page), rows("t.csv")) == (name, [])
        page.keyboard.press("n")
        page.keyboard.type("<img src=x> =1 枯")
        pressed(page, "Enter")
        assert rows("t.csv")[0]["label"] == "<img src=x> =1 枯"
        assert page.locator("#classes bdi").last.inner_text() == "<img src=x> =1 枯"


def test_a_grid_accepts_many_and_a_review_corrects_one(page, run_of):
    with labelling(page, scenes(Path("p"), seed=1), "t.csv", run=run_of("probe")):
        shown(page)
        page.keyboard.press("v")
        page.locator("#tiles button").first.click()
        expect(page.locator("#tiles button").first).to_have_attribute("aria-pressed", "false")
        left, *accepted = (tile.get_attribute("title") for tile in page.locator("#tiles button").all())
        page.set_viewport_size({"width": 500, "height": 400})
        expect(page.locator("#tiles button").last).to_be_in_viewport(ratio=1)
        page.keyboard.press("Enter")
        wait_for(lambda: rows("t.csv"))
        assert [(row["path"], row["chosen_by"]) for row in rows("t.csv")] == [(path, "grid") for path in accepted]
        assert len(accepted) > 5
        page.keyboard.press("b")
        expect(page.locator("#hint")).to_contain_text("correct")
        page.get_by_title(accepted[0]).click()
        expect(page.locator("#name")).to_have_text(accepted[0])
        other = next(name for name in CLASSES if name not in left)
        pressed(page, str(1 + CLASSES.index(other)))
        assert rows("t.csv")[0]["label"] == other


def test_several_labels_and_a_grade(page, photos):
    settings = {"task": "multilabel", "grades": ["low", "high"]}
    with labelling(page, photos, "t.csv", classes=["rust", "miner"], **settings):
        pressed(page, "1", "2", "Enter", "s", "Enter")  # It isn't taken without its grade.
        pressed(page, "1", "1", "a", "Enter")
    listed = plantlit.DataModule(photos, "t.csv", **settings).listing.photos
    assert {(photo.label, photo.grade) for photo in listed} == {("miner|rust", "high"), ("", "low")}


def test_an_audits_corrections_reach_class_folders_and_move_no_photo(page):
    scenes(Path("p"))
    shutil.move("p/rust/2-0.jpg", "p/healthy")
    shutil.copy("p/blight/0-0.jpg", "p/rust")
    files = sorted(Path("p").rglob("*"))
    cli("audit", "--data.root", "p", "--data.likeness_backbone", TINY, "--out", "audit")
    with labelling(page, "p", "t.csv", audit="audit"):
        expect(page.locator("#why")).to_contain_text("different labels")
        pressed(page, "1")
        assert pressed(page, "Enter") == "healthy/2-0.jpg"
    labels = {photo.file: photo.label for photo in plantlit.DataModule("p", "t.csv").listing.photos}
    assert len(labels) == 46
    assert {file: label for file, label in labels.items() if label not in file} == {
        "healthy/2-0.jpg": "rust",
        "rust/0-0.jpg": "blight",
    }
    assert sorted(Path("p").rglob("*")) == files
