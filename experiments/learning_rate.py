"""The learning rate.

Classic boosting runs at η = {rates} on {datasets}, until η × trees is {reach} or there are
{most_trees} trees. Every η is judged at the round that suits the test rows best, so none is
favoured. The training curves are on the first dataset. gbbench halves a step that would raise the
training loss, which a textbook implementation does not.
"""

import numpy as np
import polars as pl

from gbbench.report.plots import change_dots, facets, lines
from gbbench.report.statistics import (
    against,
    changes,
    gap,
    over_seeds,
    per_level,
    per_seed,
    with_mean,
)
from gbbench.report.style import Figures, figure
from gbbench.studies.claims import Finding, Tables, above, below, claim, compound, listed
from gbbench.studies.lab import Lab, Setup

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
    for train, test in lab.splits():
        for rate in s.rates:
            trees = min(s.most_trees, round(s.reach / rate))
            (losses,) = lab.curves(train, [test], learning_rate=rate, n_estimators=trees)
            rounds = np.unique((PRODUCTS / rate).round().clip(1, trees).astype(int))
            lab.record("test", dataset=train.name, η=rate, round=rounds, loss=losses[rounds - 1])


def best_losses(t: Tables) -> pl.DataFrame:
    return per_seed(t["test"], "dataset", "η", loss=pl.min("loss"))


def range_costs(t: Tables) -> pl.DataFrame:
    inside = pl.col("loss").filter((SMALL * pl.col("round")).is_between(10, 100)).min()
    return per_seed(t["test"].filter(η=SMALL), "dataset", change=inside / pl.min("loss") - 1)


def plot(t: Tables) -> Figures:
    axes = ("round", "training_error", "η")
    rates = with_mean(against(best_losses(t), "loss", "η", LARGE))
    cost = "lowest test loss against that at any product"
    panels = [
        lines(t["training"], *axes, title="Mean over seeds"),
        lines(t["training"].filter(seed=0), *axes, title="First seed"),
        change_dots(rates, "dataset", "η", title="Smaller rates", xlabel="test loss against η = 1"),
        change_dots(range_costs(t), "dataset", title="η × trees from 10 to 100", xlabel=cost),
    ]
    test = t["test"].with_columns((pl.col("η") * pl.col("round")).alias("η × trees"))
    losses = facets(test, "dataset", lines, "η × trees", "loss", "η", xscale="log")
    return {
        "learning_rate": figure(*panels, columns=2, size=(4.4, 3.2)),
        "test_loss": figure(*losses),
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
def small_rate_wins(t: Tables) -> Finding:
    """Rates up to 0.1 have a lower test loss than η = 1 on more than 80% of the splits."""
    best = best_losses(t)
    large = pl.col("loss").filter(pl.col("η") == LARGE).first().over("seed", "dataset")
    small = best.with_columns(wins=pl.col("loss") < large).filter(pl.col("η") <= SMALL)
    wins = over_seeds(small, "wins")
    return Finding(
        above(0.8, wins),
        f"Small rates win on {wins:.1%} of the splits. Mean test loss against η = 1, by rate: "
        f"{listed(changes(best, 'loss', 'η', LARGE), '+.1%')}.",
    )


@claim("C08", "A learning rate η × number of trees between 10 and 100 is a suitable choice.")
def product_range_is_suitable(t: Tables) -> Finding:
    """At η = 0.1, on every dataset, the lowest test loss inside that range is within 2% of the
    lowest anywhere."""
    costs = per_level(range_costs(t), "change", "dataset")
    return compound(
        {f"on {dataset}": below(0.02, cost) for dataset, cost in costs.items()},
        f"Keeping to the range changes the test loss by: {listed(costs, '+.1%')}.",
    )
