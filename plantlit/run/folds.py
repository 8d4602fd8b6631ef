"""Cross-validation: each fold is a whole fit, scored on the photos that it held out."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from plantlit.data.dataset import Dataset
from plantlit.data.splits import folds
from plantlit.distributed import TOGETHER, rank
from plantlit.evaluation.metrics import mean_and_spread
from plantlit.evaluation.scoring import Answers
from plantlit.files import read_json, write_json
from plantlit.inference.predictor import Prediction
from plantlit.progress import progress
from plantlit.run.folder import searched
from plantlit.run.job import Job
from plantlit.run.model import calibrated, embed_ahead
from plantlit.run.train import train
from plantlit.tasks.task import Scores


def plan_folds(job: Job) -> dict[str, Dataset]:
    rule = job.data.split_rule
    return {} if job.folds is None else folds(job.data.manifest, job.folds, rule.val, rule.seed_under(job.seed))


def cross_validate(job: Job, folder: Path) -> None:
    """After the fit itself. On cached embeddings trees take much of a fold's time, so unused ones aren't grown."""
    if job.folds and job.method.input.frozen and job.method.boosted:
        model, _ = calibrated(job.method, job.data, job.caution)
        job = replace(job, xgboost=model.card.decision.head != "network")
    fit_folds(job, list(plan_folds(job).values()), partial(_file, folder))


def fit_folds(job: Job, datasets: Sequence[Dataset], file_of: Callable[[int], Path]) -> None:
    """Writes each fold's predictions for its test photos to its file, unless they are there."""
    whole = job.data.feed
    for number, dataset in enumerate(progress(datasets, "Cross-validating", unit="fold")):
        if TOGETHER.once(partial(_done, file_of(number), dataset)):
            continue
        data, method = job.data.serving(dataset, whole.input, whole.store, whole.seed, whole.task), job.method.rebuilt()
        train(job, method, data, None)
        embed_ahead(method, data, job.caution)
        if rank() == 0:
            (model, _), held_out = calibrated(method, data, job.caution), dataset.part("test")
            answers = Answers.of(model, held_out, whole.store.embed(model.card.features, held_out, model.parts))
            write_json(file_of(number), [asdict(prediction) for prediction in answers.predictions])


def score_folds(job: Job, folder: Path) -> Scores:
    """Write the out-of-fold predictions, and return `cv` for `metrics.json`."""
    task, crop, each = job.data.task, job.data.crop, {}
    # A search fits its settings to the validation photos, so every fold would do too well on them.
    fair = job.data.manifest.part("train") if searched(folder) else job.data.manifest.photos
    by_path = {photo.path: photo for photo in fair}
    for number, name in enumerate(plan_folds(job)):
        if held_out := [one for one in read_predictions(_file(folder, number)) if one.path in by_path]:
            each[name] = Answers(task, [by_path[prediction.path] for prediction in held_out], held_out)
    photos = [photo for answers in each.values() for photo in answers.photos]
    pooled = Answers(task, photos, [prediction for answers in each.values() for prediction in answers.predictions])
    pooled.write(folder / "cv_predictions.csv")
    rows = [{"name": name, **answers.scores(crop)} for name, answers in each.items()]
    found = pooled.scores(crop) | {
        "folds": [{key: row[key] for key in ("name", "n", "accuracy", "macro_f1")} for row in rows]
    }
    for measure in ("accuracy", "macro_f1"):
        found |= {f"{measure}_{name}": value for name, value in mean_and_spread([row[measure] for row in rows]).items()}
    return found


def _done(file: Path, fold: Dataset) -> bool:
    """A run of format 1 dealt its folds otherwise."""
    held_out = read_predictions(file) if file.is_file() else []
    return [prediction.path for prediction in held_out] == [photo.path for photo in fold.part("test")]


def read_predictions(file: Path) -> list[Prediction]:
    return [Prediction(**row) for row in read_json(file)]


def _file(folder: Path, number: int) -> Path:
    return folder / "checkpoints" / f"fold-{number + 1}.json"
