"""Scoring a saved model on other photos."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from plantlit import ranks
from plantlit.data.classes import class_key, name_classes
from plantlit.data.copies import find_matches
from plantlit.data.crop import Crop
from plantlit.data.groups import count_copies_once
from plantlit.data.manifest import Manifest
from plantlit.data.pixels import with_digests
from plantlit.data.prepare import survey
from plantlit.data.sketches import Sketches, digests_of
from plantlit.embeddings.store import EmbeddingStore
from plantlit.errors import PlantlitError, some
from plantlit.evaluation.scoring import Answers, score_model
from plantlit.inference.model import Card
from plantlit.inference.saved import load_model, load_seen
from plantlit.machine import has_bf16
from plantlit.run.devices import launched, leave
from plantlit.run.folder import check_unused, locked, new_folder, write_skipped
from plantlit.run.results import publish
from plantlit.training.datamodule import DataModule

_SEEN = "the model was trained or validated on this photo, or on a copy"


def test(run: Path, data: DataModule, trainer: Mapping[str, Any], out: Path | None) -> Path | None:
    """Scores the photos' test split or, if none is marked, all of them. None on all ranks but the first."""
    model, seen = load_model(run), load_seen(run)
    listing = _in_the_models_classes(data.listing, model.card, data.root)
    with launched(trainer) as device:
        ranks.decided_by_first(lambda: check_unused(out) if out else None)
        found = survey(with_digests(listing, data.root), data.root, None)
        known = ranks.decided_by_first(lambda: _known(seen, found.sketches))
        manifest = count_copies_once(found.grouped.without(lambda photo: _SEEN if photo.digest in known else None))
        if not manifest.photos:
            raise PlantlitError(f"The model learnt from every usable photo in {data.root}; test it on other photos.")
        if left_out := sum(reason == _SEEN for _, reason in manifest.skipped):
            manifest = manifest.noting(f"{left_out} photos that the model learnt from are left out of the score.")
        store = EmbeddingStore(data.root, device, model.card.allow_bf16 and has_bf16(device))
        embeddings = store.embed(model.network.embedders(), manifest.photos, model.card.geometry)
        if not leave():
            return None
        folder = out or new_folder("test")
        with locked(folder):
            check_unused(folder)
            answers = Answers.of(model, manifest.photos, embeddings)
            write_skipped(folder, manifest)
            publish(
                folder,
                model,
                score_model(model, {"test": (answers, embeddings)}),
                {"test": answers},
                manifest,
                data.root,
            )
        return folder


def _in_the_models_classes(listing: Manifest, card: Card, root: Path) -> Manifest:
    if tested := listing.part("test"):
        listing = listing.of(tested).noting(f"Only the {len(tested)} photos marked as the test split are scored.")
    classes = {name: card.crop.classes.get(name, ()) for name in card.classes}
    renamed = {old: new for old, new in card.label_map.items() if class_key(old) not in map(class_key, classes)}
    listing = name_classes(listing, Crop({**card.crop.classes, **classes}), renamed)
    if foreign := [name for name in listing.classes if name not in classes]:
        if len(foreign) == len(listing.classes):
            raise PlantlitError(
                f"None of the classes in {root} ({some(foreign)}) is one of the model's ({some(classes)}); rename them "
                "with --data.label_map."
            )
        listing = listing.without(lambda photo: "the model doesn't have this class" if photo.label in foreign else None)
        listing = listing.noting(f"The model can never answer {some(foreign, 20)}; those photos aren't in the score.")
    return listing.of(replace(photo, split="test") for photo in listing.photos)


def _known(seen: Sketches, new: Sketches) -> set[str]:
    """The digests of the new photos that are, or copy, a seen one."""
    digests = digests_of(new)
    matches = find_matches(np.concatenate([seen, new]), among_first=len(seen))
    return set(digests_of(seen)) | {digests[match.second - len(seen)] for match in matches if match.confirmed}
