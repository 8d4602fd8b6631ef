"""Tasks in which each logit answers a question of its own, with yes or no."""

from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from plantlit.tasks.task import Task

_FIRMNESS = (10.0, 0.25)
"""How hard a question's slope and shift are held to those that all share: one over their variance."""


@dataclass(frozen=True)
class Questions(Task):
    slopes: tuple[float, ...] = field(default=(), compare=False, kw_only=True)
    shifts: tuple[float, ...] = field(default=(), compare=False, kw_only=True)
    """With the slopes, each question's own calibration (Platt's)."""

    def losses(self, logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        wanted = self.dense(targets).to(logits.dtype) * (1 - smoothing) + smoothing / 2
        return functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none").sum(1)

    def yes(self, logits: Tensor) -> Tensor:
        if self.slopes:
            logits = logits * logits.new_tensor(self.slopes) + logits.new_tensor(self.shifts)
        return logits.sigmoid()

    def offsets(self, scores: Tensor, targets: Tensor) -> Tensor:
        slopes, shifts = self._platt(scores - 0.5, targets)
        return shifts / slopes - 0.5

    def settled(self, logits: Tensor, targets: Tensor) -> Self:
        slopes, shifts = self._platt(logits, targets)
        return replace(self, slopes=tuple(slopes.tolist()), shifts=tuple(shifts.tolist()))

    @property
    def unsettled(self) -> Self:
        return replace(self, slopes=(), shifts=())

    def _platt(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """By Newton's method. A rare label has too few photos to go by, so the prior is the shared temperature."""
        temperature, smoothing = self.temperature(logits, targets), 2 / (len(targets) + 2)
        inputs = torch.stack([logits.T / temperature, torch.ones_like(logits.T)], 2).double()
        wanted = self.dense(targets).T.double() * (1 - smoothing) + smoothing / 2
        usual, firmness = inputs.new_tensor([1, 0]), inputs.new_tensor(_FIRMNESS)
        fitted = usual.repeat(self.width, 1)
        for _ in range(25):
            shares = (inputs * fitted[:, None]).sum(2).sigmoid()
            gradient = (inputs * (shares - wanted)[..., None]).sum(1) + firmness * (fitted - usual)
            curvature = inputs.mT @ (inputs * (shares * (1 - shares))[..., None]) + firmness.diag()
            step = torch.linalg.solve(curvature, gradient)
            fitted -= step / (2 * step.abs().amax(1, keepdim=True)).clamp(min=1)
        return (fitted[:, 0].clamp(min=0.05) / temperature).float(), fitted[:, 1].float()
