"""Zip and tar archives, unpacked once into the cache folder."""

import hashlib
import re
import shutil
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

from filelock import FileLock

from plantlit.data.photos.cache import cache_folder
from plantlit.data.photos.decode import MAX_BYTES
from plantlit.data.sources.text import Text
from plantlit.errors import PlantlitError
from plantlit.files import PARTIAL, atomic
from plantlit.progress import progress

MAX_FILES = 2_000_000
MAX_RATIO = 200
"""Photos hardly shrink in an archive, so one that grows this many times over isn't photos."""
_ALWAYS_ALLOWED = 256 << 20
_KEPT_SECONDS = 30 * 24 * 3600

_Member = tuple[str, int, Callable[[], IO[bytes] | None]]


def unpacked(archive: Path, encoding: str | None = None) -> Path:
    """`encoding` is that of the names in a zip, where they aren't in UTF-8."""
    with archive.open("rb") as stream:
        digest = hashlib.file_digest(stream, lambda: hashlib.sha256(f"names in {encoding}".encode()))
    target = cache_folder() / "archives" / digest.hexdigest()[:24]
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.parent / ".lock"):
        if not target.is_dir():
            _drop_unused(target.parent)
            try:
                with atomic(target) as scratch:
                    _unpack(archive, scratch, encoding)
            except NotImplementedError as error:
                raise PlantlitError(
                    f"The archive {archive} is compressed in a way that isn't read, such as the Deflate64 that Windows "
                    "uses for large ones; unpack it yourself, and give that folder as --data.root."
                ) from error
            except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, RuntimeError) as error:
                raise PlantlitError(f"The archive {archive} is damaged or locked ({error}); get it again.") from error
        target.touch()
    return target


def _drop_unused(folder: Path) -> None:
    for old in folder.iterdir():
        if old.is_dir() and (old.name.startswith(PARTIAL) or old.stat().st_mtime < time.time() - _KEPT_SECONDS):
            doomed = old if old.name.startswith(PARTIAL) else old.rename(old.with_name(PARTIAL + old.name))
            shutil.rmtree(doomed)


def _unpack(archive: Path, folder: Path, encoding: str | None) -> None:
    folder.mkdir()
    room = max(_ALWAYS_ALLOWED, MAX_RATIO * archive.stat().st_size)
    for count, (name, size, opener) in enumerate(progress(_members(archive, encoding), "Unpacking", unit="file"), 1):
        path = PurePosixPath(name.replace("\\", "/"))
        if path.is_absolute() or PureWindowsPath(name).drive or ".." in path.parts:
            raise PlantlitError(f"The archive {archive} has a file, {name!r}, that points outside it; don't use it.")
        room -= size
        if room < 0 or size > MAX_BYTES or count > MAX_FILES:
            raise PlantlitError(
                f"The archive {archive} is past a limit ({MAX_RATIO} times its own size, {MAX_BYTES >> 30} GiB a file, "
                f"or {MAX_FILES:,} files); if you trust it, unpack it yourself."
            )
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if source := opener():
            with source, (folder / path).open("wb") as out:
                shutil.copyfileobj(source, out)


def _members(archive: Path, encoding: str | None) -> Iterator[_Member]:
    """The plain files alone: no links, no devices."""
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive, encoding=encoding) as tar:
            yield from ((item.name, item.size, partial(tar.extractfile, item)) for item in tar if item.isfile())
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for info, name in zip(zipped.infolist(), _zip_names(zipped, archive, encoding), strict=True):
                if not name.endswith(("/", "\\")):
                    yield name, info.file_size, partial(zipped.open, info)
    else:
        raise PlantlitError(f"{archive} is neither a folder nor a whole zip or tar archive; check --data.root.")


def _zip_names(zipped: zipfile.ZipFile, archive: Path, encoding: str | None) -> list[str]:
    """Without the flag that says UTF-8, a name is in UTF-8 from macOS, and in a code page from Windows."""
    unmarked = [info for info in zipped.infolist() if not (info.flag_bits & 0x800 or info.orig_filename.isascii())]
    written = (info.orig_filename.replace("\n", " ").encode("cp437") for info in unmarked)
    text = Text.of(b"\n".join(written), archive, encoding)
    names = dict(zip(unmarked, text.content.split("\n"), strict=False))
    text.check_classes(folder for name in names.values() for folder in re.split(r"[/\\]", name)[:-1])
    return [names.get(info, info.filename) for info in zipped.infolist()]
