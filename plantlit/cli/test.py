"""`plantlit test`"""

from pathlib import Path

from plantlit.cli.lightning import data_parser
from plantlit.cli.parser import add_hardware, add_run, hardware
from plantlit.run.results import closing_summary
from plantlit.run.test import test


def main(arguments: list[str]) -> None:
    parser = data_parser("test")
    add_run(parser)
    add_hardware(parser)
    config = parser.parse_with_names(arguments, data="photos")
    data = parser.built(config).data
    if folder := test(Path(config.run), data, hardware(config), Path(config.out) if config.out else None):
        print(closing_summary(folder))
