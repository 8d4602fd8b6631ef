"""Scoring several runs on the same photos."""

from collections.abc import Sequence
from pathlib import Path

from plantlit.errors import PlantlitError
from plantlit.evaluation.compare import Run
from plantlit.evaluation.scoring import Answers
from plantlit.features.store import EmbeddingStore
from plantlit.run.test import Trial
from plantlit.training.datamodule import DataModule


def on_the_same_photos(folders: Sequence[Path], data: DataModule) -> tuple[list[Run], str]:
    """In the order given, on the photos that each has the class of and none has learnt from; and a word on those."""
    _ = data.root  # Or each would go back to its own photos.
    trials = [Trial.of(folder, data) for folder in folders]
    stores = [EmbeddingStore(data.root, trial.model.engine()) for trial in trials]
    unseen = [trial.unseen(store) for trial, store in zip(trials, stores, strict=True)]
    shared = set.intersection(*({(photo.path, photo.label) for photo in dataset.photos} for dataset in unseen))
    if not shared:
        raise PlantlitError(f"No photo in {data.root} is new to all of these runs, and of a class that all have.")
    runs = []
    for folder, trial, store, dataset in zip(folders, trials, stores, unseen, strict=True):
        model, photos = trial.model, [photo for photo in dataset.photos if (photo.path, photo.label) in shared]
        answers = Answers.of(model, photos, store.embed(model.card.features, photos, model.parts))
        facts = {"recipe": {"method": model.card.method}, "synthetic": model.card.crop.synthetic}
        right = {(photo.path, photo.label): bool(hit) for photo, hit in zip(photos, answers.right, strict=True)}
        groups = {photo.path: photo.group for photo in photos}
        runs.append(Run(folder, facts | {"test": answers.scores(model.card.crop)}, right, groups))
    listed = len({photo.path for trial in trials for photo in trial.listing.photos})
    rest = " The rest are copies, or one of the runs has learnt from them or their relatives, or lacks their class."
    return runs, (
        f"All are scored on the same {len(shared)} of {listed} photos.{rest * (len(shared) < listed)} If you choose by "
        "this table, the winner's score is a little too high."
    )
