"""The settings of `fit` and `tune`, read by LightningCLI."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, cast

import yaml
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from plantlit.cli.main import COMMANDS
from plantlit.cli.names import registered_names, with_names
from plantlit.cli.parser import Parser
from plantlit.run.job import Job
from plantlit.training.datamodule import DataModule
from plantlit.training.finish import DEFAULT_MAX_ERROR
from plantlit.training.method import Method

_USAGE = """
Choose a method with --model NAME and a crop with --data NAME (`plantlit plugins` lists both). Their own settings are
given as --model.SETTING and --data.SETTING, and listed by --model.help NAME and --data.help NAME. The usual ones:
--data.root PHOTOS, --data.labels TABLE, --data.group_column, --data.label_map, --data.image_size, --data.batch_size.
"""


class PluginParser(Parser, LightningArgumentParser):
    classes: list[type]

    def settings(self, message: str) -> set[str]:
        own = {name for cls in getattr(self, "classes", ()) for name in inspect.signature(cls).parameters}
        return super().settings(message) | own

    def parse_with_names(self, arguments: Any, **default_classes: str) -> Any:
        with registered_names() as self.classes:
            # As a parser's defaults, these would hand their own settings on to the class that replaces them.
            return self.parse_args([*(f"--{key}={name}" for key, name in default_classes.items()), *arguments])


class Settings(LightningCLI):
    """Parses and builds, but leaves the Trainers to the run, which needs one for each fold or trial."""

    def __init__(
        self, command: str, arguments: list[str], add_own: Callable[[LightningArgumentParser], object]
    ) -> None:
        self._add_own = add_own
        super().__init__(
            Method,
            DataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            seed_everything_default=0,
            parser_class=PluginParser,
            parser_kwargs={
                "prog": f"plantlit {command}",
                "usage": "%(prog)s [--config FILE] [--data.root PHOTOS] [--model NAME] [--out RUN] [options]",
                "description": COMMANDS[command] + _USAGE,
            },
            args=arguments,
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--out", type=str | None, help="The run folder. By default, a new one under runs/.")
        self._add_own(parser)
        parser.add_argument(
            "--folds", type=int | Literal["group"] | None, help="Also cross-validate: in K folds, or a group at a time."
        )
        parser.add_argument("--xgboost", type=bool, default=True, help="Fit XGBoost on the embeddings after training.")
        parser.add_argument(
            "--max_error", type=float, default=DEFAULT_MAX_ERROR, help="The error rate allowed among `ok` predictions."
        )
        parser.add_argument("--seed_everything", type=int, default=0, help="Seeds the split and the training.")

    def parse_arguments(self, parser: Any, args: Any) -> None:
        self.config = parser.parse_with_names(args, data="photos", model="probe")

    def _set_seed(self) -> None:
        os.environ["PL_GLOBAL_SEED"] = str(self.config.seed_everything)

    def instantiate_classes(self) -> None:
        self.config_init = cast(PluginParser, self.parser).built(self.config)

    @property
    def out(self) -> Path | None:
        return Path(self.config.out) if self.config.out else None

    def job(self) -> Job:
        built = self.config_init
        saved = with_names(yaml.safe_load(self.parser.dump(self.config, skip_unset=False)))
        saved["model"].setdefault("init_args", {})
        arguments = saved["data"].get("init_args", {})
        arguments |= {key: _absolute(arguments[key]) for key in ("root", "labels", "label_map") if arguments.get(key)}
        return Job(
            built.data,
            built.model,
            dict(vars(built.trainer)),
            {key: value for key, value in saved.items() if key not in ("out", "resume", "trust_config", "trials")},
            built.seed_everything,
            built.xgboost,
            built.folds,
            built.max_error,
        )


def _absolute(setting: Any) -> Any:
    if isinstance(setting, list):
        return list(map(_absolute, setting))
    return os.path.abspath(os.path.expanduser(setting)) if isinstance(setting, str) else setting


def data_parser(command: str) -> PluginParser:
    """For the commands that take a data module but train nothing."""
    parser = PluginParser(prog=f"plantlit {command}", description=f"{COMMANDS[command]} See --data.help photos.")
    parser.add_argument("-c", "--config", action="config", help="A YAML file with these settings.")
    parser.add_argument("--out", type=str | None, help="A new folder for the results. By default, one under runs/.")
    parser.add_subclass_arguments(DataModule, "data")
    return parser
