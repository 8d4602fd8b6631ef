"""Synthetic leaves, to try plantlit without any photos."""

from pathlib import Path

from filelock import FileLock

from plantlit import Crop, DataModule, Rate, atomic, cache_folder, draw_leaves

_CLASSES = ("healthy", "spot", "rust", "streak")


class Demo(DataModule):
    """240 synthetic leaves, drawn on first use."""

    crop = Crop(
        classes=dict.fromkeys(_CLASSES, ()),
        rates=[Rate("diseased", of=_CLASSES[1:], among=_CLASSES)],
        source="synthetic leaves, drawn by plantlit",
        licence="MIT",
        synthetic=True,
    )

    def locate(self) -> Path:
        if self.source:
            return super().locate()
        folder = cache_folder() / "synthetic-leaves-1"
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.is_dir():
                with atomic(folder) as scratch:
                    draw_leaves(scratch, _CLASSES, per_class=60)
        return folder
