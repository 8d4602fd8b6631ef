"""Reading labels in a model's terms: for its task, with its spellings, and through the label map of its fit."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from plantlit.data.classes import LabelMap, class_key, name_classes, spellings
from plantlit.data.crop import Crop
from plantlit.data.dataset import Dataset
from plantlit.data.sources.reading import Reading
from plantlit.errors import PlantlitError
from plantlit.inference.model import Card
from plantlit.tasks.asking import for_model, labelled


@dataclass(frozen=True)
class Terms:
    card: Card
    given: Reading
    given_crop: Crop = field(default_factory=Crop)
    given_map: LabelMap = field(default_factory=dict)

    @cached_property
    def crop(self) -> Crop:
        ours, theirs = self.card.crop.classes, self.given_crop.classes
        classes = {name: (*ours.get(name, ()), *theirs.get(name, ())) for name in self.card.task.classes}
        return Crop({**theirs, **ours, **classes}, self.given_crop.only_these_classes)

    @cached_property
    def reading(self) -> Reading:
        mapped = self.given.mapped | set(map(class_key, self.card.label_map))
        return replace(
            for_model(self.given, *self.card.task.asked), classes=frozenset(spellings(self.crop)), mapped=mapped
        )

    def classed(self, written: Dataset, name: Callable[[Dataset, Crop, LabelMap], Dataset] = name_classes) -> Dataset:
        """`written` was read by `reading`."""
        written = labelled(written, self.reading)
        ours = any(photo.chosen_by for photo in written.photos)  # There, a name of the model's means just that.
        saved = {old: new for old, new in self.card.label_map.items() if not (ours and old in self.card.task.classes)}
        return name(written, self.crop, _label_map(written, self.card, saved, self.given_map))


def _label_map(written: Dataset, card: Card, saved: LabelMap, given: LabelMap) -> LabelMap:
    """The fit's map, whole, under the user's. Each label is mapped once."""
    classes, old = set(map(class_key, card.task.classes)), {class_key(name): new for name, new in saved.items()}
    labels = set(map(class_key, written.classes)) - set(map(class_key, given))
    shifted = sorted(key for key in labels & classes & old.keys() if class_key(old[key] or "") != key)
    only_new = {class_key(new) for new in old.values() if new} - old.keys()
    if shifted and labels & only_new and not (labels & old.keys()) - classes:
        name = next(name for name in saved if class_key(name) == shifted[0])
        raise PlantlitError(
            f"The fit's label map turns {name!r} into {saved[name]!r}, and these labels could be from before it or "
            f"after; say which, as in --data.label_map '{json.dumps({name: name}, ensure_ascii=False)}'."
        )
    followed = {
        name: old.get(class_key(new), new) if new and class_key(new) not in classes else new
        for name, new in given.items()
    }
    return {**saved, **followed}
