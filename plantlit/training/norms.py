"""Batch norm's statistics, measured afresh.

Its running averages start from a variance of 1 and trail the weights. For the first hundred steps or so, which on a
small set is the whole fit, a network that has learnt the classes can then validate at chance.
"""

from collections.abc import Iterable

import torch
from lightning.pytorch.plugins import LayerSync
from timm.layers import convert_sync_batchnorm
from torch import Tensor, nn

LAGGING_STEPS = 200
BATCHES = 16


@torch.no_grad()
def measure_norms(network: nn.Module, batches: Iterable[Tensor]) -> None:
    """Give each norm that is being trained the mean statistics of these batches, under the present weights.

    torch's `update_bn` would also reset the norms that are frozen, or that these inputs never reach.
    """
    modes = {module: module.training for module in network.modules()}
    momenta = {norm: norm.momentum for norm in modes if norm.training and getattr(norm, "track_running_stats", False)}
    if not momenta:
        return
    for module in modes:
        module.training = module in momenta
    for count, batch in enumerate(batches, 1):
        for norm in momenta:
            norm.momentum = 1 / count  # type: ignore[assignment]
        network(batch)
    for norm, momentum in momenta.items():
        norm.momentum = momentum
    for module, training in modes.items():
        module.training = training


class SharedNorms(LayerSync):
    """For `sync_batchnorm`. torch's converter, and Lightning's way back, drop the activation inside timm's norms."""

    def apply(self, model: nn.Module) -> nn.Module:
        modes = {name: part.training for name, part in model.named_modules()}
        for name, part in (model := convert_sync_batchnorm(model)).named_modules():
            part.training = modes.get(name, part.training)
        return model

    def revert(self, model: nn.Module) -> nn.Module:
        """They have the same weights, and are plain batch norms in evaluation."""
        return model
