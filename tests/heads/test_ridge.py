import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from plantlit import fit_linear


def blobs(sizes, width, gap, seed):
    labels = torch.repeat_interleave(torch.tensor(sizes))
    noise = torch.randn(len(labels), width, generator=torch.Generator().manual_seed(seed))
    return noise + gap * torch.eye(width)[labels], labels


@pytest.mark.parametrize("width", [10, 200])
def test_the_weights_are_scikit_learns_ridge_but_for_their_scale(width):
    points, labels = train = blobs([20, 20, 20], width, 3, 0)
    head = fit_linear(train, blobs([9, 9, 9], width, 3, 1), 3, (0.5,))
    expected = Ridge(0.5 * 60).fit((points - points.mean(0)) / points.std(0, correction=0), torch.eye(3)[labels]).coef_
    expected = torch.as_tensor(expected).float()
    torch.testing.assert_close(head.weight / head.weight.norm(), expected / expected.norm(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("width", [10, 500])
def test_a_rare_class_is_not_starved_by_a_strong_penalty(width):
    points, labels = train = blobs([200, 200, 30], width, 8, 0)
    head = fit_linear(train, blobs([40, 40, 6], width, 8, 1), 3, (3.0,))
    rare, _ = blobs([0, 0, 200], width, 8, 2)
    plain = make_pipeline(StandardScaler(), Ridge(3.0 * 430)).fit(points, torch.eye(3)[labels]).predict(rare)
    assert (head(rare).argmax(1) == 2).sum() > (plain.argmax(1) == 2).sum() + 60
