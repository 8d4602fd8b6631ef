import hashlib
import shutil
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from plantlit import DataModule, Download, PlantlitError

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_gives_the_folders_listing(photos, kind):
    assert DataModule(shutil.make_archive("set", kind, photos)).listing == DataModule(photos).listing


@pytest.mark.parametrize("name", ["../../../out.jpg", "a\\..\\..\\..\\..\\out.jpg", "C:/out.jpg"])
def test_an_archive_writes_nothing_outside_its_folder(tmp_path, name):
    with zipfile.ZipFile("set.zip", "w") as archive:
        archive.writestr(name, "x")
    with pytest.raises(PlantlitError, match="points outside"):
        DataModule("set.zip").listing  # noqa: B018
    assert not list(tmp_path.rglob("out.jpg"))


def test_links_in_a_tar_are_not_made(photos):
    with tarfile.open("set.tar", "w") as archive:
        archive.add(photos, ".")
        link = tarfile.TarInfo("elsewhere")
        link.type, link.linkname = tarfile.SYMTYPE, str(photos)
        archive.addfile(link)
    assert sorted(path.name for path in DataModule("set.tar").root.iterdir()) == ["blight", "healthy", "rust"]


def test_an_archive_that_swells_is_refused_before_it_is_written(empty_cache):
    with zipfile.ZipFile("set.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a/1.jpg", "x")
        archive.filelist[0].file_size = 300 << 20
    with pytest.raises(PlantlitError, match="past a limit"):
        DataModule("set.zip").listing  # noqa: B018
    assert not list(empty_cache.rglob("*.jpg"))


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_half_an_archive_is_refused(photos, kind):
    file = Path(shutil.make_archive("set", kind, photos))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(PlantlitError, match=r"damaged|whole zip"):
        DataModule(file).listing  # noqa: B018


@pytest.fixture
def served(photos, tmp_path, monkeypatch):
    """The address and checksum of an archive on a loopback server, and the requests that it has had."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    content, requests = Path(shutil.make_archive("set", "zip", photos)).read_bytes(), []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield (
            f"http://127.0.0.1:{server.server_port}/set.zip",
            f"sha256:{hashlib.sha256(content).hexdigest()}",
            requests,
        )
        server.shutdown()


def test_a_crop_is_downloaded_once_however_many_ask_at_once(served):
    url, checksum, requests = served

    class Published(DataModule):
        download = Download(url, checksum)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: len(Published().listing.photos), range(3))) == [45] * 3
    assert requests == ["/set.zip"]


def test_a_download_with_another_checksum_is_discarded(served, empty_cache):
    with pytest.raises(PlantlitError, match="doesn't have the checksum"):
        Download(served[0], "sha256:" + "0" * 64).fetch()
    assert all(file.suffix == ".lock" for file in (empty_cache / "downloads").iterdir())


def test_a_missing_download_names_its_address(served):
    with pytest.raises(PlantlitError, match=r"http://127\.0\.0\.1.* can't be fetched"):
        Download(served[0] + "x", served[1]).fetch()


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
def test_unmarked_names_in_a_zip_are_right_or_refused(encoding):
    with zipfile.ZipFile("set.zip", "w") as archive:
        archive.writestr(f"{'#' * len(name := '锈病'.encode(encoding))}/1.jpg", "x")
    Path("set.zip").write_bytes(Path("set.zip").read_bytes().replace(b"#" * len(name), name))
    if encoding == "gbk":
        with pytest.raises(PlantlitError, match=r"--data\.encoding"):
            DataModule("set.zip").listing  # noqa: B018
    assert DataModule("set.zip", encoding="gbk").listing.classes == ["锈病"]


def test_deflate64_gets_advice_that_works():
    with zipfile.ZipFile("set.zip", "w") as archive:
        archive.writestr("a/1.jpg", "x")
        archive.filelist[0].compress_type = 9
    with pytest.raises(PlantlitError, match=r"Deflate64.*unpack it yourself"):
        DataModule("set.zip").listing  # noqa: B018
