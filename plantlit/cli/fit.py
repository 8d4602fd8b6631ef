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
from plantlit.training.checkpoints import read_checkpoint

# They may change on resuming: the photos and their labels are checked against the run's record of them.
_FINDING = ("root", "labels", "layout", "class_level", "encoding")
_HARDWARE = ("accelerator", "devices", "num_nodes", "strategy", "enable_progress_bar")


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
        _check_changes(resume, saved, job.config)
    if resume and (resume / "report.html").is_file():
        print(f"The run {resume} has finished already; its report is {resume / 'report.html'}.")
    elif folder := fit(job, resume or settings.out, bool(resume)):
        print(closing_summary(folder))


def _add_own(parser: LightningArgumentParser) -> None:
    parser.add_argument("--resume", type=str | None, help="Go on with this stopped run.")
    parser.add_argument(
        "--trust_config", type=bool, default=False, help="On resuming someone else's run, let it import any class."
    )


def _check_changes(run: Path, saved: Mapping[str, Any], config: Mapping[str, Any]) -> None:
    """Refuse each new setting that the rest of the run can't honour."""
    then, now = _flat(saved), _flat(config)
    changed = [key for key in now if now[key] != then.get(key)]
    anytime = {*(f"data.{key}" for key in (*_FINDING, "num_workers")), *(f"trainer.{key}" for key in _HARDWARE)}
    for key in (key for key in changed if key not in anytime or (run / "report.html").is_file()):
        if (run / "model").is_dir():
            raise PlantlitError(
                f"The run {run} has finished training, so --resume can't change its {key}; start a new run with "
                f"`plantlit fit --config {run / 'config.yaml'}` and the new settings."
            )
        if not (key.startswith("trainer.") or key in ("xgboost", "max_error", "data.batch_size")):
            raise PlantlitError(f"--resume can't change the run's {key}; start a new run for that.")
        if key == "trainer.max_epochs" and (last := run / "checkpoints" / "last.ckpt").is_file():
            done = read_checkpoint(last)["epoch"] + 1
            if 0 <= (now[key] or -1) < done:
                raise PlantlitError(f"The run {run} has trained for {done} epochs already; ask for at least as many.")
        if any(run.glob("checkpoints/fold-*.json")) and key != "data.batch_size":
            raise PlantlitError(f"Some folds have finished, so --resume can't change the run's {key}; start a new run.")


def _flat(config: Mapping[str, Any]) -> dict[str, Any]:
    data = {"class_path": config["data"]["class_path"], **config["data"].get("init_args", {})}
    flat = {key: value for key, value in config.items() if key not in ("data", "trainer")}
    return flat | {f"data.{k}": v for k, v in data.items()} | {f"trainer.{k}": v for k, v in config["trainer"].items()}
