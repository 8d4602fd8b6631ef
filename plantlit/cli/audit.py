"""`plantlit audit`"""

from pathlib import Path

from plantlit.cli.lightning import data_parser
from plantlit.run.audit import audit


def main(arguments: list[str]) -> None:
    parser = data_parser("audit")
    config = parser.parse_with_names(arguments, data="photos")
    folder, summary = audit(parser.built(config).data, Path(config.out) if config.out else None)
    print(*summary, f"Page: {folder / 'audit.html'}", f"Table: {folder / 'findings.csv'}", sep="\n")
