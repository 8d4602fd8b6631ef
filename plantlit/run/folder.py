"""The run folder: claiming one, and its settings."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from plantlit.data.photos.cache import cache_folder
from plantlit.errors import PlantlitError
from plantlit.files import PARTIAL, remove, write_text
from plantlit.inference.migrations import migrated_config

SEARCH = "search"
_LOCK = ".lock"


def new_folder(name: str) -> Path:
    """A folder under `runs/` that nobody else has."""
    Path("runs").mkdir(exist_ok=True)
    for number in count(1):
        try:
            (folder := Path("runs", f"{name}-{number}")).mkdir()
        except FileExistsError:
            continue
        return folder
    raise AssertionError


def searched(folder: Path) -> bool:
    """Whether it is `tune` that chooses the run's settings."""
    return (folder / SEARCH).is_dir()


def check_unused(folder: Path, but_for: frozenset[str] = frozenset()) -> None:
    if folder.is_file():
        raise PlantlitError(f"{folder} is a file; give --out a new folder.")
    if folder.is_dir() and any(
        p.name not in {_LOCK, *but_for} and not p.name.startswith(PARTIAL) for p in folder.iterdir()
    ):
        stopped = (folder / "config.yaml").exists() and not (folder / "report.html").exists()
        remedy = f", or go on with `plantlit fit --resume {folder}`" if stopped else ""
        raise PlantlitError(f"{folder} isn't empty, and nothing is ever overwritten; give --out a new folder{remedy}.")


@contextmanager
def locked(folder: Path, wait: bool = False) -> Iterator[None]:
    """Hold a folder against other processes, and clear what a killed one left half written."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(timeout=-1 if wait else 0)
    except Timeout:
        raise PlantlitError(
            f"Another plantlit process is working in {folder}; wait for it, or use another folder."
        ) from None
    with lock:
        for scratch in [*folder.glob(f"{PARTIAL}*"), *folder.glob(f"checkpoints/{PARTIAL}*")]:
            remove(scratch)
        yield


def write_config(file: Path, config: Mapping[str, Any]) -> None:
    write_text(file, yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True))
    write_text(_receipt(file), "")


def written_here(config: Path) -> bool:
    """Whether this user's plantlit wrote these very settings, as against a folder that came from someone else."""
    return _receipt(config).is_file()


def _receipt(config: Path) -> Path:
    return cache_folder() / "configs" / hashlib.sha256(config.read_bytes()).hexdigest()[:32]


def read_config(run: Path) -> dict[str, Any]:
    try:
        return migrated_config(dict(yaml.safe_load((run / "config.yaml").read_bytes())))
    except (OSError, yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise PlantlitError(f"{run} is no run folder: it has no readable config.yaml.") from error
