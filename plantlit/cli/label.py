"""`plantlit label`"""

from plantlit.cli.parsers import parser_for
from plantlit.errors import PlantlitError
from plantlit.labelling.start import label
from plantlit.settings.parser import quoting_advice


def main(arguments: list[str]) -> None:
    parser = parser_for("label")
    parser.add_argument("photos", help="A folder or an archive. Nothing in it is moved or changed.")
    parser.add_argument("--out", required=True, help="The CSV table of labels. If it exists, labelling goes on in it.")
    parser.add_argument("--run", type=str | None, help="A run, or its model/, whose guesses to start from.")
    parser.add_argument("--audit", type=str | None, help="The folder of an audit of these photos, to correct them by.")
    parser.add_function_arguments(label, as_group=False, skip={"photos", "out", "run", "audit"})
    settings = parser.parse_args(arguments).as_dict()
    settings.pop("config", None)
    for key in ("classes", "grades"):
        # In the place of a name that YAML takes for true or false, jsonargparse puts the text of the whole list.
        if any(str(name).startswith("[") and str(name).endswith("]") for name in settings[key] or ()):
            raise PlantlitError(quoting_advice(key))
    label(**settings)
