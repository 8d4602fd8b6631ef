"""A kernel head on embeddings: ridge regression to the targets, on each photo's likeness to a bounded set of others."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from plantlit.features.backbone import Backbone, Pooling
from plantlit.features.moments import contrasts
from plantlit.features.network import Network
from plantlit.features.rows import Rows, blocks
from plantlit.features.weights import Uninitialised
from plantlit.tasks.task import Task

STRENGTH = 0.03
REFERENCES = 4096
_COLUMNS = 4096
_MOST_VALUES = 14_000_000
"""Of all references together. At a byte each, the default model's app then stays under 60 MB."""
_BAND = 384
_SHARPNESS = 0.25
"""Of the Gaussian, on mean squared differences. Two photos taken at random lie about 2 apart."""


class Kernel(nn.Module):
    """Its sizes follow from the photos that it was fitted on, so it takes those of any state that it loads."""

    columns: Tensor
    centre: Tensor
    spread: Tensor
    references: Tensor
    weight: Tensor
    prior: Tensor
    scale: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("columns", torch.zeros(1, dtype=torch.long))
        for name, shape in {"centre": [1], "spread": [1], "references": [1, 1], "weight": [1, classes]}.items():
            self.register_buffer(name, torch.ones(shape))
        self.register_buffer("prior", torch.zeros(classes))
        self.register_buffer("scale", torch.ones(()))
        self.offsets = nn.Parameter(torch.zeros(classes))  # DDP refuses a module with no parameter.

    def _load_from_state_dict(self, state: Mapping[str, Tensor], prefix: str, *others: Any) -> None:
        for name, buffer in list(self.named_buffers()):
            setattr(self, name, buffer.new_empty(state[prefix + name].shape) if prefix + name in state else buffer)
        super()._load_from_state_dict(state, prefix, *others)

    def points(self, embeddings: Tensor) -> Tensor:
        return (embeddings.index_select(1, self.columns).float() - self.centre) / self.spread

    def gaps(self, points: Tensor) -> Tensor:
        """[batch, references]: mean squared differences."""
        return _gaps(points, self.references)

    def look(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Raw scores, which aim at 0 and 1, and the distance to the nearest reference."""
        gaps = self.gaps(self.points(embeddings))
        with torch.autocast(gaps.device.type, enabled=False):
            return _likeness(gaps) @ self.weight + self.prior, gaps.amin(1).sqrt()

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.logits(self.look(embeddings)[0])

    def logits(self, scores: Tensor) -> Tensor:
        return (scores + self.offsets) * self.scale

    def having(self, **tensors: Tensor) -> "Kernel":
        """A copy with some tensors changed, which shares the rest."""
        state = self.state_dict() | tensors
        other = Kernel(len(state["offsets"]))
        other.load_state_dict(state, assign=True)
        return other


class KernelNetwork(Network):
    """A frozen backbone under a kernel head."""

    def __init__(self, classes: int, backbone: str, size: int, pooling: Pooling = "blocks") -> None:
        super().__init__()
        with Uninitialised():  # It is never trained, so all its weights will be loaded.
            self.backbone = Backbone(backbone, size, pooling)
        self.head = Kernel(classes)

    def embed(self, pixels: Tensor) -> Tensor:
        return self.backbone(pixels)  # type: ignore[no-any-return]

    def classify(self, embeddings: Tensor) -> Tensor:
        return self.head(embeddings)  # type: ignore[no-any-return]


def in_bytes(points: Tensor) -> tuple[Tensor, Tensor]:
    """As int8, and each column's step. That is a power of two, so half precision holds the products exactly."""
    steps = 2 ** (points.abs().amax(0) / 127).log2().ceil().clamp(min=-14)
    return (points / steps).round().char(), steps


def rough_logits(scores: Tensor) -> Tensor:
    """From raw scores, uncalibrated: good enough to tell the answer, and which answers are close calls."""
    return 10 * (scores - 0.5)


def _gaps(points: Tensor, others: Tensor) -> Tensor:
    with torch.autocast(points.device.type, enabled=False):
        squares = points.square().sum(1, keepdim=True) + torch.linalg.vector_norm(others, dim=1) ** 2
        return torch.addmm(squares, points, others.T, alpha=-2).clamp(min=0) / points.shape[1]


def _lower_gram(points: Tensor) -> Tensor:
    """Each one's likeness to each, but only in the lower triangle, which is all that Cholesky's method reads."""
    gram = torch.zeros(len(points), len(points))
    for start in range(0, len(points), _BAND):
        end = start + _BAND
        gram[start:end, :end] = _likeness(_gaps(points[start:end], points[:end]))
    return gram


def _likeness(gaps: Tensor) -> Tensor:
    return (-_SHARPNESS * gaps).exp()


def in_turns(targets: Tensor, most: int) -> Tensor:
    """The places of a sample that takes from each class in turn, so that rare classes keep all their photos."""
    order, turns = torch.randperm(len(targets), generator=torch.Generator().manual_seed(0)), torch.empty_like(targets)
    for target in targets.unique():
        own = order[targets[order] == target]
        turns[own] = torch.arange(len(own))
    return turns.argsort(stable=True)[:most].sort().values


@torch.no_grad()
def solve_kernel(
    rows: Rows,
    targets: Tensor,
    task: Task,
    among: Tensor | None = None,
    strengths: Sequence[float] = (STRENGTH,),
    most: int = REFERENCES,
    strata: Tensor | None = None,
    known: Tensor | None = None,
    weights: Tensor | None = None,
    values: int = _MOST_VALUES,
) -> Kernel:
    """Fitted to the rows at the places `among`, and not calibrated. Each strength's scores come side by side.

    Up to `most` photos it is exact. Past that, all are learnt from through so many references (Nyström's method), which
    are taken from the `strata` in turn. With scores that are `known` already, it learns what to add to them.
    `weights` say how much each row counts in choosing the columns, of which all references hold at most `values`.
    """
    among = torch.arange(len(rows)) if among is None else among
    wanted = task.dense(targets[among]) - (0 if known is None else known[among])
    kept = in_turns(task.strata(targets[among]) if strata is None else strata[among], most)
    prior, sample = wanted.mean(0), torch.as_tensor(rows[among[kept].numpy()]).half()
    members = task.members(targets[among][kept])
    weights = torch.ones(len(kept)) if weights is None else weights[among][kept]
    centre, spread, means = contrasts(sample, members, weights)
    # Columns count by how well they part the classes; by less than in proportion, or the head would overfit.
    explained = (weights @ members / weights.sum()) @ means.square()
    worth = (explained / (1.05 - explained).clamp(min=0.05) + 1e-6) ** 0.8
    columns = worth.argsort(descending=True, stable=True)[: min(_COLUMNS, values // len(kept))].sort().values
    spread = spread[columns] / (worth[columns] / worth[columns].mean()).sqrt()
    head = Kernel(len(prior)).having(columns=columns, centre=centre[columns], spread=spread)
    head = head.having(references=torch.mul(*in_bytes(head.points(sample))))  # So that an export loses nothing.
    gram, right, lift = _lower_gram(head.references), wanted - prior, None
    if len(kept) < len(among):
        lift = _factor(gram, 1e-3)
        gram, right = torch.zeros_like(gram), torch.zeros(len(kept), len(prior))
        for block, own in zip(blocks(rows, among), blocks(wanted - prior), strict=True):
            mapped = torch.linalg.solve_triangular(lift, _likeness(head.gaps(head.points(block))).T, upper=False)
            gram.addmm_(mapped, mapped.T)
            right.addmm_(mapped, own)
    weight = torch.cat([torch.cholesky_solve(right, _factor(gram, strength)) for strength in strengths], 1)
    weight = weight if lift is None else torch.linalg.solve_triangular(lift.T, weight, upper=True)
    return head.having(weight=weight, prior=prior.repeat(len(strengths)))


def _factor(gram: Tensor, strength: float) -> Tensor:
    own = gram.diagonal().clone()
    gram.diagonal().add_(strength)  # In place, as a copy adds half to the time.
    factor: Tensor = torch.linalg.cholesky(gram)
    gram.diagonal().copy_(own)
    return factor


@torch.no_grad()
def looks(
    look: Callable[[Tensor], tuple[Tensor, Tensor]], rows: Rows, among: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """A kernel's or a model's `look`, a block at a time."""
    scores, distances = zip(*map(look, blocks(rows, among)), strict=True)
    return torch.cat(scores), torch.cat(distances)
