"""Functions that a loop can vectorise. Those of `math` are calls, which it cannot."""

import math

import numpy as np

from gbbench.jit import inlined
from gbbench.jit.intrinsics import bits, from_bits

_ROUNDS = 1.5 * 2.0**52  # adding it leaves the nearest whole number in the low bits
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first ends in 21 zeros
_TAYLOR = np.array([1 / math.factorial(power) for power in range(14)])


@inlined
def exp(x: float) -> float:
    """To two units in the last place, for x from -708 to 690. Beyond them it is constant."""
    x = -708.0 if x < -708.0 else 690.0 if x > 690.0 else x
    shifted = x * (1 / _LOG2_HIGH) + _ROUNDS
    power = shifted - _ROUNDS
    rest = x - power * _LOG2_HIGH - power * _LOG2_LOW
    square, even, odd = rest * rest, 0.0, 0.0
    for k in range(12, 0, -2):  # two short chains of products in place of a long one
        even, odd = (even + _TAYLOR[k]) * square, (odd + _TAYLOR[k + 1]) * square
    return (1 + (rest + (even + odd * rest))) * from_bits(((bits(shifted) + 1023) & 0x7FF) << 52)
