"""The one account of how a photo becomes an embedding."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from plantlit.data.photos.geometry import Geometry
from plantlit.errors import PlantlitError
from plantlit.features.backbone import Frozen
from plantlit.features.network import Network


@dataclass(frozen=True)
class Features:
    """It keys the cache, and is saved with the model.

    Args:
        geometry: From the photo to the pixels.
        backbones: Their outputs, side by side, are the embedding. With none, it is a trained network's own.
        views: Looks at each training photo: the photo itself, and then augmented ones.
        augmentation: What makes those.
    """

    geometry: Geometry = field(default_factory=Geometry)
    backbones: tuple[Frozen, ...] = ()
    views: int = 1
    augmentation: Sequence[Mapping[str, Any]] = ()

    @classmethod
    def default(cls, backbone: str) -> "Features":
        """Those of the default method. Repeat shots are found by the same, so that a fit embeds a photo once."""
        frozen = Frozen(backbone, "blocks")
        return cls(Geometry(frozen.size), (frozen,))

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Features":
        backbones = tuple(Frozen(**backbone) for backbone in saved["backbones"])
        return cls(Geometry(**saved["geometry"]), backbones, saved["views"], saved["augmentation"])

    def parts_of(self, network: Network) -> list[nn.Module]:
        """The modules of a network whose outputs, side by side, are these features. Each is cached on its own."""
        held = {backbone.frozen: backbone for backbone in network.backbones()}
        if missing := [frozen for frozen in self.backbones if frozen not in held]:
            raise PlantlitError(f"The method's input names {missing[0]}, but its network holds no such Backbone.")
        return [held[frozen] for frozen in self.backbones] or [_Embedding(network)]


class _Embedding(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def extra_repr(self) -> str:
        return json.dumps(self.network.arguments, sort_keys=True)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network.embed(pixels)
