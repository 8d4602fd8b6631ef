"""A label map in a file."""

import csv
import json
import re
from pathlib import Path
from typing import Any

import yaml

from plantlit.data.photos import formats
from plantlit.data.sources.text import Text
from plantlit.errors import PlantlitError


def as_label_map(given: Any) -> dict[str, str | None]:
    return {str(old): None if new is None else str(new) for old, new in given.items()}


def read_label_map(file: Path, encoding: str | None) -> dict[str, str | None]:
    """JSON or YAML, as a mapping or as a list by number; or text, with a name or a pair on each line."""
    if not file.is_file():
        raise PlantlitError(f'--data.label_map is neither a file nor a mapping such as \'{{"0": "Rust"}}\': {file}.')
    text = Text.read(file, encoding)
    try:
        found = _parsed(text.content, formats.suffix(file))
        found = dict(enumerate(found)) if isinstance(found, list) else found
        if any(isinstance(name, bool | list | dict) for pair in found.items() for name in pair):
            raise ValueError("each name must be text or a number; put yes and no in quotes")
    except (ValueError, AttributeError, csv.Error, yaml.YAMLError) as error:
        raise PlantlitError(f"The label map {file} can't be read ({' '.join(str(error).split())}).") from None
    label_map = as_label_map(found)
    text.check_classes(filter(None, label_map.values()))
    return label_map


def _parsed(content: str, suffix: str) -> Any:
    if suffix == ".json":
        return json.loads(content)
    if suffix in (".yaml", ".yml"):
        settings = yaml.safe_load(content)
        return settings.get("names", settings) if isinstance(settings, dict) else settings
    lines = [line.strip() for line in content.strip().splitlines()]
    numbered = [re.fullmatch(r"(\d+):? +(.+)", line) for line in lines]
    if all(numbered):
        return {found[1]: found[2] for found in numbered if found}
    for separator in "\t;,":
        pairs = [cells for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True) if cells]
        if all(len(cells) == 2 for cells in pairs):
            return {old.strip(): new.strip() or None for old, new in pairs}
    return lines
