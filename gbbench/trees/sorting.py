"""Sorting inside a kernel, with no branch that depends on the numbers."""

from typing import TypeVar

import numpy as np

from gbbench.jit import inlined, routine
from gbbench.jit.arrays import Pointer
from gbbench.jit.intrinsics import flat
from gbbench.jit.simd import WIDTH, lane, load, repeat, where

PLACE = (1 << 24) - 1  # the bits of a word that say where its number came from
SPARE_WORDS = 256  # both of `sort`'s arrays need so many beyond their numbers
_FEW_TO_SORT = 200
_LARGEST = (1 << 63) - 1
Words = TypeVar("Words", int, np.ndarray)


@inlined
def sortable(bits: Words, place: Words, room: int) -> Words:
    """A float64's bits, made to sort as the numbers do, with `place` instead of the finest."""
    return (bits ^ ((bits >> 63) & _LARGEST)) & ~room | place


@routine
def sort(words: Pointer[int], n: int, ordered: Pointer[int]) -> None:
    """Order `n` sortable words, whose places rise, into `ordered`. `words` is used up."""
    if n <= _FEW_TO_SORT:  # counting the smaller ones has no branch, and is vectorised
        for k in range(n, n + WIDTH):
            words[k] = _LARGEST
        for first in range(0, n, WIDTH):
            ours, places = load(words, first), repeat(0)
            for k in range(n):
                places = where(ours > words[k], places + 1, places)
            for j in range(min(WIDTH, n - first)):
                ordered[lane(places, j)] = words[first + j]
        return
    counts = flat(ordered, n)
    for shift in range(24, 64, 8):  # a radix sort, whose five passes end in `ordered`
        sign, total = 128 if shift == 56 else 0, 0
        for digit in range(256):
            counts[digit] = 0
        for k in range(n):
            counts[(words[k] >> shift) & 255 ^ sign] += 1
        for digit in range(256):
            counts[digit], total = total, total + counts[digit]
        for k in range(n):
            digit = (words[k] >> shift) & 255 ^ sign
            ordered[counts[digit]] = words[k]
            counts[digit] += 1
        words, ordered = ordered, words
