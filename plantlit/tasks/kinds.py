"""The task of a data set, and the task that was saved."""

from collections.abc import Mapping
from typing import Any

from plantlit.data.dataset import Dataset
from plantlit.tasks.graded import Grade, Graded
from plantlit.tasks.multilabel import MultiLabel
from plantlit.tasks.ordinal import Ordinal
from plantlit.tasks.single_label import SingleLabel
from plantlit.tasks.task import Task

KINDS: dict[str, type[Task]] = {kind.kind: kind for kind in (SingleLabel, MultiLabel, Ordinal, Graded)}


def task_of(dataset: Dataset) -> Task:
    if dataset.task == "ordinal":
        return Ordinal(dataset.grades)
    main: Task = SingleLabel(classes := tuple(dataset.classes))
    if dataset.task == "multilabel":
        main = MultiLabel(classes, all(photo.label for photo in dataset.photos if photo.split != "test"))
    return Graded(classes, main, Grade(dataset.grades)) if dataset.grades else main


def restored(saved: Mapping[str, Any], kind: type[Task] | None = None) -> Any:
    fields: dict[str, Any] = {
        name: tuple(v) if isinstance(v, list) else v for name, v in saved.items() if name != "kind"
    }
    if "main" in fields:
        fields |= {"main": restored(fields["main"]), "grade": restored(fields["grade"], Grade)}
    return (kind or KINDS[saved["kind"]])(**fields)
