"""Every kind of task, by the name under which it is saved."""

from plantlit.data.dataset import Dataset
from plantlit.tasks.single_label import SingleLabel
from plantlit.tasks.task import Task

KINDS: dict[str, type[Task]] = {SingleLabel.kind: SingleLabel}


def task_of(dataset: Dataset) -> Task:
    return SingleLabel(tuple(dataset.classes))
