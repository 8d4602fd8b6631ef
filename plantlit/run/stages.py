"""The stages of a fit, in order. Each leaves its result whole or not at all, so a stopped run goes on from there."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from plantlit import registry
from plantlit.data.dataset import Split
from plantlit.data.photos.pixels import with_digests
from plantlit.distributed import TOGETHER, rank
from plantlit.evaluation.scoring import Answers, score_model
from plantlit.features.engine import Embeddings
from plantlit.features.network import Network
from plantlit.features.store import EmbeddingStore
from plantlit.files import read_json, write_json, write_text
from plantlit.inference.saved import load_model
from plantlit.pages.card import CARD, model_card
from plantlit.run.devices import leave
from plantlit.run.folder import read_config, write_config
from plantlit.run.folds import cross_validate, plan_folds, score_folds
from plantlit.run.job import Job
from plantlit.run.model import write_model
from plantlit.run.record import record_photos, recorded_photos
from plantlit.run.results import publish
from plantlit.run.train import train
from plantlit.tasks.task import Scores

_SCORED: tuple[Split, ...] = ("val", "test")


@dataclass(frozen=True)
class Run:
    """What each stage hands to the next."""

    job: Job
    """From the split on, its data module serves that split."""
    folder: Path
    store: EmbeddingStore
    network_class: type[Network]


@dataclass(frozen=True)
class Stage:
    work: Callable[[Run], Run | None]
    """Returns the run, if that is now another."""
    done: Callable[[Run], bool]
    together: Callable[[Run], bool]
    """Whether all ranks take part. From the first stage in which they don't, the first rank goes on alone."""


def run_stages(stages: Iterable[Stage], run: Run) -> Path | None:
    """The finished run's folder; None on all ranks but the first."""
    for stage in stages:
        if not stage.together(run) and not leave():
            return None
        if not TOGETHER.once(lambda: stage.done(run)):  # noqa: B023
            run = stage.work(run) or run
    return run.folder


def _split(run: Run) -> Run:
    """Split the photos, or take the split that this run made before it was stopped."""
    job, folder = run.job, run.folder
    hashed = with_digests(job.data.listing, TOGETHER)
    recorded = TOGETHER.once(lambda: recorded_photos(folder, hashed))
    dataset = recorded or job.data.divided(hashed, run.store, job.seed, TOGETHER)
    job = replace(job, data=job.data.serving(dataset, job.method.input, run.store, job.seed))
    plan_folds(job)
    if rank() == 0 and not recorded:
        record_photos(folder, hashed, dataset)
    return replace(run, job=job)


def _record_settings(run: Run) -> None:
    """Those of a resumed run, now that its photos are known to be the same."""
    if rank() == 0 and read_config(run.folder) != run.job.config:
        write_config(run.folder / "config.yaml", run.job.config)


def _train(run: Run) -> None:
    train(run.job, run.job.method, run.job.data, run.folder)
    run.job.data.feed.embed_ahead(run.job.method.network, TOGETHER)


def _save(run: Run) -> None:
    job, folder = run.job, run.folder
    write_json(folder / "checkpoints" / "history.json", job.method.history)
    write_model(job.method, job.data, folder / "model", job.max_error, folder)


def _report(run: Run) -> None:
    """Only now are the test photos scored, and by the model as it was saved."""
    job, folder, dataset = run.job, run.folder, run.job.data.feed.dataset
    model, parts = load_model(folder, run.network_class), [dataset.part(split) for split in _SCORED]
    rows = run.store.embed(model.card.features, [photo for part in parts for photo in part], model.network)
    scored: dict[str, tuple[Answers, Embeddings]] = {
        split: (Answers.of(model, photos, own), own)
        for split, photos, own in zip(_SCORED, parts, (rows[: len(parts[0])], rows[len(parts[0]) :]), strict=True)
    }
    metrics = score_model(model, scored) | ({"cv": score_folds(job, folder)} if job.folds else {})
    metrics |= {"history": read_json(folder / "checkpoints" / "history.json"), "recipe": _recipe(job)}
    if metrics["test"]["n"] and (folder / "model" / CARD).is_file():
        write_text(
            folder / "model" / CARD, model_card(model, "test", metrics["test"], job.data.split_rule.kind == "random")
        )
    publish(folder, model, metrics, {split: answers for split, (answers, _) in scored.items()}, dataset)


def _recipe(job: Job) -> Scores:
    data, kind = job.data, job.data.split_rule.kind
    given = any(photo.split in _SCORED for photo in data.listing.photos)
    return {
        "method": registry.name_of("methods", type(job.method)),
        "settings": job.config["model"].get("init_args", {}),
        "augmentation": [step["name"] for step in data.input.augmentation],
        "split": "given" if given and kind != "random" else kind,
        "seed": job.seed,
    }


def always(run: Run) -> bool:
    return True


def never(run: Run) -> bool:
    return False


def on_pixels(run: Run) -> bool:
    """Heads on cached embeddings are too quick to be worth sharing out."""
    return not run.job.method.input.frozen


def _saved(run: Run) -> bool:
    return (run.folder / "model").is_dir()


def _finished(run: Run) -> bool:
    return (run.folder / "report.html").is_file()


SPLIT = Stage(_split, done=never, together=always)
SETTINGS = Stage(_record_settings, done=never, together=always)
WARM = Stage(lambda run: run.job.data.feed.warm(TOGETHER), done=_saved, together=always)
STAGES = (
    SPLIT,
    SETTINGS,
    WARM,
    Stage(lambda run: cross_validate(run.job, run.folder), done=_saved, together=on_pixels),
    Stage(_train, done=_saved, together=on_pixels),
    Stage(_save, done=_saved, together=never),
    Stage(_report, done=_finished, together=never),
)
