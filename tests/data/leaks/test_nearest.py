import pytest
import torch

from plantlit.data.leaks.lookalikes import nearest


@pytest.mark.parametrize("count", [1, 2, 1024, 1025, 2500])
@pytest.mark.parametrize("mutual", [True, False])
def test_the_nearest_outside_a_group_are_those_of_a_plain_search(count, mutual):
    random = torch.Generator().manual_seed(0)
    units = torch.nn.functional.normalize(torch.randn(count, 8, generator=random))
    groups = torch.randint(5, (count,), generator=random)
    cosines = (units @ units.T).masked_fill(groups[:, None] == groups, -2)
    found = nearest(units, units if mutual else units.clone(), 3, (groups, groups))
    for near, row in zip(found, cosines, strict=True):
        expected = [value for value in row.topk(min(3, count)).values.tolist() if value > -2]
        assert [value for value, _ in near] == pytest.approx(expected, abs=1e-5)
        assert [float(row[index]) for _, index in near] == pytest.approx(expected, abs=1e-5)
