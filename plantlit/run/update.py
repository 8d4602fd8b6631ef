"""The photos of `fit --from`: an earlier run's, each on its own side, and new ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from plantlit.data.classes import class_key
from plantlit.data.dataset import SPLITS, Dataset, Photo, classes_of
from plantlit.data.leaks.apart import count_copies_once, keep_apart
from plantlit.data.leaks.learnt import COPY, REPEAT, Learnt, Tie, with_families
from plantlit.data.leaks.thumbnails import digests_of, distinct_files, thumbnails_of
from plantlit.data.prepare import Embed, survey
from plantlit.data.sources.layouts import read_layout
from plantlit.data.splits import check_split, sides
from plantlit.errors import PlantlitError, some
from plantlit.features.store import EmbeddingStore
from plantlit.inference.model import Model
from plantlit.inference.saved import load_model
from plantlit.machine import Workers
from plantlit.run.record import recorded_photos
from plantlit.run.terms import Terms
from plantlit.tasks.asking import graded
from plantlit.training.datamodule import DataModule

_MANY = 200
"""From so many new photos that no model chose, some are set aside for testing and validation."""
_FEW_GONE = 0.05


@dataclass(frozen=True)
class Update:
    run: Path
    data: DataModule

    @cached_property
    def model(self) -> Model:
        return load_model(self.run)

    @cached_property
    def earlier(self) -> Dataset:
        """With absolute paths, which stand whatever the root."""
        if (found := recorded_photos(self.run)) is None:
            raise PlantlitError(f"{self.run} has no record of its photos; --from needs the whole run folder.")
        return _moved(found, {photo.file: (found.root / photo.file).as_posix() for photo in found.photos})

    @cached_property
    def source(self) -> int:
        """The number that the new photos get."""
        return max(photo.source for photo in self.earlier.photos) + 1

    @cached_property
    def listing(self) -> Dataset:
        """The earlier photos are those that have a group already."""
        data, terms = self.data, Terms(self.model.card, self.data.reading, self.data.crop, self.data.label_map)
        new = terms.classed(read_layout(data.root, terms.reading), data.named)
        new = graded(new, replace(terms.reading, may_lack_grades=False))
        if not new.photos:
            raise PlantlitError(f"No photo in {data.locate()} has a label; give some with `plantlit label`.")
        return new.of((*self.earlier.photos, *new.photos))

    def divided(self, hashed: Dataset, store: EmbeddingStore, run_seed: int, workers: Workers) -> Dataset:
        embed = self.data.lookalikes(store, workers)
        spelt = {class_key(name): name for photo in self.earlier.photos if (name := photo.given_group)}
        listed = hashed.of(
            replace(photo, given_group=spelt.get(class_key(photo.given_group or ""), photo.given_group))
            for photo in hashed.photos
            if not photo.group
        )
        if not listed.photos:
            raise PlantlitError("None of the new photos can be read ({}: {}).".format(*hashed.skipped[-1]))
        given = survey(listed, embed, workers).grouped
        old = self._present(hashed, given.photos)
        known = {photo.key for photo in old.photos}
        new = given.of(replace(photo, source=self.source) for photo in given.photos if photo.key not in known)
        ties = [*_grouped_with(new, old, given), *_ties(new, old, embed)]
        new = self._sides(new, old, ties, self.data.split_rule.seed_under(run_seed))
        notes = [*old.notes, *new.notes]
        if added := sorted(classes_of(new.photos) - set(self.model.card.task.classes)):
            notes.append(f"New classes: {some(added, 20)}. --data.label_map renames any that is an old one.")
        links, skipped = old.links + new.links, old.skipped + new.skipped
        return check_split(
            replace(new, photos=old.photos + new.photos, skipped=skipped, notes=tuple(notes), links=links)
        )

    def _present(self, hashed: Dataset, given: Sequence[Photo]) -> Dataset:
        """The earlier photos that are still there, or are among the `given` ones, whose labels count."""
        there = {(photo.file, photo.digest) for photo in hashed.photos if photo.group}
        again = {photo.key: photo for photo in given}
        here = {((hashed.root / photo.file).as_posix(), photo.digest): photo.file for photo in given}
        files = {
            p.file: here.get((p.file, p.digest)) or (p.file if (p.file, p.digest) in there else again[p.key].file)
            for p in self.earlier.photos
            if (p.file, p.digest) in there or p.key in again
        }
        old = replace(self.earlier, skipped=(), notes=(), root=hashed.root)
        old = old.without(lambda photo: None if photo.file in files else "the earlier run's photo is gone, or changed")
        if len(old.skipped) > _FEW_GONE * len(self.earlier.photos):
            raise PlantlitError(
                f"{len(old.skipped)} photos of {self.run} are gone or have changed, such as {old.skipped[0][0]}; put "
                "them back, or give them again with the new ones."
            )
        photos = list({photo.path: photo for photo in _moved(old, files).photos}.values())
        told = {
            p.path: new for p in photos if (new := again.get(p.key)) and (new.label, new.grade) != (p.label, p.grade)
        }
        fixed = (
            replace(p, label=n.label, grade=n.grade, chosen_by=n.chosen_by) if (n := told.get(p.path)) else p
            for p in photos
        )
        return old.of(fixed).noting(*[f"The labels of {len(told)} earlier photos are corrected."] * bool(told))

    def _sides(self, new: Dataset, old: Dataset, ties: Sequence[Tie], seed: int) -> Dataset:
        """Relatives of the earlier test photos go, and others join theirs. Photos that a model chose are learnt."""
        trained, validated, tested = (_mates(new, ties, old.part(side)) for side in SPLITS)
        learnt = with_families({tie.digest: tie.reason for tie in ties}, new.photos)

        def reason(photo: Photo) -> str | None:
            if photo.digest in tested:
                return "a copy, a repeat shot or of the group of one of the earlier run's test photos"
            if (related := learnt.get(photo.digest)) != COPY and photo.digest in trained and photo.digest in validated:
                return "related both to training and to validation photos of the earlier run"
            return related if related == COPY or photo.split in ("val", "test") else None

        new, rule, given = new.without(reason), self.data.split_rule, {photo.split for photo in new.photos}
        if tested:
            new = new.noting(
                f"{len(tested)} new photos aren't used: they are related to the earlier run's test photos."
            )
        for side in (side for side in ("test", "val") if side in given):
            new = keep_apart(new, side, given=True)
        new = new.of(replace(p, split="val") if p.digest in validated else p for p in new.photos)
        free = [photo for photo in new.photos if photo.split in (None, "train")]
        related, chosen = {p.group for p in free if p.digest in learnt}, {p.group for p in free if p.chosen}
        fair, classes = [p for p in free if p.group not in related | chosen], set(old.classes)
        drawn = set(fair) if sum(photo.counts for photo in fair) >= _MANY else set()
        classes |= classes_of(drawn)
        drawn |= {photo for photo in free if photo.group not in related and not classes.issuperset(photo.labels)}
        placed = sides(
            [p for p in free if p in drawn], rule.val * ("val" not in given), rule.test * ("test" not in given), seed
        )
        new = new.of(
            replace(p, split=placed.get(p.group, "train")) if p.split in (None, "train") else p for p in new.photos
        )
        new = count_copies_once(keep_apart(keep_apart(new, "test", given=False), "val", given=False))
        links = {*trained.items(), *validated.items(), *((tie.digest, tie.learnt) for tie in ties)}
        return replace(new, links=(*new.links, *sorted(links)))  # So that no fold scores a photo by its relative.


def _moved(dataset: Dataset, files: dict[str, str]) -> Dataset:
    return dataset.of(
        replace(p, file=files[p.file], original=files.get(p.original, p.original)) for p in dataset.photos
    )


def _grouped_with(new: Dataset, old: Dataset, given: Dataset) -> list[Tie]:
    """Earlier photos that were `given` again have been grouped with the new ones, as in a first fit."""
    side = {photo.key: photo.split for photo in old.photos}
    again = {(photo.group, side[photo.key]): photo.digest for photo in given.photos if photo.key in side}
    mates = ((photo, again.get((photo.group, split))) for photo in new.photos for split in SPLITS)
    return [Tie(photo.digest, mate, REPEAT) for photo, mate in mates if mate]


def _ties(new: Dataset, old: Dataset, embed: Embed | None) -> list[Tie]:
    if not new.photos:
        return []
    classes, thumbnails = sorted(classes_of((*old.photos, *new.photos))), thumbnails_of(new.photos, new.root)
    ours, earlier = embed(distinct_files(new.photos)) if embed else None, thumbnails_of(old.photos, new.root)

    def known(photos: Sequence[Photo]) -> Learnt:
        theirs, digests = embed(distinct_files(photos)) if embed else None, {photo.digest for photo in photos}
        return Learnt.of(earlier[[one in digests for one in digests_of(earlier)]], photos, classes, None, theirs)

    # Apart, so that nearer learnt photos hide no test photo; but among the few of one side, series may not show.
    parts = old.part("test"), [photo for photo in old.photos if photo.split != "test"]
    ties = [tie for part in parts if part for tie in known(part).ties(new.photos, thumbnails, classes, ours)]
    return ties + known(old.photos).in_series(new.photos, classes, ours, ties) if embed else ties


def _mates(new: Dataset, ties: Sequence[Tie], others: Sequence[Photo]) -> dict[str, str]:
    """By digest, one of the `others` for each new photo that has a relative among them."""
    digests = {photo.digest for photo in others}
    return with_families({tie.digest: tie.learnt for tie in ties if tie.learnt in digests}, new.photos)
