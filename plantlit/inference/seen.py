"""The files by which `test` knows the photos that a model learnt from."""

from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from plantlit.data.leaks.learnt import Learnt
from plantlit.data.leaks.thumbnails import THUMBNAIL, Thumbnails
from plantlit.files import Place, atomic
from plantlit.inference.saved import damaged, model_folder

SEEN = "seen.safetensors"
_THUMBNAILS = Path("checkpoints", "thumbnails.safetensors")


def save_thumbnails(run: Path, thumbnails: Thumbnails) -> None:
    """In the run folder, and not in `model/`, which is shared."""
    with atomic(run / _THUMBNAILS) as scratch:
        scratch.write_bytes(safetensors.numpy.save({"thumbnails": thumbnails.view(np.uint8)}))


def load_seen(run: str | Path) -> Learnt:
    folder = model_folder(run)
    beside = folder.resolve().parent / _THUMBNAILS
    try:
        saved = safetensors.numpy.load_file(folder / SEEN)
        if "sketches" in saved:
            return Learnt.of(_from_format_1(saved["sketches"]))
        thumbnails = safetensors.numpy.load_file(beside)["thumbnails"].view(THUMBNAIL) if beside.is_file() else None
        return Learnt.from_arrays(saved, thumbnails)
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise damaged(folder, error) from error


def learnt_digests(run: Place) -> set[str]:
    """Of the files that a model learnt from. None are known if it was shared without them."""
    folder = model_folder(run)
    return set(load_seen(folder).hex_digests) if (folder / SEEN).is_file() else set()


def _from_format_1(content: np.ndarray) -> Thumbnails:
    """It kept thumbnails in the model, without the camera and the time."""
    fields = THUMBNAIL.descr[:4]
    thumbnails = np.zeros(len(old := content.view(np.dtype(fields))), THUMBNAIL)
    thumbnails[[name for name, *_ in fields]], thumbnails["taken"] = old, np.nan
    return thumbnails
