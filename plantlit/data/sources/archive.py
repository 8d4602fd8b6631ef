"""Zip and tar archives, unpacked once into the cache folder."""

import hashlib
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

from plantlit.data.cache import cache_folder
from plantlit.data.decode import MAX_BYTES
from plantlit.errors import PlantlitError
from plantlit.files import PARTIAL, atomic
from plantlit.ranks import progress

MAX_FILES = 2_000_000
MAX_RATIO = 200
"""Photos hardly shrink in an archive, so one that grows this many times over isn't photos."""
_ALWAYS_ALLOWED = 256 << 20
_KEPT_SECONDS = 30 * 24 * 3600

_Member = tuple[str, int, Callable[[], IO[bytes] | None]]


def unpacked(archive: Path) -> Path:
    with archive.open("rb") as stream:
        target = cache_folder() / "archives" / hashlib.file_digest(stream, "sha256").hexdigest()[:24]
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.parent / ".lock"):
        if not target.is_dir():
            _drop_unused(target.parent)
            try:
                with atomic(target) as scratch:
                    _unpack(archive, scratch)
            except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, RuntimeError) as error:
                raise PlantlitError(f"The archive {archive} is damaged or locked ({error}); get it again.") from error
        target.touch()
    return target


def _drop_unused(folder: Path) -> None:
    for old in folder.iterdir():
        if old.is_dir() and (old.name.startswith(PARTIAL) or old.stat().st_mtime < time.time() - _KEPT_SECONDS):
            doomed = old if old.name.startswith(PARTIAL) else old.rename(old.with_name(PARTIAL + old.name))
            shutil.rmtree(doomed)


def _unpack(archive: Path, folder: Path) -> None:
    folder.mkdir()
    room = max(_ALWAYS_ALLOWED, MAX_RATIO * archive.stat().st_size)
    for count, (name, size, opener) in enumerate(progress(_members(archive), "Unpacking", unit="file"), 1):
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


def _members(archive: Path) -> Iterator[_Member]:
    """The plain files alone: no links, no devices."""
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            yield from ((item.name, item.size, partial(tar.extractfile, item)) for item in tar if item.isfile())
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                if not info.filename.endswith(("/", "\\")):
                    yield _zip_name(info), info.file_size, partial(zipped.open, info)
    else:
        raise PlantlitError(f"{archive} is neither a folder nor a whole zip or tar archive; check --data.root.")


def _zip_name(info: zipfile.ZipInfo) -> str:
    """macOS and `zip` write UTF-8 names without the flag that says so."""
    try:
        return info.filename if info.flag_bits & 0x800 else info.filename.encode("cp437").decode()
    except UnicodeError:
        return info.filename
