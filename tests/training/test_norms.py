import torch
from torch import nn

from plantlit.training.norms import measure_norms


def test_trained_norms_get_the_batches_statistics_and_frozen_ones_keep_theirs():
    network = nn.Sequential(nn.Dropout(0.9), nn.BatchNorm1d(1), nn.BatchNorm1d(1).eval())
    measure_norms(network, [torch.tensor([[1.0], [3.0]]), torch.tensor([[2.0], [6.0]])])
    _, trained, frozen = network
    assert (trained.running_mean.item(), trained.running_var.item()) == (3, 5)
    assert (frozen.running_mean.item(), frozen.running_var.item()) == (0, 1)
    assert ([module.training for module in network], trained.momentum) == ([True, True, False], 0.1)
