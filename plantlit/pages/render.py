"""Filling templates. Each page is one file, and needs no network."""

import base64
import io
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from plantlit.files import write_text
from plantlit.tasks.task import Scores

_MEASURES = {
    "accuracy": ("Grade accuracy", "{:.1%}", "the share of photos with exactly the right grade"),
    "f1_per_photo": ("F1 per photo", "{:.1%}", "which gives part marks for a photo with some of its labels right"),
    "within_one": ("Within one grade", "{:.1%}", "right, or one step off"),
    "mean_absolute_error": ("Mean absolute error", "{:.2f}", "in grades"),
    "quadratic_kappa": ("Quadratic kappa", "{:.2f}", "agreement on the grade, from 0 for chance to 1"),
}


def percent(share: float | None, digits: int = 1) -> str:
    return "–" if share is None else f"{share:.{digits}%}"


def photo_address(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def svg_address(svg: str) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode(errors='replace')).decode()}"


def interval_words(scores: Scores) -> str:
    low, high = map(percent, scores.get("one_group", scores)["accuracy_interval"])
    if "one_group" not in scores:
        return f"95% interval {low} to {high}"
    name = f"the group {name!r}" if (name := scores["one_group"]["name"]) else "this one group"
    return f"95% interval {low} to {high} for {name} alone: one field or group says nothing of others"


def scored_classes(scores: Scores) -> str:
    """What follows a macro F1 that leaves classes out."""
    scored, classes = sum(row["n"] > 0 for row in scores["per_class"].values()), len(scores["per_class"])
    return f" over the {scored} scored classes of {classes}" * (scored < classes)


def accuracy_word(scores: Scores) -> str:
    return "exact match" if "exact_match" in scores else "accuracy"


@dataclass(frozen=True)
class Measure:
    name: str
    value: str
    interval: str | None
    meaning: str

    def __str__(self) -> str:
        return f"{self.value} (95% interval {self.interval})" if self.interval else self.value


def measures(scores: Scores) -> list[Measure]:
    """Those that only some tasks have."""
    found, grade = [], scores.get("grade", {})
    for own, keys in ((scores, list(_MEASURES)[1:]), (grade, list(_MEASURES))):
        for key in (key for key in keys if own.get(key) is not None):
            name, form, meaning = _MEASURES[key]
            interval = None if "one_group" in scores else " to ".join(map(form.format, own[f"{key}_interval"]))
            found.append(Measure(name, form.format(own[key]), interval, meaning))
    return found


def markdown(text: str) -> str:
    """As text that shows as it is."""
    return re.sub(r"[\\`*_\[\]<>|&#~]", r"\\\g<0>", " ".join(text.split()))


@cache
def _pages() -> jinja2.Environment:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("plantlit.pages"),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"percent": percent, "photo": photo_address, "svg": svg_address, "number": "{:,}".format}
    pages.filters |= {"interval": interval_words, "scored_classes": scored_classes, "markdown": markdown}
    pages.filters |= {"accuracy_word": accuracy_word, "measures": measures}
    return pages


def rendered(template: str, **values: Any) -> str:
    return _pages().get_template(template).render(**values)


def write_page(template: str, target: Path, **values: Any) -> None:
    write_text(target, rendered(template, **values))
