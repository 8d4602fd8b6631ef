"""Class folders: below wrapping folders, sites or years, and above or below split folders."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from plantlit.data.classes import class_key
from plantlit.data.dataset import Dataset, Photo, Split
from plantlit.data.sources import words
from plantlit.data.sources.listing import Files
from plantlit.data.sources.reading import Reading
from plantlit.data.sources.strays import check_no_class_repeats_the_rest, strays
from plantlit.errors import PlantlitError, some

Levels = tuple[int, ...]
"""Counted from 1, without wrapping and split folders; -1 is the innermost folder."""


@dataclass(frozen=True)
class _Entry:
    file: str
    split: Split | None
    names: tuple[str, ...]
    """Its folders, by level."""

    def at(self, level: int) -> str | None:
        return self.names[level - (level > 0)] if abs(level) <= len(self.names) else None

    def label(self, levels: Levels) -> str | None:
        return " ".join(filter(None, map(self.at, levels))) or None


def read_folders(files: Files, reading: Reading) -> Dataset:
    entries, skipped = _entries(files, reading)
    levels = reading.class_level or _class_level(entries, files, reading)
    labels = {}
    for entry in entries:
        known = None if reading.class_level else next(filter(reading.is_class, entry.names), None)
        if (label := known or entry.label(levels)) and not _is_placeholder(label, reading):
            labels[entry.file] = label
        else:
            skipped[entry.file] = "no label: not in a class folder"
    for file in _to_predict(entries, labels):
        skipped[file] = (
            f"no label: the only folder of its split, {labels.pop(file)!r}, is no class of the training split"
        )
    if not labels:
        tables = files.with_suffix(".csv", ".tsv", ".xlsx", ".txt", ".json")
        raise PlantlitError(
            f"The photos in {files.root} aren't in class folders; put each class in a folder, or name a table of "
            f"labels with --data.labels{f' (there is {some(tables, 3)})' if tables else ''}."
        )
    check_no_class_repeats_the_rest(labels, reading)
    entries = [entry for entry in entries if entry.file in labels]
    groups = _groups(entries, labels, reading.group_level)
    photos = (Photo(entry.file, labels[entry.file], entry.split, groups.get(entry.file)) for entry in entries)
    notes = [] if reading.class_level or groups else _on_other_levels(entries, labels, levels[0])
    return Dataset(tuple(photos), tuple(skipped.items()), tuple(notes))


def has_class_folders(photos: Sequence[str]) -> bool:
    """Whether the photos lie in several folders whose names could be classes."""
    innermost = {
        next((name for name in names[::-1] if not words.is_incidental(name)), None)
        for _, names in words.folder_splits(photos).values()
    }
    return len(innermost - {None}) > 1


def _entries(files: Files, reading: Reading) -> tuple[list[_Entry], dict[str, str]]:
    skipped = strays(files, reading)
    placed = words.folder_splits(file for file in files.photos if file not in skipped)
    wrapping = words.wrapping(placed)
    tops = {name for file in placed for name in file.split("/")[:-1][wrapping : wrapping + 1]}
    splits_first = any(words.split_in(name)[0] == "train" for name in tops)
    by_split: dict[Split | None, list[_Entry]] = defaultdict(list)
    for file, (split, names) in placed.items():
        by_split[split].append(_Entry(file, split, tuple(name for name, _ in groupby(names))))
    if splits_first and "train" in by_split:
        skipped |= {entry.file: "outside the train, val and test folders" for entry in by_split.pop(None, ())}
    entries = _unwrapped([entry for part in by_split.values() for entry in part], reading)
    # A split may have a wrapping of its own, as in test/images/CLASS.
    parts = ([entry for entry in entries if entry.split == split] for split in by_split)
    return [entry for part in parts for entry in _unwrapped(part, reading, containers_only=True)], skipped


def _unwrapped(entries: list[_Entry], reading: Reading, containers_only: bool = False) -> list[_Entry]:
    """Drop the folders that hold all the others."""
    while len(tops := {entry.names[0] for entry in entries if entry.names}) == 1:
        (top,) = tops
        deeper = any(len(entry.names) > 1 for entry in entries)
        if reading.is_class(top) or not (words.is_container(top) or (deeper and not containers_only)):
            break
        entries = [replace(entry, names=entry.names[1:]) for entry in entries]
    return entries


def _class_level(entries: list[_Entry], files: Files, reading: Reading) -> Levels:
    """The level that holds the classes, if only one sensibly can."""
    depth = max((len(entry.names) for entry in entries), default=0)
    names = {level: Counter(filter(None, (entry.at(level) for entry in entries))) for level in range(1, depth + 1)}
    known = [level for level, found in names.items() if any(map(reading.is_class, found))]
    telling = [level for level, found in names.items() if not all(map(words.is_incidental, found))]
    if known:
        level = known[0]
    elif depth <= 1:
        level = (
            1 if telling or not all(_is_packaging(name) or words.is_subject(name) for name in names.get(1, "-")) else 0
        )
    elif 1 in telling and _classes_lead(entries, telling[1:]):
        level = 1
    else:
        level = telling[0] if len(telling) == 1 else 0
    # Variants show the same leaves again, and few would want to learn from all of them.
    if not level or any(len(names[up]) > 1 and any(map(words.is_variant, names[up])) for up in range(1, level)):
        raise PlantlitError(_readings(entries, files, depth))
    return (level,)


def _is_packaging(name: str) -> bool:
    return words.is_container(name) or words.is_variant(name)


def _classes_lead(entries: list[_Entry], rivals: list[int]) -> bool:
    """Whether the top folders are plainly the classes, though the `rivals` below have names that could be too."""
    below, loose = defaultdict(set), set()
    for entry in (entry for entry in entries if entry.names):
        if inner := entry.label(tuple(rivals)):
            below[entry.names[0]].add(inner)
        else:
            loose.add(entry.names[0])
    tops = loose | below.keys()
    keys = set(map(class_key, tops))
    if any(class_key(name) in keys - {class_key(top)} for top, names in below.items() for name in names):
        return False
    if all(len(names) == 1 and class_key(top) in class_key(*names) for top, names in below.items()):
        return not any(map(_is_packaging, below))
    for top, names in below.items():
        if words.is_umbrella(top) or (not words.is_healthy(top) and any(map(words.is_healthy, names))):
            return False
    return any(map(words.is_healthy, tops)) or (below.keys() <= loose and not any(map(_is_packaging, below)))


def _readings(entries: list[_Entry], files: Files, depth: int) -> str:
    choices: list[Levels] = [*((level,) for level in range(1, depth + 1)), (-1,), tuple(range(1, depth + 1))]
    lines: dict[tuple[str, ...], str] = {}
    for levels in choices:
        classes = tuple(sorted({label for entry in entries if (label := entry.label(levels))}))
        flag = levels[0] if len(levels) == 1 else f"'{list(levels)}'"
        if len(classes) > 1:
            lines.setdefault(classes, f"\n  --data.class_level {flag} gives {len(classes)} classes: {some(classes)}")
    largest = Counter(entry.names[0] for entry in entries if len(entry.names) > 1).most_common(1)
    inside = next((e.file for e in entries for top, _ in largest if top in e.file.split("/")[:-1]), None)
    if inside:
        parts = inside.split("/")
        folder = files.root.joinpath(*parts[: parts.index(largest[0][0]) + 1])
        lines[()] = f"\n  --data.root '{folder}' takes that folder alone"
    return f"It isn't plain which folders in {files.root} are the classes; choose a reading:{''.join(lines.values())}"


def _is_placeholder(label: str, reading: Reading) -> bool:
    """As in images/1.jpg, beside the classes."""
    chosen = reading.class_level or reading.is_known(label)
    return not chosen and (words.is_container(label) or class_key(label) == "augmented")


def _to_predict(entries: list[_Entry], labels: dict[str, str]) -> list[str]:
    """The files in a folder such as test/unknown, which some libraries need for photos with no label."""
    train, test = ([e.file for e in entries if e.split == split and e.file in labels] for split in ("train", "test"))
    trained, tested = ({class_key(labels[file]) for file in files} for files in (train, test))
    return test if len(tested) == 1 < len(trained) and not tested & trained else []


def _groups(entries: list[_Entry], labels: dict[str, str], level: int | None) -> dict[str, str]:
    """By the level that was asked for, or else by folders such as `plant 7`, where each class has enough to split."""
    if level:
        groups = {entry.file: name for entry in entries if (name := entry.at(level))}
        if not groups:
            raise PlantlitError(f"No photo has a folder at --data.group_level {level}; choose a lower number.")
        return groups
    groups, of_class = {}, defaultdict(set)
    for entry in entries:
        label = labels[entry.file]
        ends = (end for end, name in enumerate(entry.names, 1) if name != label and words.is_subject(name))
        if end := next(ends, None):
            groups[entry.file] = "/".join(entry.names[:end])
        of_class[label].add(groups.get(entry.file, entry.file))
    return groups if all(len(found) > 2 for found in of_class.values()) else {}


def _on_other_levels(entries: list[_Entry], labels: dict[str, str], level: int) -> list[str]:
    for other in range(1, max(len(entry.names) for entry in entries) + 1):
        names = sorted({name for e in entries if (name := e.at(other)) and name != labels[e.file]})
        if other != level and len(names) > 1 and not all(map(_is_packaging, names)):
            return [
                f"The folders {some(names, 3)} aren't taken for classes. --data.group_level {other} keeps each on one "
                f"side of the split, and --data.class_level {other} learns them."
            ]
    return []
