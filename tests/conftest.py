import gc
import os
import shutil

import pytest
import torch
from filelock import FileLock
from huggingface_hub import constants as hub
from hypothesis import settings

from plantlit.machine import cores, keep_freed_memory
from tests.support import REPOSITORY, cli, scenes, small

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Some tests load ONNX Runtime themselves.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # And albumentations.
# Some mirrors of the hub ask for a timeout of decades, which overflows in httpcore2 2.19 on each new connection.
hub.HF_HUB_ETAG_TIMEOUT = min(hub.HF_HUB_ETAG_TIMEOUT, 86_400)
os.environ["HF_HUB_ETAG_TIMEOUT"] = str(hub.HF_HUB_ETAG_TIMEOUT)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=80, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Each holds torch, so many would fill the memory."""
    return min(cores(), 4)


def pytest_configure(config):
    if workers := getattr(config, "workerinput", {}).get("workercount"):
        torch.set_num_threads(threads := max(1, cores() // workers))
        os.environ["OMP_NUM_THREADS"] = str(threads)


def pytest_collection_finish():
    """As the CLI does in a process of its own, and with garbage collected less often."""
    gc.freeze()
    gc.set_threshold(50_000)
    keep_freed_memory()


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs CUDA"))


@pytest.fixture(scope="session")
def shared(tmp_path_factory, pytestconfig):
    """One folder for all the workers."""
    own = tmp_path_factory.getbasetemp()
    (folder := (own.parent if hasattr(pytestconfig, "workerinput") else own) / "shared").mkdir(exist_ok=True)
    return folder


@pytest.fixture(scope="session", autouse=True)
def _own_cache(shared):
    os.environ["PLANTLIT_CACHE"] = str(shared / "cache")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTLIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def once(shared):
    """Gives the path of that name, which the first worker to ask has made. Don't change it: tests share it."""

    def made(name, make):
        with FileLock(shared / f"{name}.lock"):
            if not (done := shared / f"{name}.done").exists():
                shutil.rmtree(shared / name, ignore_errors=True)
                make(shared / name)
                done.touch()
        return shared / name

    return made


@pytest.fixture(scope="session")
def photos(once):
    return once("photos", scenes)


@pytest.fixture(scope="session")
def run_of(photos, once):
    """A finished run of a method on `photos`."""
    return lambda method: once(method, lambda out: cli("fit", "--data.root", photos, *small(method), "--out", out))


@pytest.fixture(scope="session")
def export_of(run_of, once):
    """That run's ONNX file."""
    return lambda method: once(
        f"{method}.onnx",
        lambda out: cli("export", run_of(method), "--out", out, "--caller_isolates_leaf", method == "xeffda"),
    )


@pytest.fixture(scope="session")
def default_run(photos, once):
    """With the real backbone."""
    return once("default", lambda out: cli("fit", "--data.root", photos, "--trainer.accelerator", "cpu", "--out", out))


@pytest.fixture(scope="session")
def real_photos():
    def find(name):
        if not (folder := REPOSITORY.parent / "shared" / "data" / name).exists():
            pytest.skip(f"needs real photos, which aren't part of the repository, in {folder}")
        return folder

    return find


@pytest.fixture
def page():
    """In a real browser. An error in a script fails the test."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        tab, errors = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"]).new_page(), []
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
    assert not errors


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes a package of one module look installed, here and in child processes."""

    def put(package, source, **groups):
        site, module = tmp_path / "site", package.replace("-", "_")
        (record := site / f"{module}-1.0.dist-info").mkdir(parents=True)
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        sections = (f"[plantlit.{group}]\n{name} = {module}:{cls}\n" for group, (name, cls) in groups.items())
        (record / "entry_points.txt").write_text("".join(sections))
        (site / f"{module}.py").write_text(source, encoding="utf-8")
        monkeypatch.syspath_prepend(site)
        monkeypatch.setenv("PYTHONPATH", str(site))
        return record

    return put
