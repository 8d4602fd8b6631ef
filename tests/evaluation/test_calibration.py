import pytest
import torch

from plantlit.evaluation.calibration import choose_head, least_confidence, most_distance
from plantlit.tasks.single_label import SingleLabel


def test_the_true_temperature_is_recovered():
    torch.manual_seed(0)
    logits = 2 * torch.randn(5000, 4)
    labels = torch.distributions.Categorical(logits=logits).sample()
    assert SingleLabel(tuple("abcd")).temperature(3 * logits, labels) == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize("count", [2, 8, 98])
def test_flawless_validation_gives_laplaces_confidence_not_certainty(count):
    labels = torch.arange(count) % 2
    logits = 30 * torch.eye(2)[labels]
    confidence = (logits / SingleLabel(("a", "b")).temperature(logits, labels)).softmax(1).max()
    assert float(confidence) == pytest.approx((count + 1) / (count + 2), abs=1e-3)


@pytest.mark.parametrize(
    ("gained", "views", "head"), [(0, 1, "network"), (5, 1, "network"), (6, 1, "sum"), (12, 4, "network")]
)
def test_trees_are_used_only_for_a_gain_beyond_noise(gained, views, head):
    right = {"network": torch.arange(100) < 80, "sum": torch.arange(100) < 80 + gained}
    assert choose_head(right, [f"leaf {n // views}" for n in range(100)]) == head


def test_the_threshold_keeps_the_error_rate_with_one_error_to_spare():
    confidence = torch.linspace(0.999, 0.6, 400)
    threshold, supported = least_confidence(confidence, torch.arange(400) < 300, 0.01)
    assert (int((confidence >= threshold).sum()), supported) == (302, (2 + 1) / (302 + 1))


@pytest.mark.parametrize(("count", "group", "rate"), [(19, 1, 0.05), (190, 10, 0.05), (199, 1, 0.005)])
def test_flawless_validation_supports_one_error_more_than_it_has_groups(count, group, rate):
    right = torch.ones(count, dtype=torch.bool)
    assert least_confidence(torch.linspace(0.99, 0.9, count), right, 0.01, group)[1] == pytest.approx(rate)


@pytest.mark.parametrize(("count", "strays"), [(9, 1), (21, 1), (40, 3), (300, 10)])
def test_a_few_strays_in_validation_do_not_move_the_distance(count, strays):
    own = 1 + 0.1 * torch.randn(count, generator=torch.Generator().manual_seed(0))
    assert most_distance(torch.cat([own, torch.full([strays], 2.2)])) == pytest.approx(most_distance(own), rel=0.03)


def test_a_model_that_is_always_wrong_is_never_ok():
    assert least_confidence(torch.linspace(0.9, 0.5, 20), torch.zeros(20, dtype=torch.bool), 0.01)[0] > 0.9


def test_two_in_a_hundred_own_photos_are_unfamiliar():
    assert most_distance(torch.arange(1.0, 1000)) == 980
