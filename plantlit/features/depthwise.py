"""Depthwise convolutions that train fast on a CPU.

oneDNN's backward pass for them is many times slower than its forward pass, so both gradients are put as forward passes.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(maps, weight)
        return functional.conv2d(maps, weight, bias, padding=weight.shape[2] // 2, groups=len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None]:
        maps, weight = context.saved_tensors
        (batch, channels, height, width), side = maps.shape, weight.shape[2]
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        of_maps = of_bias = None
        if context.needs_input_grad[0]:
            of_maps = functional.conv2d(gradient, weight.flip(2, 3), padding=side // 2, groups=channels)
        if context.needs_input_grad[2]:
            of_bias = gradient.sum((0, 2, 3))
        # Each channel of each photo is a group of its own, with its gradient for a kernel.
        side_by_side = maps.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
        kernels = gradient.reshape(-1, 1, height, width)
        each = functional.conv2d(side_by_side, kernels, padding=side // 2, groups=len(kernels))
        return of_maps, each.reshape(batch, channels, 1, side, side).sum(0), of_bias


class Depthwise(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        if not (self.training and self.weight.requires_grad and maps.device.type == "cpu"):
            return super().forward(maps)
        kind = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else maps.dtype
        return _Convolve.apply(maps.to(kind), self.weight.to(kind), None if self.bias is None else self.bias.to(kind))  # type: ignore[no-any-return]


def speed_up_depthwise(network: nn.Module) -> None:
    """Those with a large square kernel that keep their maps' size, as ConvNeXt's do."""
    for part in network.modules():
        if (
            type(part) is nn.Conv2d
            and part.groups == part.in_channels == part.out_channels
            and (part.kernel_size, part.padding, part.padding_mode) == ((7, 7), (3, 3), "zeros")
            and part.stride == part.dilation == (1, 1)
        ):
            part.__class__ = Depthwise
