import pytest
import torch

import plantlit
from plantlit import registry
from plantlit.features.engine import as_batch
from tests.support import METHODS


@pytest.mark.parametrize("method", METHODS)
@torch.no_grad()
def test_a_checkpoint_opens_with_load_from_checkpoint_or_is_not_written(method, run_of, photos):
    cls, run = registry.find("methods", method).load(), run_of(method)
    opened = {file.stem: cls.load_from_checkpoint(file).eval() for file in run.rglob("*.ckpt")}
    assert opened.keys() == (set() if method == "probe" else {"best", "last"})
    model = plantlit.load(run).model
    pixels = as_batch([model.card.features.geometry.read(file) for file in sorted(photos.glob("*/*-0.jpg"))])
    for name, found in opened.items():
        assert found(pixels).shape == (3, 3)
        if name == "best":
            torch.testing.assert_close(found(pixels), model.network(pixels))
