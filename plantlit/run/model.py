"""From a fitted method to a model, and to its folder."""

from dataclasses import replace
from pathlib import Path

import safetensors.numpy

from plantlit import registry
from plantlit.data.leaks.learnt import OWN_BACKBONE, Learnt
from plantlit.data.leaks.thumbnails import distinct_files, thumbnails_of
from plantlit.distributed import TOGETHER, rank
from plantlit.evaluation.calibration import decide
from plantlit.evaluation.scoring import Answers
from plantlit.features.engine import has_bf16
from plantlit.inference.familiarity import Familiarity
from plantlit.inference.model import Card, Model
from plantlit.inference.saved import save_model
from plantlit.inference.seen import SEEN, save_thumbnails
from plantlit.pages.card import CARD, model_card
from plantlit.training.datamodule import DataModule
from plantlit.training.method import Method

DEFAULT_MAX_ERROR = 0.01


def calibrated(method: Method, data: DataModule, max_error: float) -> Model:
    """Choose the head and calibrate it. No test photo's label is looked at."""
    feed, plugin = data.feed, registry.plugin_of("methods", type(method))
    references, (val,) = feed.references(method.network), feed.embedded_by(method.network, "val")
    card = Card(
        plugin.name if plugin else type(method).__name__,
        plugin.package if plugin else "",
        feed.task,
        feed.input.features,
        data.crop,
        data.label_map,
        allow_bf16=feed.store.engine.bf16 or not has_bf16(feed.store.engine.device),
    )
    model = Model(card, method.network.cpu(), method.boosted, Familiarity.of(references))
    groups = len({photo.group for photo in feed.dataset.part("val")})
    decision = decide(model, *val, groups, max_error, method.head)
    return Model(replace(card, decision=decision), model.network, model.boosted, model.familiarity)


def save(method: Method, data: DataModule, folder: str | Path, max_error: float = DEFAULT_MAX_ERROR) -> None:
    """Save a fitted method as a model folder, which `plantlit.load` and every command can open."""
    data.feed.embed_ahead(method.network, TOGETHER)
    if rank() == 0:
        write_model(method, data, Path(folder), max_error)


def write_model(method: Method, data: DataModule, folder: Path, max_error: float, run: Path | None = None) -> None:
    """With a `run` folder, the thumbnails of the photos are kept there."""
    feed, model, lookalikes = data.feed, calibrated(method, data, max_error), data.lookalike_features
    photos = [photo for photo in feed.dataset.photos if photo.split != "test"]
    thumbnails = thumbnails_of(photos, feed.dataset.root)
    embeddings = feed.store.embed(lookalikes, distinct_files(photos)) if lookalikes else None
    backbone = (
        OWN_BACKBONE if lookalikes == feed.input.features else data.likeness_backbone
    )  # `test` needs no download.
    learnt = Learnt.of(thumbnails, photos, feed.task.classes, backbone, embeddings)
    ((val, _),) = feed.embedded_by(model.network, "val")
    scores = Answers.of(model, feed.dataset.part("val"), val.numpy()).scores(data.crop)
    card = model_card(model, "val", scores, data.split_rule.kind == "random")
    if run:
        save_thumbnails(run, thumbnails)
    save_model(model, folder, {SEEN: safetensors.numpy.save(learnt.arrays()), CARD: card.encode(errors="replace")})
