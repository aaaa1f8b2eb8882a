import numpy as np

from gbbench.jit import kernel
from gbbench.jit.functions import exp


@kernel
def exp_in_place(numbers):
    for at in range(len(numbers)):
        numbers[at] = exp(numbers[at])


def test_exp_is_numpys_to_two_units_in_the_last_place():
    x = np.concatenate([np.linspace(-708, 690, 50_001), np.geomspace(1e-20, 1, 999), [0.0]])
    exp_in_place(found := x.copy())
    np.testing.assert_array_max_ulp(found, np.exp(x), 2)


def test_exp_is_bounded_and_keeps_nan():
    exp_in_place(found := np.array([-np.inf, -1e9, 1e9, np.inf, np.nan]))
    np.testing.assert_allclose(found, np.exp([-708, -708, 690, 690, np.nan]))
