"""The `model/` folder. It holds no pickle, and names nothing to import."""

import importlib
import importlib.util
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors.numpy
import safetensors.torch
import torch
from safetensors import SafetensorError

from plantlit import registry
from plantlit.data.crop import Crop
from plantlit.data.geometry import Geometry
from plantlit.embeddings.network import LinearNetwork, Network
from plantlit.embeddings.weights import Uninitialised
from plantlit.errors import PlantlitError
from plantlit.files import atomic, read_json, write_json
from plantlit.inference.familiarity import Familiarity
from plantlit.inference.model import Card, Decision, Model

if TYPE_CHECKING:
    from plantlit.data.learnt import Learnt

FORMAT = 1
_TREE_FILES = {"alone": "xgboost.json", "residual": "xgboost_residual.json"}


def save_model(model: Model, seen: "Learnt", folder: Path) -> None:
    """By `seen`, `test` leaves out the photos that the model learnt from, and their relatives."""
    if folder.exists() and any(folder.iterdir()):
        raise PlantlitError(f"{folder} isn't empty; choose another folder for the model.")
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    tensors["familiarity.references"] = tensors["familiarity.references"].half()
    described = {
        "format": FORMAT,
        "plantlit": version("plantlit"),
        **asdict(model.card),
        "network": {"class": type(model.network).__name__, "arguments": model.network.arguments},
        "trees": sorted(model.tree_sources),
        "pretrained": [asdict(backbone.credit) for backbone in model.network.backbones()],
    }
    with atomic(folder) as scratch:
        write_json(scratch / "model.json", described)
        # Written by us, not by safetensors, so that a full disk is an OSError and the files get the usual mode.
        (scratch / "weights.safetensors").write_bytes(
            safetensors.torch.save({k: t.clone() for k, t in tensors.items()})
        )
        (scratch / "seen.safetensors").write_bytes(safetensors.numpy.save(dict(seen.arrays())))
        for name, source in model.tree_sources.items():
            (scratch / _TREE_FILES[name]).write_text(source, encoding="utf-8")


def model_folder(run: str | Path) -> Path:
    for folder in (Path(run, "model"), Path(run)):
        if (folder / "model.json").is_file():
            return folder
    if Path(run, "config.yaml").is_file():
        raise PlantlitError(f"The run {run} has no model yet; finish it with `plantlit fit --resume {run}`.")
    raise PlantlitError(f"There is no model in {run}; give a run folder that `plantlit fit` wrote, or its model/.")


def load_model(run: str | Path, network_class: type[Network] | None = None) -> Model:
    folder = model_folder(run)
    try:
        saved = read_json(folder / "model.json")
        if saved["format"] != FORMAT:
            raise PlantlitError(f"The model in {folder} has format {saved['format']}; upgrade plantlit to open it.")
        network_class = network_class or _network_class(saved, folder)
        with Uninitialised(), torch.random.fork_rng(devices=[]):
            network = network_class(**saved["network"]["arguments"])
        tensors = safetensors.torch.load_file(folder / "weights.safetensors")
        familiarity = Familiarity(*(tensors.pop(f"familiarity.{name}") for name in ("centre", "spread", "references")))
        network.load_state_dict({name.removeprefix("network."): tensor for name, tensor in tensors.items()})
        trees = {name: (folder / _TREE_FILES[name]).read_text(encoding="utf-8") for name in saved["trees"]}
        model = Model(_card(saved), network, trees, familiarity)
        if model.card.decision.head != "network":
            model.trees_of(model.card.decision.head)
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
        raise _damaged(folder, error) from error
    return model


def load_seen(run: str | Path) -> "Learnt":
    from plantlit.data.learnt import Learnt  # It brings OpenCV, which predicting doesn't need.

    folder = model_folder(run)
    try:
        return Learnt.from_arrays(safetensors.numpy.load_file(folder / "seen.safetensors"))
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise _damaged(folder, error) from error


def _damaged(folder: Path, error: Exception) -> PlantlitError:
    cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    return PlantlitError(f"The model in {folder} is damaged or incomplete ({cause}); copy the whole folder again.")


def _card(saved: dict[str, Any]) -> Card:
    decision = dict(saved["decision"])
    if decision.pop("max_error_supported", False):  # All that plantlit 0.1 recorded of it.
        decision["ok_error"] = decision["max_error"]
    return Card(
        saved["method"],
        saved["package"],
        saved["classes"],
        Geometry(**saved["geometry"]),
        Crop.from_json(saved["crop"]),
        saved["label_map"],
        saved["allow_bf16"],
        Decision(**decision),
    )


def _network_class(saved: dict[str, Any], folder: Path) -> type[Network]:
    """Looked for in a `network` module beside the method's, which spares importing Lightning, and then in its own."""
    method, name = saved["method"], saved["network"]["class"]
    if name == LinearNetwork.__name__:
        return LinearNetwork
    if method not in {plugin.name for plugin in registry.plugins("methods")}:
        remedy = f"install the package {saved['package']}" if saved["package"] else "register it as a plugin"
        raise PlantlitError(f"The model in {folder} needs the method {method!r}, which isn't installed; {remedy}.")
    plugin = registry.find("methods", method)
    package, _, last = plugin.entry.module.rpartition(".")
    beside = last == "module" and importlib.util.find_spec(f"{package}.network")
    found = getattr(importlib.import_module(beside.name), name, None) if beside else None
    found = found or getattr(importlib.import_module(plugin.load().__module__), name, None)
    if not (isinstance(found, type) and issubclass(found, Network)):
        raise PlantlitError(f"The model in {folder} names {name!r}, which is no network of the method {method!r}.")
    return found
