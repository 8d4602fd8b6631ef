"""Frozen backbones, each under its own top, and their weighted vote."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from plantlit import Backbone, Network, Pooling


class Top(nn.Sequential):
    """Three times dense, batch norm and dropout; then the classes."""

    def __init__(self, width: int, units: Sequence[int], classes: int, dropout: float = 0.0) -> None:
        layers: list[nn.Module] = []
        for before, after in pairwise([width, *units]):
            layers += [nn.Linear(before, after), nn.ReLU(), nn.BatchNorm1d(after), nn.Dropout(dropout)]
        super().__init__(*layers, nn.Linear(units[-1], classes))

    def penalised(self, inputs: Tensor, alpha: float, l1_ratio: float, gamma: float) -> tuple[Tensor, Tensor]:
        """The logits, and the sum of the hidden dense layers' penalties."""
        total = inputs.new_zeros(())
        for layer in self:
            if isinstance(layer, nn.Linear) and layer is not self[-1]:
                total = total + penalty(layer.weight, inputs, alpha, l1_ratio, gamma)
            inputs = layer(inputs)
        return inputs, total


def penalty(weight: Tensor, inputs: Tensor, alpha: float, l1_ratio: float, gamma: float) -> Tensor:
    """ElasticNet, plus the distance between the layer's input and its tied reconstruction (eq. 6 to 11)."""
    total = weight.new_zeros(())
    if alpha:
        total = alpha * l1_ratio * weight.abs().sum() + 0.5 * alpha * (1 - l1_ratio) * weight.square().sum()
    if gamma:
        inputs = inputs.detach()
        total = total + gamma * (inputs - inputs @ weight.T @ weight).square().sum(1).mean()
    return total


def vote_weights(accuracies: Tensor, scale: float) -> Tensor:
    """Eq. 12."""
    return (scale * accuracies).softmax(0)


class XEffDaNetwork(Network):
    votes: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(
        self, classes: int, size: int, members: Sequence[str], units: Sequence[Sequence[int]], pooling: Pooling
    ) -> None:
        super().__init__()
        bodies = [Backbone(name, size, pooling) for name in members]
        self.names, self.widths = list(members), [body.width for body in bodies]
        self.bodies = nn.ModuleList(bodies)
        self.tops = nn.ModuleList(Top(width, own, classes) for width, own in zip(self.widths, units, strict=True))
        self.register_buffer("votes", torch.full((len(members),), 1 / len(members)))
        self.register_buffer("centre", torch.zeros(sum(self.widths)))
        self.register_buffer("spread", torch.ones(sum(self.widths)))

    def embed(self, pixels: Tensor) -> Tensor:
        return torch.cat([body(pixels) for body in self.bodies], 1)

    def parts(self, embeddings: Tensor) -> Sequence[Tensor]:
        """What each top reads."""
        return ((embeddings - self.centre) / self.spread).split(self.widths, 1)  # type: ignore[no-any-return]

    def member_logits(self, embeddings: Tensor) -> Tensor:
        """[members, batch, classes]"""
        return torch.stack([top(part) for top, part in zip(self.tops, self.parts(embeddings), strict=True)])

    def vote(self, member_logits: Tensor) -> Tensor:
        """The log of the weighted mean of the members' probabilities."""
        return (member_logits.log_softmax(2) + self.votes.log()[:, None, None]).logsumexp(0)

    def classify(self, embeddings: Tensor) -> Tensor:
        return self.vote(self.member_logits(embeddings))

    def members(self, embeddings: Tensor) -> dict[str, tuple[float, Tensor]]:
        return dict(zip(self.names, zip(self.votes.tolist(), self.member_logits(embeddings), strict=True), strict=True))
