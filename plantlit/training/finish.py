"""From a fitted method to a finished model."""

from dataclasses import replace
from pathlib import Path

from plantlit import registry
from plantlit.data.geometry import Geometry
from plantlit.data.learnt import OWN_BACKBONE, Learnt
from plantlit.data.sketches import distinct_files
from plantlit.embeddings.backbone import Frozen
from plantlit.evaluation.calibration import decide
from plantlit.inference.familiarity import Familiarity
from plantlit.inference.model import Card, Model
from plantlit.inference.saved import save_model
from plantlit.machine import has_bf16
from plantlit.ranks import rank
from plantlit.training.datamodule import DataModule
from plantlit.training.method import Method

DEFAULT_MAX_ERROR = 0.01


def finish(method: Method, data: DataModule, max_error: float) -> Model:
    """Choose the head and calibrate it. No test photo's label is looked at."""
    references, (val,) = data.references(method.network), data.embedded_by(method.network, "val")
    plugin = registry.plugin_of("methods", type(method))
    card = Card(
        plugin.name if plugin else type(method).__name__,
        plugin.package if plugin else "",
        data.classes,
        data.input.geometry,
        data.crop,
        data.label_map,
        allow_bf16=data.store.bf16 or not has_bf16(data.store.device),
    )
    model = Model(card, method.network.cpu(), method.trees, Familiarity.of(references))
    groups = len({photo.group for photo in data.manifest.part("val")})
    model.card = replace(card, decision=decide(model, *val, groups, max_error, method.head))
    return model


def save(method: Method, data: DataModule, folder: str | Path, max_error: float = DEFAULT_MAX_ERROR) -> None:
    """Save a fitted method as a model folder, which `plantlit.load` and every command can open."""
    model = finish(method, data, max_error)
    learnt_from, backbone = [photo for photo in data.manifest.photos if photo.split != "test"], data.likeness_backbone
    embeddings = data.likeness(distinct_files(learnt_from)) if data.likeness else None
    if backbone and (data.input.frozen, data.input.geometry) == ((Frozen(backbone),), Geometry()):
        backbone = OWN_BACKBONE  # Testing then needs no download.
    if rank() == 0:
        save_model(model, Learnt.of(learnt_from, data.root, data.classes, backbone, embeddings), Path(folder))
