"""Cotton at the boll-opening stage, as in the small CNN paper."""

from plantlit import Crop, DataModule, Rate


class CottonBoll(DataModule):
    """Your own photos of leaves, green bolls and open bolls."""

    crop = Crop(
        classes={
            "leaf": ["leaves", "叶片"],
            "green boll": ["green bolls", "closed boll", "成铃"],
            "open boll": ["open bolls", "吐絮铃"],
        },
        rates=[Rate("open bolls", of=["open boll"], among=["open boll", "green boll"])],
        source="the user's own photos",
        licence="the user's own",
        citation="Cotton image classification in southern Xinjiang with a small convolutional network, 2023",
        how_to_get=(
            "The paper's photos are private: put your own in folders named leaf, green_boll and open_boll, and pass "
            "the folder above them as --data.root."
        ),
    )
