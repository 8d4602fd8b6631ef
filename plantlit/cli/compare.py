"""`plantlit compare`"""

import sys
from pathlib import Path
from typing import Literal

from tabulate import tabulate

from plantlit.cli.parsers import parser_for
from plantlit.evaluation import compare
from plantlit.files import check_outputs, stream_csv, write_text
from plantlit.pages import figures
from plantlit.pages.render import markdown
from plantlit.settings.parser import add_overwrite


def main(arguments: list[str]) -> None:
    parser = parser_for("compare")
    parser.add_argument("runs", nargs="+", help="Run folders.")
    parser.add_argument("--format", type=Literal["text", "csv", "markdown"], default="text", help="Of the table.")
    parser.add_argument("--plot", type=str | None, help="An SVG file for the runs' curves.")
    add_overwrite(parser)
    config = parser.parse_args(arguments)
    check_outputs([config.plot], [".svg"], config.overwrite)
    runs = compare.ranked([Path(run) for run in config.runs])
    header, rows = compare.table(runs)
    if config.format == "csv":
        stream_csv(sys.stdout, header, rows)
    elif config.format == "markdown":
        escaped = [[markdown(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
        print(tabulate(escaped, header, "github", disable_numparse=[0, 1]))
    else:
        print(tabulate(rows, header, disable_numparse=[0, 1]))
    for note in compare.cautions(runs):
        print(f"Warning: {note}", file=sys.stderr)
    if config.plot:
        write_text(Path(config.plot), figures.curves({str(run.folder): run.metrics["history"] for run in runs}))
