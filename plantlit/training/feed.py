"""What a method is fed: a data set that has been split, as pixels or as embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from plantlit.data.dataset import Dataset, Photo, Split
from plantlit.data.photos.augment import Augmenter
from plantlit.data.photos.pixels import PixelCache
from plantlit.distributed import rank, world_size
from plantlit.features.backbone import Frozen
from plantlit.features.network import Network
from plantlit.features.rows import Spooled
from plantlit.features.store import EmbeddingStore
from plantlit.heads.kernel import in_turns
from plantlit.machine import Workers, cores
from plantlit.tasks.task import Task
from plantlit.training.batches import Batch, EmbeddingBatches, EvaluationDraws, PixelBatches, TrainingDraws, as_collated
from plantlit.training.input import Input

_MOST_WORKERS = 16
_MOST_REFERENCES = 2000
_MOST_REPEATS = 20


def repeats_of(photos: Sequence[Photo]) -> Tensor:
    """How much each counts, so that an update's few aren't lost among thousands."""
    sources = torch.tensor([photo.source for photo in photos])
    counts = sources.bincount()
    return (counts.max() // (3 * counts[sources])).clamp(1, _MOST_REPEATS)


@dataclass(frozen=True)
class Feed:
    """Only what is given `workers` involves other ranks; all else works out alone whatever it lacks."""

    dataset: Dataset
    task: Task
    input: Input
    store: EmbeddingStore
    seed: int

    def targets(self, split: Split) -> Tensor:
        return self.task.encode(self.dataset.part(split))

    def strata(self, photos: Sequence[Photo]) -> Tensor:
        """A number for each sort of photo from each source."""
        strata = self.task.strata(self.task.encode(photos))
        return strata + (strata.max() + 1) * torch.tensor([photo.source for photo in photos])

    @property
    def repeats(self) -> Tensor:
        return repeats_of(self.dataset.part("train"))

    def rows(self, split: Split, backbones: Sequence[Frozen] | None = None, view: int = 0) -> Spooled:
        """A split's embeddings. By default, from the input's frozen backbones."""
        features = replace(self.input.features, backbones=tuple(backbones or self.input.frozen))
        return self.store.embed(features, self.dataset.part(split), view=view)

    def parts_of(self, network: Network) -> list[nn.Module]:
        """What embeds for a method's network. For frozen backbones, those that the store has already."""
        size = self.input.geometry.size
        return [self.store.pretrained(part, size) for part in self.input.frozen] or self.input.features.parts_of(
            network
        )

    @property
    def references(self) -> list[Photo]:
        """The training photos that tell a model what is familiar, where its head doesn't."""
        training = self.dataset.part("train")
        return [training[place] for place in in_turns(self.strata(training), _MOST_REFERENCES)]

    def warm(self, workers: Workers) -> None:
        """Do the work on pixels that training would otherwise stop for."""
        features = self.input.features
        if not features.backbones:
            PixelCache(self.dataset.root, features.geometry).fill(self.dataset.photos, workers)
            return
        for view in range(features.views):
            self.store.embed(features, self.dataset.part("train") if view else self.dataset.photos, None, view, workers)

    def training_draws(self) -> TrainingDraws:
        strata = self.strata(self.dataset.part("train"))
        return TrainingDraws(strata, self.input, self.seed, rank(), world_size(), self.repeats)

    def loader(self, split: Split, processes: int | None, epoch: int = 0) -> DataLoader[Batch]:
        """`processes` load the pixels: by default none on a CPU, and the free cores on a GPU."""
        draws: TrainingDraws | EvaluationDraws
        batches: EmbeddingBatches | PixelBatches
        photos, wanted, on_gpu = self.dataset.part(split), self.input, self.store.engine.device.type == "cuda"
        if split == "train":
            draws = self.training_draws()
            draws.set_epoch(epoch)
            batch_size, views, augmentation = draws.batch_size, wanted.features.views, wanted.augmentation
        else:
            draws = EvaluationDraws(len(photos), rank(), world_size())
            batch_size, views, augmentation = 1024 if wanted.frozen else wanted.batch_size, 1, ()
        if wanted.frozen:
            looks = [self.rows(split, view=view) for view in range(views)]
            batches, processes = EmbeddingBatches(looks, self.targets(split)), 0
        else:
            pixels = PixelCache(self.dataset.root, wanted.geometry)
            augment = Augmenter(augmentation, wanted.geometry.size)
            batches = PixelBatches(photos, self.targets(split), pixels, augment)
            processes = min(cores() - 1, _MOST_WORKERS) * on_gpu if processes is None else processes
        return DataLoader(
            batches,
            batch_size=batch_size,
            sampler=draws,
            num_workers=processes,
            collate_fn=partial(as_collated, self.store.engine.device.type),
            pin_memory=on_gpu,
            persistent_workers=processes > 0,
            generator=torch.Generator(),  # Or starting a loader would draw from the stream that dropout uses.
        )
