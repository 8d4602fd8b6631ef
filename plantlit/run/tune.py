"""Searching a method's settings, and then fitting the winner."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback

from plantlit import ranks, registry
from plantlit.errors import PlantlitError
from plantlit.evaluation import figures
from plantlit.files import write_csv, write_text
from plantlit.run.devices import launched, leave
from plantlit.run.fit import default_folder, prepare, run_stages
from plantlit.run.folder import check_unused, locked, read_config, write_config
from plantlit.run.job import Job
from plantlit.run.train import train, use_device
from plantlit.training.method import Method
from plantlit.training.search import Study

_FACTS = ("val_accuracy", "val_loss", "epochs", "error")


def tune(job: Job, out: Path | None, trials: int) -> Path | None:
    """Given the folder of a search with the same settings, goes on with it, beside any other workers."""
    searches = job.method.searches()
    if not all(search.space for search in searches):
        name = registry.name_of("methods", type(job.method))
        raise PlantlitError(
            f"The method {name!r} declares no search space, so it has nothing to tune; use `plantlit fit`."
        )
    if trials < 1:
        raise PlantlitError(f"--trials must be at least 1, not {trials}.")
    network_class = job.check()
    with launched(job.trainer) as device, ExitStack() as held:
        folder = ranks.decided_by_first(lambda: _joined(job, out))
        use_device(job, device)
        prepare(job, folder)
        job.data.warm()
        if job.data.input.frozen and not leave():
            return None
        blind = job.data.resplit(
            job.data.manifest.without(lambda photo: photo.split if photo.split == "test" else None)
        )

        def trial(method: Method, callbacks: list[Callback]) -> None:
            train(job, method, blind.resplit(blind.manifest), None, callbacks)

        studies = {
            search.name: Study(job.method, search, folder / "search" / "trials.log", job.seed) for search in searches
        }
        winners = {name: study.run(trials, trial) for name, study in studies.items()}

        def settle() -> dict[str, Any]:
            """The first worker to get here names the winner; the others wait, and find its run finished."""
            held.enter_context(locked(folder, wait=True))
            if not (folder / "config.yaml").exists():
                _write_trials(folder, studies)
                model = job.config["model"]
                best = {**job.config, "model": model | {"init_args": model["init_args"] | job.method.tuned(winners)}}
                write_config(folder / "config.yaml", best)
            return read_config(folder)

        config = ranks.decided_by_first(settle)
        changes = {
            name: value for name, value in config["model"]["init_args"].items() if name in job.method.tuned(winners)
        }
        winner = replace(job, method=job.method.rebuilt(**changes), config=config)
        job.data.serve(winner.method.input)
        return run_stages(winner, folder, network_class)


def _joined(job: Job, out: Path | None) -> Path:
    folder = out or default_folder(job)
    search = folder / "search"
    if not search.is_dir():
        check_unused(folder, but_for=frozenset({"search"}))
    with locked(search, wait=True):
        if not (search / "config.yaml").exists():
            write_config(search / "config.yaml", job.config)
    if _searched(read_config(search)) != _searched(job.config):
        raise PlantlitError(f"{folder} holds a search with other settings; give --out a new folder.")
    if (folder / "report.html").exists():
        raise PlantlitError(f"The search in {folder} has finished, and is never overwritten; give --out a new folder.")
    return folder


def _searched(config: Mapping[str, Any]) -> list[Any]:
    """The settings that a search depends on. One that isn't set is the same as one that didn't exist yet."""
    data = {key: value for key, value in config["data"].get("init_args", {}).items() if value is not None}
    return [config["data"]["class_path"], data, config["model"], config["seed_everything"]]


def _write_trials(folder: Path, studies: Mapping[str, Study]) -> None:
    trials = [(name, trial) for name, study in studies.items() for trial in study.trials]
    settings = list(dict.fromkeys(setting for _, trial in trials for setting in trial.params))
    rows = (
        [
            name,
            trial.number,
            trial.state.name.lower(),
            *map(trial.params.get, settings),
            *map(trial.user_attrs.get, _FACTS),
        ]
        for name, trial in trials
    )
    write_csv(folder / "trials.csv", ["search", "trial", "state", *settings, *_FACTS], rows)
    points = {
        name: [
            (trial.number, trial.user_attrs["val_accuracy"])
            for trial in study.trials
            if "error" not in trial.user_attrs
        ]
        for name, study in studies.items()
    }
    write_text(folder / "figures" / "trials.svg", figures.trials(points))
