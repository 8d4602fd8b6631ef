"""What the user, and the crop, have said about how the photos are laid out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from plantlit.data.classes import class_key
from plantlit.data.dataset import Kind

Layout = Literal["folders", "voc", "coco", "yolo", "roboflow"]


@dataclass(frozen=True)
class Reading:
    """The data module's settings of the same names."""

    tables: tuple[Path, ...] = ()
    path_column: str = "path"
    label_column: str = "label"
    group_column: str | None = None
    layout: Layout | None = None
    class_level: tuple[int, ...] = ()
    group_level: int | None = None
    encoding: str | None = None
    classes: frozenset[str] = frozenset()
    """The keys of the classes that the crop, or the model under test, knows."""
    mapped: frozenset[str] = frozenset()
    """The keys of the names in the label map."""
    label_columns: tuple[str, ...] = ()
    """Of 0 and 1, where `label_column` was a list."""
    label_separator: str | None = None
    task: Kind | None = None
    grades: tuple[str, ...] = ()
    grade_column: str | None = None
    may_lack_grades: bool = False

    def is_class(self, name: str) -> bool:
        return class_key(name) in self.classes

    def is_known(self, name: str) -> bool:
        return self.is_class(name) or class_key(name) in self.mapped
