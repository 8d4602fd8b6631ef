"""Starting to label, on the page or in a table."""

import hashlib
import json
import os
import shlex
import threading
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from plantlit.data.dataset import CHOSEN_BY, Kind, parse_path
from plantlit.data.photos.cache import cache_folder
from plantlit.data.sources.archive import unpacked
from plantlit.data.sources.listing import Files
from plantlit.data.sources.records import record_files, records_in
from plantlit.errors import PlantlitError, so_many
from plantlit.features.backbone import DEFAULT_BACKBONE
from plantlit.files import Place
from plantlit.inference.saved import load_model
from plantlit.inference.seen import learnt_digests
from plantlit.labelling.learner import Learner
from plantlit.labelling.scheme import Scheme
from plantlit.labelling.server import serving
from plantlit.labelling.session import Session
from plantlit.labelling.suspects import Audited
from plantlit.labelling.table import Row, Table


def label(
    photos: Place,
    out: Place,
    run: Place | None = None,
    audit: Place | None = None,
    suggest: int | None = None,
    random: bool = False,
    classes: list[str | int] | None = None,
    task: Kind | None = None,
    grades: list[str | int | float] | None = None,
    backbone: str = DEFAULT_BACKBONE,
    port: int = 0,
    browser: bool = True,
) -> list[str]:
    """Label photos on a local page, until Ctrl-C. With `suggest` there is no page, and it returns those photos' paths.

    Args:
        photos: A folder or an archive. Nothing in it is moved or changed.
        out: The CSV table of labels. If it exists, labelling goes on in it.
        run: A run, or its model/, whose guesses to start from.
        audit: The folder of an audit of these photos. The table gets all their labels, and the suspects come first.
        suggest: Add this many photos to the table, with empty labels, to be filled in elsewhere.
        random: Draw every photo at random, as `predict --checked` needs them.
        classes: To start with. More can be added on the page.
        task: `multilabel` for any number of labels on a photo, or `ordinal` where the label is a grade.
        grades: From the lowest. With another task than `ordinal`, they stand beside the label.
        backbone: What embeds the photos, where there is no run.
        port: By default, any that is free.
        browser: Open the page in a browser.
    """
    if suggest is not None and suggest < 1:
        raise PlantlitError(f"--suggest must be at least 1, not {suggest}.")
    with opened(photos, out, run, audit, random, classes or (), task, grades or (), backbone) as session:
        then = _next_command(session, photos, run, random)
        if suggest:
            paths = session.suggest(suggest)
            print(f"{out} has {so_many(len(paths), 'photo', 'photos')} to label. After that:\n  {then}")
            return paths
        with serving(session, port) as address, suppress(KeyboardInterrupt):
            print(
                f"Label at {address}\nEach label is saved to {out} at once. Stop with Ctrl-C, and then:\n  {then}",
                flush=True,
            )
            if browser:
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            while not threading.Event().wait(1):  # With no limit, Windows wouldn't let Ctrl-C through.
                pass
    return []


@contextmanager
def opened(
    photos: Place,
    out: Place,
    run: Place | None = None,
    audit: Place | None = None,
    random: bool = False,
    classes: Sequence[str | int] = (),
    task: Kind | None = None,
    grades: Sequence[str | int | float] = (),
    backbone: str = DEFAULT_BACKBONE,
) -> Iterator[Session]:
    """The arguments are those of `label`."""
    if not (given := Path(photos).expanduser()).exists():
        raise PlantlitError(f"There is no folder at {photos}.")
    files = Files.below(given.absolute() if given.is_dir() else unpacked(given, None))
    if not files.photos:
        raise PlantlitError(f"There are no photos in {photos}.")
    table, paths, model = Table(Path(out).expanduser(), files.finder), files.photos, load_model(run) if run else None
    audited, scale = Audited.read(Path(audit)) if audit else None, tuple(map(str, grades))
    for kind, own in [
        *([model.card.task.asked] if model else []),
        *([(audited.task, audited.grades)] if audited else []),
    ]:
        if (task or kind) != kind or (scale or tuple(own)) != tuple(own):
            raise PlantlitError("The run, the audit, --task and --grades don't ask for the same; drop one of them.")
        task, scale = kind, tuple(own)
    with _alone(table.file):
        rows = _confirmed(files) | dict(table.rows)
        if audited:
            there = set(paths)
            paths = [path for path in audited.rows if parse_path(path)[0] in there]
            if not paths:
                raise PlantlitError(f"The audit in {audit} is of other photos than those in {photos}.")
            rows = {path: audited.rows[path] | {CHOSEN_BY: "given"} for path in paths} | rows
        names = [*(model.card.task.classes if model else ()), *map(str, classes)]
        scheme = Scheme.of(task, scale, names, rows.values())
        table.update(dict(rows))
        learner = None if random else Learner(files.root, model, backbone)
        suspects, learnt = audited.suspects if audited else (), learnt_digests(run) if run else ()
        yield Session(files.root, paths, table, scheme, learner, suspects, learnt)


def _confirmed(files: Files) -> dict[str, Row]:
    """The labels that the phone app's user has given already."""
    kept = ("label", "grade", "group", CHOSEN_BY)
    return {
        (PurePosixPath(file).parent / row["path"]).as_posix(): {name: row[name] for name in kept if row.get(name)}
        for file in record_files(files)
        for row in records_in(files.root / file)
        if row.get("label")
    }


@contextmanager
def _alone(table: Path) -> Iterator[None]:
    lock = cache_folder() / "locks" / hashlib.sha256(os.fsencode(table.resolve())).hexdigest()[:32]
    try:
        held = FileLock(lock).acquire(timeout=0)
    except Timeout:
        raise PlantlitError(f"Another `plantlit label` is writing to {table}; stop it, or use another table.") from None
    with held:
        yield


def _next_command(session: Session, photos: Place, run: Place | None, random: bool) -> str:
    data, scheme = ["--data.root", photos, "--data.labels", session.table.file], session.scheme
    words: list[object] = ["fit", "--from", run, *data] if run else ["fit", *data, "--data.task", scheme.kind]
    if (grades := scheme.form.scale or scheme.form.beside) and not run:
        words += ["--data.grades", json.dumps(grades, ensure_ascii=False)]
    if random:
        words = ["predict", run or "RUN", photos, "--summary", "survey.html", "--checked", session.table.file]
    return shlex.join(
        ["plantlit", *(os.fspath(word) if isinstance(word, os.PathLike) else str(word) for word in words)]
    )
