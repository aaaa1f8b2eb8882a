"""Losses on pairs of rows in one query, where the more relevant row should score higher.

With p = σ(s_better - s_worse), a pair of importance Δ has gradient (p - 1)Δ and Hessian p(1 - p)Δ.
Tied scores share their positions, so the order of the rows never matters.
"""

import math
from typing import Annotated

import numpy as np
from annotated_types import Ge

from gbbench.errors import InputError
from gbbench.jit import kernel, routine
from gbbench.jit.intrinsics import add_unordered, bits, flat
from gbbench.losses.base import Array, RankingLoss
from gbbench.metrics.ranking import position_discount, relevance_gain
from gbbench.registry import register
from gbbench.trees.sorting import PLACE, SPARE_WORDS, sort, sortable

LARGEST_QUERY = 10_000  # while its scores are tied, every pair of a query's rows is visited
# The rows of the work array, which holds one query in order of falling score.
SCORE, GAIN, ODDS, DISCOUNT, TIED_DISCOUNT, GRADIENT, HESSIAN = range(7)


@register("loss", "pairwise")
class Pairwise(RankingLoss):
    """RankNet: every pair with a row among the `top` scores has Δ = 1.

    `normalize` divides Δ by 0.01 + |score gap|, and scales a query of total gradient S to
    log2(1 + S).
    """

    top: Annotated[int, Ge(1)] | None = 30
    normalize: bool = True

    def gradient_hessian(  # type: ignore[override]
        self, y: Array, raw: Array, groups: Array
    ) -> tuple[Array, Array]:
        return self._pairs(np.array(y, dtype=float), raw, groups, by_ndcg=False)

    def _pairs(self, gain: Array, raw: Array, groups: Array, by_ndcg: bool) -> tuple[Array, Array]:
        rows = np.argsort(groups, kind="stable")
        changes = np.flatnonzero(groups[rows[1:]] != groups[rows[:-1]]) + 1
        bounds = np.concatenate(([0], changes, [len(rows)]))
        if (largest := int((bounds[1:] - bounds[:-1]).max())) > LARGEST_QUERY:
            raise InputError(
                f"The loss {self.label} takes queries of up to {LARGEST_QUERY:,} rows, "
                f"but one has {largest:,}."
            )
        out, work = np.empty((2, len(rows))), np.empty((7, largest))
        settings = position_discount(np.arange(largest)), self.top or largest, by_ndcg
        scores = np.array(raw, dtype=float)
        words = np.empty((2, largest + SPARE_WORDS), np.int64)
        _queries(gain, scores, rows, bounds, *settings, self.normalize, work, words, out)
        return out[0], out[1]


@register("loss", "lambdamart")
class LambdaMART(Pairwise):
    """As pairwise, but Δ is how much NDCG would change if the two rows swapped places."""

    def gradient_hessian(  # type: ignore[override]
        self, y: Array, raw: Array, groups: Array
    ) -> tuple[Array, Array]:
        return self._pairs(relevance_gain(np.asarray(y, dtype=float)), raw, groups, by_ndcg=True)

    def check_target(self, y: Array) -> None:
        relevance_gain(y)


@kernel
def _queries(
    gain: Array,
    score: Array,
    rows: Array,
    bounds: Array,
    discount: Array,
    top: int,
    by_ndcg: bool,
    normalize: bool,
    work: Array,
    words: Array,
    out: Array,
) -> None:
    for query in range(len(bounds) - 1):
        mine = rows[bounds[query] : bounds[query + 1]]
        _sort_falling(mine, score, words)
        for i in range(len(mine)):
            row = mine[i]
            work[SCORE, i], work[GAIN, i] = score[row], gain[row]
            # One exp a row, not one a pair: σ(a - b) = eᵃ / (eᵃ + eᵇ).
            work[ODDS, i] = math.exp(max(score[row] - score[mine[0]] + 350.0, -350.0))
            work[GRADIENT, i] = work[HESSIAN, i] = 0.0
        ideal = _ideal_gain(work[GAIN][: len(mine)], discount, top) if by_ndcg else 0.0
        if ideal > 0:
            for i in range(len(mine)):
                work[GAIN, i] /= ideal
        leaders = _share_positions(work, len(mine), discount, top)
        by_gap = normalize and work[SCORE, 0] != work[SCORE, len(mine) - 1]
        total = 2 * _sum_pairs(work, len(mine), leaders, by_ndcg, by_gap)
        factor = math.log1p(total) / (math.log(2.0) * total) if normalize and total > 0 else 1.0
        for i in range(len(mine)):
            out[0, mine[i]], out[1, mine[i]] = factor * work[GRADIENT, i], factor * work[HESSIAN, i]


@routine
def _ideal_gain(gains: Array, discount: Array, top: int) -> float:
    """The best order's discounted gain. Grades are few, so a pass for each beats sorting."""
    total, placed, grade = 0.0, 0, np.inf
    while grade > 0 and placed < top:
        above, grade, reached = grade, 0.0, 0
        for gain in gains:
            grade = max(grade, gain * (gain < above))
        for gain in gains:
            reached += gain >= grade
        for position in range(placed, min(reached, top)):
            total += grade * discount[position]
        placed = reached
    return total


@routine
def _sort_falling(rows: Array, key: Array, words: Array) -> None:
    """Sort by the scores' leading bits, and then settle the few that differ only in their last."""
    for i in range(len(rows)):
        words[0, i] = sortable(bits(-key[rows[i]]), i, PLACE)
    sort(flat(words[0], 0), len(rows), flat(words[1], 0))
    for i in range(len(rows)):
        words[0, i] = rows[words[1, i] & PLACE]
    for i in range(len(rows)):
        row, at = words[0, i], i
        while at and key[rows[at - 1]] < key[row]:
            rows[at] = rows[at - 1]
            at -= 1
        rows[at] = row


@routine
def _share_positions(work: Array, size: int, discount: Array, top: int) -> int:
    """Give tied rows their mean discount and mean difference in it. Returns the rows in the top."""
    start = leaders = 0
    while start < size:
        stop = start + 1
        while stop < size and work[SCORE, stop] == work[SCORE, start]:
            stop += 1
        total = differences = 0.0
        for i in range(start, stop):
            total += discount[i]
            differences += discount[i] * (start + stop - 1 - 2 * i)
        tied = stop - start
        for i in range(start, stop):
            work[DISCOUNT, i] = total / tied
            work[TIED_DISCOUNT, i] = 2 * differences / (tied * max(tied - 1, 1))
        leaders, start = stop if start < top else leaders, stop
    return leaders


@routine
def _sum_pairs(work: Array, size: int, leaders: int, by_ndcg: bool, by_gap: bool) -> float:
    """Pair each leader with every row below it. Returns the total pull."""
    total = 0.0
    for i in range(leaders):
        score, gain, odds = work[SCORE, i], work[GAIN, i], work[ODDS, i]
        discount, tied_discount = work[DISCOUNT, i], work[TIED_DISCOUNT, i]
        slope = bend = 0.0
        for j in range(np.uint64(i + 1), np.uint64(size)):
            lead, gap = gain - work[GAIN, j], score - work[SCORE, j]
            swap = tied_discount if gap == 0 else discount - work[DISCOUNT, j]
            delta = abs(lead) * swap if by_ndcg else 1.0 * (lead != 0)
            delta /= 0.01 + gap if by_gap else 1.0
            behind = work[ODDS, j] / (odds + work[ODDS, j])
            pull = delta * (behind if lead > 0 else behind - 1)
            curve = delta * behind * (1 - behind)
            work[GRADIENT, j] += pull
            work[HESSIAN, j] += curve
            slope, bend = add_unordered(slope, pull), add_unordered(bend, curve)
            total = add_unordered(total, abs(pull))
        work[GRADIENT, i] -= slope
        work[HESSIAN, i] += bend
    return total
