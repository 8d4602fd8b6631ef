"""The embedding store: a photo is embedded once per set of weights."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from plantlit.data.dataset import Photo
from plantlit.data.photos.augment import Augmenter
from plantlit.data.photos.cache import Cache
from plantlit.data.photos.geometry import Pixels
from plantlit.data.photos.pixels import DECODER, PixelCache
from plantlit.errors import PlantlitError
from plantlit.features.backbone import Backbone, Frozen
from plantlit.features.engine import Embeddings, Engine
from plantlit.features.network import Network
from plantlit.features.record import Features
from plantlit.features.weights import fingerprint
from plantlit.machine import ALONE, Workers, return_freed_memory
from plantlit.progress import progress

_EMBEDDER = 3
"""Part of every key. Raise it when the same weights give another embedding."""


class EmbeddingStore:
    """Embeds what isn't on disk, and remembers what it has served, so that one worker can go on alone."""

    def __init__(self, root: Path, engine: Engine) -> None:
        self.root, self.engine = root, engine
        self._served: dict[str, dict[str, Embeddings]] = {}
        self._pretrained: dict[tuple[Frozen, int], tuple[nn.Module, str]] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return EmbeddingStore, (self.root, self.engine)

    def embed(
        self,
        features: Features,
        photos: Sequence[Photo],
        network: Network | None = None,
        view: int = 0,
        workers: Workers = ALONE,
    ) -> Embeddings:
        """[photos, width], by a network's weights or, without one, by the pretrained ones."""
        if not photos:
            return np.empty((0, 0), np.float16)
        found = []
        for part in self._parts(features, network):
            served, block = self._fill(*part, features, photos, view, workers)
            found.append(np.stack([served[photo.key] for photo in photos]) if block is None else block)
        return found[0] if len(found) == 1 else np.concatenate(found, 1)

    def fill(
        self, features: Features, photos: Sequence[Photo], network: Network | None, view: int, workers: Workers
    ) -> None:
        """Do the work of `embed` now, for later."""
        for part in self._parts(features, network):
            self._fill(*part, features, photos, view, workers)

    def _parts(self, features: Features, network: Network | None) -> list[tuple[nn.Module, str]]:
        if network:
            return [(module, _identity(module)) for module in features.parts_of(network)]
        size = features.geometry.size
        for frozen in features.backbones:
            if (frozen, size) not in self._pretrained:
                with torch.random.fork_rng(devices=[]):
                    backbone = Backbone(frozen.name, size, frozen.pooling, pretrained=True)
                self._pretrained[frozen, size] = backbone, _identity(backbone)
        return [self._pretrained[frozen, size] for frozen in features.backbones]

    def _fill(
        self, module: nn.Module, name: str, features: Features, photos: Sequence[Photo], view: int, workers: Workers
    ) -> tuple[dict[str, Embeddings], Embeddings | None]:
        """Every row served so far, by key; and these photos' rows, if they happen to lie in one block."""
        geometry, steps = features.geometry, features.augmentation if view else ()
        recipe = (_EMBEDDER, DECODER, name, geometry, view, steps, self.engine.key)
        served = self._served.setdefault(repr(recipe), {})
        wanted = {photo.key: photo for photo in photos if photo.key not in served}
        if not wanted:
            return served, None
        cache, pixels = Cache("embeddings", *recipe), PixelCache(self.root, geometry)
        home, modes = next(module.parameters()).device, {part: part.training for part in module.modules()}
        augment, embedder = Augmenter(steps, geometry.size), self.engine.load([module])

        def load(key: str) -> Pixels | None:
            if (stored := cache.get(key)) is None:
                return augment(pixels[wanted[key]], int(key[:15], 16) + view)
            served[key] = np.frombuffer(stored, np.float16)
            return None

        def work(keys: Iterable[str]) -> Iterator[Embeddings]:
            for key, row in embedder(keys, load):
                if row is not None:
                    if not np.isfinite(row).all():
                        raise PlantlitError("The network's output isn't finite; lower the learning rate.")
                    cache.put(key, row.tobytes())
                yield served[key] if row is None else row

        keys = sorted(wanted)
        # Last first: where the pixel cache has overflowed, those are the photos that it still holds.
        for back, row in enumerate(progress(workers.spread(work, keys[::-1]), "Embedding", len(keys)), 1):
            if back == 1:
                block = np.empty((len(keys), len(row)), np.float16)
            block[-back], served[keys[-back]] = row, block[-back]
        return_freed_memory()
        cache.prune()
        pixels.cache.prune()
        module.to(home)
        for part, training in modes.items():
            part.training = training
        # A whole set, whose second copy could be gigabytes.
        return served, block if keys == [photo.key for photo in photos] else None


def _identity(module: nn.Module) -> str:
    return f"{getattr(module, 'pooling', '')} {fingerprint(module)}"
