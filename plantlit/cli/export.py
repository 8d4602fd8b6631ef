"""`plantlit export`"""

from plantlit.cli.parsers import parser_for
from plantlit.run.export import export
from plantlit.settings.parser import add_overwrite, add_run


def main(arguments: list[str]) -> None:
    parser = parser_for("export")
    add_run(parser)
    parser.add_argument("--out", required=True, help="A new ONNX file, or the app's folder.")
    parser.add_function_arguments(export, as_group=False, skip={"run", "out", "overwrite"})
    add_overwrite(parser)
    settings = parser.parse_args(arguments).as_dict()
    settings.pop("config", None)
    print(export(**settings))
    if settings["format"] == "app":
        print(f"Try it with `plantlit preview {settings['out']}`.")
