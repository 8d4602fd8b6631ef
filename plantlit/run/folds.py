"""Cross-validation: each fold is a whole fit, scored on the photos that it held out."""

from dataclasses import asdict
from pathlib import Path

from plantlit import ranks
from plantlit.data.manifest import Manifest
from plantlit.data.splits import folds
from plantlit.evaluation.metrics import Scores, mean_and_spread
from plantlit.evaluation.scoring import Answers
from plantlit.files import read_json, write_json
from plantlit.inference.predictor import Prediction
from plantlit.run.job import Job
from plantlit.run.train import train
from plantlit.training.finish import finish


def plan_folds(job: Job) -> dict[str, Manifest]:
    data = job.data
    if job.folds is None:
        return {}
    return folds(data.manifest, job.folds, data.val_share, job.seed if data.seed is None else data.seed)


def cross_validate(job: Job, plan: dict[str, Manifest], folder: Path) -> None:
    for number, manifest in enumerate(ranks.progress(plan.values(), "Cross-validating", unit="fold")):
        file = _file(folder, number)
        if ranks.decided_by_first(file.is_file):
            continue
        data, method = job.data.resplit(manifest), job.method.rebuilt()
        train(job, method, data, None)
        data.embed_ahead(method.network)
        ((held_out, _),) = data.embedded_by(method.network, "test")
        if ranks.rank() == 0:
            answers = Answers.of(finish(method, data, job.max_error), manifest.part("test"), held_out.numpy())
            write_json(file, [asdict(prediction) for prediction in answers.predictions])


def score_folds(job: Job, plan: dict[str, Manifest], folder: Path) -> Scores:
    """Write the out-of-fold predictions, and return `cv` for `metrics.json`."""
    classes, crop = job.data.classes, job.data.crop
    each = {
        name: Answers(classes, manifest.part("test"), [Prediction(**row) for row in read_json(_file(folder, number))])
        for number, (name, manifest) in enumerate(plan.items())
    }
    photos = [photo for answers in each.values() for photo in answers.photos]
    pooled = Answers(classes, photos, [prediction for answers in each.values() for prediction in answers.predictions])
    pooled.write(folder / "cv_predictions.csv")
    rows = [{"name": name, **answers.scores(crop)} for name, answers in each.items()]
    found = pooled.scores(crop) | {
        "folds": [{key: row[key] for key in ("name", "n", "accuracy", "macro_f1")} for row in rows]
    }
    for measure in ("accuracy", "macro_f1"):
        found |= {f"{measure}_{name}": value for name, value in mean_and_spread([row[measure] for row in rows]).items()}
    return found


def _file(folder: Path, number: int) -> Path:
    return folder / "checkpoints" / f"fold-{number + 1}.json"
