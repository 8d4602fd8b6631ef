import numpy as np
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

from plantlit.heads.kernel import Kernel, in_turns, solve_kernel
from plantlit.tasks.single_label import SingleLabel

TASK = SingleLabel(("a", "b"))


def rings(count, seed):
    """No line parts them."""
    points = torch.randn(count, 2, generator=torch.Generator().manual_seed(seed))
    return points, (points.norm(dim=1) > 1.2).long()


def test_the_scores_are_scikit_learns_kernel_ridge_for_each_strength():
    (points, labels), (new, _) = rings(500, 0), rings(20, 1)
    head, targets = solve_kernel(points, labels, TASK, strengths=(0.1, 1.0)), TASK.dense(labels)
    for strength, found in zip((0.1, 1.0), head.look(new)[0].chunk(2, 1), strict=True):
        theirs = KernelRidge(strength, kernel="rbf", gamma=0.25 / 2).fit(head.references, targets - targets.mean(0))
        assert found.numpy() == pytest.approx(theirs.predict(head.points(new)) + targets.mean(0).numpy(), abs=1e-3)


def test_past_its_references_it_stays_that_small_and_still_learns_from_every_photo():
    (points, labels), (new, _) = rings(1500, 0), rings(300, 1)
    head, targets = solve_kernel(points, labels, TASK, most=60), TASK.dense(labels)
    mapped, asked = (rbf_kernel(head.points(some), head.references, 0.25 / 2) for some in (points, new))
    own = rbf_kernel(head.references, gamma=0.25 / 2).astype(float) + 1e-3 * np.eye(60)
    weight = np.linalg.solve(mapped.T.astype(float) @ mapped + 0.03 * own, mapped.T @ (targets - head.prior).numpy())
    assert len(head.references) == 60
    assert head.look(new)[0].numpy() == pytest.approx(asked @ weight + head.prior.numpy(), abs=0.01)


def test_only_the_photos_named_are_learnt_from():
    points, labels = rings(60, 0)
    flipped = torch.cat([labels[:40], 1 - labels[40:]])
    among, alone = solve_kernel(points, flipped, TASK, torch.arange(40)), solve_kernel(points[:40], labels[:40], TASK)
    torch.testing.assert_close(among.state_dict(), alone.state_dict())


def test_the_few_columns_that_tell_the_classes_are_kept_and_count_most():
    labels, points = torch.arange(200) % 2, torch.randn(200, 6000, generator=torch.Generator().manual_seed(0))
    points[:, [7, 5000]] += 2 * labels[:, None]
    head = solve_kernel(points, labels, TASK)
    assert len(head.columns) == 4096
    assert sorted(head.columns[head.references.std(0).topk(2).indices].tolist()) == [7, 5000]


def test_a_rare_class_keeps_all_its_photos_among_the_references():
    labels = (torch.arange(5000) % 500 == 0).long()
    assert labels[in_turns(labels, 2000)].bincount().tolist() == [1990, 10]


def test_a_new_head_takes_the_size_of_the_state_that_it_loads():
    points, labels = rings(30, 0)
    head, loaded = solve_kernel(points, labels, TASK), Kernel(2)
    loaded.load_state_dict(head.state_dict())
    torch.testing.assert_close(loaded(points), head(points))


def test_photos_that_are_all_alike_give_each_class_its_share():
    head = solve_kernel(torch.ones(40, 5), (torch.arange(40) < 10).long(), TASK)
    assert head(torch.ones(1, 5))[0].tolist() == pytest.approx([0.75, 0.25], abs=1e-3)


def test_weighted_rows_choose_the_columns_as_so_many_copies_would():
    points = 1000 + torch.randn(150, 9, generator=torch.Generator().manual_seed(0)).round()
    labels, weights = (points[:, 0] > 1000).long(), 1 + torch.arange(150) % 4
    weighted = solve_kernel(points, labels, TASK, weights=weights.float())
    copied = solve_kernel(points.repeat_interleave(weights, 0), labels.repeat_interleave(weights), TASK)
    torch.testing.assert_close((weighted.centre, weighted.spread), (copied.centre, copied.spread), atol=0, rtol=1e-3)
    torch.testing.assert_close(weighted.centre, weights.float() @ points / weights.sum())


def test_the_references_of_a_large_set_fit_a_phone():
    points = torch.randn(3500, 4096, generator=torch.Generator().manual_seed(0))
    assert solve_kernel(points, torch.arange(3500) % 2, TASK).references.shape == (3500, 4000)
