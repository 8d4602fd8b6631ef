"""A finished classifier: the network, its trees, its calibration, and its sense of what it doesn't know."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, cast

import torch
from torch import Tensor, nn

from plantlit.data.crop import Crop
from plantlit.features.backbone import Backbone
from plantlit.features.engine import Engine
from plantlit.features.network import Network
from plantlit.features.record import Features
from plantlit.features.weights import Credit
from plantlit.heads.kernel import Kernel
from plantlit.heads.trees import Boosted, Trees
from plantlit.tasks.task import Task

Head = Literal["network", "xgboost", "sum"]
Status = Literal["ok", "uncertain", "unfamiliar", "unreadable"]
STATUSES: tuple[Status, ...] = ("ok", "uncertain", "unfamiliar")
_USUAL = 0.91
"""Format 1 has no usual distance. On four crops it is this share of the most."""


@dataclass(frozen=True)
class Decision:
    """What was settled on validation."""

    head: Head = "network"
    temperature: float = 1.0
    least_confidence: float = 0.0
    most_distance: float = 0.0
    max_error: float = 0.01
    ok_error: float | None = None
    """The error rate among `ok` photos that validation supports: `max_error`, or more. None if that isn't known."""
    most_strangeness: float | None = None
    learnt_validation: bool = False
    """Whether the head learnt from the validation photos too. Then all this was settled by cross-validation."""
    usual_distance: float | None = None
    """Nine in ten held-out photos lay nearer than this."""
    confusions: Sequence[Sequence[Sequence[tuple[str, str, float]]]] = ()
    """By part of the task and by source: a true answer, the model's, and the independent held-out photos with both."""

    @property
    def promise(self) -> str:
        """What may be said of `ok`, wherever it is said."""
        if self.ok_error is None or self.ok_error >= 0.5:
            return "Validation is too small, or the model too weak, to support any error rate among `ok` photos."
        rate = (
            f"Validation supports an error rate of {math.ceil(1000 * self.ok_error - 1e-9) / 10:g}% among `ok` photos"
        )
        if self.ok_error <= self.max_error:
            return f"{rate}."
        return f"{rate}, and no lower: it is too small, or the model too weak, for the rate that --max_error asks for."


@dataclass(frozen=True)
class Card:
    """All about a model that isn't a tensor."""

    method: str
    package: str
    task: Task
    features: Features
    crop: Crop = field(default_factory=Crop)
    label_map: Mapping[str, str | None] = field(default_factory=dict)
    allow_bf16: bool = True
    int8: bool = False
    decision: Decision = field(default_factory=Decision)


def strangeness(task: Task, probabilities: Tensor, scores: Tensor, distances: Tensor) -> Tensor:
    """How unlike its answer's class a photo is: by how far a kernel's raw scores miss that answer, and by distance."""
    return task.miss(scores, probabilities) * distances.square()


class Model(nn.Module):
    """Features, a head and a task. The head is the network's own, the trees, or their sum.

    Args:
        familiarity: Tells known photos from strangers, unless the network's own head is a kernel.
        watcher: The backbone that `familiarity` reads, if not the network. Its output ends the model's embedding.
    """

    def __init__(
        self,
        card: Card,
        network: Network,
        boosted: Boosted | None,
        familiarity: Kernel | None = None,
        watcher: Backbone | None = None,
    ) -> None:
        super().__init__()
        self.card, self.network, self.boosted = card, network, boosted
        self.familiarity, self.watcher, self.trees = familiarity, watcher, nn.ModuleDict()
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.kernel.centre.device

    @property
    def kernel(self) -> Kernel:
        return self.familiarity or cast(Kernel, self.network.head)

    @property
    def parts(self) -> list[nn.Module]:
        """Their outputs, side by side, are the model's embedding."""
        return [*self.card.features.parts_of(self.network), *filter(None, [self.watcher])]

    @property
    def credits(self) -> list[Credit]:
        return list(dict.fromkeys(part.credit for part in self.modules() if isinstance(part, Backbone)))

    @property
    def heads(self) -> tuple[Head, ...]:
        return ("network", "xgboost", "sum") if self.boosted else ("network",)

    def engine(self, device: torch.device | None = None) -> Engine:
        """As near as a device allows to the one that the model was fitted with."""
        return Engine.on(device, self.card.allow_bf16, self.card.int8)

    def own(self, embeddings: Tensor) -> Tensor:
        """The network's part of the model's embeddings."""
        return embeddings[:, : -self.watcher.width] if self.watcher else embeddings

    def logits(self, embeddings: Tensor, head: Head, scores: Tensor | None = None) -> Tensor:
        """Before calibration. The `scores` of a `look`, where they are at hand, spare a kernel head that work."""
        if head == "xgboost":
            return self.trees_of(head)(embeddings)  # type: ignore[no-any-return]
        if scores is not None and self.familiarity is None:
            logits = self.kernel.logits(scores)
        else:
            logits = self.network.classify(self.own(embeddings)).float()
        return logits + self.trees_of(head)(embeddings) if head == "sum" else logits

    def trees_of(self, head: Head) -> nn.Module:
        """Parsed on first use: most models predict without them."""
        name = "residual" if head == "sum" and self.boosted and self.boosted.residual else "alone"
        if name not in self.trees:
            self.trees[name] = Trees(getattr(self.boosted, name)).to(self.device)
        return self.trees[name]

    def look(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """The kernel's raw scores, and each photo's distance from the nearest that it keeps."""
        return self.kernel.look(embeddings[:, -self.watcher.width :] if self.watcher else embeddings)

    def judge(self, embeddings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Calibrated probabilities, each photo's index into `STATUSES`, and whether it lies further than is usual."""
        decision, task, (scores, distances) = self.card.decision, self.card.task, self.look(embeddings)
        probabilities = task.link(self.logits(embeddings, decision.head, scores) / decision.temperature)
        uncertain = task.confidence(probabilities) < decision.least_confidence
        if decision.most_strangeness is not None:
            uncertain = uncertain | (strangeness(task, probabilities, scores, distances) > decision.most_strangeness)
        far = distances > (decision.usual_distance or _USUAL * decision.most_distance)
        return probabilities, torch.where(distances > decision.most_distance, 2, uncertain.long()), far
