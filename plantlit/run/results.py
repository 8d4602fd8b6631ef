"""What a fit and a test both end with: predictions, metrics, the report, and a few closing lines."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plantlit.data.dataset import NO_FILE, SPLITS, Dataset, Photo, parse_path
from plantlit.data.photos import formats
from plantlit.errors import so_many
from plantlit.evaluation.audit import Finding
from plantlit.evaluation.scoring import Answers, weakest_class
from plantlit.files import read_json, write_json
from plantlit.inference.model import Model
from plantlit.inference.predictor import elsewhere_warning, unfamiliar_warning
from plantlit.pages.render import accuracy_word, interval_words, measures, percent, scored_classes
from plantlit.pages.report import write_report
from plantlit.tasks.task import Scores

REFITTED = "refitted"
_FEW = 100
_CLASSES_SHOWN = 60


def publish(folder: Path, model: Model, metrics: Scores, answers: Mapping[str, Answers], dataset: Dataset) -> None:
    metrics |= {
        "counts": {split: counted(dataset.part(split)) for split in SPLITS},
        "sizes": {split: len(dataset.part(split)) for split in SPLITS},
        "baseline": _baseline(dataset),
        "skipped": len(dataset.left_out()),
        "left_out": _left_out(dataset),
        "synthetic": model.card.crop.synthetic,
        "ok_error": model.card.decision.ok_error,
    }
    metrics["notes"] = [*dataset.notes, *_cautions(model, metrics)]
    answers["test"].write(folder / "predictions.csv")
    write_json(folder / "metrics.json", metrics)
    write_report(folder, model, metrics, answers["test" if metrics["test"]["n"] else "val"], dataset)


def _baseline(dataset: Dataset) -> Scores:
    """What always giving the commonest answer would score."""
    scored = dataset.part("test") or dataset.part("val")
    ((label, _),) = Counter(photo.label for photo in dataset.part("train") or scored).most_common(1)
    return {"label": label, "accuracy": sum(photo.label == label for photo in scored) / len(scored)}


def _left_out(dataset: Dataset) -> str:
    """So many photos, and so many of the other things that `skipped.csv` lists."""
    used, kinds = {photo.file for photo in dataset.photos}, defaultdict(set)
    for path, reason in dataset.left_out().items():
        file = parse_path(path)[0]
        if reason.startswith(NO_FILE):
            kinds["name with no file", "names with no file"].add(file)
        elif file in used:
            kinds["box", "boxes"].add(path)
        elif formats.suffix(file) in formats.PHOTOS:
            kinds["photo", "photos"].add(file)
        else:
            kinds["other file", "other files"].add(file)
    ordered = sorted(kinds, key=lambda nouns: nouns[0] != "photo")
    return ", ".join(so_many(len(kinds[nouns]), *nouns) for nouns in ordered)


def counted(photos: Sequence[Photo]) -> Counter[str]:
    return Counter(label for photo in photos for label in photo.labels)


def class_counts(counts: Mapping[str, int], order: Sequence[str]) -> str:
    names = [name for name in dict.fromkeys([*order, *sorted(counts)]) if name in counts]
    shown = ", ".join(f"{name} ({counts[name]})" for name in names[:_CLASSES_SHOWN])
    return f"{shown} and {len(counts) - _CLASSES_SHOWN} more" if len(counts) > _CLASSES_SHOWN else shown


def _cautions(model: Model, metrics: Scores) -> list[str]:
    card, test, notes = model.card, metrics["test"], []
    if card.crop.synthetic:
        notes.append("The model learnt from synthetic pictures: its score says nothing about real crops.")
    if not test["n"]:
        notes.append("There are no test photos. Validation chose the model, so its score is too high.")
    else:
        strange, away = test["per_status"]["unfamiliar"]["n"], test["elsewhere"]
        notes += filter(None, (unfamiliar_warning(strange, test["n"]), elsewhere_warning(away, test["n"])))
    if test["n"] > 0 and test["photos"] < _FEW:
        notes.append(f"Only {test['photos']} test photos: go by the interval, not by the single figure.")
    if card.decision.ok_error != card.decision.max_error:
        notes.append(card.decision.promise)
    return notes


@dataclass(frozen=True)
class Result:
    """A finished fit or test. It prints as its summary, and stands for its folder wherever a path is taken."""

    folder: Path
    metrics: Scores = field(repr=False)
    """All of `metrics.json`."""

    @classmethod
    def of(cls, folder: Path | None) -> "Result | None":
        return None if folder is None else cls(folder, read_json(folder / "metrics.json"))

    @property
    def scores(self) -> Scores:
        """Those on the test photos or, where there are none, on the validation photos."""
        return self.metrics["test" if self.metrics["test"]["n"] else "val"]  # type: ignore[no-any-return]

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        return _summary(self.folder, self.metrics)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


@dataclass(frozen=True)
class AuditResult:
    folder: Path
    findings: Sequence[Finding] = field(repr=False)
    summary: Sequence[str]

    @property
    def scores(self) -> Counter[str]:
        """How many findings there are of each kind."""
        return Counter(finding.kind for finding in self.findings)

    def __str__(self) -> str:
        return "\n".join(
            [*self.summary, f"Page: {self.folder / 'audit.html'}", f"Table: {self.folder / 'findings.csv'}"]
        )


def _summary(folder: Path, metrics: Scores) -> str:
    """Format 1 has no `counts` or `left_out`, and doesn't tell photos from boxes."""
    part = "test" if metrics["test"]["n"] else "val"
    scores, counts = {"boxes": False, "photos": metrics[part]["n"], **metrics[part]}, metrics.get("counts")
    unit = "boxes" if scores["boxes"] else "photos"
    lines = []
    if counts and "val" in metrics:
        totals, sizes = sum(map(Counter[str], counts.values()), Counter[str]()), list(metrics["sizes"].values())
        lines.append(f"Classes, with their {unit}: {class_counts(totals, metrics['classes'])}")
        lines.append("Split: {} {} for training, {} for validation, {} for testing".format(sizes[0], unit, *sizes[1:]))
    sample = (
        f"{scores['n']} boxes in " * scores["boxes"] + f"{scores['photos']} {'synthetic ' * metrics['synthetic']}photos"
    )
    lines.append(
        f"{'Test' if part == 'test' else 'Validation'} {accuracy_word(scores)}: {percent(scores['accuracy'])} "
        f"on {sample} ({interval_words(scores)}; macro F1 {percent(scores['macro_f1'])}{scored_classes(scores)})"
    )
    lines += [f"{measure.name}: {measure}" for measure in measures(scores)]
    if weakest := weakest_class(scores):
        lines.append("Weakest class: {} ({recall:.1%} of {n} recognised)".format(weakest[0], **weakest[1]))
    for row in metrics.get("update", {}).get("rows", ()):
        before, after = (percent(row[when]["accuracy"]) for when in ("before", "after"))
        lines.append(f"{row['photos']} ({row['n']}): {before} before the update, {after} after")
    if cv := metrics.get("cv"):
        spread = f"{percent(cv['accuracy_mean'])} ± {percent(cv['accuracy_std'])}"
        lines.append(f"Cross-validation: {spread} over {len(cv['folds'])} folds")
    if metrics["skipped"]:
        lines.append(f"Left out: {metrics.get('left_out', metrics['skipped'])}, listed in {folder / 'skipped.csv'}")
    lines += [f"Note: {note}" for note in metrics["notes"]]
    lines.append(f"Report: {folder / 'report.html'}")
    if (folder / "model").is_dir():
        lines.append(f"Model: {folder / 'model'}")
    if (folder / REFITTED).is_dir():
        lines.append(f"Refitted with the test photos: {folder / REFITTED}. The scores above are the other model's.")
    return "\n".join(lines)
