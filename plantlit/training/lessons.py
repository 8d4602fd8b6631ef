"""What a kernel head learns from: each photo's embedding and, for an update's few photos, some augmented views."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from plantlit.data.dataset import Photo
from plantlit.features.rows import Rows, Stacked
from plantlit.heads.kernel import Kernel, looks, solve_kernel
from plantlit.training.feed import Feed, repeats_of

_VIEWS = (
    {"name": "D4"},
    {"name": "ColorJitter", "brightness": 0.25, "contrast": 0.25, "saturation": 0.25, "hue": 0.02, "p": 0.8},
)
_FEW = (40, 40, 20, 20)
"""For each view, the most photos that an update may have to get it. With more photos, views add less and cost more."""


@dataclass(frozen=True)
class Lessons:
    feed: Feed
    photos: Sequence[Photo]
    """One for each row. A view comes after its photo."""
    rows: Rows
    targets: Tensor
    strata: Tensor
    weights: Tensor

    @classmethod
    def of(cls, feed: Feed, photos: Sequence[Photo]) -> "Lessons":
        features, sizes = feed.input.features, Counter(photo.source for photo in photos)
        crop = {"name": "RandomResizedCrop", "scale": (feed.task.least_crop, 1.0)}
        rows, varied = feed.store.embed(features, photos), replace(features, augmentation=(crop, *_VIEWS))
        viewed, views = [], []
        for view, most in enumerate(_FEW, 1):
            if few := [photo for photo in photos if photo.source and sizes[photo.source] <= most]:
                viewed += few
                views.append(feed.store.embed(varied, few, view=view)[:])
        each, stacked = [*photos, *viewed], Stacked(rows, np.concatenate(views)) if views else rows
        return cls(feed, each, stacked, feed.task.encode(each), feed.strata(each), repeats_of(each).float())

    def head(self, learnt: Sequence[Photo], strengths: Sequence[float]) -> Kernel:
        """Fitted on those photos and their views."""
        paths = {photo.path for photo in learnt}
        among = torch.tensor([place for place, photo in enumerate(self.photos) if photo.path in paths])
        return solve_kernel(
            self.rows, self.targets, self.feed.task, among, strengths, strata=self.strata, weights=self.weights
        )

    def look(self, head: Kernel, held: Sequence[Photo]) -> tuple[Tensor, Tensor]:
        """At the photos themselves."""
        return looks(head.look, self.feed.store.embed(self.feed.input.features, held))
