import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gbbench.jit import kernel
from gbbench.jit.intrinsics import flat
from gbbench.trees.sorting import PLACE, SPARE_WORDS, sort, sortable


@kernel
def sort_words(words, n, ordered):
    sort(flat(words, 0), n, flat(ordered, 0))


@pytest.mark.parametrize("n", [0, 1, 15, 16, 17, 200, 201, 5000])
def test_it_is_a_stable_sort(n):
    rng = np.random.default_rng(n)
    numbers = rng.integers(-9, 10, n) * 2.0 ** rng.integers(-900, 900, n).clip(-3, None)
    words, ordered = np.zeros((2, n + SPARE_WORDS), np.int64)
    words[:n] = sortable(numbers.view(np.int64), np.arange(n), PLACE)
    sort_words(words, n, ordered)
    assert_array_equal(ordered[:n] & PLACE, np.argsort(numbers, kind="stable"))
