"""The report and the audit, as a browser shows them."""

import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from plantlit.pages import figures
from tests.support import TINY, cli, marked, metrics, rows, scenes, small, write

HOSTILE = ("<script>", "=1+1", "枯萎病 $x$")
# Runs in a page of ours beside the one under test, whose own policy allows no script.
PROBE = """<iframe src="{}" width="800" onload="const page = this.contentDocument, images = [...page.images];
document.body.textContent = `${{page.scripts.length}} scripts, ${{images.filter(i => !i.naturalWidth).length}} broken, `
+ `${{page.documentElement.scrollWidth > 800}} overflow, ${{images.length}} images: ${{page.body.innerText}}`
"></iframe>"""


def shown(page, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    (tmp_path / "probe.html").write_text(PROBE.format(page.as_uri()), encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--allow-file-access-from-files", "--dump-dom"]
    flags += [f"--user-data-dir={tmp_path / 'browser'}"] + ["--no-sandbox"] * (
        hasattr(os, "geteuid") and os.geteuid() == 0
    )
    done = subprocess.run([browser, *flags, (tmp_path / "probe.html").as_uri()], capture_output=True, timeout=90)
    text, parser = [], HTMLParser()
    parser.handle_data = text.append
    parser.feed(done.stdout.decode())
    return "".join(text)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A run and an audit of oddly named photos, with one mistake to show and one file to leave out."""
    folder = tmp_path_factory.mktemp("hostile")
    scenes(folder / "set" / "train", HOSTILE, 12)
    scenes(folder / "set" / "test", HOSTILE, 3, seed=1)
    write(marked(0, [5]), folder / "set" / "test" / "=1+1" / "<script>alert(1).jpg")
    (folder / "set" / "=2+2.jpg").touch()
    cli("fit", "--data.root", folder / "set", *small(), "--out", folder / "run")
    cli("audit", "--data.root", folder / "set", "--data.likeness_backbone", TINY, "--out", folder / "audit")
    cli("predict", folder / "run", folder / "set", "--out", folder / "all.csv", "--summary", folder / "summary.csv")
    return folder


@pytest.mark.parametrize("page", ["run/report.html", "audit/audit.html"])
def test_a_page_shows_whole_and_names_stay_text(hostile, tmp_path, page):
    text = shown(hostile / page, tmp_path)
    assert re.match(r"0 scripts, 0 broken, false overflow, [1-9]\d* images", text)
    assert all(name in text for name in (*HOSTILE, "<script>alert(1).jpg"))
    assert not re.search(r'(src|href)="(?!data:)', (hostile / page).read_text(encoding="utf-8"))


def test_the_report_says_what_metrics_json_says(hostile, tmp_path):
    text = shown(hostile / "run" / "report.html", tmp_path)
    assert metrics(hostile / "run")["test"]["accuracy"] == 0.9
    for phrase in (
        "90.0%",
        "9 of 10 test photos",
        "=1+1 was taken for <script> (1 time)",
        "these fields only",
        "apache-2.0",
    ):
        assert phrase in text


def test_no_cell_of_any_table_is_a_formula(hostile):
    tables = list(hostile.rglob("*.csv"))
    cells = [
        cell for table in tables if "logs" not in table.parts for row in rows(table) for cell in (*row, *row.values())
    ]
    assert {"'=1+1", "'=2+2.jpg"} <= set(cells)
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]


def test_figures_are_files_whose_text_is_text(hostile):
    text = "".join(ElementTree.parse(hostile / "run" / "figures" / "confusion.svg").getroot().itertext())
    assert all(name in text for name in HOSTILE)


def test_the_confusion_matrix_grows_with_the_classes():
    def width(count):
        drawn = figures.confusion([[1] * count] * count, [f"class {n}" for n in range(count)])
        return float(ElementTree.fromstring(drawn).get("width").removesuffix("pt"))

    assert width(38) / 38 > 18 < width(2) / 2


@pytest.mark.parametrize(("method", "words"), [("probe", "frozen, so only the head"), ("small_cnn", "random weights")])
def test_the_report_says_what_was_trained_and_what_guessing_would_score(method, words, run_of):
    page = (run_of(method) / "report.html").read_text(encoding="utf-8")
    assert words in page
    assert "would score 33.3%" in page


def test_the_methods_paragraph_cites_the_backbones_paper(default_run):
    text = (default_run / "report.html").read_text(encoding="utf-8")
    assert "was fitted: convnext_tiny.fb_in22k (A ConvNet for the 2020s, arXiv:2201.03545)" in text
