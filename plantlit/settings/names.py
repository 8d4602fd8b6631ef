"""Lets a registered name stand wherever jsonargparse takes a class path."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, get_args

from jsonargparse import _typehints, set_parsing_settings
from jsonargparse._common import parsing_settings
from lightning.pytorch import Callback, LightningDataModule, LightningModule

from plantlit import registry

_BASES: dict[registry.Kind, type] = {
    "datamodules": LightningDataModule,
    "methods": LightningModule,
    "callbacks": Callback,
}


@contextmanager
def registered_names() -> Iterator[list[type]]:
    """Yields the classes that names have been resolved to. jsonargparse has no public hook for this."""
    original, resolved = _typehints.resolve_class_path_by_name, []

    def resolve(base: Any, name: str) -> str:
        bases = get_args(base) or (base if isinstance(base, tuple) else (base,))
        for kind, root in _BASES.items():
            if "." not in name and any(isinstance(one, type) and issubclass(one, root) for one in bases):
                if kind == "callbacks" and name[:1].isupper():  # Lightning's own, such as EarlyStopping.
                    break
                resolved.append(cls := registry.find(kind, name).load())
                return f"{cls.__module__}.{cls.__qualname__}"
        return original(base, name)

    _typehints.resolve_class_path_by_name = resolve  # type: ignore[assignment]
    try:
        yield resolved
    finally:
        _typehints.resolve_class_path_by_name = original


@contextmanager
def only_plugins() -> Iterator[None]:
    """Meanwhile, settings may name installed plugins and Lightning's own classes, and nothing else."""
    modules = [plugin.entry.module for kind in registry.KINDS for plugin in registry.plugins(kind)]
    before = dict(parsing_settings)  # jsonargparse has no public way back.
    set_parsing_settings(
        import_path_denylist=["*"], import_path_allowlist=["lightning", *modules], validate_subclass_spec_in_any=True
    )
    try:
        yield
    finally:
        parsing_settings.update(before)


def with_names(config: dict[str, Any]) -> dict[str, Any]:
    """A config whose class paths are registered names where they can be: names outlive a plugin's layout."""
    callbacks = config.get("trainer", {}).get("callbacks") or []
    sections: list[tuple[registry.Kind, Any]] = [("datamodules", config["data"])]
    sections += [("methods", config["model"])] if "model" in config else []
    sections += [("callbacks", section) for section in (callbacks if isinstance(callbacks, list) else [callbacks])]
    for kind, section in sections:
        module, _, name = section["class_path"].rpartition(".")
        for plugin in registry.plugins(kind):
            entry = plugin.entry
            if entry.attr == name and any(
                f"{a}.".startswith(f"{b}.") for a, b in ((module, entry.module), (entry.module, module))
            ):
                section["class_path"] = plugin.name
    return config
