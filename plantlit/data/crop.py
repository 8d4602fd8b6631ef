"""What a data set declares about itself. It is saved with the model, which so needs no crop plugin to predict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from plantlit.data.dataset import Kind


@dataclass(frozen=True)
class Rate:
    """A field figure: the photos predicted as a class in `of`, as a share of those predicted as one in `among`."""

    name: str
    of: Sequence[str]
    among: Sequence[str]


@dataclass(frozen=True)
class Crop:
    """Facts about a data set, all optional.

    Args:
        classes: Each class's name, with its other spellings. Case, spaces and underscores never matter.
        only_these_classes: Leave out photos of any other class, rather than learn it too.
        causes: The cause of each class, such as `fungal`. The causes are then scored as well.
        rates: Figures for `predict --summary`.
        source: Who made the photos, and where they are published.
        licence: The photos' licence.
        citation: What to cite.
        how_to_get: Shown when the photos aren't there: how to get them and lay them out.
        synthetic: The pictures are drawn, not photographed. Said wherever a score shows.
        task: `multilabel` for any number of classes on a photo, or `ordinal` where the classes are grades.
        grades: From the lowest. With another `task` than `ordinal`, they stand beside the label, in the column `grade`.
    """

    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    only_these_classes: bool = False
    causes: Mapping[str, str] = field(default_factory=dict)
    rates: Sequence[Rate] = ()
    source: str = ""
    licence: str = ""
    citation: str = ""
    how_to_get: str = "Pass --data.root with a folder that holds one folder of photos per class."
    synthetic: bool = False
    task: Kind | None = None
    grades: Sequence[str] = ()

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Crop":
        fields: dict[str, Any] = {**saved, "rates": [Rate(**rate) for rate in saved["rates"]]}
        return cls(**fields)
