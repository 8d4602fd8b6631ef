"""`plantlit plugins`"""

import argparse
from collections import Counter

from plantlit import registry
from plantlit.cli.main import COMMANDS
from plantlit.errors import PlantlitError


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("plantlit plugins", description=COMMANDS["plugins"])
    parser.add_argument("--check", action="store_true", help="Also import each one, and report those that are broken.")
    check, faults = parser.parse_args(arguments).check, []
    for kind in registry.KINDS:
        print(kind)
        found = registry.plugins(kind)
        names = Counter(plugin.name for plugin in found)
        for plugin in found:
            clash = "  (clash: this name is registered twice)" * (names[plugin.name] > 1)
            print(f"  {plugin.name:<24} {plugin.package} {plugin.version}{clash}")
            try:
                if check:
                    registry.find(kind, plugin.name).load()
            except PlantlitError as error:
                faults.append(str(error))
    if faults:
        raise PlantlitError("\n".join(dict.fromkeys(faults)))
