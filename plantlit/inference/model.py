"""A finished classifier: the network, its trees, its calibration, and its sense of what it doesn't know."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor, nn

from plantlit.data.crop import Crop
from plantlit.features.network import Network
from plantlit.features.record import Features
from plantlit.heads.trees import Boosted, Trees
from plantlit.inference.familiarity import Familiarity
from plantlit.tasks.task import Task

Head = Literal["network", "xgboost", "sum"]
Status = Literal["ok", "uncertain", "unfamiliar", "unreadable"]
STATUSES: tuple[Status, ...] = ("ok", "uncertain", "unfamiliar")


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
    decision: Decision = field(default_factory=Decision)


class Model(nn.Module):
    """Features, a head and a task. The head is the network's own, the trees, or their sum."""

    def __init__(self, card: Card, network: Network, boosted: Boosted | None, familiarity: Familiarity) -> None:
        super().__init__()
        self.card, self.network, self.boosted, self.familiarity = card, network, boosted, familiarity
        self.trees = nn.ModuleDict()
        self.eval()

    @property
    def heads(self) -> tuple[Head, ...]:
        return ("network", "xgboost", "sum") if self.boosted else ("network",)

    def logits(self, embeddings: Tensor, head: Head) -> Tensor:
        """Before calibration."""
        if head == "xgboost":
            return self.trees_of(head)(embeddings)  # type: ignore[no-any-return]
        logits = self.network.classify(embeddings).float()
        return logits + self.trees_of(head)(embeddings) if head == "sum" else logits

    def trees_of(self, head: Head) -> nn.Module:
        """Parsed on first use: most models predict without them."""
        name = "residual" if head == "sum" and self.boosted and self.boosted.residual else "alone"
        if name not in self.trees:
            self.trees[name] = Trees(getattr(self.boosted, name)).to(self.familiarity.centre.device)
        return self.trees[name]

    def judge(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Calibrated probabilities, [batch, classes], and each photo's index into `STATUSES`."""
        decision, task = self.card.decision, self.card.task
        probabilities = task.link(self.logits(embeddings, decision.head) / decision.temperature)
        uncertain = (task.confidence(probabilities) < decision.least_confidence).long()
        return probabilities, torch.where(self.familiarity(embeddings) > decision.most_distance, 2, uncertain)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """`judge`, from uint8 [batch, size, size, 3]."""
        return self.judge(self.network.embed(pixels.permute(0, 3, 1, 2)))
