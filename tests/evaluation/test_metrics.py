import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference
from torchmetrics.functional.classification import multiclass_calibration_error

from plantlit.evaluation import metrics
from plantlit.tasks.intervals import share_interval
from plantlit.tasks.single_label import SingleLabel


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=40))
def test_scores_agree_with_scikit_learn(pairs):
    true, predicted = np.array(pairs).T
    found = SingleLabel(tuple("abcd")).scores(true, predicted)
    assert found["accuracy"] == pytest.approx(reference.accuracy_score(true, predicted))
    assert found["macro_f1"] == pytest.approx(
        reference.f1_score(true, predicted, labels=np.unique(true), average="macro")
    )
    assert found["confusion"] == reference.confusion_matrix(true, predicted, labels=range(4)).tolist()
    expected = np.transpose(reference.precision_recall_fscore_support(true, predicted, labels=range(4)))
    for row, values in zip(found["per_class"].values(), expected, strict=True):
        if row["n"]:
            assert [row[key] for key in ("precision", "recall", "f1", "n")] == pytest.approx(values)
        else:
            assert row["recall"] is None


def test_independent_photos_get_wilsons_interval():
    expected = stats.binomtest(90, 100).proportion_ci(method="wilson")
    assert share_interval(np.arange(100) < 90, list(map(str, range(100)))) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("right", [90, 100])
def test_repeating_photos_within_their_groups_narrows_no_interval(right):
    true, groups = np.arange(100) % 2, np.arange(100).astype(str)
    predicted = np.where(np.arange(100) < right, true, 1 - true)
    once, tenfold = (true, predicted, groups), [values.repeat(10) for values in (true, predicted, groups)]
    once, tenfold = (SingleLabel(("a", "b")).assessed(a, b, None, names) for a, b, names in (once, tenfold))
    for key in ("macro_f1_interval", "accuracy_interval"):
        assert tenfold[key] == pytest.approx(once[key], abs=0.005)
        assert once[key][0] < 0.97


def test_fewer_groups_never_narrow_the_interval():
    right = np.arange(200) >= 10
    lows = [share_interval(right, (np.arange(200) * n // 200).astype(str))[0] for n in (1, 2, 4, 20, 200)]
    assert lows == sorted(lows)


def test_a_class_with_no_photo_is_not_in_macro_f1():
    assert SingleLabel(tuple("abc")).scores(np.array([0, 0, 1, 1]), np.array([0, 2, 1, 1]))[
        "macro_f1"
    ] == pytest.approx(5 / 6)


def test_calibration_error_agrees_with_torchmetrics():
    random = np.random.default_rng(0)
    shares, true = random.dirichlet([0.5] * 3, 500), random.integers(3, size=500)
    expected = multiclass_calibration_error(torch.tensor(shares), torch.tensor(true), 3)
    assert metrics.calibration_error(shares.max(1), shares.argmax(1) == true) == pytest.approx(
        float(expected), abs=1e-5
    )


def test_the_paired_test_is_the_exact_binomial():
    right, other = np.arange(20) < 15, (np.arange(20) >= 9) & (np.arange(20) < 17)
    assert metrics.paired_test(right, other, range(20)) == pytest.approx(stats.binomtest(2, 11).pvalue)
    assert metrics.paired_test(right, right, range(20)) == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_paired_test_swaps_whole_groups(seed):
    random = np.random.default_rng(seed)
    right, other, groups = random.random(60) < 0.8, random.random(60) < 0.6, random.integers(9, size=60)
    totals = [np.bincount(groups, hits) for hits in (right, other)]
    exact = stats.permutation_test(totals, lambda a, b: a.sum() - b.sum(), permutation_type="samples")
    assert metrics.paired_test(right, other, groups) == pytest.approx(exact.pvalue)
