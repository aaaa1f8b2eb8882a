"""Several few-valued features in one byte, so that one addition a row serves them all.

A bundle's code is a number with a digit for each member: its bin, or one past the last if it is
missing. The codes' sums are then added up into each member's bins, at a cost that no row adds to.
"""

from typing import NamedTuple

import numpy as np

from gbbench.engine.histograms.layout import HEADER
from gbbench.jit import inlined, kernel
from gbbench.jit.arrays import Array, Array2D, Int32, Pointer, Record, int64, uint8
from gbbench.jit.intrinsics import flat
from gbbench.jit.simd import WIDTH

STRIDE = 264  # from one byte's cells to the next's; with 256 they would fight over cache sets
_ROWS_A_CODE = 40  # with more codes than this allows, taking them apart costs more than it saves
_TILE_ROWS = 512


class Member(Record):
    feature: Int32
    n_digits: Int32
    source: int  # where its bins start in a buffer


class Bundle(Record):
    first_member: Int32  # the one with the highest digit
    last_member: Int32  # past the last
    n_codes: int
    start: int  # of its codes' cells in a buffer


class Bundling(NamedTuple):
    bundles: np.ndarray
    members: np.ndarray
    n_narrow: int  # the first bundles, which fit a byte. The others are one feature's keys.
    buffer_size: int


def bundle_features(features: np.ndarray, n_rows: int) -> Bundling:
    """Bundle features with the fewest bins first, and fill in their `source`."""
    digits, most = features["n_bins"] + features["has_missing"], min(256, n_rows // _ROWS_A_CODE)
    order, n_narrow = np.argsort(digits, kind="stable"), 0
    groups: list[list[int]] = []  # [first member, past the last, codes]
    for at, n_digits in enumerate(digits[order].tolist()):
        if groups and groups[-1][2] * n_digits <= most:
            groups[-1][1:] = at + 1, groups[-1][2] * n_digits
        else:
            groups.append([at, at + 1, n_digits])
            n_narrow += n_digits <= 256
    members, bundles = np.zeros(len(order), Member.dtype), []
    members["feature"], members["n_digits"] = features["feature"][order], digits[order]
    sources, size = [], HEADER + n_narrow * STRIDE
    for b, (first, last, n_codes) in enumerate(groups):
        if b >= n_narrow:  # key 0 comes first
            bundles.append((first, last, n_codes + 1, size + WIDTH - 1))
            sources.append(size + WIDTH)
            size += (n_codes // WIDTH + 3) * WIDTH
            continue
        bundles.append((first, last, n_codes, HEADER + b * STRIDE))
        for n_digits in digits[order[first : last - 1]].tolist() if last - first > 1 else ():
            sources.append(size)
            size += n_digits
        sources.append(HEADER + b * STRIDE)  # the last member's bins are left in the codes' place
        size = -(-size // 8) * 8
    members["source"] = features["source"][order] = sources
    return Bundling(np.array(bundles, Bundle.dtype), members, n_narrow, size + 2 * WIDTH)


@kernel
def write_codes(
    by_column: Array2D[int],
    bundles: Array[Bundle],
    members: Array[Member],
    start: int,
    stop: int,
    by_row: Array2D[int],
    tile: Array[int],
) -> None:
    width, codes = by_row.shape[1], flat(tile, 0)
    for first in range(start, stop, len(tile)):
        n = min(len(tile), stop - first)
        for b in range(width):
            for k in range(bundles[b].first_member, bundles[b].last_member):
                keys = flat(by_column, members[k].feature * by_column.shape[1] + first)
                n_digits, earlier = int64(members[k].n_digits), k > bundles[b].first_member
                for i in range(n):
                    digit = int64(keys[i]) - 1 if keys[i] else n_digits - 1
                    codes[i] = uint8(int64(codes[i]) * (n_digits * earlier) + digit)
            target = flat(by_row, first * width + b)
            for i in range(n):
                target[i * width] = codes[i]


def code_tile() -> np.ndarray:
    return np.empty(_TILE_ROWS, np.uint8)


@inlined
def unbundle(bundle: Bundle, members: Array[Member], buffer: Pointer[int]) -> None:
    """Total each digit's run of codes, and fold the runs into the first, highest digit first."""
    folded, run = flat(buffer, bundle.start), bundle.n_codes
    for k in range(bundle.first_member, bundle.last_member - 1):
        bins, run = flat(buffer, members[k].source), run // members[k].n_digits
        for digit in range(members[k].n_digits):
            codes, total, keep = flat(folded, digit * run), 0, -int64(digit > 0)
            for i in range(run):
                total += codes[i]
                folded[i] = (folded[i] & keep) + codes[i]
            bins[digit] = total
