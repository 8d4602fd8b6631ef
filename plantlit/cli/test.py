"""`plantlit test`"""

from plantlit import api
from plantlit.cli.parsers import job_parser
from plantlit.settings.parser import add_run


def main(arguments: list[str]) -> None:
    parser = job_parser("test")
    add_run(parser)
    config = parser.plain(parser.parsed(arguments))
    if result := api.test(config.pop("run"), config=config):
        print(result)
