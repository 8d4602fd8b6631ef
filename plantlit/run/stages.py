"""The stages of a fit, in order. Each leaves its result whole or not at all, so a stopped run goes on from there."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from plantlit import registry
from plantlit.data.dataset import Split
from plantlit.data.photos.pixels import with_digests
from plantlit.distributed import TOGETHER, rank
from plantlit.evaluation.scoring import Answers, Scored, score_model, scored
from plantlit.features.network import Network
from plantlit.features.store import EmbeddingStore
from plantlit.files import read_json, write_json, write_text
from plantlit.inference.model import Model
from plantlit.inference.predictor import Prediction
from plantlit.inference.saved import load_model
from plantlit.pages.card import CARD, model_card
from plantlit.run.before_and_after import before_and_after, cross_validate_new
from plantlit.run.devices import leave
from plantlit.run.folder import read_config, searched, write_config
from plantlit.run.folds import cross_validate, plan_folds, score_folds
from plantlit.run.job import Job
from plantlit.run.model import calibrated, embed_ahead, write_model
from plantlit.run.record import record_photos, recorded_photos
from plantlit.run.results import REFITTED, publish
from plantlit.run.train import train
from plantlit.tasks.task import Scores

_SCORED: tuple[Split, ...] = ("val", "test")
_VALIDATION = Path("checkpoints", "validation.json")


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
    hashed = with_digests(job.photos.listing, TOGETHER)
    recorded = TOGETHER.once(lambda: recorded_photos(folder, hashed))
    dataset = recorded or job.photos.divided(hashed, run.store, job.seed, TOGETHER)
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
    embed_ahead(run.job.method, run.job.data, run.job.caution)


def _refit(run: Run) -> None:
    """A second fit, in which the test photos are training photos."""
    job, whole = run.job, run.job.data.feed
    dataset = whole.dataset.of(replace(p, split="train") if p.split == "test" else p for p in whole.dataset.photos)
    data, method = job.data.serving(dataset, whole.input, whole.store, whole.seed, whole.task), job.method.rebuilt()
    data.feed.warm(TOGETHER)
    train(job, method, data, None)
    embed_ahead(method, data, job.caution)
    if rank() == 0:
        write_model(*calibrated(method, data, job.caution), data, run.folder / REFITTED)


def _save(run: Run) -> None:
    job, folder = run.job, run.folder
    model, validation = calibrated(job.method, job.data, job.caution)
    write_json(folder / "checkpoints" / "history.json", job.method.history)
    answers = [asdict(prediction) for prediction in validation.answers.predictions]
    write_json(folder / _VALIDATION, {"answers": answers, "heads": validation.heads, "members": validation.members})
    if job.update:  # Labels that the earlier fit renamed are still renamed.
        model.card = replace(model.card, label_map={**job.update.model.card.label_map, **model.card.label_map})
    write_model(model, validation, job.data, folder / "model", folder)


def _report(run: Run) -> None:
    """Only now are the test photos scored, and by the model as it was saved."""
    job, folder, dataset = run.job, run.folder, run.job.data.feed.dataset
    model, parts = load_model(folder, run.network_class), {}
    store = run.store.on(model.engine(run.store.engine.device))  # The run may have been resumed on another device.
    for split in _SCORED:
        photos = dataset.part(split)
        if split == "val" and model.card.decision.learnt_validation:
            saved = read_json(folder / _VALIDATION)
            answers = Answers(model.card.task, photos, [Prediction(**row) for row in saved["answers"]])
            parts["val"] = Scored(answers, saved["heads"], saved["members"])
        else:
            parts[split] = scored(model, photos, store.embed(model.card.features, photos, model.parts))
    metrics = score_model(model, parts) | ({"cv": score_folds(job, folder)} if job.folds else {})
    metrics |= {"history": read_json(folder / "checkpoints" / "history.json"), "recipe": _recipe(job, model)}
    if job.update:
        metrics["update"] = before_and_after(job.update, dataset, parts["test"].answers, store, folder)
    for name in ("model", REFITTED):
        if metrics["test"]["n"] and (folder / name / CARD).is_file():
            own = model if name == "model" else load_model(folder / name, run.network_class)
            card = model_card(own, "test", metrics["test"], job.data.split_rule.kind == "random", name == REFITTED)
            write_text(folder / name / CARD, card)
    if job.data.augmentation and not metrics["recipe"]["augmentation"]:
        dataset = dataset.noting("--data.augmentation wasn't used: this method learns from one cached view of a photo.")
    if job.folds and searched(folder):
        dataset = dataset.noting("Cross-validation scores only training photos, as validation chose the settings.")
    publish(folder, model, metrics, {split: part.answers for split, part in parts.items()}, dataset)


def _recipe(job: Job, model: Model) -> Scores:
    data, kind = job.data, job.data.split_rule.kind
    given = any(photo.split in _SCORED for photo in job.photos.listing.photos)
    fed = data.input.features if data.input.frozen else data.input  # With one cached view, nothing is augmented.
    return {
        "method": registry.name_of("methods", type(job.method)),
        "description": job.method.description,
        "pretrained": job.method.pretrained,
        "backbones": [backbone.name for backbone in model.network.backbones()],
        "settings": job.config["model"].get("init_args", {}),
        "augmentation": [step["name"] for step in fed.augmentation],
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


def _refitted(run: Run) -> bool:
    return not run.job.refit or (run.folder / REFITTED).is_dir()


def _finished(run: Run) -> bool:
    return (run.folder / "report.html").is_file()


SPLIT = Stage(_split, done=never, together=always)
SETTINGS = Stage(_record_settings, done=never, together=always)
WARM = Stage(lambda run: run.job.data.feed.warm(TOGETHER), done=_saved, together=always)
STAGES = (
    SPLIT,
    SETTINGS,
    WARM,
    Stage(_train, done=_saved, together=on_pixels),
    Stage(lambda run: cross_validate(run.job, run.folder), done=_saved, together=on_pixels),
    Stage(lambda run: cross_validate_new(run.job, run.folder), done=_saved, together=on_pixels),
    Stage(_refit, done=_refitted, together=on_pixels),
    Stage(_save, done=_saved, together=never),
    Stage(_report, done=_finished, together=never),
)
