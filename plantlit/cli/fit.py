"""`plantlit fit`"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.cli import LightningArgumentParser

from plantlit.cli.lightning import Settings
from plantlit.cli.names import import_only_plugins
from plantlit.errors import PlantlitError
from plantlit.run.fit import fit
from plantlit.run.folder import read_config, written_here
from plantlit.run.results import closing_summary

_FREE = ("root", "labels", "batch_size", "num_workers")


def main(arguments: list[str]) -> None:
    early = argparse.ArgumentParser("plantlit fit", add_help=False, allow_abbrev=False)
    early.add_argument("--resume", type=Path)
    early.add_argument("--trust_config")
    given = early.parse_known_args(arguments)[0]
    if resume := given.resume:
        saved, arguments = read_config(resume), ["--config", str(resume / "config.yaml"), *arguments]
        if given.trust_config != "true" and not written_here(resume / "config.yaml"):
            import_only_plugins()
    settings = Settings("fit", arguments, _add_own)
    job = settings.job()
    if settings.config.resume and not resume:
        raise PlantlitError("A config can't ask to resume; run `plantlit fit --resume RUN`.")
    if resume:
        if settings.out and settings.out.resolve() != resume.resolve():
            raise PlantlitError("--resume goes on in the run's own folder; drop --out.")
        for key in ("model", "seed_everything", "folds"):
            if job.config[key] != saved[key]:
                raise PlantlitError(f"--resume can't change the run's {key}; start a new run for that.")
        if changed := _data_settings(job.config) - _data_settings(saved):
            raise PlantlitError(f"--resume can't change the run's data.{min(changed)[0]}; start a new run for that.")
    if folder := fit(job, resume or settings.out, bool(resume)):
        print(closing_summary(folder))


def _add_own(parser: LightningArgumentParser) -> None:
    parser.add_argument("--resume", type=str | None, help="Go on with this stopped run.")
    parser.add_argument(
        "--trust_config", type=bool, default=False, help="On resuming someone else's run, let it import any class."
    )


def _data_settings(config: Mapping[str, Any]) -> set[tuple[str, str]]:
    """Those that shape the model or the split. The photos may move, and a smaller batch may be needed."""
    settings = {"class_path": config["data"]["class_path"], **config["data"].get("init_args", {})}
    return {(key, repr(value)) for key, value in settings.items() if key not in _FREE}
