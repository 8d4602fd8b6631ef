"""Exporting a run, in either format."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from plantlit.data.photos.decode import UnreadableError
from plantlit.data.photos.geometry import Geometry
from plantlit.data.photos.pixels import PixelCache, digest_of
from plantlit.data.synthetic import draw_leaves
from plantlit.errors import PlantlitError
from plantlit.features.store import EmbeddingStore
from plantlit.files import Place, check_outputs, read_json
from plantlit.inference import export as onnx
from plantlit.inference.inputs import photo_files
from plantlit.inference.model import Model
from plantlit.inference.saved import load_model, model_folder
from plantlit.phone.app import write_app
from plantlit.run.record import recorded_photos


def export(
    run: Place,
    out: Place,
    format: Literal["onnx", "app"] = "onnx",
    photos: str | Path | None = None,
    caller_isolates_leaf: bool = False,
    title: str = "Crop check",
    words: str | Path | None = None,
    runtime: str | Path | None = None,
    overwrite: bool = False,
) -> str:
    """Write a model as one ONNX file, or as an app for phones. Returns a sentence on how it was checked.

    Args:
        run: A run folder, or its model/ folder.
        out: A new ONNX file, or the app's folder.
        format: `onnx`, or `app` for a static web app that works offline.
        photos: To check the export on. By default, the run's own.
        caller_isolates_leaf: Your program does the model's HSV step.
        title: The app's name.
        words: For the app, a table with each class's local `name` and your `advice`.
        runtime: For the app, the folder of npm's onnxruntime-web. By default, it is fetched from its CDN, once.
        overwrite: Replace an earlier export.
    """
    if format == "onnx":
        check_outputs([os.fspath(out)], [".onnx"], overwrite)
        if words or runtime:
            raise PlantlitError("--words and --runtime are for the app; add --format app.")
    model, home = load_model(run), model_folder(run).resolve()
    geometry = model.card.features.geometry
    given = _read(photo_files(photos), geometry) if photos else _own_photos(home.parent, model)
    if not (real := bool(given.pixels)) and photos:
        raise PlantlitError(f"None of the photos in {photos} can be read.")
    samples = given if real else _drawn(geometry)
    if format == "onnx":
        agreement = onnx.export(model, Path(out), samples, caller_isolates_leaf)
    else:
        scores = home.parent / "metrics.json"  # They aren't those of a refitted model.
        metrics = read_json(scores) if home.name == "model" and scores.is_file() else None
        table, package = (Path(one) if one else None for one in (words, runtime))
        agreement = write_app(model, Path(out), samples, metrics, title, table, package, overwrite)
    size = sum(file.stat().st_size for file in (Path(out), *Path(out).glob("*")) if file.is_file())
    return (
        f"Wrote {out} ({size / 1e6:.0f} MB). Checked on {agreement.photos} "
        f"{'photos' if real else 'drawn leaves (name real ones with --photos)'}: {agreement.same_label} have the run's "
        f"label, and the probabilities differ by at most {agreement.largest_difference:.1g}."
    )


def _own_photos(run: Path, model: Model) -> onnx.Samples:
    """Those that are still there, and unchanged."""
    if (dataset := recorded_photos(run)) is None:
        return onnx.Samples([])
    root, features = dataset.root, model.card.features
    cache, found = PixelCache(root, features.geometry), {}
    for photo in sorted(dataset.photos, key=lambda photo: (photo.split == "train", photo.key))[: onnx.CHECKED]:
        with suppress(UnreadableError):
            if digest_of(root / photo.file) == photo.digest:
                found[photo] = cache[photo]
    return onnx.Samples(
        list(found.values()), lambda engine: EmbeddingStore(root, engine).embed(features, list(found), model.parts)
    )


def _drawn(geometry: Geometry) -> onnx.Samples:
    """For a model that has been parted from its photos."""
    with TemporaryDirectory() as folder:
        return _read(photo_files(draw_leaves(Path(folder), "abcde", onnx.CHECKED // 5)), geometry)


def _read(files: Iterable[Path], geometry: Geometry) -> onnx.Samples:
    samples = []
    for file in islice(files, onnx.CHECKED):
        with suppress(UnreadableError):
            samples.append(geometry.read(file))
    return onnx.Samples(samples)
