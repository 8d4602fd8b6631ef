"""Each command's parser, with its help."""

from typing import TYPE_CHECKING

from plantlit.cli.main import COMMANDS
from plantlit.settings.parser import Parser

if TYPE_CHECKING:
    from plantlit.settings.job import Command, Settings

_PLUGINS = """
Choose a method with --model NAME and a crop with --data NAME (`plantlit plugins` lists both). Their own settings are
given as --model.SETTING and --data.SETTING, and listed by --model.help NAME and --data.help NAME. The usual ones:
--data.root PHOTOS, --data.labels TABLE, --data.group_column, --data.label_map, --data.image_size, --data.batch_size.
"""


def parser_for(command: str) -> Parser:
    """For a command that needs no Lightning."""
    parser = Parser(prog=f"plantlit {command}", description=COMMANDS[command])
    parser.add_argument("-c", "--config", action="config", help="A YAML file with these settings.")
    return parser


def job_parser(command: "Command") -> "Settings":
    from plantlit.settings.job import Settings  # It imports Lightning.

    if command in ("test", "audit", "compare"):
        return Settings.of(command, description=f"{COMMANDS[command]} See --data.help photos.")
    usage = "%(prog)s [--config FILE] [--data.root PHOTOS] [--model NAME] [--out RUN] [options]"
    return Settings.of(command, usage=usage, description=COMMANDS[command] + _PLUGINS)
