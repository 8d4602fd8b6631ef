from collections import Counter

import torch
from hypothesis import given
from hypothesis import strategies as st

from plantlit import Input
from plantlit.training.batches import EvaluationDraws, TrainingDraws

LABELS = torch.repeat_interleave(torch.tensor([40, 20, 4]))


@given(st.integers(0, 30), st.integers(1, 8))
def test_evaluation_counts_each_photo_once_on_any_number_of_ranks(count, ranks):
    shares = [[index for index, _ in EvaluationDraws(count, rank, ranks)] for rank in range(ranks)]
    assert sorted(index for share in shares for index in share if index >= 0) == list(range(count))
    assert len(set(map(len, shares))) == 1


@given(st.integers(1, 64), st.integers(2, 20), st.integers(1, 4))
def test_training_sees_every_photo_and_no_batch_of_one(count, batch_size, ranks):
    shares = [TrainingDraws(LABELS[:count], Input(batch_size=batch_size), 0, rank, ranks) for rank in range(ranks)]
    assert {index for share in shares for index, _ in share} == set(range(count))
    assert all(share.batch_size > 1 and len(list(share)) == share.steps * share.batch_size for share in shares)


def draws(seed=0, epoch=0, rank=0, ranks=2):
    sampler = TrainingDraws(LABELS, Input(batch_size=4, oversample=True), seed, rank, ranks)
    sampler.set_epoch(epoch)
    return list(sampler)


def test_chance_differs_by_rank_epoch_and_seed_and_repeats_under_the_same():
    assert draws() == draws()
    seeds = [seed for found in (draws(), draws(seed=1), draws(epoch=1), draws(rank=1)) for _, seed in found]
    assert len(set(seeds)) == len(seeds)


def test_rare_classes_are_oversampled_to_the_median():
    assert Counter(int(LABELS[index]) for index, _ in draws(ranks=1)) == {0: 40, 1: 20, 2: 20}
