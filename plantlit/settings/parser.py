"""How every parser reports a mistake, and the arguments that several commands share."""

import re
from typing import Any, NoReturn

from jsonargparse import ActionYesNo, ArgumentParser

from plantlit.errors import PlantlitError, suggest


def _raise_ours(cause: BaseException | None) -> None:
    """jsonargparse wraps what a constructor raises."""
    while cause is not None:
        if isinstance(cause, PlantlitError):
            raise cause
        cause = cause.__cause__ or cause.__context__


def quoting_advice(setting: str) -> str:
    return (
        f"In the list of {setting}, yes, no, on and off are read as true or false; put each name in quotes, as in "
        """'["no", "mild"]'."""
    )


class Parser(ArgumentParser):
    def built(self, config: Any) -> Any:
        try:
            return self.instantiate(config)
        except ValueError as error:
            _raise_ours(error)
            raise

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        _raise_ours(ex)
        if denied := re.search(r"Importing '(.*?)' is not allowed", message):
            raise PlantlitError(
                f"The run's settings would run {denied[1]}, which is neither a plugin nor Lightning's; if you trust "
                "them, add --trust_config true."
            )
        if unknown := re.search(
            r"(?:[Uu]nrecognized arguments: -*|(?:[Oo]ption|[Kk]ey) '(?=[^']*' is not (?:acc|exp)))([^\s'=]+)", message
        ):
            raise PlantlitError(
                f"There is no setting named {unknown[1]!r}; {suggest(unknown[1], self.settings(message))}"
            )
        if listing := re.search(r'key "(?:[\w.]*\.)?(grades|label_column)".*\b(True|False)\b', message, re.DOTALL):
            raise PlantlitError(quoting_advice(listing[1]))
        raise PlantlitError(f"{' '.join(message.split()).rstrip('.')}; see `{self.prog} --help`.")

    def settings(self, message: str) -> set[str]:
        """The names that a mistyped one may stand for."""
        return {key for key in self.get_defaults().keys(branches=True) if "init_args" not in key}


def add_run(parser: Parser) -> None:
    parser.add_argument("run", help="A run folder, or its model/ folder.")


def add_overwrite(parser: Parser) -> None:
    parser.add_argument("--overwrite", action=ActionYesNo, nargs="?", default=False, help="Replace files that exist.")


def add_accelerator(parser: Parser) -> None:
    parser.add_argument("--trainer.accelerator", type=str, default="auto", help="cpu, cuda, mps or auto.")


def add_hardware(parser: Parser) -> None:
    add_accelerator(parser)
    parser.add_argument("--trainer.devices", type=int | list[int] | str, default=1, help="How many devices, or which.")
    parser.add_argument("--trainer.num_nodes", type=int, default=1, help="How many machines.")


def hardware(config: Any) -> dict[str, Any]:
    return dict(config.trainer.as_dict())
