import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from plantlit.tasks.graded import Grade, Graded
from plantlit.tasks.kinds import restored
from plantlit.tasks.multilabel import MultiLabel
from plantlit.tasks.ordinal import Ordinal

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
SCALE = Ordinal(("0", "1", "3", "9"))


@given(st.integers(0, 999), st.integers(2, 40))
def test_the_scores_of_several_labels_agree_with_scikit_learn(seed, count):
    random = np.random.default_rng(seed)
    true, shares = random.integers(2, size=(count, 3)), random.integers(6, size=(count, 3)) / 5  # With ties.
    predicted = (shares > 0.5).astype(int)
    found = MultiLabel(tuple("abc")).assessed(true, predicted, shares, np.arange(count))
    assert found["exact_match"] == found["accuracy"] == pytest.approx(reference.accuracy_score(true, predicted))
    assert found["f1_per_photo"] == pytest.approx(
        reference.f1_score(true, predicted, average="samples", zero_division=1)
    )
    if len(shown := np.flatnonzero(true.any(0))):
        assert found["macro_f1"] == pytest.approx(reference.f1_score(true, predicted, labels=shown, average="macro"))
    expected = np.transpose(reference.precision_recall_fscore_support(true, predicted))
    for at in shown:
        row = found["per_class"]["abc"[at]]
        assert [row[key] for key in ("precision", "recall", "f1", "n")] == pytest.approx(expected[at])
        assert row["average_precision"] == pytest.approx(reference.average_precision_score(true[:, at], shares[:, at]))
        for key in ("precision", "recall", "f1", "average_precision"):
            assert row[f"{key}_interval"][0] - 1e-9 <= row[key] <= row[f"{key}_interval"][1] + 1e-9


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=40))
def test_the_scores_of_grades_agree_with_scikit_learn(pairs):
    true, predicted = np.array(pairs).T
    found, numbers = SCALE.scores(true, predicted), np.array([0, 1, 3, 9])
    assert found["accuracy"] == pytest.approx(reference.accuracy_score(true, predicted))
    assert found["within_one"] == pytest.approx(np.mean([abs(a - b) < 2 for a, b in pairs]))
    assert found["mean_absolute_error"] == pytest.approx(
        reference.mean_absolute_error(numbers[true], numbers[predicted])
    )
    kappa = reference.cohen_kappa_score(true, predicted, labels=range(4), weights="quadratic")
    assert found["quadratic_kappa"] == (None if np.isnan(kappa) else pytest.approx(kappa))


def test_flawless_grades_still_leave_doubt():
    true = np.arange(20) % 4
    found = SCALE.assessed(true, true, None, np.arange(20))
    assert found["mean_absolute_error_interval"][1] > 0.1
    assert found["quadratic_kappa_interval"][0] < 0.95


def test_the_intervals_of_a_label_hold_its_true_scores():
    random, task, held = np.random.default_rng(0), MultiLabel(("a",)), []

    def scores(count):
        true = random.random((count, 1)) < 0.3
        shares = true + random.normal(0, 0.5, true.shape)
        return task.assessed(1 * true, 1 * (shares > 0.5), shares, np.arange(count) % 100)["per_class"]["a"]

    truth, keys = scores(100_000), ("precision", "recall", "f1", "average_precision")
    for row in (scores(100) for _ in range(60)):
        held.append([row[f"{key}_interval"][0] <= truth[key] <= row[f"{key}_interval"][1] for key in keys])
    assert np.mean(held, 0).min() > 0.88


def test_a_grade_respects_the_order():
    shares = SCALE.link(4 * torch.randn(200, 3, generator=torch.Generator().manual_seed(0)))
    assert shares.min() >= 0
    torch.testing.assert_close(shares.sum(1), torch.ones(200))
    torn = torch.tensor([[0.4, 0.15, 0.1, 0.35]])
    assert SCALE.answers(torn).tolist() == [1]
    assert SCALE.expected(torn).tolist() == pytest.approx([0.15 + 0.3 + 3.15])


def test_each_label_is_calibrated_on_its_own():
    torch.manual_seed(0)
    logits = 2 * torch.randn(8000, 3) + torch.tensor([0, -2, -4])
    targets = torch.bernoulli(logits.sigmoid()).long()
    skewed = logits * torch.tensor([3, 2, 2.5]) + torch.tensor([2, -1, 3])
    task = MultiLabel(tuple("abc")).settled(skewed, targets)
    assert (task.link(skewed) - logits.sigmoid()).abs().mean(0).max() < 0.015
    assert task.thresholds[2] < task.thresholds[0] < 0.5


@pytest.mark.parametrize(("at_least_one", "label"), [(False, ""), (True, "b")])
def test_no_label_is_an_answer_only_if_some_photo_had_none(at_least_one, label):
    task = MultiLabel(("a", "b"), at_least_one)
    assert [row["label"] for row in task.described(torch.tensor([[0.1, 0.3], [0.9, 0.8]]))] == [label, "a|b"]


def test_a_task_is_saved_whole():
    main = MultiLabel(("a", "b"), True, (0.3, 0.4), slopes=(1.0, 2.0), shifts=(0.5, 0.0))
    task = Graded(main.classes, main, Grade(("0", "1"), slopes=(3.0,), shifts=(1.0,)))
    assert repr(restored(json.loads(json.dumps(task.saved())))) == repr(task)


def test_the_severity_index_is_the_mean_grade_over_the_highest():
    assert SCALE.scales == {"mean_grade": [0, 1, 3, 9], "severity_index": [0, 1 / 9, 3 / 9, 1]}
