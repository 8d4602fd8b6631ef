"""The pytest front end: each check as a parameter `check`, which a test calls with a folder to write in."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pytest

from plantlit.data.synthetic import draw_leaves
from plantlit.testing.data import DATA_CHECKS
from plantlit.testing.methods import METHOD_CHECKS
from plantlit.training.datamodule import DataModule
from plantlit.training.method import Method

_CLASSES = ("healthy", "spot", "rust")


def parametrize_data_checks(cls: type[DataModule], **arguments: Any) -> pytest.MarkDecorator:
    """`arguments` go to the constructor. Without a `root`, leaves are drawn for the crop's first classes."""

    def run(check: Any, folder: Path) -> None:
        classes = list(cls.crop.classes)[:3] if len(cls.crop.classes) > 1 else _CLASSES
        root = arguments.get("root") or draw_leaves(folder / "photos", classes, 6, 64)
        check(partial(cls, **{"likeness_backbone": None, **arguments, "root": root}))

    return _parametrized(DATA_CHECKS, run)


def parametrize_method_checks(cls: type[Method], image_size: int = 64, **arguments: Any) -> pytest.MarkDecorator:
    """`arguments` go to the constructor; a small backbone keeps the checks quick. They train on drawn leaves."""

    def run(check: Any, folder: Path) -> None:
        root = draw_leaves(folder / "photos", _CLASSES, 6, 64)
        check(cls(**arguments), DataModule(root, likeness_backbone=None, image_size=image_size, batch_size=4), folder)

    return _parametrized(METHOD_CHECKS, run)


def _parametrized(checks: Iterable[Any], run: Callable[[Any, Path], None]) -> pytest.MarkDecorator:
    def in_own_cache(check: Any, folder: Path) -> None:
        with patch.dict(os.environ, PLANTLIT_CACHE=str(folder / "cache")):
            run(check, folder)

    return pytest.mark.parametrize("check", [pytest.param(partial(in_own_cache, c), id=c.__name__) for c in checks])
