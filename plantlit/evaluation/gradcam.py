"""Grad-CAM: where in a photo the evidence for a class lies.

Gradients are multiplied with the maps place by place. For a head that averages its maps this is Grad-CAM itself;
for one that reads their deviations or their largest values, averaged gradients would lose that evidence.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from plantlit.data.dataset import Box
from plantlit.data.photos.decode import decode
from plantlit.data.photos.geometry import Pixels
from plantlit.errors import PlantlitError
from plantlit.features.backbone import as_maps
from plantlit.features.engine import as_batch
from plantlit.features.network import Network
from plantlit.inference.model import Model

_GRID = 14


def heat(network: Network, pixels: Pixels, evidence_in: Callable[[Tensor], Tensor]) -> NDArray[np.float32]:
    """[14, 14], from 0 to 1, over the part of the input that the network looks at."""
    taps: list[tuple[Tensor, Tensor, Callable[[Tensor], Tensor]]] = []

    def watch(_module: nn.Module, _inputs: Any, output: Any, width: int, last: bool) -> None:
        output = output[0] if isinstance(output, tuple) else output
        taps.append((output, output.detach().clone(), partial(as_maps, width=width, last=last)))

    def watch_read(_module: nn.Module, _inputs: Any, output: Tensor) -> None:
        """These maps are far from zero everywhere, so only what stands out from the rest is evidence."""
        if output.shape[1] <= len(pixels) / 16:
            centred = (output - output.mean((1, 2), keepdim=True)).detach()
            taps.append((output, centred, lambda maps: maps.movedim(3, 1)))

    # The two deepest stages of each backbone: the shallow ones show edges, whatever the class.
    reading = [backbone for backbone in network.backbones() if backbone.pooling == "blocks"]
    watched = [
        (backbone.body.get_submodule(path), width, backbone.channels_last)
        for backbone in network.backbones()
        if backbone not in reading
        for path, width in zip(backbone.stage_paths[-2:], backbone.stage_widths[-2:], strict=True)
    ]
    if not network.backbones():
        watched = [(part, part.out_channels, False) for part in network.modules() if isinstance(part, nn.Conv2d)][-1:]
    hooks = [part.register_forward_hook(partial(watch, width=width, last=last)) for part, width, last in watched]
    hooks += [backbone.read.register_forward_hook(watch_read) for backbone in reading]
    batch = as_batch([pixels]).to(next(network.parameters()).device).float().requires_grad_()
    try:
        with torch.enable_grad():
            margin = evidence_in(network(batch)[0])
    finally:
        for hook in hooks:
            hook.remove()
    if not taps:
        raise PlantlitError("This model's network has no backbone or convolution, so it has no map to explain.")
    gradients = torch.autograd.grad(margin, [output for output, _, _ in taps], allow_unused=True)
    total = torch.zeros(_GRID, _GRID)
    for (_, maps, laid_out), gradient in zip(taps, gradients, strict=True):
        if gradient is not None:
            evidence = laid_out(maps * gradient).sum(1, keepdim=True).float().cpu()
            resized = functional.interpolate(evidence, _GRID, mode="bilinear", antialias=True)[0, 0]
            total += resized * evidence.numel()
    return (total.relu() / total.max().clamp(min=1e-12)).numpy()


def explained(
    model: Model, file: Path, label: str, side: int, box: Box | None = None, part: int = 0
) -> tuple[Image.Image, Image.Image]:
    """The photo, upright and at most `side` pixels long, and the same with the evidence for `label` drawn on it.

    The label is one of that `part` of the task.
    """
    geometry, task = model.card.features.geometry, model.card.task
    decoded = geometry.decode(file, box)
    pixels, region = geometry.apply(decoded)
    plain = decode(file, side // 2, box)[0].copy()
    plain.thumbnail((side, side))
    edges = np.array(region).reshape(2, 2) / decoded.size * plain.size
    margin = (edges[1] - edges[0]) * (1 - model.network.visible) / 2
    (left, top), (right, bottom) = np.floor(edges[0] + margin).astype(int), np.ceil(edges[1] - margin).astype(int)
    right, bottom = min(right, plain.width), min(bottom, plain.height)
    strength = np.zeros((plain.height, plain.width), np.float32)
    found = heat(model.network, pixels, lambda logits: task.parts[part].evidence(task.of_part(logits, part), label))
    strength[top:bottom, left:right] = cv2.resize(found, (right - left, bottom - top), interpolation=cv2.INTER_CUBIC)
    strength = strength.clip(0, 1)
    return plain, painted(plain, strength)


def painted(photo: Image.Image, strength: NDArray[np.float32]) -> Image.Image:
    """In grey, under colours that no leaf has: from blue for a little evidence to magenta for the most."""
    colours = np.stack([255 * strength, 90 * (1 - strength), np.full_like(strength, 255)], 2)
    cover = 0.65 * strength[..., None] ** 0.7
    return Image.fromarray((np.asarray(photo.convert("L"))[..., None] * (1 - cover) + colours * cover).astype(np.uint8))
