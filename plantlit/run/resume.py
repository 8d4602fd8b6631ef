"""What may change when a stopped run goes on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plantlit.errors import PlantlitError
from plantlit.training.checkpoints import read_checkpoint

# The photos and their labels are checked against the run's record of them.
_FINDING = ("root", "labels", "layout", "class_level", "encoding")
_HARDWARE = ("accelerator", "devices", "num_nodes", "strategy", "enable_progress_bar")
_AFTER_TRAINING = ("xgboost", "max_error", "doubt", "watcher", "refit")


def check_changes(run: Path, saved: Mapping[str, Any], config: Mapping[str, Any]) -> None:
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
        if not (key.startswith("trainer.") or key in (*_AFTER_TRAINING, "data.batch_size")):
            raise PlantlitError(f"--resume can't change the run's {key}; start a new run for that.")
        if key == "trainer.max_epochs" and (last := run / "checkpoints" / "last.ckpt").is_file():
            done = read_checkpoint(last)["epoch"] + 1
            if 0 <= (now[key] or -1) < done:
                raise PlantlitError(f"The run {run} has trained for {done} epochs already; ask for at least as many.")
        if any(run.glob("checkpoints/fold-*.json")) and key not in ("data.batch_size", "refit"):
            raise PlantlitError(f"Some folds have finished, so --resume can't change the run's {key}; start a new run.")


def _flat(config: Mapping[str, Any]) -> dict[str, Any]:
    data = {"class_path": config["data"]["class_path"], **config["data"].get("init_args", {})}
    flat = {key: value for key, value in config.items() if key not in ("data", "trainer")}
    return flat | {f"data.{k}": v for k, v in data.items()} | {f"trainer.{k}": v for k, v in config["trainer"].items()}
