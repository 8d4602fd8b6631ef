"""One ONNX file for a whole model, checked against the model before it is kept."""

import copy
import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from onnx import GraphProto, ModelProto, TensorProto, load_from_string, numpy_helper
from onnx.compose import add_prefix_graph
from onnx.helper import make_node, set_model_props
from torch import Tensor, nn

from plantlit.data.photos.geometry import Pixels
from plantlit.errors import PlantlitError
from plantlit.features.backbone import Backbone
from plantlit.features.engine import Engine, rounded
from plantlit.features.quantised import exported, session
from plantlit.features.rows import Rows
from plantlit.files import atomic
from plantlit.heads.kernel import in_bytes
from plantlit.inference.model import STATUSES, Card, Model
from plantlit.inference.predictor import Prediction, predictions
from plantlit.machine import chunks, threaded
from plantlit.progress import progress

CHECKED = 50
"""So many photos make a check."""
_TOLERANCE = 0.02
_MOST_BYTES = 2e9


@dataclass(frozen=True)
class Agreement:
    photos: int
    same_label: int
    largest_difference: float


@dataclass(frozen=True)
class Samples:
    """The photos of a check, as the model's geometry gives them."""

    pixels: Sequence[Pixels]
    cached: Callable[[Engine], Rows] | None = None
    """Gives the model's embeddings of them, where a fit has made those already."""

    def predicted(self, model: Model, engine: Engine) -> list[Prediction]:
        if self.cached:
            rows = self.cached(engine)
        else:
            rows = np.array([row for _, row in engine.load(model.parts)(self.pixels, lambda pixels: pixels)])
        return predictions(model, [""] * len(rows), rows)


def export(model: Model, out: Path, samples: Samples, caller_isolates_leaf: bool = False) -> Agreement:
    if (leaf := model.card.features.geometry.leaf) and not caller_isolates_leaf:
        raise PlantlitError(
            f"This model's HSV step ({leaf}) can't go in an ONNX graph; pass --caller_isolates_leaf true if your "
            "program does that step, or fit with --model.leaf null."
        )
    graph = Graph(model, samples)
    agreement = graph.checked()
    with atomic(out) as scratch:
        scratch.write_bytes(graph.content)
    return agreement


def facts_of(card: Card) -> dict[str, Any]:
    """What a program needs to know to use the graph."""
    return {
        "classes": card.task.classes,
        "statuses": STATUSES,
        **dict(zip(("task", "grades"), card.task.asked, strict=True)),
        **asdict(card.features.geometry),
        "resize": "bicubic",
        "synthetic": card.crop.synthetic,
        "ok_error": card.decision.ok_error,
    }


class Graph:
    """A model's graph. Other threads start to run it on the samples at once."""

    def __init__(self, model: Model, samples: Samples, with_far: bool = False) -> None:
        if (size := sum(tensor.nbytes for tensor in model.state_dict().values())) > _MOST_BYTES:
            raise PlantlitError(f"The model has {size / 1e9:.1f} GB of weights, and one ONNX file holds 2 GB in all.")
        graph = _graph(model.cpu().eval(), samples.pixels[0], with_far)
        set_model_props(graph, {key: json.dumps(value) for key, value in facts_of(model.card).items()})
        self.content: bytes = graph.SerializeToString()
        self._model, self._samples, pool = model, samples, ThreadPoolExecutor(1)
        self._outputs = pool.submit(_outputs, self.content, samples.pixels)
        pool.shutdown(wait=False)

    def checked(self) -> Agreement:
        """Refuses a graph that disagrees with the model."""
        return _check(self._model, self._outputs.result(), self._samples)


def _exact(model: Model) -> Engine:
    """What an export computes with."""
    return Engine(torch.device("cpu"), False, model.card.int8)


class _AroundGraphs(nn.Module):
    """A model, but for the parts that run as int8 graphs: their outputs are inputs here."""

    def __init__(self, model: Model, given: Sequence[bool], with_far: bool) -> None:
        super().__init__()
        # Tracing takes time for each weight, even an unused one.
        unused = {id(part.body): nn.Identity() for part, own in zip(model.parts, given, strict=True) if own}
        self.model = copy.deepcopy(model, unused) if unused else model
        self.parts, self.given, self.with_far = nn.ModuleList(self.model.parts), given, with_far

    def forward(self, pixels: Tensor, *outputs: Tensor) -> tuple[Tensor, ...]:
        ready, pixels = iter(outputs), pixels.permute(0, 3, 1, 2)
        parts = [next(ready) if given else part(pixels) for part, given in zip(self.parts, self.given, strict=True)]
        probabilities, status, far = self.model.judge(rounded(torch.cat(parts, 1)).float())
        first, *others = self.model.card.task.outputs(probabilities).values()
        return first, status, *others, *[far] * self.with_far


def _graph(model: Model, sample: Pixels, with_far: bool) -> ModelProto:
    graphs = [_exact(model).graph_of(part) for part in model.parts]
    inner = {
        f"part{at}": (graph, part) for at, (graph, part) in enumerate(zip(graphs, model.parts, strict=True)) if graph
    }
    batch, task = {0: torch.export.Dim("batch")}, model.card.task
    first, *others = task.outputs(task.link(torch.zeros(1, task.width)))
    whole = exported(
        _AroundGraphs(model, [graph is not None for graph in graphs], with_far),
        torch.from_numpy(np.stack([sample] * 2)),
        *(torch.zeros(2, cast(Backbone, part).width) for _, part in inner.values()),
        input_names=["pixels", *inner],
        output_names=[first, "status", *others, *["far"] * with_far],
        dynamic_shapes=(batch, (batch,) * len(inner))[: 1 + bool(inner)],
    )
    del whole.graph.input[1:]
    _pack(whole.graph, model.kernel.references)
    for name, (graph, _) in inner.items():  # A photo at a time, so that none depends on its batch.
        body = add_prefix_graph(load_from_string(graph).graph, f"{name}.")
        whole.graph.node.insert(0, make_node("Scan", ["pixels"], [name], body=body, num_scan_inputs=1))
    return whole


def _pack(graph: GraphProto, references: Tensor) -> None:
    """In place: a kernel's references, which are much of the file, go in 8 bits. Those of format 1 don't fit them."""
    whole, steps = (part.numpy() for part in in_bytes(references))
    for tensor in [one for one in graph.initializer if tuple(one.dims) == references.shape]:
        if np.array_equal(numpy_helper.to_array(tensor), whole * steps):
            name = tensor.name
            graph.initializer.remove(tensor)
            graph.initializer.extend(map(numpy_helper.from_array, (whole, steps), (f"{name}.whole", f"{name}.steps")))
            graph.node.insert(0, make_node("Mul", [f"{name}.floats", f"{name}.steps"], [name]))
            graph.node.insert(0, make_node("Cast", [f"{name}.whole"], [f"{name}.floats"], to=TensorProto.FLOAT))


def _outputs(content: bytes, pixels: Sequence[Pixels]) -> dict[str, np.ndarray]:
    runner, batches = session(content), chunks(progress(pixels, "Checking", len(pixels)), 2)
    results = zip(*threaded(lambda batch: runner.run(None, {"pixels": np.stack(batch)}), batches), strict=True)
    return {output.name: np.concatenate(own) for output, own in zip(runner.get_outputs(), results, strict=True)}


def _check(model: Model, outputs: dict[str, np.ndarray], samples: Samples) -> Agreement:
    shares, statuses = np.hstack([own for name, own in outputs.items() if "probabilities" in name]), outputs["status"]
    ours, task = samples.predicted(model, _exact(model)), model.card.task
    differences = np.abs(shares - [[*p.probabilities.values(), *p.grade_probabilities.values()] for p in ours]).max(1)
    same = np.array([STATUSES[status] == found.status for status, found in zip(statuses, ours, strict=True)])
    # A tree's branch, or a threshold, can tip on the last digit; so one photo in a check may differ.
    if (wrong := int((~((differences <= _TOLERANCE) & same)).sum())) > len(ours) // CHECKED:
        raise PlantlitError(
            f"The export disagrees with the run on {wrong} of {len(ours)} photos (by up to {max(differences):.3f} "
            "in probability), so it wasn't written."
        )
    # The labels are counted against what `predict` gives on this CPU, which may compute in bf16.
    if (engine := model.engine(torch.device("cpu"))) != _exact(model):
        ours = samples.predicted(model, engine)
    pairs = zip(ours, task.described(torch.from_numpy(shares)), strict=True)
    agreeing = sum((found.label, found.grade) == (fields["label"], fields.get("grade")) for found, fields in pairs)
    return Agreement(len(ours), agreeing, float(max(differences)))
