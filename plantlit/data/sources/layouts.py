"""Telling which layout a folder has."""

from pathlib import Path

from plantlit.data.classes import class_key, spellings
from plantlit.data.crop import Crop
from plantlit.data.manifest import Manifest
from plantlit.data.sources.folders import read_folders
from plantlit.data.sources.listing import relative_files
from plantlit.data.sources.table import Columns, read_table
from plantlit.data.sources.voc import is_voc, read_voc
from plantlit.errors import PlantlitError


def read_layout(root: Path, table: Path | None, columns: Columns, crop: Crop) -> Manifest:
    """The photos with their labels as written, each once, in order of path."""
    files = relative_files(root)
    if table:
        manifest = read_table(root, files, table, columns)
    elif columns.group:
        raise PlantlitError("--data.group_column needs a label table; name one with --data.labels.")
    elif is_voc(root, files):
        manifest = read_voc(root, files)
    else:
        known = spellings(crop)
        manifest = read_folders(root, files, lambda name: class_key(name) in known)
    return manifest.of(sorted(set(manifest.photos), key=lambda photo: (photo.path, repr(photo))))
