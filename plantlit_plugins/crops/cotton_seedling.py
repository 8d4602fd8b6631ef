"""Cotton at the seedling stage, as in the small CNN paper."""

from plantlit import Crop, DataModule, Rate


class CottonSeedling(DataModule):
    """Your own photos of sowing holes: with a seedling, without one, or only plastic film."""

    crop = Crop(
        classes={
            "seedling": ["seedlings", "棉苗", "幼苗"],
            "hole": ["holes", "missing", "missing seedling", "missing-seedling hole", "缺苗", "缺苗穴"],
            "film": ["plastic film", "mulch", "地膜"],
        },
        rates=[Rate("missing seedlings", of=["hole"], among=["hole", "seedling"])],
        source="the user's own photos",
        licence="the user's own",
        citation="Cotton image classification in southern Xinjiang with a small convolutional network, 2023",
        how_to_get=(
            "The paper's photos are private: put your own in folders named seedling, hole and film, and pass the "
            "folder above them as --data.root."
        ),
    )
