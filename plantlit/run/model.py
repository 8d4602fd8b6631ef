"""From a fitted method to a model, and to its folder."""

import copy
from dataclasses import replace
from pathlib import Path

import safetensors.numpy
import torch

from plantlit import registry
from plantlit.data.leaks.learnt import OWN_BACKBONE, Learnt
from plantlit.data.leaks.thumbnails import distinct_files, thumbnails_of
from plantlit.distributed import TOGETHER, rank
from plantlit.evaluation.calibration import Caution, Evidence, choose_head, decide
from plantlit.evaluation.scoring import Scored, scored
from plantlit.features.backbone import Backbone, Frozen
from plantlit.features.engine import has_bf16
from plantlit.features.rows import blocks
from plantlit.heads.kernel import KernelNetwork, looks, solve_kernel
from plantlit.inference.model import Card, Model
from plantlit.inference.saved import save_model
from plantlit.inference.seen import SEEN, save_thumbnails
from plantlit.machine import return_freed_memory
from plantlit.pages.card import CARD, model_card
from plantlit.training.datamodule import DataModule
from plantlit.training.method import Method


def _watcher(method: Method, data: DataModule, caution: Caution) -> Backbone | None:
    """A trained network forgets what doesn't part its classes, so a pretrained one looks out for strangers."""
    if isinstance(method.network, KernelNetwork) or not (caution.watcher and data.likeness_backbone):
        return None
    return data.feed.store.pretrained(Frozen(data.likeness_backbone, "blocks"), data.input.geometry.size)


def embed_ahead(method: Method, data: DataModule, caution: Caution) -> None:
    """With all ranks, embed what a model keeps and what it is scored on, so that the first can go on alone."""
    feed, watcher = data.feed, _watcher(method, data, caution)
    parts = [*feed.parts_of(method.network), *filter(None, [watcher])]
    photos = feed.references + feed.dataset.part("val") + feed.dataset.part("test")
    feed.store.embed(feed.input.features, photos, parts, workers=TOGETHER)


@torch.no_grad()
def calibrated(method: Method, data: DataModule, caution: Caution) -> tuple[Model, Scored]:
    """The model, and how it did on validation before it learnt from those photos. No test photo is looked at."""
    model, val, task = _trained(method, data, caution), data.manifest.part("val"), data.task
    rows, targets = data.feed.store.embed(model.card.features, val, model.parts), task.encode(val)
    (scores, distances), sources = looks(model.look, rows), 1 + max(photo.source for photo in data.manifest.photos)
    logits = {
        name: torch.cat(
            [model.logits(block, name, own) for block, own in zip(blocks(rows), blocks(scores), strict=True)]
        )
        for name in model.heads
    }
    right = {name: task.credit(own, targets) == 1 for name, own in logits.items()}
    head = method.head if method.head and method.head in logits else choose_head(right, [p.group for p in val])
    settled, decision = decide(task, head, Evidence(val, logits[head], scores, distances, sources), caution)
    card = replace(model.card, task=settled, decision=decision)
    model = Model(card, model.network, model.boosted, model.familiarity, model.watcher)
    validation, fit = scored(model, val, rows), method.kernel_fit
    if fit is None or head != "network":  # Trees have only validation to calibrate them.
        return model, validation
    network = copy.deepcopy(model.network, {id(method.network.backbone): method.network.backbone})
    network.head = fit.final
    evidence = Evidence(fit.photos, fit.final.logits(fit.scores), fit.scores, fit.distances, sources)
    settled, decision = decide(task, head, evidence, caution)
    card = replace(model.card, task=settled, decision=replace(decision, learnt_validation=True))
    return Model(card, network, model.boosted), validation


def _trained(method: Method, data: DataModule, caution: Caution) -> Model:
    feed, plugin, network = data.feed, registry.plugin_of("methods", type(method)), method.network
    engine, watcher, familiarity = feed.store.engine, _watcher(method, data, caution), None
    card = Card(
        plugin.name if plugin else type(method).__name__,
        plugin.package if plugin else "",
        feed.task,
        feed.input.features,
        data.crop,
        data.label_map,
        allow_bf16=engine.bf16 or not has_bf16(engine.device),
        int8=engine.int8,
    )
    if not isinstance(network, KernelNetwork):
        rows = feed.store.embed(card.features, feed.references, [watcher] if watcher else feed.parts_of(network))
        familiarity = solve_kernel(rows, feed.task.encode(feed.references), feed.task)
    return Model(card, network.cpu(), method.boosted, familiarity, watcher)


def save(
    method: Method,
    data: DataModule,
    folder: str | Path,
    max_error: float = Caution.max_error,
    doubt: float = Caution.doubt,
    watcher: bool = Caution.watcher,
) -> None:
    """Save a fitted method as a model folder, which `plantlit.load` and every command can open."""
    caution = Caution(max_error, doubt, watcher)
    embed_ahead(method, data, caution)
    if rank() == 0:
        write_model(*calibrated(method, data, caution), data, Path(folder))


def write_model(model: Model, validation: Scored, data: DataModule, folder: Path, run: Path | None = None) -> None:
    """With a `run` folder, the thumbnails of the photos are kept there."""
    feed, lookalikes = data.feed, data.lookalike_features
    photos = [photo for photo in feed.dataset.photos if photo.split != "test"]
    thumbnails = thumbnails_of(photos, feed.dataset.root)
    return_freed_memory()
    embeddings = feed.store.embed_lookalikes(lookalikes, distinct_files(photos)) if lookalikes else None
    # With its own, `test` needs no download.
    backbone = OWN_BACKBONE if lookalikes == feed.input.features else data.likeness_backbone
    learnt = Learnt.of(thumbnails, photos, feed.task.classes, backbone, embeddings)
    del embeddings  # Gigabytes, in a large set.
    card = model_card(model, "val", validation.answers.scores(data.crop), data.split_rule.kind == "random")
    if run:
        save_thumbnails(run, thumbnails)
    save_model(model, folder, {SEEN: safetensors.numpy.save(learnt.arrays()), CARD: card.encode(errors="replace")})
