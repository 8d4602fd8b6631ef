"""One ONNX file for a whole model, checked against the model before it is kept."""

import json
import logging
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from plantlit.data.photos.geometry import Pixels
from plantlit.errors import PlantlitError
from plantlit.files import atomic
from plantlit.inference.model import STATUSES, Model
from plantlit.inference.predictor import Predictor, predictions
from plantlit.machine import chunks
from plantlit.progress import progress

_TOLERANCE = 0.02


@dataclass(frozen=True)
class Agreement:
    photos: int
    same_label: int
    largest_difference: float


def export(model: Model, out: Path, samples: Sequence[Pixels], caller_isolates_leaf: bool = False) -> Agreement:
    """`samples` are the photos to check it on, as the model's geometry gives them."""
    card = model.card
    if card.features.geometry.leaf and not caller_isolates_leaf:
        raise PlantlitError(
            f"This model's HSV step ({card.features.geometry.leaf}) can't go in an ONNX graph; pass "
            "--caller_isolates_leaf true if your program does that step, or fit with --model.leaf null."
        )
    model = model.cpu().eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            model,
            (torch.from_numpy(np.stack([samples[0]] * 2)),),
            input_names=["pixels"],
            output_names=["probabilities", "status"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    metadata = {
        "classes": card.task.classes,
        "statuses": STATUSES,
        **asdict(card.features.geometry),
        "synthetic": card.crop.synthetic,
        "ok_error": card.decision.ok_error,
    }
    program.model.metadata_props.update({key: json.dumps(value) for key, value in metadata.items()})
    program.model.metadata_props["resize"] = json.dumps("bicubic")
    with atomic(out) as scratch:
        program.save(scratch, external_data=False)
        return _check(model, scratch, samples)


def _check(model: Model, file: Path, samples: Sequence[Pixels]) -> Agreement:
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    differences, labels, statuses = [], list[str](), []
    for batch in chunks(progress(samples, "Checking", len(samples)), 5):
        probabilities, status = session.run(None, {"pixels": np.stack(batch)})
        with torch.no_grad():
            ours, our_status = (output.numpy() for output in model(torch.from_numpy(np.stack(batch))))
        differences += list(np.abs(probabilities - ours).max(1))
        labels += map(model.card.task.label, model.card.task.answers(torch.from_numpy(probabilities)))
        statuses += list(status == our_status)
    # A tree's branch, or a threshold, can tip on the last digit; so one photo in fifty may differ.
    wrong = sum(not (gap <= _TOLERANCE and same) for gap, same in zip(differences, statuses, strict=True))
    if wrong > len(samples) // 50:
        raise PlantlitError(
            f"The export disagrees with the run on {wrong} of {len(samples)} photos (by up to {max(differences):.3f} "
            "in probability), so it wasn't written."
        )
    # The labels are counted against what `predict` gives, which may compute in bf16.
    embedded = np.array([row for _, row in Predictor(model).embedder(samples, lambda pixels: pixels)])
    found = predictions(model, [""] * len(samples), embedded)
    same = sum(prediction.label == label for prediction, label in zip(found, labels, strict=True))
    return Agreement(len(samples), same, float(max(differences)))
