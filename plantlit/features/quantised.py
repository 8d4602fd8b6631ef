"""A frozen backbone as an ONNX graph whose linear layers multiply in 8 bits, which CPUs do faster than floats.

The graph takes one photo, so the ranges that it measures as it runs are that photo's alone.
"""

import logging
import os
import threading
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from plantlit.data.photos.cache import Cache
from plantlit.data.photos.geometry import Pixels
from plantlit.features.backbone import Backbone
from plantlit.features.outline import from_outline
from plantlit.features.weights import fingerprint

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto

GRAPH = 1
"""Part of the caches' keys. Raise it when the same weights give another graph."""

_LARGEST_WEIGHT = 63
"""Seven bits: AVX2 adds two products in 16 bits, so with eight it would overflow where other CPUs don't."""
_MOST_NOISE = 0.5
"""As a share of the difference between two drawn pictures. ConvNeXt-T has 0.2, and DINOv2-S 0.3."""
_QUIET = "ORT_DISABLE_TELEMETRY"
_UNFIT = b"unfit"
_building = threading.Lock()


def worth_quantising(module: nn.Module) -> TypeGuard[Backbone]:
    """Whether it is a backbone that is mostly linear layers, as a ConvNeXt or a transformer is."""
    linear = sum(part.weight.numel() for part in module.modules() if isinstance(part, nn.Linear))
    return isinstance(module, Backbone) and linear > 0.5 * sum(weight.numel() for weight in module.parameters())


def int8_graph(backbone: Backbone) -> bytes | None:
    """From uint8 [size, size, 3] to [width]. None for a backbone that 8 bits would spoil, or that ONNX can't hold."""
    cache, key, graph = Cache("embeddings", "graph", GRAPH, backbone.size), fingerprint(backbone), None
    with _building:
        with suppress(OSError):  # Predicting must work where there is no cache.
            graph = cache.get(key)
        if graph is None:
            graph = _built(backbone)
            with suppress(OSError):
                cache.put(key, graph)
    return None if graph == _UNFIT else graph


def session(graph: bytes, threads: int = 1) -> Any:
    # Unless this is set as it loads, ONNX Runtime gives the machine an identifier and reports its use to its makers.
    ours = _QUIET not in os.environ
    os.environ.setdefault(_QUIET, "1")
    try:
        import onnxruntime
    finally:
        if ours:
            os.environ.pop(_QUIET, None)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    # The graph's own order pools each map while it is still in the processor's cache.
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def exported(module: nn.Module, *inputs: Tensor, **options: Any) -> "ModelProto":
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    try:
        logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(module.eval(), inputs, dynamo=True, verbose=False, opset_version=20, **options)
    finally:
        logger.setLevel(level)
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    return program.model_proto


class _OnePhoto(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, pixels: Tensor) -> Tensor:
        return self.backbone(pixels.permute(2, 0, 1)[None])[0]  # type: ignore[no-any-return]


def traced(backbone: Backbone) -> "ModelProto":
    """In floats."""
    blank = torch.zeros(backbone.size, backbone.size, 3, dtype=torch.uint8)
    return exported(_OnePhoto(backbone), blank, input_names=["pixels"], output_names=["embedding"])


def _built(backbone: Backbone) -> bytes:
    module, pictures = _OnePhoto(backbone).eval(), [_picture(seed, backbone.size) for seed in range(2)]
    try:
        model = from_outline(backbone) or traced(backbone)
        _quantise(model.graph)
        graph: bytes = model.SerializeToString()
        (found,) = session(graph).run(None, {"pixels": pictures[0]})
    except (OSError, MemoryError):
        raise
    except Exception:  # An operator that the exporter or the runtime lacks. The runtime's errors share no other base.
        return _UNFIT
    with torch.no_grad():
        first, second = (module(torch.tensor(picture)).numpy() for picture in pictures)
    noise = np.median(np.abs(found - first))
    return graph if noise <= _MOST_NOISE * np.median(np.abs(second - first)) else _UNFIT


def _picture(seed: int, size: int) -> Pixels:
    """Blotches of every size, as a photo has."""
    random = np.random.default_rng(seed)
    layers = (Image.fromarray(random.integers(256, size=(side, side, 3), dtype=np.uint8)) for side in (2, 6, 20, 60))
    stacked = np.array([layer.resize((size, size), Image.Resampling.BICUBIC) for layer in layers])
    return np.asarray(stacked.mean(0), np.uint8)


def _quantise(graph: "GraphProto") -> None:
    """In place: each product with constant weights becomes one of integers, with a step for each output channel."""
    from onnx import TensorProto, numpy_helper
    from onnx.helper import make_attribute, make_node

    weights, nodes = {tensor.name: tensor for tensor in graph.initializer}, []
    for node in graph.node:
        if node.op_type == "Gelu":  # The tanh form is off by under a thousandth, and takes half the time.
            del node.attribute[:]
            node.attribute.append(make_attribute("approximate", "tanh"))
        if node.op_type != "MatMul" or node.input[1] not in weights or len(weights[node.input[1]].dims) != 2:
            nodes.append(node)
            continue
        floats, out = numpy_helper.to_array(weights[node.input[1]]), node.output[0]
        steps = np.maximum(np.abs(floats).max(0), 1e-12) / np.float32(_LARGEST_WEIGHT)
        for name, array in ((f"{out}.weight", np.round(floats / steps).astype(np.int8)), (f"{out}.steps", steps)):
            weights[name] = numpy_helper.from_array(array, name)
        nodes += [
            make_node("DynamicQuantizeLinear", [node.input[0]], [f"{out}.input", f"{out}.step", f"{out}.zero"]),
            make_node("MatMulInteger", [f"{out}.input", f"{out}.weight", f"{out}.zero"], [f"{out}.whole"]),
            make_node("Cast", [f"{out}.whole"], [f"{out}.float"], to=TensorProto.FLOAT),
            make_node("Mul", [f"{out}.step", f"{out}.steps"], [f"{out}.scale"]),
            make_node("Mul", [f"{out}.float", f"{out}.scale"], [out]),
        ]
    used = {name for node in nodes for name in node.input}
    for field, content in (("node", nodes), ("initializer", [weights[name] for name in weights if name in used])):
        graph.ClearField(field)
        getattr(graph, field).extend(content)
