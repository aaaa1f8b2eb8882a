import numpy as np
import pytest

from gbbench.data.holdout import held_out


def test_each_class_gives_its_share_and_keeps_a_row():
    y = np.repeat([0, 1, 2], [100, 20, 1])
    assert np.bincount(y[held_out(y, True, None, 0.2, 0)], minlength=3).tolist() == [20, 4, 0]


@pytest.mark.parametrize("seed", range(10))
def test_groups_stay_whole_and_every_class_trains(seed):
    groups = np.arange(100) % 10
    y = groups == 3
    held = held_out(y, True, groups, 0.5, seed)
    assert held.sum() in (40, 50)
    assert not set(groups[held]) & set(groups[~held])
    assert y[~held].any()
