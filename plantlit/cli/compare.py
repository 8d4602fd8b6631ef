"""`plantlit compare`"""

import sys
from pathlib import Path
from typing import Any, Literal

from tabulate import tabulate

from plantlit.cli.parsers import job_parser, parser_for
from plantlit.evaluation import compare
from plantlit.files import check_outputs, stream_csv, write_text
from plantlit.pages import figures
from plantlit.pages.render import markdown
from plantlit.settings.parser import add_overwrite


def main(arguments: list[str]) -> None:
    # Only photos need Lightning, which is slow to import.
    on_photos = any(argument.startswith(("--data", "-h", "--help")) for argument in arguments)
    parser: Any = job_parser("compare") if on_photos else parser_for("compare")
    parser.add_argument("runs", nargs="+", help="Run folders.")
    parser.add_argument("--format", type=Literal["text", "csv", "markdown"], default="text", help="Of the table.")
    parser.add_argument("--plot", type=str | None, help="An SVG file for the runs' curves.")
    add_overwrite(parser)
    config = parser.parsed(arguments) if on_photos else parser.parse_args(arguments)
    check_outputs([config.plot], [".svg"], config.overwrite)
    folders = [Path(run) for run in config.runs]
    histories = {str(run.folder): run.metrics["history"] for run in compare.ranked(folders if config.plot else [])}
    if on_photos:
        from plantlit.run.compare import on_the_same_photos

        runs, note = on_the_same_photos(folders, parser.built(config).data)
        print(note, file=sys.stderr)
    else:
        runs = compare.ranked(folders)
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
        write_text(Path(config.plot), figures.curves(histories))
