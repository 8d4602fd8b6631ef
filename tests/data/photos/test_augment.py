import pickle

import numpy as np
import pytest

from plantlit import PlantlitError
from plantlit.data.photos.augment import Augmenter
from tests.support import scene

PIXELS = np.asarray(scene(0, (32, 32)))


def test_the_seed_alone_decides_an_augmentation_in_any_process():
    augment = Augmenter([{"name": "Rotate", "p": 1.0}], 32)
    first = augment(PIXELS, 1)
    assert (augment(PIXELS, 2) != first).any()
    assert (pickle.loads(pickle.dumps(augment))(PIXELS, 1) == first).all()


def test_transforms_toss_their_coins_independently():
    augment = Augmenter([{"name": "HorizontalFlip"}, {"name": "VerticalFlip"}], 32)
    assert len({augment(PIXELS, seed).tobytes() for seed in range(40)}) == 4


@pytest.mark.parametrize(
    ("step", "message"),
    [({"name": "Rotat"}, "did you mean 'Rotate'"), ({"name": "Rotate", "limt": 3}, "did you mean 'limit'")],
)
def test_a_mistyped_augmentation_is_refused(step, message):
    with pytest.raises(PlantlitError, match=message):
        Augmenter([step], 32)
