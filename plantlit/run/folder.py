"""The run folder: claiming one, and the record of its photos."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from plantlit.data.cache import cache_folder
from plantlit.data.manifest import Manifest, Photo
from plantlit.errors import PlantlitError, some
from plantlit.files import PARTIAL, read_json, remove, write_csv, write_json, write_text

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
        return dict(yaml.safe_load((run / "config.yaml").read_bytes()))
    except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
        raise PlantlitError(f"{run} is no run folder: it has no readable config.yaml.") from error


def write_skipped(folder: Path, manifest: Manifest) -> None:
    write_csv(folder / "skipped.csv", ("path", "reason"), manifest.left_out().items())


def record_photos(folder: Path, root: Path, hashed: Manifest, manifest: Manifest) -> None:
    rows = ((photo.path, photo.label, photo.split, photo.group) for photo in manifest.photos)
    write_csv(folder / "split.csv", ("path", "label", "split", "group"), rows)
    write_skipped(folder, manifest)
    record = {"root": str(root), "listed": _listed(hashed), "photos": [astuple(photo) for photo in manifest.photos]}
    told = {"skipped": manifest.skipped, "notes": manifest.notes, "links": manifest.links}
    write_json(folder / "checkpoints" / "photos.json", record | told)


def recorded_photos(folder: Path, hashed: Manifest | None = None) -> Manifest | None:
    """The split that a run made, if it got that far. The photos, if given, must be those that it was made from."""
    file = folder / "checkpoints" / "photos.json"
    if not file.is_file():
        return None
    saved = read_json(file)
    if hashed is not None:
        then, now = saved["listed"], _listed(hashed)
        if "links" not in saved:  # plantlit 0.1 read layouts otherwise, so its record stands while the files do.
            present = now.keys() | dict(hashed.skipped).keys()
            now = {path: row for path, row in then.items() if path in present and now.get(path, row)[1] == row[1]}
        if change := _change(then, now):
            raise PlantlitError(f"The run {folder} can't go on, because {change}; put that back, or start a new run.")
    photos = (Photo(*row[:4], row[4] and tuple(row[4]), *row[5:]) for row in saved["photos"])  # type: ignore[call-arg]
    skipped, links = (tuple(map(tuple, saved.get(key, ()))) for key in ("skipped", "links"))
    return Manifest(tuple(photos), skipped, tuple(saved["notes"]), links)


def recorded_root(folder: Path) -> Path:
    """Where the run's photos were."""
    return Path(read_json(folder / "checkpoints" / "photos.json")["root"])


def _listed(hashed: Manifest) -> dict[str, list[str | None]]:
    return {photo.path: [photo.label, photo.digest, photo.split, photo.given_group] for photo in hashed.photos}


def _change(then: Mapping[str, list[Any]], now: Mapping[str, list[Any]]) -> str | None:
    if classes := {row[0] for row in then.values()} ^ {row[0] for row in now.values()}:
        return f"the classes changed ({some(sorted(classes))})"
    differing = {
        "are gone": then.keys() - now.keys(),
        "were added": now.keys() - then.keys(),
        "changed in content, label, split or group": {path for path in then if now.get(path) != then[path]},
    }
    return next((f"photos {what} ({some(sorted(paths), 3)})" for what, paths in differing.items() if paths), None)
