"""`plantlit tune`"""

from plantlit import api
from plantlit.cli.parsers import job_parser


def main(arguments: list[str]) -> None:
    parser = job_parser("tune")
    if result := api.tune(config=parser.plain(parser.parsed(arguments))):
        print(f"{result}\nTrials: {result.folder / 'trials.csv'}\nBest settings: {result.folder / 'config.yaml'}")
