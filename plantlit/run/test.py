"""Scoring a saved model on other photos."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from plantlit.data.dataset import Dataset
from plantlit.data.leaks.apart import count_copies_once
from plantlit.data.leaks.copies import remembered_matches
from plantlit.data.leaks.groups import form_groups
from plantlit.data.leaks.learnt import OWN_BACKBONE, Learnt, with_families
from plantlit.data.leaks.thumbnails import distinct_files
from plantlit.data.photos.pixels import with_digests
from plantlit.data.prepare import Survey, survey
from plantlit.data.sources.layouts import read_layout
from plantlit.distributed import TOGETHER
from plantlit.errors import PlantlitError, so_many, some
from plantlit.evaluation.scoring import score_model, scored
from plantlit.features.record import Features
from plantlit.features.rows import Embeddings
from plantlit.features.store import EmbeddingStore
from plantlit.inference.model import Card, Model
from plantlit.inference.saved import load_model, model_folder
from plantlit.inference.seen import load_seen
from plantlit.run.devices import launched, leave
from plantlit.run.folder import check_unused, locked, new_folder
from plantlit.run.record import recorded_photos, write_skipped
from plantlit.run.results import publish
from plantlit.run.terms import Terms
from plantlit.tasks.asking import graded
from plantlit.training.datamodule import DataModule


def test(run: Path, data: DataModule, trainer: Mapping[str, Any], out: Path | None) -> Path | None:
    """Scores the photos' test split or, if none is marked, all of them. None on all ranks but the first."""
    trial = Trial.of(run, data)
    with launched(trainer) as device:
        TOGETHER.once(lambda: check_unused(out) if out else None)
        model, store = trial.model, EmbeddingStore(trial.listing.root, trial.model.engine(device))
        dataset = trial.unseen(store)
        embeddings = store.embed(model.card.features, dataset.photos, model.parts, workers=TOGETHER)
        if not leave():
            return None
        folder = out or new_folder("test")
        with locked(folder):
            check_unused(folder)
            test = scored(model, dataset.photos, embeddings)
            write_skipped(folder, dataset)
            publish(folder, model, score_model(model, {"test": test}), {"test": test.answers}, dataset)
        return folder


@dataclass(frozen=True)
class Trial:
    """A model, and labelled photos in its classes."""

    model: Model
    learnt: Learnt
    home: Path
    listing: Dataset
    backbone: str | None
    """What looks for repeat shots."""

    @classmethod
    def of(cls, run: Path, data: DataModule) -> "Trial":
        model, learnt, home = load_model(run), load_seen(run), model_folder(run).resolve().parent
        tables, own_table = data.reading.tables, home / "split.csv"
        unnamed = data.source is None and data.crop == DataModule.crop and type(data).locate is DataModule.locate
        if unnamed and (recorded := recorded_photos(home)):
            data = data.rebuilt(root=recorded.root, labels=list(tables) or own_table)
        own = [table.resolve() for table in data.reading.tables] == [own_table]
        listing = _in_the_models_classes(data, replace(model.card, label_map={}) if own else model.card)
        # The fit itself has compared its own test photos with the rest.
        return cls(model, learnt, home, listing, None if own and learnt.labels[0] >= 0 else data.likeness_backbone)

    def unseen(self, store: EmbeddingStore) -> Dataset:
        """The photos that are related to none that the model learnt from."""
        model, learnt = self.model, self.learnt
        if recorded := recorded_photos(self.home):
            if learnt.labels[0] < 0:
                learnt = _completed(learnt, recorded, model.card, store, self.backbone)
            learnt = replace(learnt, photos=recorded.photos)
        found = survey(with_digests(self.listing, TOGETHER), None, TOGETHER)
        embeddings = _lookalikes(found, learnt, model, store) if self.backbone else None
        dataset = _unrelated(found, learnt, model, embeddings)
        if not dataset.photos:
            raise PlantlitError(
                f"The model learnt from every usable photo in {dataset.root}, or from its copy, repeat shot or group "
                f"({': '.join(dataset.skipped[-1])}); test it on other photos."
            )
        if embeddings is None:
            return dataset
        # Look-alikes join only now: no chain of them takes a photo from the score, but the intervals count them as one.
        thumbnails = found.thumbnails
        return TOGETHER.once(lambda: form_groups(dataset, thumbnails, remembered_matches(thumbnails), embeddings))


def _in_the_models_classes(data: DataModule, card: Card) -> Dataset:
    terms, classes = Terms(card, data.reading, data.crop, data.label_map), card.task.classes
    listing = terms.classed(read_layout(data.root, terms.reading), data.named)
    if tested := listing.part("test"):
        listing = listing.without(lambda photo: None if photo.split == "test" else "not in the test split")
        listing = listing.noting(
            f"Only the {len({p.file for p in tested})} photos marked as the test split are scored."
        )
    if foreign := [name for name in listing.classes if name not in classes]:
        if len(foreign) == len(listing.classes):
            raise PlantlitError(
                f"None of the classes in {data.root} ({some(foreign)}) is one of the model's ({some(classes)}); rename "
                "them with --data.label_map."
            )
        listing = listing.without_classes(dict.fromkeys(foreign, "the model doesn't have this class"))
        listing = listing.noting(f"The model can never answer {some(foreign, 20)}; that isn't in the score.")
    if not listing.photos:
        raise PlantlitError(f"No photo in {data.root} has a class that is kept; check --data.label_map.")
    return graded(listing.of(replace(photo, split="test") for photo in listing.photos), terms.reading)


def _completed(learnt: Learnt, recorded: Dataset, card: Card, store: EmbeddingStore, backbone: str | None) -> Learnt:
    """A model of format 1 kept only thumbnails. Its run folder has labels and groups, and may lead to the photos."""
    if learnt.thumbnails is None:
        return learnt
    photos, embeddings = [photo for photo in recorded.photos if photo.split != "test"], None
    with suppress(PlantlitError):
        there = EmbeddingStore(recorded.root, store.engine)
        embeddings = there.embed_lookalikes(Features.default(backbone), distinct_files(photos)) if backbone else None
    return Learnt.of(learnt.thumbnails, photos, card.task.classes, backbone, embeddings)


def _lookalikes(found: Survey, learnt: Learnt, model: Model, store: EmbeddingStore) -> Embeddings | None:
    files = distinct_files(found.readable.photos)
    if learnt.backbone == OWN_BACKBONE:
        return store.embed_lookalikes(model.card.features, files, model.card.features.parts_of(model.network), TOGETHER)
    try:
        features = learnt.backbone and Features.default(learnt.backbone)
        return store.embed_lookalikes(features, files, workers=TOGETHER) if features else None
    except PlantlitError as error:
        raise PlantlitError(
            f"{error} They are needed to recognise repeat shots; --data.likeness_backbone null does without."
        ) from error


def _unrelated(found: Survey, learnt: Learnt, model: Model, embeddings: Embeddings | None) -> Dataset:
    """Without the photos that are related to learnt ones, or are copies or frames of such photos."""
    photos, classes = found.readable.photos, model.card.task.classes
    reasons = TOGETHER.once(lambda: learnt.relatives(photos, found.thumbnails, classes, embeddings))
    reasons = with_families(reasons, found.grouped.photos)
    dataset = count_copies_once(found.grouped.without(lambda photo: reasons.get(photo.digest)))
    if count := len({photo.file for photo in found.grouped.photos if photo.digest in reasons}):
        dataset = dataset.noting(
            f"{so_many(count, 'photo is', 'photos are')} left out of the score: the model learnt from the same photo, "
            "or from a copy, a repeat shot or its group."
        )
    if learnt.backbone is None:
        return dataset.noting(
            "The model has no embeddings of its training photos, so other views of their leaves can't be recognised."
        )
    return dataset
