"""The stages of a fit, in order. Each leaves its result whole or not at all, so a stopped run goes on from there."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from plantlit import ranks, registry
from plantlit.data.manifest import Split
from plantlit.embeddings.forward import Embeddings
from plantlit.embeddings.network import Network
from plantlit.errors import PlantlitError
from plantlit.evaluation.metrics import Scores
from plantlit.evaluation.scoring import Answers, score_model
from plantlit.files import read_json, write_json
from plantlit.inference.saved import load_model
from plantlit.run.devices import launched, leave
from plantlit.run.folder import (
    check_unused,
    locked,
    new_folder,
    read_config,
    record_photos,
    recorded_photos,
    write_config,
)
from plantlit.run.folds import cross_validate, plan_folds, score_folds
from plantlit.run.job import Job
from plantlit.run.results import publish
from plantlit.run.train import train, use_device
from plantlit.training.finish import save

_SCORED: tuple[Split, ...] = ("val", "test")


def fit(job: Job, out: Path | None, resume: bool = False) -> Path | None:
    """The finished run's folder; None on all ranks but the first."""
    network_class = job.check()
    with launched(job.trainer) as device, _claimed(job, out, resume) as folder:
        use_device(job, device)
        prepare(job, folder)
        if resume and ranks.rank() == 0 and read_config(folder) != job.config:
            write_config(folder / "config.yaml", job.config)
        return run_stages(job, folder, network_class)


def run_stages(job: Job, folder: Path, network_class: type[Network]) -> Path | None:
    data, method = job.data, job.method
    plan = plan_folds(job)
    if not ranks.decided_by_first((folder / "model").is_dir):
        data.warm()
        if data.input.frozen and not leave():
            return None
        cross_validate(job, plan, folder)
        train(job, method, data, folder)
        data.embed_ahead(method.network)
        if not leave():
            return None
        write_json(folder / "checkpoints" / "history.json", method.history)
        save(method, data, folder / "model", job.max_error)
    elif not leave():
        return None

    model = load_model(folder, network_class)
    embedded = data.embedded_by(model.network, *_SCORED)
    scored: dict[str, tuple[Answers, Embeddings]] = {
        split: (Answers.of(model, data.manifest.part(split), rows.numpy()), rows.numpy())
        for split, (rows, _) in zip(_SCORED, embedded, strict=True)
    }
    metrics = score_model(model, scored) | ({"cv": score_folds(job, plan, folder)} if plan else {})
    metrics |= {"history": read_json(folder / "checkpoints" / "history.json"), "recipe": _recipe(job)}
    publish(
        folder, model, metrics, {split: answers for split, (answers, _) in scored.items()}, data.manifest, data.root
    )
    return folder


def prepare(job: Job, folder: Path) -> None:
    """Split the photos, or take the split that this run made before it was stopped."""
    data = job.data
    hashed = data.hashed
    if recorded := ranks.decided_by_first(lambda: recorded_photos(folder, hashed)):
        data.manifest = recorded
        return
    manifest = data.manifest
    plan_folds(job)
    if ranks.rank() == 0:
        record_photos(folder, data.root, hashed, manifest)


def default_folder(job: Job) -> Path:
    return new_folder(
        f"{registry.name_of('datamodules', type(job.data))}-{registry.name_of('methods', type(job.method))}"
    )


@contextmanager
def _claimed(job: Job, out: Path | None, resume: bool) -> Iterator[Path]:
    with ExitStack() as held:

        def claim() -> Path:
            folder = out or default_folder(job)
            if not resume:
                check_unused(folder)
            held.enter_context(locked(folder))
            if not resume:
                check_unused(folder)  # Again, now that nobody else can get in.
                write_config(folder / "config.yaml", job.config)
            return folder

        folder, first = ranks.decided_by_first(claim), ranks.rank() == 0
        try:
            yield folder
        except PlantlitError:
            if first and not resume and not (folder / "split.csv").exists():
                (folder / "config.yaml").unlink()  # The photos were refused: leave the folder free for the next try.
            raise


def _recipe(job: Job) -> Scores:
    data = job.data
    given = any(photo.split in _SCORED for photo in data.listing.photos)
    return {
        "method": registry.name_of("methods", type(job.method)),
        "settings": job.config["model"].get("init_args", {}),
        "augmentation": [step["name"] for step in data.input.augmentation],
        "split": "given" if given and data.split != "random" else data.split,
        "seed": job.seed,
    }
