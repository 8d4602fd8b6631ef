import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from plantlit import Geometry, Network
from plantlit.evaluation.gradcam import explained
from plantlit.features.record import Features
from plantlit.inference.model import Card, Model
from plantlit.pages.explanation import has_evidence
from plantlit.tasks.single_label import SingleLabel
from tests.support import METHODS, cli, rows, write


class RedOrBlue(Network):
    def __init__(self):
        super().__init__()
        self.colours = nn.Conv2d(3, 2, 1, bias=False)
        self.colours.weight.data = torch.tensor([[1.0, 0, 0], [0, 0, 1]]).view(2, 3, 1, 1)

    def forward(self, pixels):
        return self.colours(pixels).mean((2, 3))


@pytest.mark.parametrize(("label", "place"), [("red", (45, 75)), ("blue", (90, 225))])
def test_the_evidence_is_drawn_where_the_user_sees_it(tmp_path, label, place):
    picture = Image.new("RGB", (140, 280))
    picture.paste("red", (35, 65, 55, 85))
    picture.paste("blue", (80, 215, 100, 235))
    exif = Image.Exif()
    exif[0x0112] = 6
    file = write(picture.transpose(Image.Transpose.ROTATE_90), tmp_path / "a.png", exif=exif)
    model = Model(Card("", "", SingleLabel(("red", "blue")), Features(Geometry(56))), RedOrBlue(), None, nn.Identity())
    plain, drawn = explained(model, file, label, 280)
    assert plain.size == drawn.size == (140, 280)
    assert has_evidence(drawn)
    assert not has_evidence(
        explained(model, write(Image.new("RGB", (56, 56), "lime"), tmp_path / "b.png"), label, 56)[1]
    )
    colour = np.ptp(np.asarray(drawn), 2)  # The photo is shown in grey.
    assert np.argwhere(colour == colour.max()).mean(0)[::-1] == pytest.approx(place, abs=10)


@pytest.mark.parametrize("method", METHODS)
def test_explain_draws_evidence_for_every_method(method, run_of, photos, tmp_path):
    file = photos / "rust" / "2-0.jpg"
    cli("explain", run_of(method), file, file, "--out", "out")
    index = rows("out/index.csv")
    assert [(row["label"], row["picture"]) for row in index] == [("rust", "2-0.jpg"), ("rust", "2-0-1.jpg")]
    drawn = Image.open("out/2-0.jpg")
    photo, evidence = (np.asarray(drawn.crop((left, 0, left + 450, 338)), int) for left in (0, 458))
    assert np.abs(photo - Image.open(file).resize((450, 338))).mean() < 3
    assert (evidence[..., 0] - evidence[..., 1]).max() > 100  # Only strong evidence is magenta.
