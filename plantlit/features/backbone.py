"""Any timm network as a map from uint8 pixels to an embedding."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import timm
import torch
import torchvision
from timm.models.convnext import ConvNeXt
from torch import Tensor, nn

from plantlit.data.photos.geometry import DEFAULT_METHOD_SIZE
from plantlit.errors import PlantlitError
from plantlit.features.depthwise import speed_up_depthwise
from plantlit.features.weights import TORCHVISION, Credit, Uninitialised, check_name, pretrained_state, weights_credit

DEFAULT_BACKBONE = "convnext_tiny.fb_in22k"
Pooling = Literal["blocks", "stages", "pooled", "both"]

_Pool = Callable[[Tensor], Tensor]
_STAGES = 4
_EVERY = 3

# timm's `forward_intermediates` gives no block inside a stage, and its `FeatureHooks` mixes up the maps of threads that
# share a network. So the hooks are ours, and each hands its maps to the call that is running on its own thread.
_call = threading.local()


@dataclass(frozen=True)
class Frozen:
    """A pretrained backbone that is never trained, so that its embeddings can be cached."""

    name: str = DEFAULT_BACKBONE
    pooling: Pooling = "stages"

    @property
    def size(self) -> int:
        """The side that suits it. Read by blocks, the default backbone loses nothing on fewer pixels."""
        return DEFAULT_METHOD_SIZE if (self.name, self.pooling) == (DEFAULT_BACKBONE, "blocks") else 224


class Backbone(nn.Module):
    """A network without its classifier, with its own normalisation inside.

    Args:
        name: A timm name, or `alexnet` or `googlenet` from torchvision.
        size: The side of its input.
        pooling: `stages` gives each channel's mean and deviation after every stage, and after every third block of a
            long stage. `pooled` gives what the network's own classifier would get. `both` gives them in that order.
            `blocks` looks inside a ConvNeXt's blocks, and is `stages` for any other network.
        pretrained: Leave it false inside a `Network`: a fit then loads the weights, and opening a saved model downloads
            nothing.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, size: int, pooling: Pooling = "stages", pretrained: bool = False) -> None:
        super().__init__()
        check_name(name)
        self.name, self.size, self.loaded = name, size, False
        with Uninitialised() if pretrained else nullcontext():
            self.body, stages, (mean, deviation) = _torchvision(name) if name in TORCHVISION else _timm(name, size)
        if pretrained:
            self.load_pretrained()
        speed_up_depthwise(self.body)
        self.channels_last = getattr(self.body, "output_fmt", None) == "NHWC"
        self.register_buffer("mean", 255 * torch.tensor(mean).view(1, -1, 1, 1))
        self.register_buffer("deviation", 255 * torch.tensor(deviation).view(1, -1, 1, 1))
        self.stage_paths, self.stage_widths = [path for path, _ in stages], [width for _, width in stages]
        tapped, modules = 0, dict(self.body.named_modules())
        for stage, (path, width) in enumerate(stages):
            if (module := modules.get(path)) is None:
                raise PlantlitError(f"The stages of {name!r} can't be read; choose another backbone.")
            blocks = getattr(module, "blocks", module)
            inner = list(blocks)[_EVERY - 1 : -_EVERY : _EVERY] if isinstance(blocks, nn.Sequential) else []
            for block in inner:
                block.register_forward_hook(partial(_tap, None, width, self.channels_last))
            module.register_forward_hook(partial(_tap, stage, width, self.channels_last))
            tapped += width * (len(inner) + 1)
        self.pooled_width: int = TORCHVISION[name].width if name in TORCHVISION else self.body.head_hidden_size
        self.frozen = Frozen(name, pooling)
        self.pooling = pooling = "stages" if pooling == "blocks" and not isinstance(self.body, ConvNeXt) else pooling
        self.width = 2 * tapped * (pooling != "pooled") + self.pooled_width * (pooling != "stages")
        if pooling == "blocks":
            self.read = nn.Identity()
            self.width = self._tap_blocks()

    def _tap_blocks(self) -> int:
        """Every block gives the mean of its normalised input. Some give the strength of their hidden units too.

        Those units each answer to one pattern, so they notice a few small lesions that a mean would dilute.
        """
        blocks, width = [block for stage in self.body.stages for block in stage.blocks], 0
        deep = {*range(2, 2 * len(blocks) // 3, 2), len(blocks) - len(self.body.stages[-1].blocks)}
        for number, block in enumerate(blocks):
            block.norm.register_forward_hook(partial(_tap_inside, _mean, block.use_conv_mlp))
            width += len(block.norm.weight)
            if number in deep:
                block.mlp.act.register_forward_hook(partial(_tap_inside, _strength, block.use_conv_mlp))
                width += len(block.mlp.fc1.weight)
        return width

    def load_pretrained(self) -> None:
        state = pretrained_state(self.name, self.size)
        self.body.load_state_dict({key: state[key] for key in self.body.state_dict()})
        self.loaded = True

    def _load_from_state_dict(self, *arguments: Any) -> None:
        self.loaded = True
        super()._load_from_state_dict(*arguments)

    @property
    def credit(self) -> Credit:
        return weights_credit(self.name)

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 [batch, 3, size, size] to [batch, width]."""
        if self.pooling == "pooled":
            return self.pooled(pixels)
        parts: list[Tensor] = []
        if self.pooling == "blocks":
            self._run(pixels, inside=lambda pool, maps: parts.append(pool(self.read(maps.float().view_as(maps)))))
            return torch.cat(parts, 1)
        pooled = self._run(pixels, lambda _, maps: parts.extend(_moments(maps)))
        return torch.cat([*parts, pooled.float()] if self.pooling == "both" else parts, 1)

    def pooled(self, pixels: Tensor) -> Tensor:
        """[batch, pooled_width], whatever the pooling."""
        return self._run(pixels)

    def stage_maps(self, pixels: Tensor) -> list[Tensor]:
        """Each stage's output, [batch, channels, height, width]."""
        found: list[Tensor] = []
        self._run(pixels, lambda stage, maps: None if stage is None else found.append(maps))
        return found

    def freeze_stages(self, count: int, maps_only: bool = False) -> None:
        """Stop training all that feeds the first `count` stages, and all that the embedding (or the maps) never use."""
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        training = self.training
        blank = torch.zeros(1, 3, self.size, self.size, dtype=torch.uint8)
        with torch.enable_grad():
            maps = self.eval().stage_maps(blank)
            used = _weights_behind(self(blank) if self.pooling != "stages" and not maps_only else maps[-1])
            early = _weights_behind(maps[:count][-1]) if count > 0 else set()
        for weight in weights:
            weight.requires_grad_(weight in used and weight not in early)
        self.train(training)

    def _run(
        self,
        pixels: Tensor,
        visit: Callable[[int | None, Tensor], object] | None = None,
        inside: Callable[[_Pool, Tensor], object] | None = None,
    ) -> Tensor:
        _call.visit, _call.inside = visit, inside
        try:
            return self.body((pixels - self.mean) / self.deviation)  # type: ignore[no-any-return]
        finally:
            _call.visit = _call.inside = None


def _tap(stage: int | None, width: int, last: bool, _module: nn.Module, _inputs: Any, output: Any) -> None:
    if visit := getattr(_call, "visit", None):
        visit(stage, as_maps(output[0] if isinstance(output, tuple) else output, width, last))


def _tap_inside(pool: _Pool, channels_first: bool, _module: nn.Module, _inputs: Any, output: Tensor) -> None:
    """Hands on [batch, rows, columns, channels]."""
    if inside := getattr(_call, "inside", None):
        inside(pool, output.permute(0, 2, 3, 1) if channels_first else output)


def _mean(maps: Tensor) -> Tensor:
    places = maps.flatten(1, 2)
    with torch.autocast(maps.device.type, enabled=False):  # As a product, it is five times as fast in ONNX Runtime.
        return (places.new_full((1, places.shape[1]), 1 / places.shape[1]) @ places)[:, 0]


def _strength(maps: Tensor) -> Tensor:
    return (_mean(maps * maps).clamp(min=1e-12).sqrt() + 0.02).log()


def as_maps(output: Tensor, width: int, last: bool = False) -> Tensor:
    """A stage's output as [batch, channels, rows, columns], given its channels and whether they come `last`."""
    if output.ndim == 3:  # Tokens, behind those that stand for no patch.
        side = int(int(output.shape[1]) ** 0.5)
        output = output[:, -side * side :].unflatten(1, (side, side))
    elif output.shape[1] == width and not last:
        return output
    return output.permute(0, 3, 1, 2)


def _moments(maps: Tensor) -> tuple[Tensor, Tensor]:
    maps = maps.float()
    mean = maps.mean((2, 3), keepdim=True)
    return mean.flatten(1), ((maps - mean).square().mean((2, 3)) + 1e-6).sqrt()


def _weights_behind(output: Tensor) -> set[Tensor]:
    seen: set[Any] = set()
    pending: list[Any] = [output.grad_fn]
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
    return {node.variable for node in seen if hasattr(node, "variable")}


_Built = tuple[Any, list[tuple[str, int]], tuple[Any, Any]]


def _timm(name: str, size: int) -> _Built:
    config = timm.get_pretrained_cfg(name)
    body: Any = timm.create_model(name, num_classes=0, **({"img_size": size} if config.fixed_input_size else {}))  # type: ignore[union-attr,arg-type]
    stages = [(stage["module"], stage["num_chs"], stage["reduction"]) for stage in getattr(body, "feature_info", [])]
    if not stages:
        raise PlantlitError(f"timm doesn't say where the stages of {name!r} are; choose another backbone.")
    if len({reduction for _, _, reduction in stages}) == 1:  # A plain transformer: four blocks, evenly spaced.
        stages = stages[::-1][:: max(1, len(stages) // _STAGES)][::-1]
    statistics = body.pretrained_cfg["mean"], body.pretrained_cfg["std"]
    return body, [(path, width) for path, width, _ in stages[-_STAGES:]], statistics


def _torchvision(name: str) -> _Built:
    known = TORCHVISION[name]
    body = torchvision.models.get_model(name, **known.arguments)
    body.set_submodule(known.classifier, nn.Identity())
    preprocessing = torchvision.models.get_model_weights(name)["DEFAULT"].transforms()
    return body, list(known.stages), (preprocessing.mean, preprocessing.std)
