"""An updated model beside the one that it came from: on the earlier test photos, and on the new photos."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from plantlit.data.dataset import Dataset, Photo
from plantlit.data.leaks.apart import count_copies_once, keep_apart
from plantlit.data.splits import deal
from plantlit.evaluation.metrics import paired_test
from plantlit.evaluation.scoring import Answers
from plantlit.features.store import EmbeddingStore
from plantlit.files import write_json
from plantlit.inference.predictor import Prediction
from plantlit.run.folds import fit_folds, read_predictions
from plantlit.run.job import Job
from plantlit.run.update import Update
from plantlit.tasks.intervals import share_interval
from plantlit.tasks.task import Scores
from plantlit.training.lessons import Lessons

_FOLDS = 4
_ENOUGH = 30
"""With so many new test photos of the earlier classes, there is no need to cross-validate."""


def cross_validate_new(job: Job, folder: Path) -> None:
    """Each fold learns from the earlier photos too. A kernel head is only solved again; any other is a whole fit."""
    if not job.update:
        return
    datasets, fit, task = _folds(job.update, job.data.manifest, job.seed), job.method.kernel_fit, job.data.task
    if fit is None:
        return fit_folds(job, datasets, partial(_file, folder))
    lessons = Lessons.of(job.data.feed, [photo for photo in job.data.manifest.photos if photo.split != "test"])
    for number, dataset in enumerate(datasets):
        held = dataset.part("test")
        logits = fit.held_out(lessons, dataset.part("train") + dataset.part("val"), held)
        pairs = zip(held, task.described(task.link(logits)), strict=True)
        write_json(_file(folder, number), [asdict(Prediction(p.path, status="uncertain", **said)) for p, said in pairs])


def before_and_after(update: Update, dataset: Dataset, tested: Answers, store: EmbeddingStore, folder: Path) -> Scores:
    """`update` in `metrics.json`."""
    folded = [
        one for number in range(_FOLDS) if (file := _file(folder, number)).is_file() for one in read_predictions(file)
    ]
    after = {prediction.path: prediction for prediction in (*tested.predictions, *folded)}
    photos, model = [photo for photo in dataset.photos if photo.path in after], update.model
    store = store.on(model.engine(store.engine.device))
    answers = Answers.of(model, photos, store.embed(model.card.features, photos, model.parts))
    before, new = {one.path: one for one in answers.predictions}, _new(update, photos)
    how = "by cross-validation" if folded else "held out for testing"
    parts = {
        "The earlier test photos": [photo for photo in photos if photo.source < update.source],
        f"New photos, {how}": [photo for photo in new if not photo.chosen],
        f"New photos that a model chose, {how}: no fair test": [photo for photo in new if photo.chosen],
    }
    rows = [{"photos": name, **_side_by_side(own, before, after)} for name, own in parts.items() if own]
    return {"from": update.run.name, "new": len(_new(update, dataset.photos)), "rows": rows}


def _side_by_side(photos: Sequence[Photo], *answers: dict[str, Prediction]) -> Scores:
    found: Scores = {"n": len(photos)}
    groups = [photo.group for photo in photos]
    before, after = (np.array([said[photo.path].label == photo.label for photo in photos]) for said in answers)
    for when, right, said in zip(("before", "after"), (before, after), answers, strict=True):
        found[when] = {"accuracy": float(right.mean()), "accuracy_interval": share_interval(right, groups)}
        if photos[0].grade:
            found[when]["grade_accuracy"] = float(np.mean([said[p.path].grade == p.grade for p in photos]))
    return found | {"p_value": paired_test(after, before, groups)}


def _new(update: Update, photos: Sequence[Photo]) -> list[Photo]:
    return [photo for photo in photos if photo.source == update.source]


def _folds(update: Update, dataset: Dataset, seed: int) -> list[Dataset]:
    known, classes = dataset.of(photo for photo in dataset.photos if photo.split != "test"), set(update.earlier.classes)
    if sum(classes.issuperset(photo.labels) for photo in _new(update, dataset.part("test"))) >= _ENOUGH:
        return []
    new = _new(update, known.part("train"))
    fold_of, paths = deal(new, _FOLDS, seed), {photo.path for photo in new}
    folds = (
        known.of(replace(p, split="test") if p.path in paths and fold_of[p.group] == fold else p for p in known.photos)
        for fold in sorted(set(fold_of.values()))
    )
    return [apart for fold in folds if (apart := count_copies_once(keep_apart(fold, "test", given=False))).part("test")]


def _file(folder: Path, number: int) -> Path:
    return folder / "checkpoints" / f"new-{number + 1}.json"
