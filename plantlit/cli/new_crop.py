"""`plantlit new-crop`"""

import argparse
import os
import re
import shlex
from importlib.resources import files
from pathlib import Path
from string import Template

from plantlit import registry
from plantlit.cli.main import COMMANDS
from plantlit.errors import PlantlitError
from plantlit.files import atomic, write_text

_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "config.yaml": "configs/$name.yaml",
    "crop.py": "plantlit_$name/__init__.py",
    "test.py": "tests/test_$name.py",
}


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("plantlit new-crop", description=COMMANDS["new-crop"])
    parser.add_argument("name", help="Such as cassava or sweet_potato.")
    parser.add_argument("--out", type=Path, help="The package's folder. By default, plantlit-NAME.")
    config = parser.parse_args(arguments)
    name = re.sub("[- ]", "_", config.name.lower())
    if not re.fullmatch("[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or name == "plugins":
        raise PlantlitError(f"{config.name!r} can't name a crop's package; use Latin letters, digits and underscores.")
    for plugin in registry.plugins("datamodules"):
        if plugin.name == name:
            raise PlantlitError(f"The package {plugin.package} already registers a crop {name!r}; choose another name.")
    words = {
        "name": name,
        "package": f"plantlit-{name.replace('_', '-')}",
        "Class": f"{name.title().replace('_', '')}Photos",
    }
    folder = config.out or Path(words["package"])
    if folder.exists():
        raise PlantlitError(f"{folder} exists, and is never overwritten; choose another name, or another --out.")
    with atomic(folder) as scratch:
        for source, target in _FILES.items():
            template = files("plantlit.cli").joinpath("crop_template", f"{source}.txt").read_text(encoding="utf-8")
            write_text(scratch / Template(target).substitute(words), Template(template).substitute(words))
    print(f"Wrote {folder}. Next:\n  pip install -e {shlex.quote(os.path.join('.', folder))}")
    print(f"  plantlit fit --data {name} --data.root PHOTOS")
