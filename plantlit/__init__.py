"""From labelled crop photos to a classifier that can be trusted.

All that is named here is the public API. Each name is imported on first use, so that `import plantlit` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plantlit.data.augment import Augmentation as Augmentation
    from plantlit.data.cache import cache_folder as cache_folder
    from plantlit.data.crop import Crop as Crop
    from plantlit.data.crop import Rate as Rate
    from plantlit.data.geometry import Geometry as Geometry
    from plantlit.data.manifest import Photo as Photo
    from plantlit.data.sources.download import Download as Download
    from plantlit.data.synthetic import draw_leaves as draw_leaves
    from plantlit.embeddings.backbone import DEFAULT_BACKBONE as DEFAULT_BACKBONE
    from plantlit.embeddings.backbone import Backbone as Backbone
    from plantlit.embeddings.backbone import Frozen as Frozen
    from plantlit.embeddings.backbone import Pooling as Pooling
    from plantlit.embeddings.moments import centre_and_spread as centre_and_spread
    from plantlit.embeddings.network import LinearNetwork as LinearNetwork
    from plantlit.embeddings.network import Network as Network
    from plantlit.errors import PlantlitError as PlantlitError
    from plantlit.evaluation.linear import fit_linear as fit_linear
    from plantlit.files import atomic as atomic
    from plantlit.inference.predictor import Prediction as Prediction
    from plantlit.inference.predictor import Predictor as Predictor
    from plantlit.inference.predictor import load as load
    from plantlit.training.boosting import XGBoost as XGBoost
    from plantlit.training.datamodule import DataModule as DataModule
    from plantlit.training.finish import save as save
    from plantlit.training.input import Input as Input
    from plantlit.training.method import Method as Method
    from plantlit.training.method import ranking as ranking
    from plantlit.training.space import Range as Range
    from plantlit.training.space import Search as Search
    from plantlit.training.space import Space as Space

_NAMES = {
    "data.augment": ["Augmentation"],
    "data.cache": ["cache_folder"],
    "data.crop": ["Crop", "Rate"],
    "data.geometry": ["Geometry"],
    "data.manifest": ["Photo"],
    "data.sources.download": ["Download"],
    "data.synthetic": ["draw_leaves"],
    "embeddings.backbone": ["DEFAULT_BACKBONE", "Backbone", "Frozen", "Pooling"],
    "embeddings.moments": ["centre_and_spread"],
    "embeddings.network": ["LinearNetwork", "Network"],
    "errors": ["PlantlitError"],
    "evaluation.linear": ["fit_linear"],
    "files": ["atomic"],
    "inference.predictor": ["Prediction", "Predictor", "load"],
    "training.boosting": ["XGBoost"],
    "training.datamodule": ["DataModule"],
    "training.finish": ["save"],
    "training.input": ["Input"],
    "training.method": ["Method", "ranking"],
    "training.space": ["Range", "Search", "Space"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}


def __dir__() -> list[str]:
    return sorted(_HOMES)


if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'plantlit' has no attribute {name!r}")
        return getattr(import_module(f"plantlit.{_HOMES[name]}"), name)
