"""Guessing from the labels so far, and choosing the photos that would teach most."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from plantlit.data.dataset import Dataset, Photo
from plantlit.data.leaks.thumbnails import with_thumbnails
from plantlit.data.photos.pixels import with_digests
from plantlit.features.engine import Engine
from plantlit.features.moments import centre_and_spread
from plantlit.features.record import Features
from plantlit.features.rows import Rows, blocks
from plantlit.features.store import EmbeddingStore
from plantlit.heads.kernel import in_turns, looks, rough_logits, solve_kernel
from plantlit.inference.model import Model
from plantlit.inference.predictor import Prediction, predictions
from plantlit.tasks.task import Task

MOST_CANDIDATES = 2500
_MOST_LEARNT = 1500
_COLUMNS = 2048


@dataclass(frozen=True)
class Advice:
    chosen: Sequence[str]
    """The paths to label next, in order."""
    guesses: Mapping[str, Prediction]


class Learner:
    """A kernel head on the labelled photos. Given a model, it learns what to add to that model's answers."""

    def __init__(self, root: Path, model: Model | None, backbone: str) -> None:
        self._model, self._store = model, EmbeddingStore(root, model.engine() if model else Engine.on())
        self._features = model.card.features if model else Features.default(backbone)
        self._parts = model.parts if model else None
        self.photos: dict[str, Photo | None] = {}
        """By path, those that have been read; None if they can't be."""
        self._models: dict[str, Prediction] = {}

    def take(self, photos: Sequence[Photo]) -> None:
        """Read and embed them."""
        found = with_thumbnails(with_digests(Dataset(tuple(photos), root=self._store.root)))[0].photos
        rows = self._store.embed(self._features, found, self._parts)
        if self._model:
            self._models |= {one.path: one for one in predictions(self._model, (photo.path for photo in found), rows)}
        self.photos |= dict.fromkeys(photo.path for photo in photos) | {photo.path: photo for photo in found}

    @torch.no_grad()
    def advice(
        self,
        task: Task | None,
        labelled: Mapping[str, Photo],
        candidates: Sequence[str],
        held: Sequence[str],
        count: int,
    ) -> Advice:
        """Chooses `count` of the candidates, and guesses for them all and for the photos that are `held` out."""
        learnt, asked = list(labelled), [*candidates, *held]
        if task and len(learnt) > _MOST_LEARNT:
            learnt = [learnt[at] for at in in_turns(task.strata(task.encode(list(labelled.values()))), _MOST_LEARNT)]
        if not asked:
            return Advice([], {})
        rows = torch.from_numpy(self._rows([*asked, *learnt])[:])
        worth, guesses = torch.ones(len(candidates)), {}
        if task and (self._model or len({(photo.label, photo.grade) for photo in labelled.values()}) > 1):
            scores = self._known(task, [*asked, *learnt])
            if learnt:
                targets = task.encode([labelled[path] for path in learnt])
                head = solve_kernel(rows[len(asked) :], targets, task, known=scores[len(asked) :])
                scores[: len(asked)] += looks(head.look, rows[: len(asked)])[0]
            logits = rough_logits(scores[: len(asked)])
            described = zip(asked, task.described(task.link(logits)), strict=True)
            guesses = {path: Prediction(path, status="uncertain", **said) for path, said in described}
            sure = [part.confidence(part.link(task.of_part(logits, at))) for at, part in enumerate(task.parts)]
            # The first labels go to cover the set. With more, the head's doubts are worth more, and so count more.
            odds = torch.stack(sure).amin(0)[: len(candidates)].clamp(0.5, 1 - 1e-6).logit()
            worth = (-odds * min(len(learnt), 200) / 60).exp()
        return Advice([candidates[at] for at in _covering(rows, worth, len(asked), count)], guesses)

    def _rows(self, paths: Sequence[str]) -> Rows:
        return self._store.embed(self._features, [photo for path in paths if (photo := self.photos[path])], self._parts)

    def _known(self, task: Task, paths: Sequence[str]) -> Tensor:
        """The model's answers as raw scores, each as firm as the model is sure."""
        if not self._model:
            return torch.zeros(len(paths), task.width)
        answers = [self._models[path] for path in paths]
        dense, sure = task.dense(task.encode(answers)), torch.tensor([[one.confidence] for one in answers])
        return sure * dense + (1 - sure) * dense.mean(0)


def _covering(rows: Tensor, worth: Tensor, first_labelled: int, count: int) -> list[int]:
    """One by one, the candidate that brings the most worth nearer to a labelled photo. The candidates come first."""
    if not len(worth):
        return []
    rows = rows[:, :: max(1, rows.shape[1] // _COLUMNS)].contiguous()
    centre, spread = centre_and_spread(rows)
    units = torch.cat([functional.normalize((block - centre) / spread) for block in blocks(rows)])
    likeness = (units[: len(worth)] @ units[: len(worth)].T).clamp_(min=0)
    reached = functional.pad(units[: len(worth)] @ units[first_labelled:].T, (0, 1)).amax(1)
    chosen: list[int] = []
    for _ in range(min(count, len(worth))):
        gains = (likeness - reached).clamp_(min=0) @ worth
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        reached = torch.maximum(reached, likeness[chosen[-1]])
    return chosen
