"""What an audit hands on to the labelling page: every label as it stands, and those that it doubts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plantlit.data.dataset import NONE, Dataset, Kind
from plantlit.errors import PlantlitError
from plantlit.evaluation.audit import Finding
from plantlit.files import read_json
from plantlit.labelling.table import Row

SUSPECTS = "labels.json"


@dataclass(frozen=True)
class Suspect:
    paths: Sequence[str]
    """Of identical files, which get one label."""
    why: str
    guess: Row


@dataclass(frozen=True)
class Audited:
    task: Kind
    grades: Sequence[str]
    rows: dict[str, Row]
    suspects: Sequence[Suspect]

    @classmethod
    def read(cls, folder: Path) -> "Audited":
        try:
            saved = read_json(folder / SUSPECTS)
            return cls(saved["task"], saved["grades"], saved["rows"], [Suspect(**one) for one in saved["suspects"]])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise PlantlitError(f"{folder} has no {SUSPECTS}; give the folder that `plantlit audit` writes.") from error


def handed_on(
    readable: Dataset, conflicts: Sequence[Finding], mislabels: Sequence[Sequence[Finding]]
) -> dict[str, Any]:
    """`mislabels` are those of each part of the task."""
    rows, twins, keys = dict[str, Row](), defaultdict(list), {photo.path: photo.key for photo in readable.photos}
    for photo in readable.photos:
        cells = {"label": photo.label or NONE, "grade": photo.grade, "split": photo.split, "group": photo.given_group}
        row = {name: cell for name, cell in cells.items() if cell}
        rows[photo.path] = row if rows.get(photo.path, row) == row else row | {"label": ""}  # Its rows disagree.
        twins[photo.key].append(photo.path)
    doubts: dict[str, tuple[str, Row]] = {
        keys[found.path]: (found.detail[0].upper() + found.detail[1:], {}) for found in conflicts
    }
    pairs = [(found, column) for own, column in zip(mislabels, ("label", "grade"), strict=False) for found in own]
    for found, column in sorted(pairs, key=lambda pair: -(pair[0].score or 0)):
        guess = doubts.setdefault(keys[found.path], ("A model that never saw it disagrees", {}))[1]
        guess[column] = found.other.removeprefix("grade ") if column == "grade" else found.other
    suspects = [
        {"paths": list(dict.fromkeys(twins[key])), "why": why, "guess": guess} for key, (why, guess) in doubts.items()
    ]
    return {"task": readable.task, "grades": readable.grades, "rows": rows, "suspects": suspects}
