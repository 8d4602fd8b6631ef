"""`plantlit export`"""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from plantlit.cli.parsers import parser_for
from plantlit.data.photos.decode import UnreadableError
from plantlit.data.photos.geometry import Geometry, Pixels
from plantlit.data.synthetic import draw_leaves
from plantlit.errors import PlantlitError
from plantlit.files import check_outputs
from plantlit.inference.export import export
from plantlit.inference.inputs import photo_files
from plantlit.inference.saved import load_model, model_folder
from plantlit.run.record import recorded_photos
from plantlit.settings.parser import add_overwrite, add_run

_CHECKED = 50


def main(arguments: list[str]) -> None:
    parser = parser_for("export")
    add_run(parser)
    parser.add_argument("--out", required=True, help="A new ONNX file.")
    parser.add_argument("--photos", type=str | None, help="Photos to check the export on. By default, the run's own.")
    parser.add_argument(
        "--caller_isolates_leaf", type=bool, default=False, help="Your program does the model's HSV step."
    )
    add_overwrite(parser)
    config = parser.parse_args(arguments)
    check_outputs([config.out], [".onnx"], config.overwrite)
    model, out = load_model(config.run), Path(config.out)
    samples = _read(
        photo_files(config.photos) if config.photos else _own_photos(config.run), model.card.features.geometry
    )
    if not samples and config.photos:
        raise PlantlitError(f"None of the photos in {config.photos} can be read.")
    agreement = export(model, out, samples or _drawn(model.card.features.geometry), config.caller_isolates_leaf)
    kind = "photos" if samples else "drawn leaves (name real ones with --photos)"
    print(
        f"Wrote {out}. Checked on {agreement.photos} {kind}: {agreement.same_label} have the run's label, and "
        f"the probabilities differ by at most {agreement.largest_difference:.1g}."
    )


def _own_photos(run: str) -> list[Path]:
    if (dataset := recorded_photos(model_folder(run).resolve().parent)) is None:
        return []
    return [
        dataset.root / p.file for p in sorted(dataset.photos, key=lambda photo: (photo.split == "train", photo.key))
    ]


def _drawn(geometry: Geometry) -> list[Pixels]:
    """For a model that has been parted from its photos."""
    with TemporaryDirectory() as folder:
        return _read(photo_files(draw_leaves(Path(folder), "abcde", _CHECKED // 5)), geometry)


def _read(files: Iterable[Path], geometry: Geometry) -> list[Pixels]:
    samples = []
    for file in islice(files, _CHECKED):
        with suppress(UnreadableError):
            samples.append(geometry.read(file))
    return samples
