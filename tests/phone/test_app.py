"""The exported app, in a real browser at a phone's size."""

import csv
import io
import json
import shutil
import subprocess
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import plantlit
from plantlit import Geometry, PlantlitError
from plantlit.phone import runtime as web_runtime
from tests.support import REPOSITORY, chequers, cli, command, marked, metrics, rows, scene, small, tinted, write
from tests.tasks.test_everywhere import SEVERITY, STRESSES, stressed

expect.set_options(timeout=60_000)
RUNTIME = REPOSITORY / "node_modules" / "onnxruntime-web"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not (RUNTIME.is_dir() and CHROMIUM), reason="needs `npm install`, and chromium")
WORDS = 'class,name,advice,language\nRust,<b>Red dust</b>,"Ask, then spray",\nrust,锈病,,zh\n'


@pytest.fixture(scope="module")
def built(run_of, tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    (folder / "words.csv").write_text(WORDS, encoding="utf-8")
    cli(
        "export",
        run_of("probe"),
        "--format",
        "app",
        "--out",
        folder / "app",
        "--runtime",
        RUNTIME,
        "--words",
        folder / "words.csv",
    )
    return folder / "app"


@contextmanager
def hosted(folder):
    """With no special headers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def site(built, tmp_path):
    shutil.copytree(built, "site/some/path")
    return tmp_path / "site"


@contextmanager
def phone(address, **options):
    """Each is a new start of one browser, whose storage stays."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch_persistent_context(
            "profile", executable_path=CHROMIUM, viewport={"width": 360, "height": 740}, is_mobile=True, **options
        )
        page, errors, asked = browser.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: dialog.accept())
        browser.on("request", lambda request: asked.append(request.url))
        page.goto(f"{address}some/path/")
        expect(page.locator("#status")).to_contain_text("Ready, even with no network")
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        browser.close()
    assert not errors
    assert [url for url in asked if not url.removeprefix("blob:").startswith(address)] == []


def add(page, *files):
    """Returns the large words, the first photo's first."""
    page.evaluate("document.getElementById('answers').replaceChildren()")
    page.set_input_files("#files", list(files))
    page.wait_for_function("() => document.getElementById('status').hidden && document.querySelector('article')")
    return page.locator(".verdict h2").all_inner_texts()[::-1]


def saved_zip(page):
    page.click("#show-records")
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as("field.zip")
    with zipfile.ZipFile("field.zip") as archive:
        assert archive.testzip() is None
        return list(csv.DictReader(io.TextIOWrapper(archive.open("plantlit-records.csv"), "utf-8-sig")))


@pytest.fixture
def leaves(run_of):
    """New photos that `predict` calls `ok`, by their class."""
    files = [
        write(marked(kind, [8, kind, n]), Path("leaves", f"{kind}-{n}.png")) for kind in range(3) for n in range(6)
    ]
    found = {}
    for one in plantlit.load(run_of("probe")).predict(files):
        found.setdefault(one.label, []).extend([one.path] * (one.status == "ok"))
    return found


def test_it_answers_in_the_owners_words_and_still_does_with_no_network_after_a_restart(site, leaves):
    with hosted(site) as address, phone(address) as page:
        strange = write(chequers(), Path("strange.png"))
        Path("notes.jpg").write_text("no photo")
        assert add(page, leaves["rust"][0], strange, "notes.jpg", leaves["healthy"][0]) == [
            "<b>Red dust</b>",
            "Not recognised",
            "healthy",
        ]
        expect(page.locator("article").last).to_contain_text("Ask, then spray")
        expect(page.locator("#trouble")).to_contain_text("notes.jpg")
    with phone(address) as page:
        page.click("#show-about")
        expect(page.locator("#facts")).to_contain_text("of 9 test photos")
        page.select_option("#language", "zh")
        page.get_by_text("识别", exact=True).click()
        assert add(page, leaves["rust"][1]) == ["锈病"]
        page.click("#show-records")
        assert page.locator("#tallies tr").first.inner_text().split() == ["锈病", "2"]


def test_its_pixels_are_those_of_our_decoder(site):
    sideways = Image.Exif()
    sideways[0x0112] = 6
    photo = tinted(scene(1, (400, 300)))
    files = [
        write(photo.resize((4000, 3000)), site / "large.jpg", exif=sideways, quality=92),
        write(photo.resize((51, 37)), site / "small.jpg", quality=92),
        write(
            Image.merge(
                "RGBA", (*photo.split(), scene(2, (400, 300)).convert("L").point(lambda value: 255 * (value > 120)))
            ),
            site / "clear.png",
        ),
    ]
    read = """async ([name, geometry]) => {
      const { pixelsOf } = await import("./pixels.js");
      return [...(await pixelsOf(await (await fetch(`/${name}`)).blob(), geometry))];
    }"""
    with hosted(site) as address, phone(address) as page:
        for file, centre in ((file, centre) for file in files for centre in (None, 0.9)):
            theirs = np.reshape(page.evaluate(read, [file.name, {"size": 64, "centre": centre}]), (64, 64, 3))
            assert np.abs(theirs - Geometry(64, centre).read(file)).mean() < 0.8, (file, centre)


def test_a_plant_gets_one_answer_and_a_new_place_gets_none(site, leaves):
    with hosted(site) as address, phone(address) as page:
        page.check("#same")
        assert add(page, *leaves["healthy"][:2], leaves["blight"][0]) == ["blight"]
        assert add(page, leaves["rust"][0]) == ["Not sure"]
        page.uncheck("#same")
        away = [write(tinted(marked(1, [n])), Path(f"away-{n}.png")) for n in range(11)]
        assert set(add(page, leaves["rust"][1], *away)) == {"New place"}
        assert add(page, leaves["rust"][1]) == ["New place"]


def test_the_zip_goes_back_into_every_command_with_only_the_confirmed_labels(site, leaves, run_of):
    here = {"permissions": ["geolocation"], "geolocation": {"latitude": -10.5, "longitude": 48.25}}
    with hosted(site) as address, phone(address, **here) as page:
        page.check("#locate")
        page.fill("#plot", "=北/1")
        add(page, leaves["blight"][0], leaves["healthy"][0], leaves["rust"][0])
        page.get_by_role("button", name="Right").first.click()
        expect(page.locator(".leaf").first).to_contain_text("You said")
        page.get_by_role("button", name="Change").nth(1).click()
        page.get_by_label("blight").check()
        page.get_by_role("button", name="Done").click()
        expect(page.locator(".leaf").nth(1)).to_contain_text("You said: blight")
        table = saved_zip(page)
    assert [(row["label"], row["answer"]) for row in table] == [("", "blight"), ("blight", "healthy"), ("rust", "rust")]
    assert {row["plot"] for row in table} == {"'=北/1"}
    cli("fit", "--from", run_of("probe"), "--data.root", "field.zip", "--xgboost", "false", "--out", "run")
    assert metrics(Path("run"))["update"]["new"] == 2
    assert plantlit.label("field.zip", "t.csv", run_of("probe"), suggest=5) == [table[0]["path"]]
    assert [row["label"] for row in rows("t.csv")] == ["blight", "rust", ""]
    cli("predict", run_of("probe"), "field.zip", "--out", "a.csv", "--summary", "s.geojson")
    (plot,) = json.loads(Path("s.geojson").read_bytes())["features"]
    assert (plot["geometry"]["coordinates"], plot["properties"]["photos"]) == ([48.25, -10.5], 3)


def test_a_new_export_replaces_the_model_and_keeps_the_records(site, leaves, tmp_path):
    data = stressed(tmp_path / "stressed")
    cli("fit", *data, *STRESSES, *SEVERITY, *small(), "--xgboost", "false", "--doubt", 0, "--out", "other")
    (site / "some/path/CNAME").touch()
    with hosted(site) as address:
        with phone(address) as page:
            add(page, leaves["healthy"][0])
        plantlit.export("other", site / "some/path", "app", title="Second", runtime=RUNTIME, overwrite=True)
        assert len(list(site.glob("some/path/model-*"))) == len(list(site.glob("some/path/CNAME"))) == 1
        with phone(address) as page:
            expect(page).to_have_title("Second")
            expect(page.locator("#status")).to_contain_text("Ready")
            assert add(page, data[1] / "7.jpg", data[1] / "0.jpg") == [
                "miner, rust, grade low",
                "Nothing found, grade none",
            ]
            assert [row["answer"] for row in saved_zip(page)] == ["healthy", "miner|rust", "none"]


def test_full_storage_is_said_and_loses_nothing(site, leaves):
    with hosted(site) as address, phone(address) as page:
        add(page, leaves["healthy"][0])
        page.evaluate("""() => {
          window.put = IDBObjectStore.prototype.put;
          IDBObjectStore.prototype.put = () => { throw new DOMException("", "QuotaExceededError"); };
        }""")
        assert add(page, leaves["blight"][0]) == ["blight"]
        expect(page.locator("#trouble")).to_contain_text("storage is full")
        assert len(saved_zip(page)) == 2
        page.evaluate("() => { IDBObjectStore.prototype.put = window.put; }")
        page.click("#show-check")
        add(page, leaves["blight"][1])
        expect(page.locator("#trouble")).to_be_hidden()
        page.reload()
        page.click("#show-records")
        expect(page.locator("#count")).to_contain_text("phone: 3. Not yet in a saved zip: 1")
        page.click("#clear")
        expect(page.locator("#count")).to_contain_text("phone: 1.")


def test_one_command_previews_it(built):
    with subprocess.Popen(
        command("preview", built, "--port", 0, "--browser", "false"), stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            assert b"ONNX Runtime Web" in urlopen(server.stdout.readline().split()[-1] + "licences.txt").read()
        finally:
            server.kill()


def test_the_runtime_is_fetched_once_and_only_the_pinned_one_is_taken(empty_cache, monkeypatch, tmp_path):
    with hosted(RUNTIME) as address:
        monkeypatch.setattr(web_runtime, "CDN", f"{address}dist")
        fetched = web_runtime.runtime_files(None)
    assert web_runtime.runtime_files(None) == fetched == web_runtime.runtime_files(RUNTIME)
    (tmp_path / "ort.wasm.bundle.min.mjs").write_text("another")
    with pytest.raises(PlantlitError, match="npm install onnxruntime-web@"):
        web_runtime.runtime_files(tmp_path)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("class,name\nrusty,a", "did you mean 'rust'"),
        ("class,advice\nrust,a, b", "more cells"),
        ("a,b\nrust,c", "'class'"),
    ],
)
def test_a_faulty_table_of_words_is_refused(run_of, words, message):
    Path("words.csv").write_text(words)
    with pytest.raises(PlantlitError, match=message):
        plantlit.export(run_of("probe"), "app", "app", words="words.csv", runtime=RUNTIME)
    assert not Path("app").exists()


def test_no_folder_is_replaced_unasked_and_every_language_has_every_word(run_of, built, photos):
    for folder, overwrite, message in ((built, False, "--overwrite"), (photos, True, "other files")):
        with pytest.raises(PlantlitError, match=message):
            plantlit.export(run_of("probe"), folder, "app", runtime=RUNTIME, overwrite=overwrite)
    english, chinese = (json.loads((built / "words" / f"{code}.json").read_bytes()) for code in ("en", "zh"))
    assert english.keys() == chinese.keys()
