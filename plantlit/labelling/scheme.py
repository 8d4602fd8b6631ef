"""What a labeller is asked for: the classes so far, and any grades."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from plantlit.data.classes import class_key
from plantlit.data.dataset import JOINT, NONE, Dataset, Kind, Photo, parted
from plantlit.data.sources.columns import value
from plantlit.errors import PlantlitError
from plantlit.labelling.table import Row
from plantlit.tasks.asking import Form, form_of
from plantlit.tasks.grades import ordered
from plantlit.tasks.kinds import task_of
from plantlit.tasks.task import Task

_LONGEST = 200


@dataclass(frozen=True)
class Scheme:
    kind: Kind
    form: Form
    classes: tuple[str, ...]
    """In the order of their keys, which a new class doesn't change."""

    @classmethod
    def of(cls, kind: Kind | None, grades: Sequence[str], classes: Sequence[str], rows: Iterable[Row]) -> "Scheme":
        """What isn't said is told from the rows."""
        labelled = [row for row in rows if value(row.get("label", ""))]
        kind, form = form_of(
            kind, grades, {row["label"] for row in labelled}, {row.get("grade", "") for row in labelled} - {""}
        )
        scheme = cls(kind, form, form.scale).having(classes)
        return scheme.having(scheme.names_in(labelled))

    def names_in(self, rows: Iterable[Row]) -> list[str]:
        labels = {row.get("label", "") for row in rows}
        return sorted({name for label in labels if value(label) for name in self._names(label)})

    def having(self, names: Iterable[str]) -> "Scheme":
        classes = {class_key(name): name for name in self.classes}
        for name in (name.strip() for name in names if class_key(name.strip()) not in classes):
            if self.form.scale:
                ordered([name], self.form.scale)
                continue
            unfit = self.form.several and (class_key(name) == NONE or any(mark in name for mark in "|;,"))
            if unfit or not (value(name) and name.isprintable() and len(name) <= _LONGEST):
                raise PlantlitError(
                    f"{name[:_LONGEST]!r} would be read as no label, or as several; choose another name."
                )
            classes.setdefault(class_key(name), name)
        return replace(self, classes=tuple(classes.values()))

    def row(self, labels: Sequence[str], grade: str | None) -> Row:
        """An answer's cells."""
        if not set(labels) <= set(self.classes) or not (self.form.several or len(labels) == 1):
            raise PlantlitError("Choose one of the classes.")
        if self.form.beside and grade not in self.form.beside:
            raise PlantlitError("Choose a grade too.")
        return {"label": JOINT.join(sorted(labels)) or NONE} | ({"grade": str(grade)} if self.form.beside else {})

    @cached_property
    def _spellings(self) -> list[dict[str, str]]:
        return [{class_key(name): name for name in own} for own in (self.classes, self.form.beside)]

    def answer(self, row: Row, whole: bool = True) -> Photo | None:
        """None if the row has no label or, where it must be `whole`, lacks its grade."""
        classes, grades = self._spellings
        names = [classes.get(class_key(n), "") for n in self._names(row.get("label", ""))]
        grade = grades.get(class_key(row.get("grade", "")))
        if not (value(row.get("label", "")) and all(names)) or (whole and grades and not grade):
            return None
        return Photo("", "", several=self.form.several, grade=grade).having(names)

    def _names(self, label: str) -> list[str]:
        return [name for name in parted(label) if class_key(name) != NONE] if self.form.several else [label]

    def task(self) -> Task | None:
        """None until there are enough classes to learn."""
        photos = [Photo("", name, several=self.form.several) for name in (*self.classes, *[""] * self.form.several)]
        return (
            task_of(Dataset(tuple(photos), task=self.kind, grades=self.form.scale or self.form.beside))
            if len(photos) > 1
            else None
        )
