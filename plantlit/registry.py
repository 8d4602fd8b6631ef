"""Entry points: from a registered name to its class, importing only the plugin that is asked for."""

import os
import sys
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from plantlit.errors import PlantlitError, suggest

Kind = Literal["datamodules", "methods", "networks", "callbacks"]
KINDS: tuple[Kind, ...] = ("datamodules", "methods", "networks", "callbacks")
_NOUNS = {"datamodules": "data module", "methods": "method", "networks": "network", "callbacks": "callback"}


@dataclass(frozen=True)
class Plugin:
    kind: Kind
    name: str
    package: str
    version: str
    entry: EntryPoint

    def load(self) -> Any:
        try:
            return self.entry.load()
        except Exception as error:
            raise PlantlitError(
                f"The {_NOUNS[self.kind]} {self.name!r} from the package {self.package} is broken "
                f"({type(error).__name__}: {error}); mend or uninstall that package."
            ) from error


def plugins(kind: Kind) -> list[Plugin]:
    """All that is registered, by name, with nothing imported."""
    changed = tuple((folder, os.stat(folder).st_mtime_ns) for folder in sys.path if os.path.isdir(folder))
    return [plugin for plugin in _installed(changed) if plugin.kind == kind]


@lru_cache(1)
def _installed(changed: object) -> list[Plugin]:
    """Reading every package's record is slow, so it is done again only when a folder of packages has `changed`."""
    entries, named = entry_points(), cache(lambda package: (package.name, package.version))
    found = [
        Plugin(kind, entry.name, *named(entry.dist), entry=entry)
        for kind in KINDS
        for entry in entries.select(group=f"plantlit.{kind}")
        if entry.dist
    ]
    return sorted(found, key=lambda plugin: (plugin.name, plugin.package))


def find(kind: Kind, name: str) -> Plugin:
    registered = plugins(kind)
    matches = [plugin for plugin in registered if plugin.name == name]
    if not matches:
        raise PlantlitError(f"There is no {_NOUNS[kind]} named {name!r}; {suggest(name, {p.name for p in registered})}")
    if len(matches) > 1:
        packages = " and ".join(plugin.package for plugin in matches)
        raise PlantlitError(f"The {_NOUNS[kind]} {name!r} is registered by {packages}; uninstall one of them.")
    return matches[0]


def plugin_of(kind: Kind, cls: type) -> Plugin | None:
    """The plugin that registers this very class, if any does."""
    for plugin in plugins(kind):
        if plugin.entry.attr == cls.__name__ and f"{cls.__module__}.".startswith(f"{plugin.entry.module}."):
            return plugin
    return None


def name_of(kind: Kind, cls: type) -> str:
    plugin = plugin_of(kind, cls)
    return plugin.name if plugin else cls.__name__
