"""`report.html`: how good a model is, in plain words first."""

from collections import Counter
from importlib.metadata import version
from pathlib import Path

import numpy as np

from plantlit.data.dataset import Dataset
from plantlit.errors import PlantlitError
from plantlit.evaluation.gradcam import explained
from plantlit.evaluation.scoring import Answers, weakest_class
from plantlit.files import write_text
from plantlit.inference.model import Model
from plantlit.pages import figures
from plantlit.pages.render import write_page
from plantlit.tasks.task import Scores

_MISTAKES = 6
_LISTED = 200


def write_report(folder: Path, model: Model, metrics: Scores, answers: Answers, dataset: Dataset) -> None:
    """`answers` are for the test photos or, where there are none, for the validation photos."""
    part = "test" if metrics["test"]["n"] else "val"
    scores = metrics[part]
    matrices = {"confusion": scores, "grade_confusion": scores.get("grade", {})}
    drawn = {
        **{
            name: figures.confusion(own["confusion"], list(own["per_class"]))
            for name, own in matrices.items()
            if "confusion" in own
        },
        "precision_recall": figures.precision_recall(answers),
        "reliability": figures.reliability_diagram(answers),
        "top_probability": figures.top_probability(answers, model.card.decision.least_confidence),
        "coverage": figures.coverage(answers),
    }
    if len(metrics.get("history", ())) > 1:
        drawn["curves"] = figures.curves({"": metrics["history"]})
    for name, svg in drawn.items():
        write_text(folder / "figures" / f"{name}.svg", svg)
    pairs = zip(answers.photos, answers.predictions, strict=True)
    confused = Counter((photo.label, said.label) for photo, said in pairs if photo.label != said.label)
    write_page(
        "report.html",
        folder / "report.html",
        card=model.card,
        metrics=metrics,
        part=part,
        scores=scores,
        weakest=weakest_class(scores),
        confused=confused.most_common(3),
        figures=drawn,
        mistakes=_mistakes(model, answers, dataset.root),
        counts=Counter(photo.split for photo in dataset.photos),
        skipped=list(dataset.left_out().items())[:_LISTED],
        credits=model.credits,
        versions={name: version(name) for name in ("plantlit", "torch", "lightning", "timm")},
    )


def _mistakes(model: Model, answers: Answers, root: Path) -> list[tuple[object, ...]]:
    """The most confident ones, each with its photo and its Grad-CAM."""
    found: list[tuple[object, ...]] = []
    wrong: list[int] = np.flatnonzero(~answers.right).tolist()
    for index in sorted(wrong, key=lambda index: -answers.confidence[index])[:_MISTAKES]:
        photo, prediction = answers.photos[index], answers.predictions[index]
        try:
            pictures = explained(model, root / photo.file, str(prediction.label), 280, photo.box)
        except PlantlitError:  # A network with no map, or a photo that has since gone: the mistake is still listed.
            found.append((photo, prediction, ()))
        else:
            found.append((photo, prediction, pictures))
    return found
