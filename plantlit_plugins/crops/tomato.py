"""The tomato leaves of PlantVillage, the data set of the adaptive fusion paper."""

import json
from functools import cached_property
from pathlib import PurePosixPath

from plantlit import Crop, DataModule, Photo, PlantlitError

# The original's folders, with their causes. Kaggle's differ in their underscores, and in one hyphen.
_CAUSES = {
    "Tomato___Bacterial_spot": "bacterial",
    "Tomato___Early_blight": "fungal",
    "Tomato___Late_blight": "oomycete",
    "Tomato___Leaf_Mold": "fungal",
    "Tomato___Septoria_leaf_spot": "fungal",
    "Tomato___Spider_mites Two-spotted_spider_mite": "pest",
    "Tomato___Target_Spot": "fungal",
    "Tomato___Tomato_Yellow_Leaf_Curl_Virus": "viral",
    "Tomato___Tomato_mosaic_virus": "viral",
    "Tomato___healthy": "none",
}
_SPELLINGS = {"Tomato___Spider_mites Two-spotted_spider_mite": ["Tomato_Spider_mites_Two_spotted_spider_mite"]}


class Tomato(DataModule):
    """The ten tomato classes of PlantVillage, grouped by leaf where `leaf-map.json` is in or above the root."""

    crop = Crop(
        classes={name: [name.removeprefix("Tomato___"), *_SPELLINGS.get(name, [])] for name in _CAUSES},
        only_these_classes=True,
        causes=_CAUSES,
        source="PlantVillage, photographed and labelled by Hughes and Salathé",
        licence="CC BY-SA 3.0",
        citation="Hughes and Salathé 2015, arXiv:1511.08060; Mohanty et al. 2016, doi:10.3389/fpls.2016.01419",
        how_to_get=(
            "Clone https://github.com/spMohanty/PlantVillage-Dataset, and pass its raw/color folder as --data.root; "
            "the Kaggle copy works too, best with that repository's leaf-map.json beside it."
        ),
    )

    def group_of(self, photo: Photo) -> str | None:
        name = PurePosixPath(photo.file).stem.rpartition("___")[2].lower().partition("copy")[0].strip()
        leaves = self._leaves.get(name.replace("com.g_tgs_fl", "com.g_fl"), ())
        return next((leaf for leaf in leaves if leaf.partition(":::")[0] == photo.label), None)

    @cached_property
    def _leaves(self) -> dict[str, list[str]]:
        places = [folder / "leaf-map.json" for folder in (self.root, *self.root.parents[:2])]
        for file in [*places, *self.root.glob("*/leaf-map.json")]:
            if file.is_file():
                try:
                    return dict(json.loads(file.read_bytes()))
                except (ValueError, TypeError) as error:
                    raise PlantlitError(f"{file} isn't PlantVillage's leaf map ({error}); get it again.") from error
        return {}
