"""Sorting inside a kernel, with no branch that depends on the numbers."""

from typing import TypeVar

import numpy as np

from gbbench.jit import inlined, routine
from gbbench.jit.arrays import Pointer
from gbbench.jit.intrinsics import flat
from gbbench.jit.simd import WIDTH, lane, load, repeat, where

PLACE = (1 << 24) - 1  # the bits of a word that say where its number came from
SPARE_WORDS = 1024  # both of `sort`'s arrays need so many beyond their numbers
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
    counts, varying, width = flat(ordered, n), 0, 8 if n < SPARE_WORDS else 10
    for k in range(n):
        varying |= words[k] ^ words[0]
    source, target, mask, is_home = words, ordered, (1 << width) - 1, False
    for shift in range(24, 64, width):  # a radix sort, which passes over digits that all share
        if varying >> shift & mask == 0:
            continue
        sign, total = (mask + 1) // 2 if shift + width == 64 else 0, 0
        for digit in range(mask + 1):
            counts[digit] = 0
        for k in range(n):
            counts[(source[k] >> shift) & mask ^ sign] += 1
        for digit in range(mask + 1):
            counts[digit], total = total, total + counts[digit]
        for k in range(n):
            digit = (source[k] >> shift) & mask ^ sign
            target[counts[digit]] = source[k]
            counts[digit] += 1
        source, target, is_home = target, source, not is_home
    for k in range(0 if is_home else n):
        ordered[k] = words[k]
