"""A linear head on embeddings: ridge regression to the classes, solved exactly."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from plantlit.features.moments import centre_and_spread
from plantlit.features.network import LinearNetwork
from plantlit.tasks.single_label import SingleLabel
from plantlit.tasks.task import Task

STRENGTHS = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
_SAMPLE = 2000
_BLOCK = 4096

Labelled = tuple[Tensor, Tensor]
"""Embeddings, [photos, width], and their targets."""


@dataclass(frozen=True)
class LinearHead:
    centre: Tensor
    spread: Tensor
    weight: Tensor
    bias: Tensor
    strength: float

    def __call__(self, embeddings: Tensor) -> Tensor:
        blocks = ((block.float() - self.centre) / self.spread for block in embeddings.split(_BLOCK))
        return torch.cat([functional.linear(block, self.weight, self.bias) for block in blocks])

    def copy_to(self, network: LinearNetwork) -> None:
        values = {"centre": self.centre, "spread": self.spread, "head.weight": self.weight, "head.bias": self.bias}
        network.load_state_dict(values, strict=False)


def fit_linear(
    train: Labelled, val: Labelled, classes: int | Task, strengths: tuple[float, ...] = STRENGTHS
) -> LinearHead:
    """The head, scaled to give calibrated logits, whose strength has the least validation log loss.

    `classes` is their number, or a task.
    """
    task = classes if isinstance(classes, Task) else SingleLabel(tuple(map(str, range(classes))))
    embeddings, labels = train
    count, width = embeddings.shape
    centre, spread = centre_and_spread(embeddings)
    targets = task.dense(labels)
    prior = targets.mean(0)
    if count <= width:  # The same solution, from the smaller system.
        points = (embeddings.float() - centre) / spread
        gram, right, lift = points @ points.T, targets - prior, points.T
    else:
        gram, right, lift = torch.zeros(width, width), torch.zeros(width, targets.shape[1]), None
        for block, wanted in zip(embeddings.split(_BLOCK), targets.split(_BLOCK), strict=True):
            points = (block.float() - centre) / spread
            gram.addmm_(points.T, points)
            right.addmm_(points.T, wanted - prior)
    diagonal, sample = gram.diagonal().clone(), torch.linspace(0, count - 1, min(count, _SAMPLE)).long()
    sampled = (embeddings[sample].float() - centre) / spread
    probes = sampled.T if lift is None else functional.one_hot(sample, count).float().T

    candidates = []
    for strength in strengths:
        gram.diagonal().copy_(diagonal + strength * count)
        factor = torch.linalg.cholesky_ex(gram).L
        solution = torch.cholesky_solve(right, factor)
        weight = (solution if lift is None else lift @ solution).T
        # A photo's residual, over one minus its leverage, is what it would have had if it had been left out.
        norms = torch.linalg.solve_triangular(factor, probes, upper=False).square().sum(0)
        kept = (1 - norms if lift is None else strength * count * norms) - 1 / count
        residuals = targets[sample] - functional.linear(sampled, weight, prior)
        # Least squares alone starves rare classes.
        bias = prior + task.offsets(targets[sample] - residuals / kept.clamp(min=1e-4)[:, None], labels[sample])
        logits = LinearHead(centre, spread, weight, bias, strength)(val[0])
        temperature = task.temperature(logits, val[1])
        loss = float(task.losses(logits / temperature, val[1]).mean().nan_to_num(torch.inf))
        candidates.append((loss, LinearHead(centre, spread, weight / temperature, bias / temperature, strength)))
        if len(candidates) > 2 and loss > candidates[-2][0] > candidates[-3][0]:
            break  # Past the best.
    return min(candidates, key=lambda candidate: candidate[0])[1]
