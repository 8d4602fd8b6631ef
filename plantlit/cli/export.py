"""`plantlit export`"""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from PIL import Image

from plantlit.cli.parser import add_overwrite, add_run, parser_for
from plantlit.data.decode import UnreadableError
from plantlit.data.geometry import Geometry, Pixels
from plantlit.errors import PlantlitError
from plantlit.files import check_outputs
from plantlit.inference.export import export
from plantlit.inference.predictor import photo_files
from plantlit.inference.saved import load_model, load_seen, model_folder
from plantlit.run.folder import recorded_photos, recorded_root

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
    samples = _read(photo_files(config.photos) if config.photos else _own_photos(config.run), model.card.geometry)
    if not samples and config.photos:
        raise PlantlitError(f"None of the photos in {config.photos} can be read.")
    agreement = export(model, out, samples or _stand_ins(config.run, model.card.geometry), config.caller_isolates_leaf)
    kind = "photos" if samples else "sketches of its training photos (name real ones with --photos)"
    print(
        f"Wrote {out}. Checked on {agreement.photos} {kind}: {agreement.same_label} have the run's label, and in "
        f"fp32 the probabilities differ by at most {agreement.largest_difference:.1g}."
    )


def _stand_ins(run: str, geometry: Geometry) -> list[Pixels]:
    """A model that has been parted from its photos still has their sketches."""
    tinted = (
        (sketch["grey"][..., None] * sketch["colour"] / max(sketch["colour"].mean(), 1)).clip(0, 255).astype("uint8")
        for sketch in load_seen(run).sketches[:_CHECKED]
    )
    return [geometry.apply(Image.fromarray(pixels))[0] for pixels in tinted]


def _own_photos(run: str) -> list[Path]:
    folder = model_folder(run).resolve().parent
    if (manifest := recorded_photos(folder)) is None:
        return []
    root = recorded_root(folder)
    return [
        root / photo.file for photo in sorted(manifest.photos, key=lambda photo: (photo.split == "train", photo.key))
    ]


def _read(files: Iterable[Path], geometry: Geometry) -> list[Pixels]:
    samples = []
    for file in islice(files, _CHECKED):
        with suppress(UnreadableError):
            samples.append(geometry.read(file))
    return samples
