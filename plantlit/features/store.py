"""The embedding store: a photo is embedded once per set of weights."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from plantlit.data.dataset import Photo
from plantlit.data.leaks.lookalikes import late_columns
from plantlit.data.photos.augment import Augmenter
from plantlit.data.photos.cache import Cache
from plantlit.data.photos.geometry import Pixels
from plantlit.data.photos.pixels import DECODER, PixelCache
from plantlit.errors import PlantlitError
from plantlit.features.backbone import Backbone, Frozen
from plantlit.features.engine import Engine
from plantlit.features.record import Features
from plantlit.features.rows import Embeddings, Spool, Spooled
from plantlit.features.weights import fingerprint
from plantlit.machine import ALONE, Workers, return_freed_memory
from plantlit.progress import progress

_EMBEDDER = 3
"""Part of every key. Raise it when the same weights give another embedding."""


class EmbeddingStore:
    """Embeds what isn't on disk, and remembers what it has served, so that one worker can go on alone."""

    def __init__(self, root: Path, engine: Engine) -> None:
        self.root, self.engine = root, engine
        self._served: dict[str, Spool] = {}
        self._pretrained: dict[tuple[Frozen, int], tuple[Backbone, str]] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return EmbeddingStore, (self.root, self.engine)

    def on(self, engine: Engine) -> "EmbeddingStore":
        return self if engine == self.engine else EmbeddingStore(self.root, engine)

    def embed(
        self,
        features: Features,
        photos: Sequence[Photo],
        parts: Sequence[nn.Module] | None = None,
        view: int = 0,
        workers: Workers = ALONE,
    ) -> Spooled:
        """[photos, width]: the outputs of `parts` side by side or, without them, of the pretrained backbones."""
        parts = parts or [self.pretrained(frozen, features.geometry.size) for frozen in features.backbones]
        spools = [self._filled(part, features, photos, view, workers) for part in parts]
        return Spooled(spools, [photo.key for photo in photos])

    def embed_lookalikes(
        self,
        features: Features,
        photos: Sequence[Photo],
        parts: Sequence[nn.Module] | None = None,
        workers: Workers = ALONE,
    ) -> Embeddings:
        """Only the columns that tell repeat shots."""
        rows = self.embed(features, photos, parts, workers=workers)
        found = np.empty((len(rows), late_columns(rows[:1]).shape[1]), np.float16)
        for start in range(0, len(rows), 1024):
            found[start : start + 1024] = late_columns(rows[start : start + 1024])
        return found

    def pretrained(self, frozen: Frozen, size: int) -> Backbone:
        if (frozen, size) not in self._pretrained:
            with torch.random.fork_rng(devices=[]):
                backbone = Backbone(frozen.name, size, frozen.pooling, pretrained=True).eval()
            self._pretrained[frozen, size] = backbone, _identity(backbone)
        return self._pretrained[frozen, size][0]

    def _filled(
        self, module: nn.Module, features: Features, photos: Sequence[Photo], view: int, workers: Workers
    ) -> Spool:
        geometry, steps = features.geometry, features.augmentation if view else ()
        name = next((name for known, name in self._pretrained.values() if known is module), None) or _identity(module)
        recipe = (_EMBEDDER, DECODER, name, geometry, view, steps, self.engine.key)
        served = self._served[repr(recipe)] = self._served.get(repr(recipe)) or Spool()
        wanted = {photo.key: photo for photo in photos if photo.key not in served}
        if not wanted:
            return served
        cache, pixels = Cache("embeddings", *recipe), PixelCache(self.root, geometry)
        home, modes = next(module.parameters()).device, {part: part.training for part in module.modules()}
        augment, embedder = Augmenter(steps, geometry.size), self.engine.load([module])
        cached: dict[str, Embeddings] = {}

        def load(key: str) -> Pixels | None:
            if (stored := cache.get(key)) is None:
                return augment(pixels[wanted[key]], int(key[:15], 16) + view)
            cached[key] = np.frombuffer(stored, np.float16)
            return None

        def work(keys: Iterable[str]) -> Iterator[Embeddings]:
            for key, row in embedder(keys, load):
                if row is not None:
                    if not np.isfinite(row).all():
                        raise PlantlitError("The network's output isn't finite; lower the learning rate.")
                    cache.put(key, row.tobytes())
                yield cached.pop(key) if row is None else row

        # Last first: where the pixel cache has overflowed, those are the photos that it still holds.
        keys = sorted(wanted, reverse=True)
        for key, row in zip(keys, progress(workers.spread(work, keys), "Embedding", len(keys)), strict=True):
            served.add(key, row)
        return_freed_memory()
        cache.prune()
        pixels.cache.prune()
        module.to(home)
        for part, training in modes.items():
            part.training = training
        return served


def _identity(module: nn.Module) -> str:
    return f"{getattr(module, 'pooling', '')} {fingerprint(module)}"
