"""The settings of `fit`, `tune`, `test` and `audit`, in LightningCLI's form."""

import inspect
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Literal

import yaml
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser

from plantlit.evaluation.calibration import Caution
from plantlit.files import Place
from plantlit.run.folder import read_config, written_here
from plantlit.run.job import Job
from plantlit.run.update import Update
from plantlit.settings.names import only_plugins, registered_names, with_names
from plantlit.settings.parser import Parser, add_accelerator, add_hardware
from plantlit.training.datamodule import DataModule
from plantlit.training.method import Method

Command = Literal["fit", "tune", "test", "audit", "compare"]
_DEFAULT_CLASSES = {"data": "photos", "model": "probe"}
_OF_THE_LABELS = {
    *("labels", "layout", "class_level", "group_level", "encoding", "label_map", "label_separator", "test_groups"),
    *("path_column", "label_column", "group_column", "grade_column", "task", "grades"),
}


class Settings(Parser, LightningArgumentParser):
    """The parser of one command. It leaves the Trainers to the run, which needs one for each fold or trial."""

    classes: Sequence[type] = ()
    _sections: tuple[str, ...] = ()

    @classmethod
    def of(cls, command: Command, **arguments: Any) -> "Settings":
        self = cls(prog=f"plantlit {command}", **arguments)
        self._sections = ("data", "model") if command in ("fit", "tune") else ("data",)
        self.add_argument("-c", "--config", action="config", help="A YAML file with these settings.")
        if command != "compare":
            self.add_argument(
                "--out", type=str | None, help="A new folder for the results. By default, one under runs/."
            )
        if command == "fit":
            update = "A finished run to update: its photos and settings, with those of --data.root and --data.labels."
            self.add_argument("--from", type=str | None, help=update)
        if "model" in self._sections:
            self.add_argument(
                "--folds", type=int | Literal["group"] | None, help="Also cross-validate: in K folds, or by group."
            )
            self.add_argument(
                "--xgboost", type=bool, default=True, help="Fit XGBoost on the embeddings after training."
            )
            self.add_argument(
                "--max_error", type=float, default=Caution.max_error, help="The error rate allowed among `ok` photos."
            )
            doubt = "The share of known photos, the least typical, that are `uncertain` so that a new disease is too."
            self.add_argument("--doubt", type=float, default=Caution.doubt, help=doubt)
            watcher = "For methods other than the default, keep a pretrained backbone to notice unfamiliar photos."
            self.add_argument("--watcher", type=bool, default=Caution.watcher, help=watcher)
            refit = "Also write refitted/, a model that learns from the test photos too, and so has no score."
            self.add_argument("--refit", type=bool, default=False, help=refit)
            self.add_argument("--seed_everything", type=int, default=0, help="Seeds the split and the training.")
            self.add_lightning_class_args(Trainer, "trainer")
            self.add_lightning_class_args(Method, "model", subclass_mode=True)
        self.add_lightning_class_args(DataModule, "data", subclass_mode=True)
        if command == "tune":
            again = "Trials per search. Run the same command again to go on with a search, or to add a worker."
            self.add_argument("--trials", type=int, default=30, help=again)
        if command == "test":
            add_hardware(self)
        if command == "audit":
            add_accelerator(self)
        return self

    def settings(self, message: str) -> set[str]:
        return super().settings(message) | {name for cls in self.classes for name in inspect.signature(cls).parameters}

    def parsed(self, arguments: Sequence[str]) -> Any:
        with registered_names() as self.classes:
            # As a parser's defaults, these would hand their own settings on to the class that replaces them.
            return self.parse_args([*(f"--{key}={_DEFAULT_CLASSES[key]}" for key in self._sections), *arguments])

    def plain(self, config: Any) -> dict[str, Any]:
        """Parsed settings as `config.yaml` holds them: plain values, registered names and absolute paths."""
        saved = with_names(yaml.safe_load(self.dump(config, skip_unset=False)))
        for section in self._sections:
            saved[section].setdefault("init_args", {})
        data = saved["data"]["init_args"]
        data |= {key: _absolute(data[key]) for key in ("root", "labels", "label_map") if data.get(key)}
        return saved | {"from": _absolute(earlier)} if (earlier := saved.pop("from", None)) else saved

    def job(self, config: Any, objects: Mapping[str, Any]) -> Job:
        """`objects` are arguments of the Trainer that were built in Python, and that no config can hold."""
        built, saved = self.built(config), self.plain(config)
        return Job(
            built.data,
            built.model,
            {**vars(built.trainer), **objects},
            {key: value for key, value in saved.items() if key not in ("out", "trials")},
            built.seed_everything,
            built.xgboost,
            built.folds,
            Caution(built.max_error, built.doubt, built.watcher),
            built.refit,
            Update(Path(saved["from"]), built.data) if saved.get("from") else None,
        )


@contextmanager
def inherited(resumed: Path | None, updated: Place | None, trusted: bool) -> Iterator[list[str]]:
    """The arguments that stand for a run's own settings. Someone else's can import nothing but plugins meanwhile."""
    if not (run := resumed or updated):
        yield []
        return
    saved = read_config(Path(run))
    with nullcontext() if trusted or written_here(Path(run, "config.yaml")) else only_plugins():
        yield [f"--config={json.dumps(saved if resumed else _for_update(saved), ensure_ascii=False)}"]


def _for_update(saved: dict[str, Any]) -> dict[str, Any]:
    """Without the settings that say how the earlier labels were written down."""
    kept = {key: value for key, value in saved["data"].get("init_args", {}).items() if key not in _OF_THE_LABELS}
    return saved | {"data": saved["data"] | {"init_args": kept}}


def _absolute(setting: Any) -> Any:
    if isinstance(setting, list):
        return list(map(_absolute, setting))
    return os.path.abspath(os.path.expanduser(setting)) if isinstance(setting, str) else setting
