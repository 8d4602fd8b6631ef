"""`plantlit label`"""

from plantlit.cli.parsers import parser_for
from plantlit.labelling.start import label


def main(arguments: list[str]) -> None:
    parser = parser_for("label")
    parser.add_argument("photos", help="A folder or an archive. Nothing in it is moved or changed.")
    parser.add_argument("--out", required=True, help="The CSV table of labels. If it exists, labelling goes on in it.")
    parser.add_argument("--run", type=str | None, help="A run, or its model/, whose guesses to start from.")
    parser.add_argument("--audit", type=str | None, help="The folder of an audit of these photos, to correct them by.")
    parser.add_function_arguments(label, as_group=False, skip={"photos", "out", "run", "audit"})
    settings = parser.parse_args(arguments).as_dict()
    settings.pop("config", None)
    label(**settings)
