"""A linear head on embeddings: ridge regression to the classes, solved exactly."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from plantlit.embeddings.moments import BLOCK, centre_and_spread
from plantlit.embeddings.network import LinearNetwork
from plantlit.evaluation.calibration import fit_temperature

STRENGTHS = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01)

Labelled = tuple[Tensor, Tensor]
"""Embeddings, [photos, width], and class indices, [photos]."""


@dataclass(frozen=True)
class LinearHead:
    centre: Tensor
    spread: Tensor
    weight: Tensor
    bias: Tensor
    strength: float

    def __call__(self, embeddings: Tensor) -> Tensor:
        blocks = ((block.float() - self.centre) / self.spread for block in embeddings.split(BLOCK))
        return torch.cat([functional.linear(block, self.weight, self.bias) for block in blocks])

    def copy_to(self, network: LinearNetwork) -> None:
        values = {"centre": self.centre, "spread": self.spread, "head.weight": self.weight, "head.bias": self.bias}
        network.load_state_dict(values, strict=False)


def fit_linear(train: Labelled, val: Labelled, classes: int, strengths: tuple[float, ...] = STRENGTHS) -> LinearHead:
    """The head, scaled to give calibrated logits, whose strength has the least validation log loss."""
    embeddings, labels = train
    count, width = embeddings.shape
    centre, spread = centre_and_spread(embeddings)
    targets = functional.one_hot(labels, classes).float()
    prior = targets.mean(0)
    if count <= width:  # The same solution, from the smaller system.
        points = (embeddings.float() - centre) / spread
        gram, right, lift = points @ points.T, targets - prior, points.T
    else:
        gram, right, lift = torch.zeros(width, width), torch.zeros(width, classes), None
        for block, wanted in zip(embeddings.split(BLOCK), targets.split(BLOCK), strict=True):
            points = (block.float() - centre) / spread
            gram.addmm_(points.T, points)
            right.addmm_(points.T, wanted - prior)
    diagonal = gram.diagonal().clone()
    candidates = []
    for strength in strengths:
        gram.diagonal().copy_(diagonal + strength * count)
        solution = torch.cholesky_solve(right, torch.linalg.cholesky_ex(gram).L)
        weight = (solution if lift is None else lift @ solution).T
        logits = LinearHead(centre, spread, weight, prior, strength)(val[0])
        temperature = fit_temperature(logits, val[1])
        loss = float(functional.cross_entropy(logits / temperature, val[1]).nan_to_num(torch.inf))
        candidates.append((loss, LinearHead(centre, spread, weight / temperature, prior / temperature, strength)))
    return min(candidates, key=lambda candidate: candidate[0])[1]
