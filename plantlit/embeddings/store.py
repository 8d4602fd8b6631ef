"""The embedding store: a photo is embedded once per set of weights."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from plantlit.data.augment import Augmentation, Augmenter
from plantlit.data.cache import Cache
from plantlit.data.geometry import Geometry, Pixels
from plantlit.data.manifest import Photo
from plantlit.data.pixels import DECODER, PixelCache
from plantlit.embeddings.backbone import Backbone, Frozen, pretrained_backbones
from plantlit.embeddings.forward import Embeddings, Forward
from plantlit.embeddings.weights import fingerprint
from plantlit.errors import PlantlitError
from plantlit.machine import return_freed_memory
from plantlit.ranks import progress, shared_out

_EMBEDDER = 2
"""Part of every key. Raise it when the same weights give another embedding."""


@dataclass(frozen=True)
class View:
    """One fixed, augmented look at each photo. Number 0 is the photo as it is."""

    number: int = 0
    augmentation: Augmentation = ()


class EmbeddingStore:
    """Embeds on all ranks what isn't on disk, and remembers what it has served, so that one rank can go on alone."""

    def __init__(self, root: Path, device: torch.device, bf16: bool) -> None:
        self.root, self.device, self.bf16 = root, device, bf16
        self._served: dict[str, dict[str, Embeddings]] = {}
        self._frozen: dict[tuple[Frozen, int], tuple[Backbone, str]] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return EmbeddingStore, (self.root, self.device, self.bf16)

    def frozen(self, part: Frozen, photos: Sequence[Photo], geometry: Geometry, view: View | None = None) -> Embeddings:
        """[photos, width], from a pretrained backbone."""
        if (part, geometry.size) not in self._frozen:
            with pretrained_backbones(), torch.random.fork_rng(devices=[]):
                backbone = Backbone(part.name, geometry.size, part.pooling)
            self._frozen[part, geometry.size] = backbone, _identity(backbone)
        return self._embed(*self._frozen[part, geometry.size], photos, geometry, view or View())

    def embed(self, modules: Sequence[nn.Module], photos: Sequence[Photo], geometry: Geometry) -> Embeddings:
        """[photos, width]: the outputs of the modules, side by side."""
        parts = [self._embed(module, _identity(module), photos, geometry, View()) for module in modules]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, 1)

    def fill(self, modules: Sequence[nn.Module], photos: Sequence[Photo], geometry: Geometry) -> None:
        """Do the work of `embed` now, for later."""
        for module in modules:
            self._fill(module, _identity(module), photos, geometry, View())

    def _embed(
        self, module: nn.Module, name: str, photos: Sequence[Photo], geometry: Geometry, view: View
    ) -> Embeddings:
        served, block = self._fill(module, name, photos, geometry, view)
        if block is not None:
            return block
        return np.stack([served[photo.key] for photo in photos]) if photos else np.empty((0, 0), np.float16)

    def _fill(
        self, module: nn.Module, name: str, photos: Sequence[Photo], geometry: Geometry, view: View
    ) -> tuple[dict[str, Embeddings], Embeddings | None]:
        """Every row served so far, by key; and these photos' rows, if they happen to lie in one block."""
        recipe = (_EMBEDDER, DECODER, name, geometry, view, self.device.type, self.bf16)
        served = self._served.setdefault(repr(recipe), {})
        wanted = {photo.key: photo for photo in photos if photo.key not in served}
        if wanted:
            cache, pixels = Cache("embeddings", *recipe), PixelCache(self.root, geometry)
            augment = Augmenter(view.augmentation, geometry.size)
            home, modes = next(module.parameters()).device, {part: part.training for part in module.modules()}
            forward = Forward([module], self.device, self.bf16)

            def load(key: str) -> Pixels | None:
                if (stored := cache.get(key)) is None:
                    return augment(pixels[wanted[key]], int(key[:15], 16) + view.number)
                served[key] = np.frombuffer(stored, np.float16)
                return None

            def work(keys: Iterable[str]) -> Iterator[Embeddings]:
                for key, row in forward(keys, load):
                    if row is not None:
                        if not np.isfinite(row).all():
                            raise PlantlitError("The network's output isn't finite; lower the learning rate.")
                        cache.put(key, row.tobytes())
                    yield served[key] if row is None else row

            keys = sorted(wanted)
            # Last first: where the pixel cache has overflowed, those are the photos that it still holds.
            for back, row in enumerate(progress(shared_out(work, keys[::-1]), "Embedding", len(keys)), 1):
                if back == 1:
                    block = np.empty((len(keys), len(row)), np.float16)
                block[-back], served[keys[-back]] = row, block[-back]
            return_freed_memory()
            cache.prune()
            pixels.cache.prune()
            module.to(home)
            for part, training in modes.items():
                part.training = training
            if keys == [photo.key for photo in photos]:  # A whole set, whose second copy could be gigabytes.
                return served, block
        return served, None


def _identity(module: nn.Module) -> str:
    return f"{getattr(module, 'pooling', '')} {fingerprint(module)}"
