"""A true share, or mean, from a model's answers. Its 95% interval covers the sampling and the model's errors.

Outcomes are a task's possible answers. Uncertainty is carried by random draws of every count. Each end of an interval
adds one photo at that end of the scale, which for a flawless model gives Clopper and Pearson's.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plantlit.evaluation.metrics import Floats

_DRAWS = 1000
_ROUNDS = 60

Estimate = tuple[float, float, float]
"""With its low and high ends."""


@dataclass(frozen=True)
class Figure:
    """The mean of each outcome's value, over the outcomes that it is `among`. A share's values are 0 and 1."""

    kind: str
    name: str
    values: Floats
    among: Floats

    @property
    def ends(self) -> tuple[float, float]:
        return (float(self.values.min()), float(self.values.max())) if self.kind == "severity" else (0.0, 1.0)

    def of(self, shares: Floats, lacking: Floats | float = 0.0, end: float = 0.0) -> Floats:
        """`shares` are [..., outcomes]. What they are `lacking` counts as photos of the value `end`."""
        return np.asarray(
            (shares @ (self.values * self.among) + lacking * end) / (shares @ self.among + lacking + 1e-12)
        )


@dataclass(frozen=True)
class Shares:
    """Of the outcomes."""

    likeliest: Floats
    draws: Floats
    """Each lacks the share of the one photo more."""

    def estimate(self, figure: Figure) -> Estimate:
        lacking, point = (1 - self.draws.sum(1)).clip(0), float(figure.of(self.likeliest))
        low, high = (
            np.percentile(figure.of(self.draws, lacking, end), at)
            for end, at in zip(figure.ends, (2.5, 97.5), strict=True)
        )
        return point, min(point, float(low)), max(point, float(high))


@dataclass(frozen=True)
class Errors:
    """How a model answers each true outcome. That holds for any mix of outcomes, so for every plot."""

    counts: Floats
    """[true, said]"""

    @cached_property
    def _rates(self) -> tuple[Floats, Floats]:
        counts = self.counts + 0.5 / len(self.counts)
        drawn = np.random.default_rng(1).gamma(counts, size=(_DRAWS, *counts.shape)) + 1e-12
        return counts / counts.sum(1, keepdims=True), drawn / drawn.sum(2, keepdims=True)

    def undone(self, said: Floats) -> Shares:
        """The shares that would give these counts of answers, by expectation maximisation."""
        random, (mean, drawn), size = np.random.default_rng(0), self._rates, len(said)
        likeliest = _unmixed(said[None] / said.sum(), mean[None], np.full((1, size), 1 / size), 10 * _ROUNDS)[0]
        answers = random.gamma(said, size=(_DRAWS, size))
        total = answers.sum(1, keepdims=True)
        # What the answers can't tell apart stays where it starts, so the starts are spread out.
        shares = _unmixed(answers / total, drawn, random.dirichlet([0.5] * size, _DRAWS) + 1e-4, _ROUNDS)
        return Shares(likeliest, shares * total / (total + random.gamma(1, size=total.shape)))


def _unmixed(answers: Floats, rates: Floats, shares: Floats, rounds: int) -> Floats:
    for _ in range(rounds):
        shares = shares * (rates @ (answers / (shares[:, None] @ rates)[:, 0])[..., None])[..., 0]
    return shares


def stratified(said: Floats, checked: Floats) -> Shares:
    """From `checked`, [true, said], a random sample of these very photos: each answer's are like its checked ones."""
    random, mix = np.random.default_rng(0), said / said.sum()
    answers = random.gamma(said, size=(_DRAWS, len(said)))
    drawn, more = random.gamma(checked, size=(_DRAWS, *checked.shape)), random.gamma(mix, size=answers.shape) + 1e-12
    draws = (drawn * (answers / answers.sum(1, keepdims=True) / (drawn.sum(1) + more))[:, None]).sum(2)
    filled = checked + 1e-6 * checked.sum(1, keepdims=True)  # An answer with no checked photo is like all of them.
    return Shares(filled / filled.sum(0) @ mix, draws)
