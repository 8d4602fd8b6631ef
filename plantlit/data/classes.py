"""Class names: what counts as the same name, and which spelling stands."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from plantlit.data.crop import Crop
from plantlit.data.manifest import Manifest
from plantlit.errors import PlantlitError, some, suggest

LabelMap = Mapping[str, str | None]


def class_key(name: str) -> str:
    """Equal for names that differ only by case, spaces, underscores or Unicode form."""
    return re.sub(r"[\s_\u200b\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def spellings(crop: Crop) -> dict[str, str]:
    """The crop's name for each class key that it knows."""
    return {class_key(spelling): name for name, others in crop.classes.items() for spelling in (name, *others)}


def check_label_map(manifest: Manifest, crop: Crop, label_map: LabelMap) -> None:
    known = spellings(crop)
    labels = {name for label in manifest.classes for name in (label, known.get(class_key(label), label))}
    for name in label_map:
        if class_key(name) not in map(class_key, labels):
            raise PlantlitError(f"--data.label_map names {name!r}, which is no class here; {suggest(name, labels)}")


def name_classes(manifest: Manifest, crop: Crop, label_map: LabelMap) -> Manifest:
    """Apply the user's map and the crop's spellings, and give each class one name."""
    known = spellings(crop)
    mapped = {class_key(old): new for old, new in label_map.items()}
    counts = Counter(photo.label for photo in manifest.photos)
    names: dict[str, str] = {}
    dropped: dict[str, str] = {}
    for label in counts:
        ours = known.get(class_key(label), label)
        key = next((key for key in map(class_key, (label, ours)) if key in mapped), None)
        if key is None and crop.only_these_classes and class_key(label) not in known:
            dropped[label] = f"{label!r} isn't a class of this crop"
        elif new := (ours if key is None else mapped[key]):
            names[label] = known.get(class_key(new), new)
        else:
            dropped[label] = f"the class {label!r} is dropped by the label map"
    variants: dict[str, Counter[str]] = defaultdict(Counter)
    for label, name in sorted(names.items()):
        variants[class_key(name)][name] += counts[label]
    standing = {
        key: unicodedata.normalize("NFC", found.most_common(1)[0][0]).strip() for key, found in variants.items()
    }
    manifest = manifest.without(lambda photo: dropped.get(photo.label)).noting(
        *(
            f"{some(found)} are taken as one class, {standing[key]!r}."
            for key, found in variants.items()
            if len(found) > 1
        )
    )
    final = {label: standing[class_key(name)] for label, name in names.items()}
    return manifest.of(replace(photo, label=final[photo.label]) for photo in manifest.photos)
