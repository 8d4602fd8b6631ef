"""Scoring the causes of classes, such as `fungal`."""

from collections.abc import Sequence

import numpy as np

from plantlit.tasks.tallies import class_scores, confusion_scores
from plantlit.tasks.task import Named, Scores, Task


def cause_scores(task: Task, causes: Sequence[str], true: Sequence[Named], predicted: Sequence[Named]) -> Scores:
    """`causes` has one for each class."""
    names, cause = sorted(set(causes)), dict(zip(task.classes, causes, strict=True))
    has, said = (
        np.array([[name in map(cause.get, task.names(one.label)) for name in names] for one in side])
        for side in (true, predicted)
    )
    if task.asked[0] == "multilabel":
        return class_scores(names, has, said)
    return confusion_scores(names, has.argmax(1), said.argmax(1))
