"""`plantlit fit`"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plantlit.cli.lightning import Settings
from plantlit.errors import PlantlitError
from plantlit.run.fit import fit
from plantlit.run.folder import read_config
from plantlit.run.results import closing_summary

_FREE = ("root", "labels", "batch_size", "num_workers")


def main(arguments: list[str]) -> None:
    early = argparse.ArgumentParser("plantlit fit", add_help=False, allow_abbrev=False)
    early.add_argument("--resume", type=Path)
    resume = early.parse_known_args(arguments)[0].resume
    saved = read_config(resume) if resume else {}
    settings = Settings(
        "fit",
        ["--config", str(resume / "config.yaml"), *arguments] if resume else arguments,
        lambda parser: parser.add_argument("--resume", type=str | None, help="Go on with this stopped run."),
    )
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


def _data_settings(config: Mapping[str, Any]) -> set[tuple[str, str]]:
    """Those that shape the model or the split. The photos may move, and a smaller batch may be needed."""
    settings = {"class_path": config["data"]["class_path"], **config["data"].get("init_args", {})}
    return {(key, repr(value)) for key, value in settings.items() if key not in _FREE}
