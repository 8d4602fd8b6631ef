"""The base of every data module."""

import codecs
import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader

from plantlit.arguments import RemembersArguments
from plantlit.data.classes import LabelMap, check_label_map, class_key, name_classes, name_groups, spellings
from plantlit.data.crop import Crop
from plantlit.data.dataset import Dataset, Kind, Photo, Split
from plantlit.data.photos.pixels import with_digests
from plantlit.data.prepare import Embed, SplitRule, check_classes, split
from plantlit.data.sources.archive import unpacked
from plantlit.data.sources.download import Download
from plantlit.data.sources.label_map import as_label_map, read_label_map
from plantlit.data.sources.layouts import read_layout
from plantlit.data.sources.reading import Layout, Reading
from plantlit.data.splits import with_test_groups
from plantlit.distributed import TOGETHER
from plantlit.errors import PlantlitError
from plantlit.features.backbone import DEFAULT_BACKBONE, Frozen
from plantlit.features.engine import Engine
from plantlit.features.record import Features
from plantlit.features.store import EmbeddingStore
from plantlit.machine import ALONE, Workers
from plantlit.tasks.asking import asking, check_one_label, graded, labelled
from plantlit.tasks.kinds import task_of
from plantlit.tasks.task import Task
from plantlit.training.batches import Batch
from plantlit.training.feed import Feed
from plantlit.training.input import Input


# Lightning's hyperparameters would put the paths into every checkpoint, which `weights_only` then refuses.
class DataModule(RemembersArguments, LightningDataModule):
    """Labelled photos, split without leaks. A subclass sets `crop`, and perhaps `download` and `group_of`."""

    crop: ClassVar[Crop] = Crop()
    download: ClassVar[Download | None] = None

    def __init__(
        self,
        root: str | Path | None = None,
        labels: list[str | Path] | str | Path | None = None,
        path_column: str = "path",
        label_column: list[str | int] | str = "label",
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
        task: Kind | None = None,
        grades: list[str | int | float] | None = None,
        grade_column: str | None = None,
        label_separator: str | None = None,
    ) -> None:
        """Labelled photos.

        Args:
            root: A folder, or a zip or tar archive: class folders, train/val/test folders, or an export of boxes.
            labels: A table of paths and labels, and perhaps the split and groups; or a list of tables, one per split.
            path_column: The table's column of paths, relative to the root. Needed only where several could be.
            label_column: The table's column of labels, where several could be; or a list of columns of 0 and 1.
            group_column: The table's column of leaves, plants or fields that must stay in one split.
            label_map: Renames or merges classes, as in {"Rusty": "Rust"}; null drops one. Or a file of that.
            test_groups: Test on these groups, and on no others.
            split: `random` is the papers' split. It ignores copies and groups, and so inflates the score.
            val_share: The share of each class kept for validation, unless that split is given.
            test_share: The share of each class kept for testing, unless that split is given.
            seed: Seeds the split. By default, the run's seed, and 0 under a plain Trainer.
            likeness_backbone: Finds repeat shots. With null, only copies and frames are kept together.
            image_size: Overrides the method's.
            augmentation: Overrides the method's: albumentations transforms, as in [{"name": "HorizontalFlip"}].
            batch_size: Overrides the method's.
            num_workers: Loader processes per device. By default none on a CPU, and the free cores on a GPU.
            layout: Which labels to read, where the root holds several kinds.
            class_level: Which level of folders holds the classes, from 1; -1 is the innermost, and a list joins levels.
            group_level: Which level of folders, such as sites or years, must stay in one split.
            encoding: Of tables, annotations and the names in a zip, where they aren't in UTF-8: cp1252 or gbk, say.
            task: `multilabel` for any number of labels on a photo, or `ordinal` where the label is a grade.
            grades: Their order, from the lowest. Needed only where their names aren't numbers.
            grade_column: The table's column of grades, to learn beside the label.
            label_separator: What parts several labels in a cell. Needed only where that isn't plain.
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
        reading = Reading(
            tuple(Path(table).expanduser() for table in (labels if isinstance(labels, list) else [labels]) if table),
            path_column,
            label_column if isinstance(label_column, str) else Reading.label_column,
            group_column,
            layout,
            levels,
            group_level,
            encoding,
            frozenset(spellings(self.crop)),
            frozenset(map(class_key, self.label_map)),
            () if isinstance(label_column, str) else tuple(map(str, label_column)),
            label_separator,
            task,
            tuple(map(str, grades or ())),
            grade_column,
        )
        self.reading = asking(reading, self.crop)
        self.test_groups = [str(name) for name in test_groups or ()]
        self.split_rule = SplitRule(split, val_share, test_share, seed)
        self.likeness_backbone = likeness_backbone
        self.image_size, self.augmentation, self.batch_size = image_size, augmentation, batch_size
        self.num_workers = num_workers
        self.input = Input()
        self._feed: Feed | None = None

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
    def listing(self) -> Dataset:
        """The labelled files, before any is read."""
        named = self.named(labelled(read_layout(self.root, self.reading), self.reading), self.crop, self.label_map)
        check_one_label(named, self.reading)
        return graded(named, self.reading)

    def named(self, written: Dataset, crop: Crop, label_map: LabelMap) -> Dataset:
        """From the labels as they are written to classes, groups and the test groups."""
        check_label_map(written, self.crop, self.label_map, self._map_is_typed)
        found = name_groups(name_classes(written, crop, label_map), written, self.crop, self.group_of)
        return with_test_groups(found, self.test_groups) if self.test_groups else found

    @property
    def lookalike_features(self) -> Features | None:
        return Features.default(self.likeness_backbone) if self.likeness_backbone else None

    def lookalikes(self, store: EmbeddingStore, workers: Workers = ALONE) -> Embed | None:
        """What embeds photos to find repeat shots."""
        return (
            partial(store.embed_lookalikes, features, workers=workers)
            if (features := self.lookalike_features)
            else None
        )

    def divided(self, hashed: Dataset, store: EmbeddingStore, run_seed: int, workers: Workers) -> Dataset:
        """The listed photos, with their digests, split by these settings."""
        check_one_label(hashed, self.reading)
        return split(check_classes(hashed), self.split_rule, run_seed, self.lookalikes(store, workers), workers)

    def serving(
        self, dataset: Dataset, wanted: Input, store: EmbeddingStore, seed: int, task: Task | None = None
    ) -> Self:
        """A data module like this one that serves a split which was made elsewhere."""
        other = copy.copy(self)
        other.input = self.overridden(wanted)
        other._feed = Feed(dataset, task or task_of(dataset), other.input, store, seed)
        return other

    def serve(self, wanted: Input) -> None:
        """Take a method's input."""
        self.input = self.overridden(wanted)

    def overridden(self, wanted: Input) -> Input:
        return replace(
            wanted,
            geometry=wanted.geometry if self.image_size is None else replace(wanted.geometry, size=self.image_size),
            augmentation=wanted.augmentation if self.augmentation is None else self.augmentation,
            batch_size=wanted.batch_size if self.batch_size is None else self.batch_size,
        )

    @property
    def feed(self) -> Feed:
        """Outside a run, the photos are split when it is first asked for. That involves no other rank."""
        return replace(self._feed or self._prepared(Engine.on(), ALONE), input=self.input)

    def _prepared(self, engine: Engine, workers: Workers) -> Feed:
        store, seed = EmbeddingStore(self.root, engine), self.split_rule.seed_under(0)
        dataset = self.divided(with_digests(self.listing, workers), store, seed, workers)
        self._feed = Feed(dataset, task_of(dataset), self.input, store, seed)
        return self._feed

    @property
    def manifest(self) -> Dataset:
        """The photos in use, each with its split and group."""
        return self.feed.dataset

    @property
    def task(self) -> Task:
        return self.feed.task

    @property
    def classes(self) -> list[str]:
        return list(self.task.classes)

    def targets(self, split: Split) -> Tensor:
        """A row for each photo of a split. With a single label, it is the class's index."""
        return self.feed.targets(split)

    def embedded(self, split: Split, parts: Sequence[Frozen] | None = None) -> tuple[Tensor, Tensor]:
        """A split's embeddings, in half precision, and its targets. By default, from the input's frozen part."""
        return torch.from_numpy(self.feed.rows(split, parts)[:]), self.targets(split)

    def setup(self, stage: str) -> None:
        if self.trainer is not None:
            self.serve(self.trainer.lightning_module.input)  # type: ignore[arg-type]
            if TOGETHER.once(lambda: self._feed is None):
                self._prepared(Engine.on(self.trainer.strategy.root_device), TOGETHER)
        self.feed.warm(TOGETHER)

    def train_dataloader(self) -> DataLoader[Batch]:
        # Workers start on a resumed epoch before Lightning tells the sampler which it is.
        done = getattr(self.trainer.lightning_module, "epochs_done", 0) if self.trainer else 0
        return self.feed.loader("train", self.num_workers, done)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self.feed.loader("val", self.num_workers)

    def test_dataloader(self) -> DataLoader[Batch]:
        return self.feed.loader("test", self.num_workers)

    def predict_dataloader(self) -> DataLoader[Batch]:
        return self.feed.loader("test", self.num_workers)
