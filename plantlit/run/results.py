"""What a fit and a test both end with: predictions, metrics, the report, and a few closing lines."""

import math
from collections.abc import Mapping
from pathlib import Path

from plantlit.data.manifest import Manifest
from plantlit.evaluation.metrics import Scores
from plantlit.evaluation.pages import percent
from plantlit.evaluation.report import write_report
from plantlit.evaluation.scoring import Answers, weakest_class
from plantlit.files import read_json, write_json
from plantlit.inference.model import Model
from plantlit.inference.predictor import unfamiliar_warning

_FEW = 100


def publish(
    folder: Path, model: Model, metrics: Scores, answers: Mapping[str, Answers], manifest: Manifest, root: Path
) -> None:
    metrics |= {"skipped": len(manifest.skipped), "synthetic": model.card.crop.synthetic}
    metrics["notes"] = [*manifest.notes, *_cautions(model, metrics)]
    answers["test"].write(folder / "predictions.csv")
    write_json(folder / "metrics.json", metrics)
    write_report(folder, model, metrics, answers["test" if metrics["test"]["n"] else "val"], manifest, root)


def _cautions(model: Model, metrics: Scores) -> list[str]:
    card, test, notes = model.card, metrics["test"], []
    if card.crop.synthetic:
        notes.append("The model learnt from synthetic pictures: its score says nothing about real crops.")
    if not test["n"]:
        notes.append("There are no test photos. Validation chose the model, so its score is too high.")
    elif warning := unfamiliar_warning(test["per_status"]["unfamiliar"]["n"], test["n"]):
        notes.append(warning)
    if 0 < test["n"] < _FEW:
        notes.append(f"Only {test['n']} test photos: go by the interval, not by the single figure.")
    if not card.decision.max_error_supported:
        max_error = card.decision.max_error
        notes.append(
            f"Validation is too small, or the model too weak, to support an error rate of {max_error:.1%} among `ok` "
            f"photos: that takes {math.ceil(1 / max_error) - 1} confident photos without a miss."
        )
    return notes


def closing_summary(folder: Path) -> str:
    metrics = read_json(folder / "metrics.json")
    part = "test" if metrics["test"]["n"] else "val"
    scores = metrics[part]
    low, high = map(percent, scores["accuracy_interval"])
    name, weakest = weakest_class(scores)
    lines = [
        f"{'Test' if part == 'test' else 'Validation'} accuracy: {percent(scores['accuracy'])} on {scores['n']} "
        f"{'synthetic ' * metrics['synthetic']}photos (95% interval {low} to {high}; "
        f"macro F1 {percent(scores['macro_f1'])})",
        f"Weakest class: {name} ({percent(weakest['recall'])} of {weakest['n']} recognised)",
    ]
    if cv := metrics.get("cv"):
        spread = f"{percent(cv['accuracy_mean'])} ± {percent(cv['accuracy_std'])}"
        lines.append(f"Cross-validation: {spread} over {len(cv['folds'])} folds")
    if metrics["skipped"]:
        lines.append(
            f"Left out: {metrics['skipped']} photo{'s' * (metrics['skipped'] > 1)}, listed in {folder / 'skipped.csv'}"
        )
    lines += [f"Note: {note}" for note in metrics["notes"]]
    lines.append(f"Report: {folder / 'report.html'}")
    return "\n".join(lines + ([f"Model: {folder / 'model'}"] if (folder / "model").is_dir() else []))
