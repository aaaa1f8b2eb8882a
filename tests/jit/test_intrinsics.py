import numpy as np
import pytest

from gbbench.engine.objective.passes import leaf_sums


@pytest.mark.parametrize("n_nodes", [1, 3, 31, 33])
def test_leaf_sums_are_the_sampled_rows_totals(n_nodes):
    rng = np.random.default_rng(0)
    pairs, sampled = rng.normal(size=(103, 2)), rng.random(103) < 0.7
    of_row = rng.integers(n_nodes, size=103, dtype=np.uint32)
    expected = np.zeros((n_nodes, 2))
    np.add.at(expected, of_row[sampled], pairs[sampled])
    np.testing.assert_allclose(leaf_sums(pairs, of_row, sampled, n_nodes), expected)
