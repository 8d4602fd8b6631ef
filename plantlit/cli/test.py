"""`plantlit test`"""

from pathlib import Path

from plantlit.cli.lightning import data_parser
from plantlit.cli.parser import add_hardware, add_run, hardware
from plantlit.run.folder import recorded_photos, recorded_root
from plantlit.run.results import closing_summary
from plantlit.run.test import test
from plantlit.training.datamodule import DataModule


def main(arguments: list[str]) -> None:
    parser = data_parser("test")
    add_run(parser)
    add_hardware(parser)
    config = parser.parse_with_names(arguments, data="photos")
    data = parser.built(config).data
    run = Path(config.run)
    if data.source is None and data.crop == DataModule.crop and recorded_photos(run):
        data = DataModule(recorded_root(run), data.table or run / "split.csv")  # No photos named: the run's own.
    if folder := test(run, data, hardware(config), Path(config.out) if config.out else None):
        print(closing_summary(folder))
