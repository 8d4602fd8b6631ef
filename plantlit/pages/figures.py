"""Figures, as SVG. Their text stays text, so that any script shows and a paper's editor can change the font."""

import io
import unicodedata
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from plantlit.evaluation.metrics import reliability
from plantlit.evaluation.scoring import Answers
from plantlit.tasks.tallies import precisions

P = ParamSpec("P")
History = Sequence[Mapping[str, float]]

GREEN, RED, GREY = "#2a7149", "#c2410c", "#8a8f8b"
_LONGEST_NAME, _MOST_CURVES = 44, 8
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "plantlit",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def _svg(draw: Callable[P, Figure]) -> Callable[P, str]:
    @wraps(draw)
    def drawn(*args: P.args, **kwargs: P.kwargs) -> str:
        out = io.StringIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The viewer's fonts draw the text, not ours.
            draw(*args, **kwargs).savefig(out, format="svg", metadata={"Date": None})
        return out.getvalue()

    return drawn


def _axes(x: str, y: str) -> tuple[Figure, Any]:
    figure = Figure((4.2, 3.1))
    return figure, figure.add_axes((0.18, 0.16, 0.78, 0.79), xlabel=x, ylabel=y)


def _breadth(letter: str) -> float:
    """At most, in ordinary letters. The viewer's font isn't known."""
    return 1.6 if letter in "MWmw@%" or unicodedata.east_asian_width(letter) in "WF" else 1.2 if letter.isupper() else 1


def _printable(name: str) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= _LONGEST_NAME else f"{name[:12]}…{name[13 - _LONGEST_NAME :]}"


@_svg
def confusion(counts: Sequence[Sequence[int]], classes: Sequence[str]) -> Figure:
    matrix, names = np.array(counts), [_printable(name) for name in classes]
    shares = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
    widest = max(sum(map(_breadth, name)) for name in names)
    grid, margin = max(2.4, len(names) * (0.45 if len(names) <= 12 else 0.26)), 0.6 + 0.082 * widest
    side = grid + margin + 0.1
    figure = Figure((side, side))
    axes = figure.add_axes((margin / side, margin / side, grid / side, grid / side), xlabel="Predicted", ylabel="True")
    axes.imshow(np.sqrt(shares), cmap="Greens", vmin=0, vmax=1, interpolation="none")
    axes.set_xticks(range(len(names)), names, rotation=90 * (widest > 3))
    axes.set_yticks(range(len(names)), names)
    for row, column in np.argwhere(matrix).tolist():
        colour = "white" if shares[row, column] > 0.4 else "black"
        size = 9 if len(names) <= 12 else 7
        axes.text(column, row, str(matrix[row, column]), ha="center", va="center", color=colour, fontsize=size)
    return figure


@_svg
def curves(histories: Mapping[str, History]) -> Figure:
    """Loss and accuracy by epoch: validation solid, training dashed."""
    figure = Figure((8.4, 3.1))
    for left, measure in ((0.09, "loss"), (0.59, "accuracy")):
        axes = figure.add_axes((left, 0.16, 0.39, 0.79), xlabel="Epoch", ylabel=measure.capitalize())
        lines, labels = [], []
        for index, (name, history) in enumerate(histories.items()):
            for part, word, style in (("train", "training", "--"), ("val", "validation", ".-")):
                values = [epoch.get(f"{part}_{measure}", np.nan) for epoch in history]
                lines += axes.plot([epoch["epoch"] for epoch in history], values, style, color=f"C{index}")
                labels.append(f"{_printable(name)} {word}".strip())
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(lines, labels, fontsize=8)
    return figure


@_svg
def reliability_diagram(answers: Answers) -> Figure:
    figure, axes = _axes("Stated confidence", "Share that is right")
    stated, seen, counts = reliability(answers.confidence, answers.right, 10)
    axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)
    axes.scatter(stated, seen, 12 + 160 * np.sqrt(counts / counts.sum()), color=GREEN, clip_on=False)
    axes.set(xlim=(0, 1.02), ylim=(0, 1.03))
    return figure


@_svg
def top_probability(answers: Answers, threshold: float) -> Figure:
    figure, axes = _axes("Photo", "Confidence")
    for chosen, colour, name in ((answers.right, GREEN, "right"), (~answers.right, RED, "wrong")):
        points = np.flatnonzero(chosen), answers.confidence[chosen]
        axes.plot(*points, ".", color=colour, markersize=4, label=name, rasterized=len(chosen) > 5000)
    axes.axhline(threshold, linestyle="--", color=GREY, linewidth=1, label="uncertain below")
    axes.set(ylim=(0, 1.03))
    axes.legend(loc="lower left", ncols=3, fontsize=8)
    return figure


@_svg
def coverage(answers: Answers) -> Figure:
    figure, axes = _axes("Share of photos answered, most confident first", "Accuracy")
    kept = np.arange(1, len(answers.photos) + 1)
    axes.plot(kept / len(kept), answers.right[np.argsort(-answers.confidence)].cumsum() / kept, color=GREEN)
    axes.set(xlim=(0, 1))
    return figure


@_svg
def precision_recall(answers: Answers) -> Figure:
    """Of the classes that are ranked worst, where there are many."""
    (figure, axes), curves = _axes("Recall", "Precision"), {}
    for name in answers.task.classes:
        has = np.array([name in photo.labels for photo in answers.photos])
        shares = np.array([prediction.probabilities[name] for prediction in answers.predictions])
        if has.any():
            curves[name] = precisions(has, shares)[np.argsort(-shares[has])]
    shown = sorted(curves, key=lambda name: curves[name].mean())[:_MOST_CURVES]
    lines = [axes.stairs(curves[name], np.linspace(0, 1, len(curves[name]) + 1), baseline=None) for name in shown]
    axes.set(xlim=(0, 1), ylim=(0, 1.03))
    axes.legend(lines, list(map(_printable, shown)), loc="lower left", fontsize=7)
    return figure


@_svg
def trials(searches: Mapping[str, Sequence[tuple[int, float]]]) -> Figure:
    """Each finished trial's validation accuracy, and the best so far."""
    figure, axes = _axes("Trial", "Validation accuracy")
    lines = []
    for index, points in enumerate(searches.values()):
        numbers, values = np.array(points).T
        axes.plot(numbers, values, ".", color=f"C{index}")
        lines += axes.step(numbers, np.maximum.accumulate(values), where="post", color=f"C{index}")
    axes.legend(lines, [_printable(name) for name in searches], fontsize=8)
    return figure


@_svg
def colour_histogram(shares: Any) -> Figure:
    """From [3, bins]."""
    figure = Figure((2.6, 0.8))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 256))
    for row, colour in zip(shares, ("#d62728", "#2ca02c", "#1f77b4"), strict=True):
        axes.stairs(row, np.linspace(0, 256, len(row) + 1), color=colour)
    axes.set_axis_off()
    return figure
