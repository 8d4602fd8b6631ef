"""The pytest front end: each check as a parameter `check`, which a test calls with a folder to write in."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pytest

from plantlit.data.synthetic import draw_leaves
from plantlit.files import write_csv
from plantlit.testing.data import DATA_CHECKS
from plantlit.testing.methods import METHOD_CHECKS
from plantlit.training.datamodule import DataModule
from plantlit.training.method import Method

_CLASSES = ("healthy", "spot", "rust")


def parametrize_data_checks(cls: type[DataModule], **arguments: Any) -> pytest.MarkDecorator:
    """`arguments` go to the constructor. Without a `root`, leaves are drawn for the crop's first classes or grades."""

    def run(check: Any, folder: Path) -> None:
        drawn = {} if arguments.get("root") else _drawn(cls, folder, arguments)
        check(partial(cls, **{"likeness_backbone": None, **arguments, **drawn}))

    return _parametrized(DATA_CHECKS, run)


def parametrize_method_checks(
    cls: type[Method], image_size: int = 64, data: Mapping[str, Any] | None = None, **arguments: Any
) -> pytest.MarkDecorator:
    """`arguments` go to the constructor; a small backbone keeps the checks quick.

    They train on drawn leaves. `data` has settings for those, such as `task` and `grades`.
    """

    def run(check: Any, folder: Path) -> None:
        settings = {"likeness_backbone": None, "image_size": image_size, "batch_size": 4, **(data or {})}
        check(cls(**arguments), DataModule(**settings | _drawn(DataModule, folder, settings)), folder)

    return _parametrized(METHOD_CHECKS, run)


def _drawn(cls: type[DataModule], folder: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that name drawn leaves: in class folders or, with a grade beside the label, in a table."""
    reading, declared = cls(**settings).reading, list(cls.crop.classes)
    classes = declared if len(declared) > 1 else _CLASSES
    root = draw_leaves(folder / "photos", (() if reading.grade_column else reading.grades)[:3] or classes[:3], 6, 64)
    if not reading.grade_column:
        return {"root": root}
    files = zip(sorted(root.glob("*/*")), cycle(reading.grades or "012"))
    rows = ((file.relative_to(root).as_posix(), file.parent.name, grade) for file, grade in files)
    write_csv(folder / "labels.csv", ("path", "label", reading.grade_column), rows)
    return {"root": root, "labels": folder / "labels.csv"}


def _parametrized(checks: Iterable[Any], run: Callable[[Any, Path], None]) -> pytest.MarkDecorator:
    def in_own_cache(check: Any, folder: Path) -> None:
        with patch.dict(os.environ, PLANTLIT_CACHE=str(folder / "cache")):
            run(check, folder)

    return pytest.mark.parametrize("check", [pytest.param(partial(in_own_cache, c), id=c.__name__) for c in checks])
