"""Python's keyword arguments as settings."""

import inspect
import json
import os
from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

from lightning.pytorch import Trainer

from plantlit.errors import PlantlitError, suggest
from plantlit.settings.job import Settings
from plantlit.training.datamodule import DataModule
from plantlit.training.method import Method


def parse_keywords(parser: Settings, first: Sequence[str], keywords: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The parsed settings, and those of the Trainer's that are objects. `first` are arguments that these override.

    A keyword is a setting's whole name, as in `data.root`, or its last part. Of those, the data module's go first,
    then the method's, and then the Trainer's.
    """
    own = {key.partition(".")[0] for key in parser.get_defaults().keys(branches=True)} | {"config", "data", "model"}
    flat = {key: keywords[key] for key in ("config", "data", "model") if keywords.get(key) is not None}
    for key, value in keywords.items():
        if key == "trainer":
            flat |= {f"trainer.{name}": one for name, one in (value or {}).items()}
        elif key not in ("config", "data", "model"):
            flat[key] = value
    if short := [key for key in flat if key.partition(".")[0] not in own]:
        chosen = parser.parsed(
            [*first, *(_argument(key, flat[key]) for key in ("config", "data", "model") if key in flat)]
        )
        classes = {
            section: resolve_name(chosen[section].class_path) for section in ("data", "model") if section in chosen
        }
        classes |= {"trainer": Trainer} if "trainer" in own else {}
        homes = {name: home for home, cls in reversed(classes.items()) for name in inspect.signature(cls).parameters}
        homes |= dict.fromkeys(chosen.data.get("init_args", {}).keys(), "data")  # With those that `**kwargs` passes on.
        for key in short:
            if key not in homes:
                raise PlantlitError(f"There is no setting named {key!r}; {suggest(key, own | homes.keys())}")
            flat[f"{homes[key]}.{key}"] = flat.pop(key)
    arguments, objects = list(first), {}
    for key, value in flat.items():
        try:
            arguments.append(_argument(key, value))
        except TypeError as error:
            if not key.startswith("trainer."):
                raise PlantlitError(
                    f"The setting {key} must be made of plain values, for a config to hold it."
                ) from error
            objects[key.removeprefix("trainer.")] = value
    return parser.parsed(arguments), objects


def _argument(key: str, value: Any) -> str:
    if isinstance(value, Method | DataModule):
        value = {"class_path": type(value), "init_args": value.arguments}
    elif isinstance(value, Mapping) and key in ("data", "model") and not value.keys() & {"class_path", "init_args"}:
        value = {"init_args": value}
    value = _plain(value) if isinstance(value, type | os.PathLike) else value
    return f"--{key}={value if isinstance(value, str) else json.dumps(value, default=_plain, ensure_ascii=False)}"


def _plain(value: Any) -> str:
    return f"{value.__module__}.{value.__qualname__}" if isinstance(value, type) else str(os.fspath(value))
