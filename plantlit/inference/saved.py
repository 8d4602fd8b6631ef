"""The `model/` folder. It holds no pickle, and names nothing to import."""

import sys
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError

from plantlit import registry
from plantlit.data.crop import Crop
from plantlit.errors import PlantlitError
from plantlit.features.backbone import Backbone
from plantlit.features.network import Network
from plantlit.features.record import Features
from plantlit.features.weights import Uninitialised
from plantlit.files import Place, atomic, read_json, write_json
from plantlit.heads.kernel import Kernel, KernelNetwork
from plantlit.heads.trees import Boosted
from plantlit.inference.migrations import FORMAT, migrated, migrated_tensors
from plantlit.inference.model import Card, Decision, Model
from plantlit.tasks.kinds import KINDS, restored

_TREE_FILES = {"alone": "xgboost.json", "residual": "xgboost_residual.json"}


def save_model(model: Model, folder: Path, beside: Mapping[str, bytes]) -> None:
    """`beside` are further files, by name, that must appear with the model or not at all."""
    if folder.exists() and any(folder.iterdir()):
        raise PlantlitError(f"{folder} isn't empty; choose another folder for the model.")
    tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in model.state_dict().items()}
    references = "familiarity.references" if model.familiarity else "network.head.references"
    tensors[references] = tensors[references].half()
    network, task = type(model.network), model.card.task.saved()
    plugin = registry.plugin_of("networks", network)
    trees = {name: source for name, source in asdict(model.boosted).items() if source} if model.boosted else {}
    described = {
        "format": FORMAT,
        "plantlit": version("plantlit"),
        **asdict(model.card),
        "classes": task.pop("classes"),
        "task": task,
        "network": {
            "class": plugin.name if plugin else network.__name__,
            "package": plugin and plugin.package,
            "arguments": model.network.arguments,
        },
        "trees": sorted(trees),
        "watcher": model.watcher and asdict(model.watcher.frozen),
        "pretrained": list(map(asdict, model.credits)),
    }
    # Written by us, not by safetensors, so that a full disk is an OSError and the files get the usual mode.
    files = {_TREE_FILES[name]: source.encode() for name, source in trees.items()}
    files |= {"weights.safetensors": safetensors.torch.save(tensors), **beside}
    with atomic(folder) as scratch:
        write_json(scratch / "model.json", described)
        for name, content in files.items():
            (scratch / name).write_bytes(content)


def model_folder(run: Place) -> Path:
    for folder in (Path(run, "model"), Path(run)):
        if (folder / "model.json").is_file():
            return folder
    if Path(run, "config.yaml").is_file():
        raise PlantlitError(f"The run {run} has no model yet; finish it with `plantlit fit --resume {run}`.")
    raise PlantlitError(f"There is no model in {run}; give a run folder that `plantlit fit` wrote, or its model/.")


def load_model(run: Place, network_class: type[Network] | None = None) -> Model:
    folder = model_folder(run)
    try:
        saved = read_json(folder / "model.json")
        if (written := saved["format"]) > FORMAT or (saved := migrated(saved))["task"]["kind"] not in KINDS:
            raise PlantlitError(f"The model in {folder} is from a later release; upgrade plantlit to open it.")
        network_class = network_class or _network_class(saved, folder)
        card, watched = _card(saved), saved["watcher"]
        with Uninitialised(), torch.random.fork_rng(devices=[]):
            network = network_class(**saved["network"]["arguments"])
            watcher = watched and Backbone(watched["name"], card.features.geometry.size, watched["pooling"])
        tensors = safetensors.torch.load_file(folder / "weights.safetensors")
        tensors = migrated_tensors(tensors, written, len(card.task.classes))
        trees = {name: (folder / _TREE_FILES[name]).read_text(encoding="utf-8") for name in saved["trees"]}
        familiarity = None if isinstance(network, KernelNetwork) else Kernel(card.task.width)
        model = Model(card, network, Boosted(**trees) if trees else None, familiarity, watcher)
        model.load_state_dict(tensors)
        if model.card.decision.head != "network":
            model.trees_of(model.card.decision.head)
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
        raise damaged(folder, error) from error
    return model


def damaged(folder: Path, error: Exception) -> PlantlitError:
    cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    return PlantlitError(f"The model in {folder} is damaged or incomplete ({cause}); copy the whole folder again.")


def _card(saved: dict[str, Any]) -> Card:
    return Card(
        saved["method"],
        saved["package"],
        restored(saved["task"] | {"classes": saved["classes"]}),
        Features.from_json(saved["features"]),
        Crop.from_json(saved["crop"]),
        saved["label_map"],
        saved["allow_bf16"],
        saved["int8"],
        Decision(**saved["decision"]),
    )


def _network_class(saved: dict[str, Any], folder: Path) -> type[Network]:
    """A registered network spares importing Lightning. Any other is one that its method's module names."""
    method, name, package = saved["method"], saved["network"]["class"], saved["network"]["package"]
    if registered := [p for p in registry.plugins("networks") if (p.name, p.package) == (name, package)]:
        found = registered[0].load()
    elif method in {plugin.name for plugin in registry.plugins("methods")}:
        found = vars(sys.modules[registry.find("methods", method).load().__module__]).get(name)
    else:
        remedy = f"install the package {saved['package']}" if saved["package"] else "register it as a plugin"
        raise PlantlitError(f"The model in {folder} needs the method {method!r}, which isn't installed; {remedy}.")
    if not (isinstance(found, type) and issubclass(found, Network)):
        raise PlantlitError(f"The model in {folder} names {name!r}, which is no network of the method {method!r}.")
    return found
