"""`plantlit compare`"""

import sys
from pathlib import Path
from typing import IO, Any, Literal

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
    parser.add_argument(
        "--format", type=Literal["text", "csv", "markdown", "latex"], default="text", help="Of the table."
    )
    parser.add_argument("--plot", type=str | None, help="An SVG file for the runs' curves.")
    add_overwrite(parser)
    config = parser.parsed(arguments) if on_photos else parser.parse_args(arguments)
    check_outputs([config.plot], [".svg"], config.overwrite)
    folders = compare.expanded([Path(run) for run in config.runs])
    fitted = compare.ranked(folders) if config.plot or not on_photos else []
    if on_photos:
        from plantlit.run.compare import on_the_same_photos

        runs, note = on_the_same_photos(folders, parser.built(config).data)
        print(note, file=sys.stderr)
    else:
        runs = fitted
    _show(*compare.table(runs), config.format, sys.stdout)
    if (spread := compare.over_seeds(runs))[1]:  # A CSV file has room for one table.
        out = sys.stderr if config.format == "csv" else sys.stdout
        print(f"\n{'% ' * (config.format == 'latex')}Mean and standard deviation over seeds:\n", file=out)
        _show(*spread, "text" if config.format == "csv" else config.format, out)
    if len(runs) > 1:
        print(
            f"p_value is an exact paired test on the groups of test photos, against {runs[0].folder}.", file=sys.stderr
        )
    for note in compare.cautions(runs):
        print(f"Warning: {note}", file=sys.stderr)
    if config.plot:
        write_text(Path(config.plot), figures.curves({str(run.folder): run.metrics["history"] for run in fitted}))


def _show(header: list[str], rows: list[list[object]], form: str, out: IO[str]) -> None:
    if form == "csv":
        return stream_csv(out, header, rows)
    if form == "markdown":
        rows = [[markdown(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    style = {"text": "simple", "markdown": "github", "latex": "latex_booktabs"}[form]
    print(tabulate(rows, header, style, disable_numparse=[0, 1]), file=out)
