"""The learning rate.

Classic boosting runs at η = {rates}, until η × trees is {reach} or there are {most_trees} trees.
Every η is judged at the round that suits the test rows best, so none is favoured. The training
curves are on the first dataset, with exact splits. The test curves use 2,048 bins, which
give most columns a bin for every value and are faster on large tables. gbbench halves a
step that would raise the training loss, which a textbook implementation does not.
"""

import numpy as np
import polars as pl

from gbbench.report.plots import change_dots, facets, lines
from gbbench.report.statistics import (
    against,
    by_level,
    changes,
    gap,
    over_seeds,
    per_level,
    per_seed,
    with_mean,
)
from gbbench.report.style import Figures, Look, figure
from gbbench.studies.claims import (
    Finding,
    Tables,
    Verdict,
    above,
    below,
    by_size,
    claim,
    compound,
    listed,
    with_size_in_words,
)
from gbbench.studies.lab import FINE_BINS, Lab, Setup, how_many_ran_out

SMALL, LARGE = 0.1, 1.0
EARLY_ROUNDS = 30
PRODUCTS = np.logspace(-2, 4, 73)  # the values of η × trees at which test loss is kept


class Settings(Setup):
    rates: list[float]
    reach: float
    most_trees: int
    curve_rounds: int


def measure(lab: Lab, s: Settings) -> None:
    moons, _ = lab.split(s.datasets[0])
    for rate in s.rates:
        model = lab.fit(moons, learning_rate=rate, n_estimators=s.curve_rounds)
        errors = [np.mean(labels != moons.y) for labels in model.staged_predict(moons.X)]
        lab.record("training", η=rate, round=np.arange(len(errors)) + 1, training_error=errors)


def measure_each_size(lab: Lab, s: Settings) -> None:
    for train, test in lab.splits():
        for rate in s.rates:
            trees = min(s.most_trees, round(s.reach / rate))
            (losses,) = lab.curves(
                train, [test], learning_rate=rate, n_estimators=trees, **FINE_BINS
            )
            rounds = np.unique((PRODUCTS / rate).round().clip(1, trees).astype(int))
            lab.record("test", dataset=train.name, η=rate, round=rounds, loss=losses[rounds - 1])


def best_losses(t: Tables) -> pl.DataFrame:
    """A curve `ran_out` of trees if its last loss is its lowest."""
    lowest = pl.min("loss")
    return per_seed(
        t["test"], "size", "dataset", "η", loss=lowest, ran_out=pl.last("loss") == lowest
    )


def range_costs(t: Tables) -> pl.DataFrame:
    inside = pl.col("loss").filter((SMALL * pl.col("round")).is_between(10, 100)).min()
    return per_seed(
        t["test"].filter(η=SMALL), "size", "dataset", change=inside / pl.min("loss") - 1
    )


def plot(t: Tables) -> Figures:
    axes = ("round", "training_error", "η")
    training = [
        lines(t["training"], *axes, title="Mean over seeds"),
        lines(t["training"].filter(seed=0), *axes, title="First seed"),
    ]
    rates = with_mean(against(best_losses(t), "loss", "η", LARGE, ["dataset", "size"]))
    look: Look = {"xlabel": "test loss against η = 1"}
    smaller = facets(with_size_in_words(rates), "size", change_dots, "dataset", "η", **look)
    look = {
        "title": "η × trees from 10 to 100",
        "xlabel": "lowest test loss against that at any product",
    }
    costs = change_dots(with_size_in_words(range_costs(t)), "dataset", "size", **look)
    test = with_size_in_words(t["test"]).with_columns(
        (pl.col("η") * pl.col("round")).alias("η × trees"),
        case=pl.format("{}, {}", "dataset", "size"),
    )
    by_dataset = pl.concat(by_level(test, "dataset").values())
    losses = facets(by_dataset, "case", lines, "η × trees", "loss", "η", xscale="log")
    return {
        "learning_rate": figure(*training, size=(4.4, 3.2)),
        "rates_by_size": figure(*smaller, costs, columns=2, size=(4.6, 3.8)),
        "test_loss": figure(*losses, columns=4, size=(3.1, 2.5)),
    }


@claim(
    "C06",
    "At a learning rate η of 1.0, training error falls faster than at 0.1 and oscillates early.",
)
def large_rate_is_fast_and_rough(t: Tables) -> Finding:
    """Over the first 30 rounds, η = 1 has the lower mean training error, and the larger sum of
    rises from one round to the next."""
    rises = pl.col("training_error").diff().clip(0).sum().over("seed", "η")
    early = t["training"].filter(pl.col("round") <= EARLY_ROUNDS).with_columns(rises=rises)
    lower, rougher = (gap(early, value, "η", LARGE, SMALL) for value in ("training_error", "rises"))
    return compound(
        {"it falls faster": below(0, lower), "it oscillates early": above(0, rougher)},
        f"Against η = 0.1, the early training error at η = 1 is {lower:+.3f} and the sum of its "
        f"rises {rougher:+.3f}.",
    )


@claim("C07", "A small η (0.01-0.1) with many trees nearly always beats a large one on test data.")
@by_size("test")
def small_rate_wins(t: Tables) -> Finding:
    """Rates up to 0.1 have a lower test loss than η = 1 on more than 80% of the splits. A contest
    is open if the loser ran out of trees while still improving, and the verdict must stand however
    those would end."""
    best = best_losses(t)
    large = pl.col("loss", "ran_out").filter(pl.col("η") == LARGE).first().over("seed", "dataset")
    contests = best.with_columns(large.name.prefix("large_")).filter(pl.col("η") <= SMALL)
    leads = pl.col("loss") < pl.col("large_loss")
    contests = contests.with_columns(
        won=leads & ~pl.col("large_ran_out"), not_lost=leads | pl.col("ran_out")
    )
    won, not_lost = over_seeds(contests, "won"), over_seeds(contests, "not_lost")
    worst, best_case = above(0.8, won), above(0.8, not_lost)
    return Finding(
        worst if worst == best_case else Verdict.INCONCLUSIVE,
        f"Small rates win {won:.1%} of the contests, and {not_lost.mean - won.mean:.1%} are open. "
        "Mean test loss against η = 1, by rate: "
        f"{listed(changes(best, 'loss', 'η', LARGE), '+.1%')}.",
    )


@claim("C08", "A learning rate η × number of trees between 10 and 100 is a suitable choice.")
@by_size("test")
def product_range_is_suitable(t: Tables) -> Finding:
    """At η = 0.1, on every dataset, the lowest test loss inside that range is within 2% of the
    lowest at any product that was reached."""
    costs = per_level(range_costs(t), "change", "dataset")
    return compound(
        {f"on {dataset}": below(0.02, cost) for dataset, cost in costs.items()},
        f"Keeping to the range changes the test loss by: {listed(costs, '+.1%')}. "
        f"{how_many_ran_out(best_losses(t).filter(η=SMALL))}",
    )
