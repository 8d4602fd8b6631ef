"""Searching a method's settings, and then fitting the winner."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback

from plantlit import registry
from plantlit.distributed import TOGETHER
from plantlit.errors import PlantlitError
from plantlit.files import write_csv, write_text
from plantlit.pages import figures
from plantlit.run.devices import launched
from plantlit.run.folder import SEARCH, check_unused, locked, new_folder, read_config, searched, write_config
from plantlit.run.job import Job
from plantlit.run.stages import SETTINGS, SPLIT, STAGES, WARM, Run, Stage, never, on_pixels, run_stages
from plantlit.run.train import train
from plantlit.training.method import Method
from plantlit.training.search import Study, settings_of

_FACTS = ("val_accuracy", "val_loss", "epochs", "error")


def tune(job: Job, out: Path | None, trials: int) -> Path | None:
    """Given the folder of a search with the same settings, goes on with it, beside any other workers."""
    if not all(search.space for search in job.method.searches()):
        name = registry.name_of("methods", type(job.method))
        raise PlantlitError(
            f"The method {name!r} declares no search space, so it has nothing to tune; use `plantlit fit`."
        )
    if trials < 1:
        raise PlantlitError(f"--trials must be at least 1, not {trials}.")
    network_class = job.check()
    with launched(job.trainer) as device, ExitStack() as held:
        folder = TOGETHER.once(lambda: _joined(job, out))
        search = Stage(partial(_search, trials=trials, held=held), done=never, together=on_pixels)
        later = [stage for stage in STAGES if stage not in (SPLIT, SETTINGS, WARM)]
        return run_stages([SPLIT, WARM, search, *later], Run(job, folder, job.store_on(device), network_class))


def _search(run: Run, trials: int, held: ExitStack) -> Run:
    """The run goes on with the winner's settings, and `held` keeps its folder against other workers."""
    job, folder, feed = run.job, run.folder, run.job.data.feed
    blind = feed.dataset.of(photo for photo in feed.dataset.photos if photo.split != "test")

    def trial(method: Method, callbacks: list[Callback]) -> None:
        train(job, method, job.data.serving(blind, method.input, feed.store, feed.seed, feed.task), None, callbacks)

    journal = folder / SEARCH / "trials.log"
    studies = {search.name: Study(job.method, search, journal, job.seed) for search in job.method.searches()}
    tuned = job.method.tuned({name: study.run(trials, trial) for name, study in studies.items()})

    def settle() -> dict[str, Any]:
        """The first worker to get here names the winner; the others wait, and find its run finished."""
        held.enter_context(locked(folder, wait=True))
        if not (folder / "config.yaml").exists():
            _write_trials(folder, studies)
            model = job.config["model"]
            write_config(
                folder / "config.yaml", {**job.config, "model": model | {"init_args": model["init_args"] | tuned}}
            )
        return read_config(folder)

    config = TOGETHER.once(settle)
    method = job.method.rebuilt(**{name: config["model"]["init_args"][name] for name in tuned})
    data = job.data.serving(feed.dataset, method.input, feed.store, feed.seed)
    return replace(run, job=replace(job, method=method, data=data, config=config))


def _joined(job: Job, out: Path | None) -> Path:
    folder = out or new_folder(job.name)
    search = folder / SEARCH
    if not searched(folder):
        check_unused(folder, but_for=frozenset({SEARCH}))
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
    settings = list(dict.fromkeys(setting for _, trial in trials for setting in settings_of(trial)))
    rows = (
        [
            name,
            trial.number,
            trial.state.name.lower(),
            *map(settings_of(trial).get, settings),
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
