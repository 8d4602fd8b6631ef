"""Fitting a kernel head on all but the test photos, with cross-validation in the place of a validation split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from scipy.special import bdtrc
from torch import Tensor

from plantlit.data.dataset import Dataset, Photo
from plantlit.data.leaks.apart import count_copies_once, keep_apart
from plantlit.data.splits import deal
from plantlit.heads.kernel import Kernel, rough_logits
from plantlit.training.datamodule import DataModule
from plantlit.training.lessons import Lessons

_STRENGTHS = (0.03, 0.01, 0.1, 0.3)
_FOLDS = 3
"""Of the training photos. Validation is one more."""
_ENOUGH = 1500


@dataclass(frozen=True)
class KernelFit:
    """Two heads, and the evidence for both: what heads that hadn't learnt some photos' groups made of them."""

    trained: Kernel
    """From the training photos alone, so that validation can score it."""
    final: Kernel
    """From the validation photos too."""
    photos: Sequence[Photo]
    scores: Tensor
    distances: Tensor
    strength: float

    def held_out(self, lessons: Lessons, learnt: Sequence[Photo], held: Sequence[Photo]) -> Tensor:
        """The logits for some photos of a head like the final one, fitted on others."""
        return self.final.logits(lessons.look(lessons.head(learnt, [self.strength]), held)[0])


def fit_kernel(data: DataModule) -> KernelFit:
    """On the embeddings of the input's frozen backbones."""
    feed, task = data.feed, data.task
    known = feed.dataset.of(photo for photo in feed.dataset.photos if photo.split != "test")
    lessons, first, photos, found = Lessons.of(feed, known.photos), None, list[Photo](), []
    for learnt, held in _folds(known, feed.seed):
        head = lessons.head(learnt, _STRENGTHS)
        first, photos = first or head, photos + held
        found.append(lessons.look(head, held))
        if len(photos) >= _ENOUGH:
            break
    assert first
    scores, distances = map(torch.cat, zip(*found, strict=True))
    each, validated = torch.arange(scores.shape[1]).chunk(len(_STRENGTHS)), len(known.part("val"))
    if _harder(task.credit(rough_logits(scores[:, each[0]]), task.encode(photos)) < 1, validated):
        photos, scores, distances = photos[:validated], scores[:validated], distances[:validated]
    truth, choices = task.encode(photos), []
    for strength, own in zip(_STRENGTHS, each, strict=True):
        offsets = task.offsets(scores[:, own], truth)  # Least squares alone starves rare classes.
        scale = torch.tensor(1 / task.temperature(scores[:, own] + offsets, truth))
        loss = float(task.losses((scores[:, own] + offsets) * scale, truth).mean())
        choices.append((loss, strength, own, {"offsets": offsets, "scale": scale}))
    _, strength, own, calibration = min(choices, key=lambda choice: choice[0])
    trained = first.having(weight=first.weight[:, own], prior=first.prior[own], **calibration)
    final = lessons.head(known.photos, [strength]).having(**calibration)
    return KernelFit(trained, final, photos, scores[:, own], distances, strength)


def _harder(wrong: Tensor, validated: int) -> bool:
    """Whether validation, which comes first, has more errors than chance explains: it may be of other fields."""
    tail = bdtrc(int(wrong[:validated].sum()) - 1, int(wrong.sum()), validated / len(wrong))
    return bool(tail < 0.01)


def _folds(known: Dataset, seed: int) -> Iterator[tuple[list[Photo], list[Photo]]]:
    """The photos to learn from, and those to hold out: none of which has a relative among the first."""
    training = known.part("train")
    yield training, known.part("val")
    fold_of = deal(training, _FOLDS, seed)
    for fold in sorted(set(fold_of.values())):
        sides = known.of(replace(p, split="val" if fold_of.get(p.group) == fold else "train") for p in known.photos)
        apart = count_copies_once(keep_apart(sides, "val", given=False))
        # The final head will know a class that lies in one group, so missing it here would say nothing.
        known_sorts = {name for photo in apart.part("train") for name in photo.strata}
        held = [photo for photo in apart.part("val") if known_sorts.issuperset(photo.strata)]
        if held and len({photo.label for photo in apart.part("train")}) > 1:
            yield apart.part("train"), held
