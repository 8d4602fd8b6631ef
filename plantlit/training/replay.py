"""A network's training pass as a CUDA graph. On small batches, launching its kernels takes longer than running them."""

import torch
from torch import Tensor, nn


def recorded(network: nn.Module, inputs: Tensor) -> nn.Module:
    """What replays the network's forward and backward passes on inputs like these, under the present autocast."""
    buffers = [buffer.clone() for buffer in network.buffers()]
    replay = nn.Sequential(network)  # Recording replaces a module's `forward`, and the network must keep its own.
    with torch.autocast("cuda", enabled=torch.is_autocast_enabled("cuda"), cache_enabled=False):
        torch.cuda.make_graphed_callables(replay, (inputs,), allow_unused_input=True)
    for buffer, before in zip(network.buffers(), buffers, strict=True):
        buffer.copy_(before)  # The trial passes have moved batch norm's statistics.
    return replay
