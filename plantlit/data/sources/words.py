"""What the name of a folder, a list or a column says: a split, an occasion, a variant, or perhaps a class."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile

from plantlit.data.dataset import Split


def _set(names: str) -> frozenset[str]:
    return frozenset(names.split())


_SPLITS: dict[Split, str] = {
    "train": "train|training|trainval|训练集?",
    "val": "val|valid|validation|validate|validating|dev|eval|evaluation|验证集?",
    "test": "test|testing|测试集?",
}
_CONTAINERS = _set(
    "image images img imgs photo photos pictures pics jpg jpeg png data dataset set split all folder dcim"
)
_VARIANTS = _set(
    "color colour rgb gray grey grayscale greyscale segmented original originals raw augmented augmentation aug "
    "resized cropped processed preprocessed"
)
_SUBJECTS = _set("plant leaf tree video clip burst")
_OCCASIONS = _set(
    "day week month year season site farm field plot block row location region greenhouse batch part session visit "
    "trial rep fold camera cam phone drone north south east west spring summer autumn winter morning evening night "
    "january february march april may june july august september october november december new old extra more"
)
_DATE = re.compile(r"(19|20)\d\d([-_. ]?\d\d){0,5}|\d\d?[-_.]\d\d?[-_.]\d\d(\d\d)?|\d{3}[A-Z_]{5}")
_ASIDE = {
    "masks or annotations": r"(\w+ )?masks?( \w+)?|gt|ground ?truths?|annotations?|labels|segmentations?( \w+)?",
    "photos with no label": r"(un ?labell?ed|unsorted|unclassified|not labell?ed|no labels?|inbox|"
    r"to ?(label|sort|review|check|predict)|(new|untitled) folder)( \w+)?",
    "pictures made from the photos": r"thumb(nail)?s|previews|overlays|heat ?maps|grad ?cams?|predictions|explained",
    "pictures about the photos": r"docs|figures|figs|assets|screenshots|results|outputs?|runs",
}
_HEALTHY = re.compile(r"\b(healthy|normal|fresh|san[oa]s?|saud[aá]vel|saine?s?|gesund|sehat)\b|健康|正常|здоров")
_UMBRELLA = re.compile(
    r"(diseases?d?|unhealthy|infected|sick|pests?|insects?|fungal|fungi|viral|virus(es)?|bacteri(al|a)|weeds?|"
    r"deficienc(y|ies))( lea(f|ves))?"
)


@lru_cache(1 << 16)
def words(name: str) -> tuple[str, ...]:
    """`Train_Data2` and `trainData 2` both give train, data and 2."""
    return tuple(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


@lru_cache(1 << 16)
def split_in(name: str) -> tuple[Split | None, str]:
    """The one split that a name mentions, and the rest of the name unless that says nothing."""
    found = [
        (split, match[1], word)
        for word in words(name)
        for split, stems in _SPLITS.items()
        if (match := re.fullmatch(f"({stems})({'|'.join(_CONTAINERS)})?", word))
    ]
    if len(found) != 1:
        return None, name
    ((split, _, word),) = found
    if all(other == word or other in _CONTAINERS or other.isdigit() for other in words(name)):
        return split, ""
    at = name.lower().rindex(word) if words(name)[0] != word else name.lower().index(word)
    return split, f"{name[:at]}{name[at + len(word) :]}".strip(" _-.()")


def split_named(name: str) -> Split | None:
    """The split, where a name says nothing else."""
    split, rest = split_in(name)
    return None if rest else split


def folder_splits(files: Iterable[str]) -> dict[str, tuple[Split | None, list[str]]]:
    """Each file's split by its innermost split folder, and the names of its other folders.

    `Rice_train` is a split only beside another, such as `Rice_test`: alone, it could be a class.
    """
    folders = {file: file.split("/")[:-1] for file in files}
    several = len({split_in(name)[0] for names in folders.values() for name in names} - {None}) > 1
    found = {}
    for file, names in folders.items():
        read = [split_in(name) if several or split_named(name) else (None, name) for name in names]
        found[file] = next((split for split, _ in read[::-1] if split), None), [rest for _, rest in read if rest]
    return found


def wrapping(files: Iterable[str]) -> int:
    """How many folders deep all these files lie together."""
    levels = zip(*{tuple(file.split("/")[:-1]) for file in files if "/" in file}, strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def _only(name: str, known: frozenset[str]) -> bool:
    """Whether a name has one of these words, and beside them only numbers, letters and words such as `images`."""
    others = [word for word in words(name) if word not in known]
    return len(others) < len(words(name)) and all(w.isdigit() or len(w) == 1 or w in _CONTAINERS for w in others)


def is_container(name: str) -> bool:
    return _only(name, _CONTAINERS)


def is_variant(name: str) -> bool:
    return _only(name, _VARIANTS)


def is_subject(name: str) -> bool:
    """As in `plant 7`: one thing, in several photos."""
    return _only(name, _SUBJECTS) and any(word.isdigit() for word in words(name))


def is_incidental(name: str) -> bool:
    """Whether it tells when, where or how photos were taken, and so is hardly a class."""
    return bool(_DATE.fullmatch(name)) or _only(name, _CONTAINERS | _VARIANTS | _SUBJECTS | _OCCASIONS)


def is_healthy(name: str) -> bool:
    return bool(_HEALTHY.search(" ".join(words(name)))) and not re.search(r"(?i)\b(not|non)[-_ ]|不", name)


def is_umbrella(name: str) -> bool:
    """As in `diseased`: a name for several classes at once."""
    return bool(_UMBRELLA.fullmatch(" ".join(words(name))))


@lru_cache(1 << 16)
def holds_no_class(name: str) -> str | None:
    """What a folder of this name holds, if that is no class."""
    return next((what for what, pattern in _ASIDE.items() if re.fullmatch(pattern, " ".join(words(name)))), None)
