"""Finding splits.

Histograms of {bins} bins are set against exact search, with early stopping, on {datasets}; single
trees compare the criteria there. Times are for {timed_trees} trees on {timed_rows} generated rows,
sorting or binning included. The optimal tree is found by trying every tree on {tiny_rows} rows of
three features with {tiny_levels} values each.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from gbbench.data.dataset import Dataset
from gbbench.report.plots import lines
from gbbench.report.statistics import by_level, exponents, gap, means, over_seeds, per_level
from gbbench.report.style import Figures, Look, figure
from gbbench.studies.claims import (
    Finding,
    Tables,
    above,
    answer,
    below,
    claim,
    compound,
    listed,
    question,
)
from gbbench.studies.lab import Lab, Parameters, Setup, score
from gbbench.studies.stopwatch import seconds


class Settings(Setup):
    stopping: Parameters
    splitters: dict[str, Parameters]
    bins: list[int]
    tree: Parameters
    timed_rows: list[int]
    timed_trees: int
    tiny_rows: int
    tiny_levels: int
    tiny_depths: list[int]


def optimal(data: Dataset, depth: int) -> tuple[float, int]:
    """The least squared error of any tree of this depth, and how many trees there are."""

    @cache
    def search(packed: bytes, levels: int) -> tuple[float, int]:
        rows = np.frombuffer(packed, int)
        least, trees = data.y[rows].var() * len(rows), 1
        for column in data.X[rows].T if levels else ():
            for cut in np.unique(column)[:-1]:
                sides = (rows[column <= cut], rows[column > cut])
                left, right = (search(side.tobytes(), levels - 1) for side in sides)
                least, trees = min(least, left[0] + right[0]), trees + left[1] * right[1]
        return least, trees

    return search(np.arange(len(data.y)).tobytes(), depth)


def measure(lab: Lab, s: Settings) -> None:
    vary_bins_and_criteria(lab, s)
    search_every_tree(lab, s)


def vary_bins_and_criteria(lab: Lab, s: Settings) -> None:
    for train, test in lab.splits():
        exact = score(lab.fit(train, splitter="exact", **s.stopping), test)
        for name, splitter in s.splitters.items():
            fits = (lab.fit(train, splitter=splitter, max_bin=n, **s.stopping) for n in s.bins)
            cost = [score(model, test) / exact - 1 for model in fits]
            lab.record("bins", dataset=test.name, splitter=name, bins=s.bins, cost=cost)
        if train.task == "binary":
            gini, entropy = (lab.fit(train, **s.tree, criterion=c) for c in ("gini", "entropy"))
            variance = lab.fit(replace(train, task="regression"), **s.tree, criterion="variance")
            lab.record(
                "criteria",
                dataset=test.name,
                entropy_error=score(entropy, test, "error") - score(gini, test, "error"),
                entropy_differs=np.mean(entropy.predict(test.X) != gini.predict(test.X)),
                variance_differs=np.mean((variance.predict(test.X) > 0.5) != gini.predict(test.X)),
            )


def search_every_tree(lab: Lab, s: Settings) -> None:
    tiny = lab.load({"name": "friedman", "columns": 5}, s.tiny_rows)
    tiny = replace(tiny, X=np.floor(tiny.X[:, :3] * s.tiny_levels))
    for depth in s.tiny_depths:
        greedy = score(lab.fit(tiny, **s.tree, max_depth=depth), tiny, "mse") * len(tiny.y)
        least, trees = optimal(tiny, depth)
        lab.record("optimal", depth=depth, excess=round(greedy / least - 1, 5), trees=float(trees))


def clock(lab: Lab, s: Settings) -> None:
    for rows in s.timed_rows:
        data = lab.load({"name": "synthetic_binary", "columns": 8}, rows)
        for name in ("hist", "exact"):
            taken = seconds(lab.fit, data, splitter=name, n_estimators=s.timed_trees)
            lab.record("timing_rows", splitter=name, rows=rows, seconds=taken)
        if rows == s.timed_rows[0]:
            afresh = s.timed_trees * seconds(lab.fit, data, splitter="exact", n_estimators=1)
            lab.record("timing_sorting", rows=rows, saving=1 - taken / afresh)


def plot(t: Tables) -> Figures:
    cost: Look = {"title": "Bins", "ylabel": "test loss against exact", "xscale": "log"}
    greed: Look = {"title": "Greedy trees", "ylabel": "training MSE above the optimum"}
    panels = [
        lines(t["bins"], "bins", "cost", "splitter", percent=True, **cost),
        lines(t["optimal"], "depth", "excess", percent=True, **greed),
        lines(t["optimal"], "depth", "trees", yscale="log", title="Trees to search"),
    ]
    per_row = t["timing_rows"].with_columns(ns=1e9 * pl.col("seconds") / pl.col("rows"))
    axes: Look = {"xscale": "log", "ylabel": "nanoseconds a row", "ylim": (0, None)}
    powers = means(exponents(per_row, "rows", "seconds", "splitter"), "exponent", "splitter")
    times = lines(
        per_row, "rows", "ns", "splitter", title=f"Exponents: {listed(powers, '.2f')}", **axes
    )
    return {"split_finding": figure(*panels), "timing_rows": figure(times)}


@claim("C26", "Histograms cut the cost of finding splits from n log n to n.")
def histograms_are_linear(t: Tables) -> Finding:
    """Time grows as rows to a power. For histograms that power is under 1.15, and for exact search
    it is higher than for histograms."""
    powers = exponents(t["timing_rows"], "rows", "seconds", "splitter")
    by_splitter = per_level(powers, "exponent", "splitter")
    linear = below(1.15, by_splitter["hist"])
    steeper = above(0, gap(powers, "exponent", "splitter", "exact", "hist"))
    rows = t["timing_rows"]["rows"].to_numpy()
    return compound(
        {"histograms cost at most n": linear, "exact search grows faster": steeper},
        f"Fits were timed on {rows.min():,} to {rows.max():,} rows.",
        f"Exponents: {listed(by_splitter, '.2f')}.",
    )


@question("Q11", "What do histograms cost in accuracy, by number of bins?")
def cost_of_bins(t: Tables) -> Finding:
    """Test loss against exact search, averaged over the tables."""
    told = []
    for name, part in by_level(t["bins"], "splitter").items():
        costs = means(part, "cost", "bins")
        told.append(f"{name} {', '.join(f'{cost:+z.1%}' for cost in costs.values())}")
    return answer(
        f"Test loss against exact at {', '.join(map(str, costs))} bins: {'; '.join(told)}."
    )


@question("Q12", "What does sorting once save? Does entropy differ from Gini?")
def sorting_and_criteria(t: Tables) -> Finding:
    """One fit against as many fits of one tree, each of which prepares and sorts again. Sorting at
    every node would cost more still."""
    saving = over_seeds(t["timing_sorting"], "saving")
    error, entropy, variance = (
        over_seeds(t["criteria"], name) for name in t["criteria"].columns[2:]
    )
    return answer(
        f"Entropy and Gini label {entropy:.1%} of test rows differently, and entropy's error is "
        f"{error:+.2%} from Gini's; variance on 0/1 labels differs from Gini on {variance:.2%}. "
        f"Sorting once is {'quicker' if saving.mean > 0 else 'no quicker'} than for every tree.",
        f"It saves {saving:.0%}.",
    )


@question(
    "Q13", "How far is a greedy tree from the optimal one, and how does exhaustive search grow?"
)
def greedy_against_optimal(t: Tables) -> Finding:
    """Training MSE of the greedy tree against the best of all trees of that depth."""
    trees = means(t["optimal"], "trees", "depth")
    return answer(
        f"Excess MSE by depth: {listed(per_level(t['optimal'], 'excess', 'depth'), '.1%')}. "
        f"Trees to choose from: {', '.join(f'{count:.2g}' for count in trees.values())}."
    )
