"""`plantlit audit`"""

from plantlit import api
from plantlit.cli.parsers import job_parser


def main(arguments: list[str]) -> None:
    parser = job_parser("audit")
    print(api.audit(config=parser.plain(parser.parsed(arguments))))
