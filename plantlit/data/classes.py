"""Names of classes and groups: what counts as the same name, and which spelling stands."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from plantlit.data.crop import Crop
from plantlit.data.dataset import Dataset, Photo
from plantlit.errors import PlantlitError, some, suggest

LabelMap = Mapping[str, str | None]

_UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\xad\u200e\u200f\u202a-\u202e\u2060]")
"""A terminal's colour codes, control characters, and marks of hyphenation and direction."""


def class_key(name: str) -> str:
    """Equal for names that differ only by case, spaces, underscores, Unicode form, or a stray mark at the end."""
    plain = _UNSEEN.sub("", unicodedata.normalize("NFKC", name).casefold()).rstrip(" .,;:\u3002")
    parts = re.split(r"[\s_\u200b\ufeff]+", plain)
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(parts)) or name  # 1_11 and 11_1 stay apart.


def spellings(crop: Crop) -> dict[str, str]:
    """The crop's name for each class key that it knows."""
    return {class_key(spelling): name for name, others in crop.classes.items() for spelling in (name, *others)}


def check_label_map(dataset: Dataset, crop: Crop, label_map: LabelMap, whole: bool = True) -> None:
    """A map that is typed must be used `whole`; one from a file may name more classes than are here."""
    known = spellings(crop)
    labels = {name for label in dataset.classes for name in (label, known.get(class_key(label), label))}
    labels |= {folder for path, _ in dataset.skipped for folder in path.split("/")[:-1]}
    keys = set(map(class_key, labels))
    keys |= {key for key, name in known.items() if class_key(name) in keys}
    unknown = [name for name in label_map if class_key(name) not in keys]
    if unknown and (whole or len(unknown) == len(label_map)):
        name = unknown[0]
        raise PlantlitError(f"--data.label_map names {name!r}, which is no class here; {suggest(name, labels)}")


def name_classes(dataset: Dataset, crop: Crop, label_map: LabelMap) -> Dataset:
    """Apply the user's map and the crop's spellings, and give each class one name."""
    known = spellings(crop)
    mapped = {class_key(known.get(class_key(old), old)): new for old, new in label_map.items()}
    mapped |= {class_key(old): new for old, new in label_map.items()}
    names: dict[str, str] = {}
    dropped: dict[str, str] = {}
    for label in dataset.classes:
        ours = known.get(class_key(label), label)
        key = next((key for key in map(class_key, (label, ours)) if key in mapped), None)
        if key is None and crop.only_these_classes and class_key(label) not in known:
            dropped[label] = f"{label!r} isn't a class of this crop"
        elif new := (ours if key is None else mapped[key]):
            names[label] = known.get(class_key(new), new)
        else:
            dropped[label] = f"the class {label!r} is dropped by the label map"
    dataset = dataset.without_classes(dropped)
    for name in names.values():
        if re.search("[\ud800-\udfff\ufffd]", name):
            raise PlantlitError(
                f"The class name {name!a} is garbled, as its encoding isn't UTF-8; rename it, or give the archive that "
                "it came from as --data.root, with --data.encoding."
            )
    standing, notes = _standing((names[label] for photo in dataset.photos for label in photo.labels), "class")
    return dataset.of(p.having(standing[names[label]] for label in p.labels) for p in dataset.photos).noting(*notes)


def name_groups(named: Dataset, written: Dataset, crop: Crop, group_of: Callable[[Photo], str | None]) -> Dataset:
    """Give each photo its group, with one spelling for each.

    `group_of` sees the crop's own name for the class, or else the label as `written`: renaming must change no group.
    """
    known, labels = spellings(crop), {photo.path: photo.label for photo in written.photos}

    def group(photo: Photo) -> str | None:
        label = labels[photo.path]
        label = known.get(class_key(label)) or known.get(class_key(photo.label), label)
        return photo.given_group or group_of(replace(photo, label=label))

    groups = list(map(group, named.photos))
    standing, notes = _standing(filter(None, groups), "group")
    photos = (replace(p, given_group=standing.get(name or "")) for p, name in zip(named.photos, groups, strict=True))
    return named.of(photos).noting(*notes[:3])


def _standing(names: Iterable[str], kind: str) -> tuple[dict[str, str], list[str]]:
    """The commonest spelling of each name, and a note on each that has several."""
    variants: dict[str, Counter[str]] = defaultdict(Counter)
    for name, count in sorted(Counter(names).items()):
        variants[class_key(name)][name] = count
    standing, notes = dict[str, str](), []
    for found in variants.values():
        chosen = unicodedata.normalize("NFC", _UNSEEN.sub("", first := found.most_common(1)[0][0]) or first).strip()
        standing |= dict.fromkeys(found, chosen)
        notes += [f"{some(found)} are taken as one {kind}, {chosen!r}."] * (len(found) > 1)
    return standing, notes
