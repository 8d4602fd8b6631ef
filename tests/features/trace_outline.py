"""Writes the default backbone's outline anew: python -m tests.features.trace_outline"""

from plantlit import DEFAULT_BACKBONE, Backbone, Frozen
from plantlit.features.outline import OUTLINE, layouts, structure
from plantlit.features.quantised import traced

backbone = Backbone(DEFAULT_BACKBONE, Frozen(pooling="blocks").size, "blocks", pretrained=True)
model, names = traced(backbone), {weight.numpy().tobytes(): name for name, weight in layouts(backbone).items()}
model.doc_string = structure(backbone)
for tensor in model.graph.initializer:
    if name := names.get(tensor.raw_data):
        tensor.doc_string, tensor.raw_data = name, b""
OUTLINE.write_bytes(model.SerializeToString())
