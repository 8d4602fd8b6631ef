"""The base of every data module."""

import codecs
import copy
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader

from plantlit.data.augment import Augmenter
from plantlit.data.classes import LabelMap, check_label_map, class_key, name_classes, name_groups, spellings
from plantlit.data.crop import Crop
from plantlit.data.geometry import Geometry
from plantlit.data.manifest import Manifest, Photo, Split
from plantlit.data.pixels import PixelCache, with_digests
from plantlit.data.prepare import Embed, check_classes, grouped_split, random_split
from plantlit.data.sources.archive import unpacked
from plantlit.data.sources.download import Download
from plantlit.data.sources.label_map import as_label_map, read_label_map
from plantlit.data.sources.layouts import read_layout
from plantlit.data.sources.reading import Layout, Reading
from plantlit.data.splits import with_test_groups
from plantlit.embeddings.backbone import DEFAULT_BACKBONE, Frozen
from plantlit.embeddings.network import Network
from plantlit.embeddings.store import EmbeddingStore, View
from plantlit.errors import PlantlitError
from plantlit.inference.familiarity import reference_photos
from plantlit.machine import best_device, cores, has_bf16
from plantlit.ranks import rank, world_size
from plantlit.training.batches import Batch, EmbeddingBatches, EvaluationDraws, PixelBatches, TrainingDraws, as_collated
from plantlit.training.input import Input

_MOST_WORKERS = 16


class DataModule(LightningDataModule):
    """Labelled photos, split without leaks. A subclass sets `crop`, and perhaps `download` and `group_of`."""

    crop: ClassVar[Crop] = Crop()
    download: ClassVar[Download | None] = None

    def __init__(
        self,
        root: str | Path | None = None,
        labels: list[str | Path] | str | Path | None = None,
        path_column: str = "path",
        label_column: str = "label",
        group_column: str | None = None,
        label_map: dict[str | int, str | int | None] | str | Path | None = None,
        test_groups: list[str | int] | None = None,
        split: Literal["grouped", "random"] = "grouped",
        val_share: float = 0.2,
        test_share: float = 0.2,
        seed: int | None = None,
        likeness_backbone: str | None = DEFAULT_BACKBONE,
        image_size: int | None = None,
        augmentation: list[dict[str, Any]] | None = None,
        batch_size: int | None = None,
        num_workers: int | None = None,
        layout: Layout | None = None,
        class_level: int | list[int] | None = None,
        group_level: int | None = None,
        encoding: str | None = None,
    ) -> None:
        """Labelled photos.

        Args:
            root: A folder, or a zip or tar archive: class folders, train/val/test folders, or an export of boxes.
            labels: A table of paths and labels, and perhaps the split and groups; or a list of tables, one per split.
            path_column: The table's column of paths, relative to the root. Needed only where several could be.
            label_column: The table's column of labels. Needed only where several could be.
            group_column: The table's column of leaves, plants or fields that must stay in one split.
            label_map: Renames or merges classes, as in {"Rusty": "Rust"}; null drops one. Or a file of that.
            test_groups: Test on these groups, and on no others.
            split: `random` is the papers' split. It ignores copies and groups, and so inflates the score.
            val_share: The share of each class kept for validation, unless that split is given.
            test_share: The share of each class kept for testing, unless that split is given.
            seed: Seeds the split. By default, the run's seed.
            likeness_backbone: Finds repeat shots. With null, only copies are kept together.
            image_size: Overrides the method's.
            augmentation: Overrides the method's: albumentations transforms, as in [{"name": "HorizontalFlip"}].
            batch_size: Overrides the method's.
            num_workers: Loader processes per device. By default none on a CPU, and the free cores on a GPU.
            layout: Which labels to read, where the root holds several kinds.
            class_level: Which level of folders holds the classes, from 1; -1 is the innermost, and a list joins levels.
            group_level: Which level of folders, such as sites or years, must stay in one split.
            encoding: Of tables, annotations and the names in a zip, where they aren't in UTF-8: cp1252 or gbk, say.
        """
        super().__init__()
        if not (val_share > 0 and test_share >= 0 and val_share + test_share < 1):
            raise PlantlitError(
                "--data.val_share must be above 0, --data.test_share at least 0, and their sum below 1."
            )
        self.source = Path(root).expanduser() if root is not None else None
        levels = tuple(class_level if isinstance(class_level, list) else [] if class_level is None else [class_level])
        if 0 in (*levels, group_level):
            raise PlantlitError("--data.class_level and --data.group_level count from 1, or back from -1.")
        try:
            codecs.lookup(encoding or "utf-8")
        except LookupError:
            raise PlantlitError(f"--data.encoding {encoding} is unknown; try cp1252, gbk or cp1251.") from None
        self._map_is_typed = not isinstance(label_map, str | Path)
        if isinstance(label_map, str | Path):
            self.label_map = read_label_map(Path(label_map).expanduser(), encoding)
        else:
            self.label_map = as_label_map(label_map or {})
        self.reading = Reading(
            tuple(Path(table).expanduser() for table in (labels if isinstance(labels, list) else [labels]) if table),
            path_column,
            label_column,
            group_column,
            layout,
            levels,
            group_level,
            encoding,
            frozenset(spellings(self.crop)),
            frozenset(map(class_key, self.label_map)),
        )
        self.test_groups = [str(name) for name in test_groups or ()]
        self.split, self.val_share, self.test_share, self.seed = split, val_share, test_share, seed
        self.likeness_backbone = likeness_backbone
        self.image_size, self.augmentation, self.batch_size = image_size, augmentation, batch_size
        self.num_workers = num_workers
        self.input = Input()

    def group_of(self, photo: Photo) -> str | None:
        """The leaf, plant or plot that a photo shows, where its file's name tells. A table's group goes first."""
        return None

    def locate(self) -> Path:
        """The folder or archive that holds the photos."""
        if self.source is None and self.download:
            return self.download.fetch()
        if self.source is None:
            raise PlantlitError(f"No photos were named with --data.root. {self.crop.how_to_get}")
        if not self.source.exists():
            advice = "Check --data.root." if self.crop.how_to_get == Crop().how_to_get else self.crop.how_to_get
            raise PlantlitError(f"The folder {self.source} doesn't exist. {advice}")
        return self.source

    @cached_property
    def root(self) -> Path:
        found = self.locate()
        return found.absolute() if found.is_dir() else unpacked(found, self.reading.encoding)

    @cached_property
    def listing(self) -> Manifest:
        """The labelled files, before any is read."""
        return self.named(read_layout(self.root, self.reading), self.crop, self.label_map)

    def named(self, written: Manifest, crop: Crop, label_map: LabelMap) -> Manifest:
        """From the labels as they are written to classes, groups and the test groups."""
        check_label_map(written, self.crop, self.label_map, self._map_is_typed)
        found = name_groups(name_classes(written, crop, label_map), written, self.crop, self.group_of)
        return with_test_groups(found, self.test_groups) if self.test_groups else found

    @cached_property
    def hashed(self) -> Manifest:
        return with_digests(self.listing, self.root)

    @cached_property
    def manifest(self) -> Manifest:
        """The photos in use, each with its split and group."""
        check_classes(self.listing, self.root)
        shares = self.val_share, self.test_share, self.run_seed if self.seed is None else self.seed
        if self.split == "random":
            return random_split(self.hashed, self.root, *shares)
        return grouped_split(self.hashed, self.root, self.likeness, *shares)

    @cached_property
    def classes(self) -> list[str]:
        return self.manifest.classes

    @cached_property
    def store(self) -> EmbeddingStore:
        device = self.trainer.strategy.root_device if self.trainer else best_device()
        return EmbeddingStore(self.root, device, has_bf16(device))

    @property
    def run_seed(self) -> int:
        return int(os.environ.get("PL_GLOBAL_SEED", 0))

    @property
    def likeness(self) -> Embed | None:
        name = self.likeness_backbone
        return partial(self.store.frozen, Frozen(name), geometry=Geometry()) if name else None

    def serve(self, wanted: Input) -> None:
        """Take a method's input, with the user's overrides."""
        self.input = replace(
            wanted,
            geometry=wanted.geometry if self.image_size is None else replace(wanted.geometry, size=self.image_size),
            augmentation=wanted.augmentation if self.augmentation is None else self.augmentation,
            batch_size=wanted.batch_size if self.batch_size is None else self.batch_size,
        )

    def resplit(self, manifest: Manifest) -> Self:
        """The same photos, classes and caches under another split."""
        shared = {"classes": self.classes, "store": self.store, "manifest": manifest}
        other = copy.copy(self)
        vars(other).update(shared)
        return other

    def targets(self, split: Split) -> Tensor:
        """The class index of each photo of a split."""
        index = {name: number for number, name in enumerate(self.classes)}
        return torch.tensor([index[photo.label] for photo in self.manifest.part(split)], dtype=torch.long)

    def embedded(self, split: Split, parts: Sequence[Frozen] | None = None, view: int = 0) -> tuple[Tensor, Tensor]:
        """A split's embeddings, in half precision, and class indices. By default, from the input's frozen part."""
        photos, look = self.manifest.part(split), View(view, self.input.augmentation) if view else None
        found = [self.store.frozen(part, photos, self.input.geometry, look) for part in parts or self.input.frozen]
        return torch.from_numpy(found[0] if len(found) == 1 else np.concatenate(found, 1)), self.targets(split)

    def embedded_by(self, network: Network, *splits: Split) -> list[tuple[Tensor, Tensor]]:
        """As `embedded`, by a whole network."""
        parts = [self.manifest.part(split) for split in splits]
        found = self._through(network, [photo for part in parts for photo in part]).split(list(map(len, parts)))
        return list(zip(found, map(self.targets, splits), strict=True))

    def references(self, network: Network) -> Tensor:
        """The embeddings that a model keeps."""
        return self._through(network, reference_photos(self.manifest.part("train")))

    def embed_ahead(self, network: Network) -> None:
        """Embed on all ranks what a model keeps and what it is scored on, so that one rank can go on alone."""
        part = self.manifest.part
        photos = reference_photos(part("train")) + part("val") + part("test")
        self.store.fill(network.embedders(), photos, self.input.geometry)

    def _through(self, network: Network, photos: Sequence[Photo]) -> Tensor:
        return torch.from_numpy(self.store.embed(network.embedders(), photos, self.input.geometry))

    def warm(self) -> None:
        """Do the work on pixels that training would otherwise stop for, on all ranks."""
        if not self.input.frozen:
            PixelCache(self.root, self.input.geometry).fill(self.manifest.photos)
            return
        for part in self.input.frozen:
            self.store.frozen(part, self.manifest.photos, self.input.geometry)
        for view in range(1, self._views):
            self.embedded("train", view=view)

    def setup(self, stage: str) -> None:
        if self.trainer is not None:
            self.serve(self.trainer.lightning_module.input)  # type: ignore[arg-type]
        self.warm()

    def training_draws(self) -> TrainingDraws:
        draws = TrainingDraws(self.targets("train"), self.input, self.run_seed, rank(), world_size())
        # Workers start on a resumed epoch before Lightning tells the sampler which it is.
        if self.trainer:
            draws.set_epoch(self.trainer.fit_loop.epoch_progress.current.processed)  # type: ignore[attr-defined]
        return draws

    def train_dataloader(self) -> DataLoader[Batch]:
        draws = self.training_draws()
        return self._loader("train", draws, draws.batch_size)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._evaluation_loader("val")

    def test_dataloader(self) -> DataLoader[Batch]:
        return self._evaluation_loader("test")

    def predict_dataloader(self) -> DataLoader[Batch]:
        return self._evaluation_loader("test")

    @property
    def _views(self) -> int:
        return self.input.views if self.input.augmentation else 1

    def _evaluation_loader(self, split: Split) -> DataLoader[Batch]:
        draws = EvaluationDraws(len(self.manifest.part(split)), rank(), world_size())
        return self._loader(split, draws, 1024 if self.input.frozen else self.input.batch_size)

    def _loader(self, split: Split, draws: TrainingDraws | EvaluationDraws, batch_size: int) -> DataLoader[Batch]:
        batches: EmbeddingBatches | PixelBatches
        on_gpu = self.store.device.type == "cuda"
        if self.input.frozen:
            views = [self.embedded(split, view=view)[0] for view in range(self._views if split == "train" else 1)]
            batches, workers = EmbeddingBatches(torch.stack(views), self.targets(split)), 0
        else:
            geometry = self.input.geometry
            augment = Augmenter(self.input.augmentation if split == "train" else (), geometry.size)
            pixels = PixelCache(self.root, geometry)
            batches = PixelBatches(self.manifest.part(split), self.targets(split), pixels, augment)
            workers = min(cores() - 1, _MOST_WORKERS) * on_gpu if self.num_workers is None else self.num_workers
        return DataLoader(
            batches,
            batch_size=batch_size,
            sampler=draws,
            num_workers=workers,
            collate_fn=as_collated,  # type: ignore[arg-type]
            pin_memory=on_gpu,
            persistent_workers=workers > 0,
            generator=torch.Generator(),  # Or starting a loader would draw from the stream that dropout uses.
        )
