import json

import pytest

from plantlit import PlantlitError, registry
from plantlit_plugins.crops.tomato import Tomato
from tests.support import scenes

PUBLISHED = ("sugarcane", "tomato", "cotton_disease", "cotton_seedling", "cotton_boll")


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_crop_gives_its_credit_and_says_how_to_get_its_photos(name):
    cls = registry.find("datamodules", name).load()
    assert all((cls.crop.source, cls.crop.citation, cls.crop.licence))
    with pytest.raises(PlantlitError, match=r"doesn't exist\. .*pass .*--data\.root"):
        cls("absent").listing  # noqa: B018


@pytest.mark.parametrize(
    "folders",
    [
        [
            "raw/color/Tomato___healthy",
            "raw/color/Tomato___Spider_mites Two-spotted_spider_mite",
            "raw/color/Apple___healthy",
        ],
        [
            "PlantVillage/Tomato_healthy",
            "PlantVillage/Tomato_Spider_mites_Two_spotted_spider_mite",
            "PlantVillage/Potato___healthy",
        ],
    ],
)
def test_tomato_finds_its_classes_in_both_layouts(tmp_path, folders):
    found = Tomato(scenes(tmp_path / "set", folders, 1)).listing
    assert found.classes == ["Tomato___Spider_mites Two-spotted_spider_mite", "Tomato___healthy"]
    assert len(found.skipped) == 1


def test_tomato_groups_by_the_leaf_maps_entries_for_the_photos_own_class(tmp_path):
    leaves = {"rs_hl 1": ["Apple___healthy:::3", "Tomato___healthy:::7"], "com.g_fl 2": ["Tomato___Target_Spot:::1"]}
    (tmp_path / "leaf-map.json").write_text(json.dumps(leaves))
    for name in ("Tomato__Target_Spot/c___Com.G_TgS_FL 2", "Tomato_healthy/a___RS_HL 1", "Tomato_healthy/b___RS_HL 9"):
        (file := tmp_path / "set" / f"{name}.JPG").parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    merged = Tomato(tmp_path / "set", label_map={"Target_Spot": "sick", "healthy": "Tomato___Leaf_Mold"})
    groups = [photo.given_group for photo in Tomato(tmp_path / "set").listing.photos]
    assert [photo.given_group for photo in merged.listing.photos] == groups
    assert groups == ["Tomato___Target_Spot:::1", "Tomato___healthy:::7", None]
