"""Augmentation. This is the only module that imports albumentations."""

import inspect
import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from plantlit.data.photos.geometry import Pixels
from plantlit.errors import PlantlitError, suggest

Augmentation = Sequence[Mapping[str, Any]]
"""Transforms of albumentations, each as its `name` and its arguments."""


class Augmenter:
    """Applies an augmentation, with all its chance drawn from the seed of the call."""

    def __init__(self, steps: Augmentation, size: int) -> None:
        self._steps, self._size = steps, size
        self._local = threading.local()
        if steps:
            self._pipeline()

    def __reduce__(self) -> tuple[Any, ...]:
        return Augmenter, (self._steps, self._size)

    def __call__(self, pixels: Pixels, seed: int) -> Pixels:
        if not self._steps:
            return pixels
        pipeline = self._pipeline()
        # One seed for all would make the transforms' coin flips fall together.
        for transform, own in zip(pipeline, np.random.SeedSequence(seed).generate_state(len(pipeline)), strict=True):
            transform.set_random_seed(int(own))
            pixels = transform(image=pixels)["image"]
        return np.ascontiguousarray(pixels)

    def _pipeline(self) -> list[Any]:
        if not hasattr(self._local, "pipeline"):
            self._local.pipeline = [_transform(step, self._size) for step in self._steps]
        return self._local.pipeline  # type: ignore[no-any-return]


def _transform(step: Mapping[str, Any], size: int) -> Any:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Or importing it contacts the network.
    import albumentations

    arguments = dict(step)
    name = str(arguments.pop("name", ""))
    known = {
        key: kind
        for key, kind in vars(albumentations).items()
        if isinstance(kind, type) and issubclass(kind, albumentations.BasicTransform)
    }
    if name not in known:
        raise PlantlitError(f"albumentations has no transform named {name!r}; {suggest(name, known)}")
    accepted = inspect.signature(known[name]).parameters
    if unknown := [key for key in arguments if key not in accepted]:
        raise PlantlitError(f"The augmentation {name} has no setting {unknown[0]!r}; {suggest(unknown[0], accepted)}")
    if "size" in accepted:
        arguments.setdefault("size", (size, size))
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return known[name](**arguments)
    except (TypeError, ValueError) as error:
        raise PlantlitError(f"The augmentation {name} is set wrongly: {' '.join(str(error).split())}") from error
