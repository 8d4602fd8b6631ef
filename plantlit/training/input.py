"""What a method asks to be fed."""

from dataclasses import dataclass, field

from plantlit.data.photos.augment import Augmentation
from plantlit.data.photos.geometry import Geometry
from plantlit.errors import PlantlitError
from plantlit.features.backbone import Frozen
from plantlit.features.record import Features


@dataclass(frozen=True)
class Input:
    """The data module reads this at `setup`, and serves pixels or, where there is a frozen part, embeddings.

    Args:
        geometry: The preprocessing, for training and prediction alike.
        augmentation: For training photos only.
        frozen: Backbones whose cached embeddings, side by side, are served in place of pixels.
        views: With a frozen part, how many looks at each training photo are cached: the photo, and augmented ones.
        batch_size: Photos per step on each device.
        steps_per_epoch: If None, an epoch is one pass over the training photos.
        oversample: Repeat the photos of rare classes up to the size of the median class.
    """

    geometry: Geometry = field(default_factory=Geometry)
    augmentation: Augmentation = ()
    frozen: tuple[Frozen, ...] = ()
    views: int = 1
    batch_size: int = 32
    steps_per_epoch: int | None = None
    oversample: bool = False

    @property
    def features(self) -> Features:
        views = self.views if self.frozen and self.augmentation else 1
        return Features(self.geometry, tuple(self.frozen), views, self.augmentation if views > 1 else ())

    def __post_init__(self) -> None:
        # A batch of one breaks batch norm.
        for name, least in (("views", 1), ("batch_size", 2), ("steps_per_epoch", 1)):
            if (value := getattr(self, name)) is not None and value < least:
                raise PlantlitError(f"The setting {name} must be at least {least}, not {value}.")
