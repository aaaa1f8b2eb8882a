"""Functions that a loop can vectorise. Those of `math` are calls, which it cannot."""

import math

import numpy as np

from gbbench.jit import inlined
from gbbench.jit.intrinsics import bits, from_bits, multiply_add

_ROUNDS = 1.5 * 2.0**52  # adding it leaves the nearest whole number in the low bits
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first ends in 21 zeros
_TAYLOR = np.array([1 / math.factorial(power) for power in range(14)])


@inlined
def exp(x: float) -> float:
    """To two units in the last place, for x from -708 to 690. Beyond them it is constant."""
    x = -708.0 if x < -708.0 else 690.0 if x > 690.0 else x
    shifted = multiply_add(x, 1 / _LOG2_HIGH, _ROUNDS)
    power = shifted - _ROUNDS
    rest = multiply_add(power, -_LOG2_LOW, multiply_add(power, -_LOG2_HIGH, x))
    square, even, odd = rest * rest, _TAYLOR[12], _TAYLOR[13]
    for k in range(10, 0, -2):  # two short chains of products in place of a long one
        even, odd = (
            multiply_add(even, square, _TAYLOR[k]),
            multiply_add(odd, square, _TAYLOR[k + 1]),
        )
    series = 1 + multiply_add(multiply_add(odd, rest, even), square, rest)
    return series * from_bits(((bits(shifted) + 1023) & 0x7FF) << 52)
