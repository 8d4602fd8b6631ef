"""A finished classifier: the network, its trees, its calibration, and its sense of what it doesn't know."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor, nn

from plantlit.data.crop import Crop
from plantlit.data.geometry import Geometry
from plantlit.embeddings.network import Network
from plantlit.inference.familiarity import Familiarity
from plantlit.inference.trees import Trees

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
    classes: Sequence[str]
    geometry: Geometry
    crop: Crop = field(default_factory=Crop)
    label_map: Mapping[str, str | None] = field(default_factory=dict)
    allow_bf16: bool = True
    decision: Decision = field(default_factory=Decision)


class Model(nn.Module):
    """`trees` may hold those fitted `alone`, and those fitted to the network's `residual`, which the sum then uses."""

    def __init__(self, card: Card, network: Network, trees: Mapping[str, str], familiarity: Familiarity) -> None:
        super().__init__()
        self.card, self.network, self.familiarity = card, network, familiarity
        self.tree_sources = dict(trees)
        self.trees = nn.ModuleDict()
        self.eval()

    @property
    def heads(self) -> tuple[Head, ...]:
        return ("network", "xgboost", "sum") if self.tree_sources else ("network",)

    def logits(self, embeddings: Tensor, head: Head) -> Tensor:
        """Before calibration."""
        if head == "xgboost":
            return self.trees_of(head)(embeddings)  # type: ignore[no-any-return]
        logits = self.network.classify(embeddings).float()
        return logits + self.trees_of(head)(embeddings) if head == "sum" else logits

    def trees_of(self, head: Head) -> nn.Module:
        """Parsed on first use: most models predict without them."""
        name = "residual" if head == "sum" and "residual" in self.tree_sources else "alone"
        if name not in self.trees:
            self.trees[name] = Trees(self.tree_sources[name]).to(self.familiarity.centre.device)
        return self.trees[name]

    def judge(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Calibrated probabilities, [batch, classes], and each photo's index into `STATUSES`."""
        decision = self.card.decision
        probabilities = (self.logits(embeddings, decision.head) / decision.temperature).softmax(1)
        uncertain = (probabilities.amax(1) < decision.least_confidence).long()
        return probabilities, torch.where(self.familiarity(embeddings) > decision.most_distance, 2, uncertain)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """`judge`, from uint8 [batch, size, size, 3]."""
        return self.judge(self.network.embed(pixels.permute(0, 3, 1, 2)))
