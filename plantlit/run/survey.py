"""From a folder's predictions to its survey: copies, positions, and the photos that a person has checked."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from plantlit.data.dataset import Photo
from plantlit.data.leaks.apart import same_pictures
from plantlit.data.leaks.copies import find_matches
from plantlit.data.leaks.thumbnails import FRAME, THUMBNAIL, thumbnail
from plantlit.data.photos.decode import UnreadableError, header
from plantlit.data.photos.geometry import Pixels
from plantlit.data.photos.pixels import with_digests
from plantlit.data.sources.listing import Files
from plantlit.data.sources.reading import Reading
from plantlit.data.sources.records import RECORDS, records_in
from plantlit.data.sources.rows import read_sheet
from plantlit.data.sources.table import read_tables
from plantlit.errors import PlantlitError
from plantlit.evaluation.survey import Position, Survey, Surveyed, survey_of
from plantlit.files import Place, check_outputs
from plantlit.inference.inputs import Photos, file_of, photo_files
from plantlit.inference.model import Card
from plantlit.inference.predictor import Prediction, load
from plantlit.inference.seen import learnt_digests
from plantlit.machine import threaded
from plantlit.pages.survey import ENDINGS, write_survey
from plantlit.progress import progress
from plantlit.run.terms import Terms
from plantlit.tasks.asking import graded


def survey(
    run: Place, photos: Place | Sequence[Place], checked: Place | None = None, out: Place | None = None
) -> Survey:
    """Estimate each class's true share in each folder of photos.

    Args:
        run: A run folder, or its `model/`.
        photos: Folders, or files.
        checked: A table of true labels for some of the photos, drawn at random.
        out: A new file to write it to: CSV, HTML or GeoJSON.
    """
    check_outputs([os.fspath(out or "")], ENDINGS, overwrite=False)
    predictor = load(run)
    truth = read_checked(run, predictor.model.card, photos, Path(checked)) if checked else {}
    surveyor = Surveyor(predictor.model.card)
    found = surveyor.surveyed(list(predictor.stream(photos, onlooker=surveyor.see)), truth)
    if out:
        write_survey(found, Path(out))
    return found


def read_checked(run: Place, card: Card, photos: Photos, table: Path) -> dict[str, Photo]:
    """By absolute path. Only those count that were drawn at random, and that the model hasn't learnt from."""
    paths = [Path(os.path.abspath(file)) for file in photo_files(photos)]
    root = Path(os.path.commonpath({path.parent for path in paths}))
    files = Files(root, [path.relative_to(root).as_posix() for path in paths], [], {})
    terms = Terms(card, Reading((table,)))
    listed = with_digests(graded(terms.classed(replace(read_tables(files, terms.reading), root=root)), terms.reading))
    columns = read_sheet(table, None, {"path", "label"}, files.finder.knows).header
    if {"confidence", "status"} <= set(columns) and len(listed.photos) > 0.9 * len(paths):
        raise PlantlitError(
            f"{table} is a table of predictions, and doesn't say which a person checked; keep only those rows, or draw "
            "some with `plantlit label --random true`."
        )
    learnt = learnt_digests(run)
    fair = [photo for photo in listed.photos if photo.chosen_by in ("", "random") and photo.digest not in learnt]
    if not fair:
        raise PlantlitError(
            f"Each photo in {table} was chosen by a model, or this model has learnt from it, so none can check it; "
            "draw others with `plantlit label --random true`."
        )
    return {os.path.abspath(root / photo.file): photo for photo in fair}


class Surveyor:
    """It keeps nothing in the cache, as predicting must work where there is none."""

    def __init__(self, card: Card) -> None:
        self._card, self._positions = card, cache(_recorded_positions)
        self._looks: dict[str, tuple[bytes, Position | None]] = {}

    def see(self, path: str, pixels: Pixels) -> None:
        """While the model reads a photo, so that it needn't be decoded again."""
        if self._card.features.geometry == FRAME:
            self._look(path, pixels)

    def surveyed(self, predictions: Sequence[Prediction], checked: Mapping[str, Photo]) -> Survey:
        unseen = [found.path for found in predictions if found.path not in self._looks]
        list(progress(threaded(self._look, unseen), "Finding copies", len(unseen)))
        looks = [self._looks.get(found.path, (b"", None)) for found in predictions]
        distinct = {own: at for at, own in enumerate(sorted({own for own, _ in looks if own}))}
        thumbnails = np.frombuffer(b"".join(distinct), THUMBNAIL)
        same = same_pictures(thumbnails, find_matches(thumbnails) if len(distinct) > 1 else [])
        photos = [
            Surveyed(
                found,
                same[distinct[own]] if own else found.path,
                position,
                checked.get(os.path.abspath(file_of(found.path))),
            )
            for found, (own, position) in zip(predictions, looks, strict=True)
        ]
        return survey_of(self._card, photos)

    def _look(self, path: str, pixels: Pixels | None = None) -> None:
        with suppress(UnreadableError):
            facts = header(file := file_of(path))
            recorded = (self._positions(folder).get(file) for folder in file.parents[:2])
            small = thumbnail(FRAME.read(file) if pixels is None else pixels, facts, "")
            self._looks[path] = small.tobytes(), next(filter(None, recorded), facts.position)


def _recorded_positions(folder: Path) -> dict[Path, Position]:
    """Those that the phone app took: a browser gets its photos without theirs."""
    found: dict[Path, Position] = {}
    for row in records_in(folder / RECORDS) if (folder / RECORDS).is_file() else ():
        with suppress(KeyError, ValueError):
            north, east = (float(row[key].replace(",", ".")) for key in ("latitude", "longitude"))
            found |= {folder / row["path"]: (north, east)} if abs(north) <= 90 and abs(east) <= 180 else {}
    return found
