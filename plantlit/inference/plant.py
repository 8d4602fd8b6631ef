"""The phone's second graph: one answer for the leaves of a plant, in the light of the photos before them."""

import torch
from torch import Tensor, nn

from plantlit.features.quantised import exported
from plantlit.inference.elsewhere import SURE, odds_of
from plantlit.tasks.task import Task


class Plant(nn.Module):
    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task

    def forward(self, probabilities: Tensor, statuses: Tensor, far: Tensor) -> tuple[Tensor, ...]:
        """`far` is that of the latest photos. Each part of the task gives a 0 or a 1 for each of its classes."""
        task, elsewhere = self.task, odds_of(far).sum() > SURE
        strange = statuses.amin(0) > 1.5
        pooled, ok = task.pooled(probabilities, ((statuses < 1.5) | strange).float(), (statuses < 0.5).float())
        marks = [
            part.members(part.answers(task.of_part(pooled, at)))[0, : len(part.classes)].ceil()
            for at, part in enumerate(task.parts)
        ]
        status = 1 + strange.float() - (ok & ~elsewhere).float()
        return torch.cat(marks), task.confidence(pooled), status[None], elsewhere.float()[None]


def plant_graph(task: Task) -> bytes:
    leaves, latest = {0: torch.export.Dim("leaves")}, {0: torch.export.Dim("latest")}
    graph: bytes = exported(
        Plant(task),
        task.link(torch.zeros(2, task.width)),
        torch.zeros(2),
        torch.zeros(3),
        input_names=["probabilities", "statuses", "far"],
        output_names=["marks", "confidence", "status", "elsewhere"],
        dynamic_shapes=(leaves, leaves, latest),
    ).SerializeToString()
    return graph
