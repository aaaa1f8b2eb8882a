"""Overfitting and early stopping.

Classic boosting runs for {model.n_estimators} rounds on moons, with {moons.train_rows} rows to
train and {moons.test_rows} to test. Then, on tables of several sizes, early stopping picks a number
of trees at η = {rates}. That number is scored on the test curve of a model of {most_trees} trees
that saw all the training rows. These fits use 2,048 bins, which give most columns a bin for every
value and are faster than exact splits on large tables.
"""

import numpy as np
import polars as pl

from gbbench.report.plots import dots, facets, lines, scatter
from gbbench.report.statistics import (
    Interval,
    central_range,
    mean_interval,
    over_seeds,
    per_level,
    summarise,
    with_mean,
)
from gbbench.report.style import Figures, Look, figure
from gbbench.studies.claims import (
    Finding,
    Tables,
    above,
    below,
    by_size,
    claim,
    compound,
    holds_if,
    listed,
    with_size_in_words,
)
from gbbench.studies.lab import FINE_BINS, Lab, Parameters, Setup, Source, how_many_ran_out, ran_out

QUOTED_ERROR, QUOTED_TREES = 0.094, 38


class Settings(Setup):
    moons: Source
    rates: list[float]
    stopping: Parameters
    stopping_seeds: int
    most_trees: int


def measure(lab: Lab, s: Settings) -> None:
    train, test = lab.split(s.moons)
    training, testing = lab.curves(train, [train, test], eval_metric="error")
    lab.record("errors", round=np.arange(len(training)) + 1, training=training, test=testing)


def measure_each_size(lab: Lab, s: Settings) -> None:
    for train, test in lab.splits() if lab.seed < s.stopping_seeds else ():
        for rate in s.rates:
            settings: Parameters = FINE_BINS | {"learning_rate": rate, "n_estimators": s.most_trees}
            (losses,) = lab.curves(train, [test], **settings)
            stopped = lab.fit(train, **settings, **s.stopping)
            chosen = stopped.best_iteration_
            trees = {
                "chosen_trees": chosen + 1,
                "best_trees": losses.argmin() + 1,
                "ran_out": ran_out(stopped),
            }
            regret = losses[chosen] / losses.min() - 1
            lab.record("stopping", dataset=train.name, η=rate, **trees, excess_test_loss=regret)


def plot(t: Tables) -> Figures:
    wide = t["errors"].drop("seed")
    errors = wide.unpivot(index="round", variable_name="rows", value_name="error")
    quoted = {f"{QUOTED_TREES} trees": QUOTED_TREES}
    moons = lines(errors, "round", "error", "rows", marks=quoted, xscale="log", title="Moons")
    quote = pl.DataFrame({"trees": QUOTED_TREES, "error": QUOTED_ERROR, "minimum": "as quoted"})
    points = pl.concat(
        [minima(t).with_columns(minimum=pl.lit("of a seed")), quote], how="vertical_relaxed"
    )
    lowest = scatter(points, "trees", "error", "minimum", xscale="log", title="Lowest test error")
    look: Look = {"percent": True, "reference": 0, "xlabel": "test loss above the best round's"}
    regrets = with_size_in_words(with_mean(t["stopping"]))
    stopping = facets(regrets, "size", dots, "excess_test_loss", "dataset", "η", **look)
    return {
        "early_stopping": figure(moons, lowest, size=(4.4, 3.3)),
        "stopping_by_size": figure(*stopping, size=(3.9, 3.6)),
    }


def minima(t: Tables) -> pl.DataFrame:
    test = curves_by_seed(t)
    return pl.DataFrame({"trees": test.argmin(axis=1) + 1, "error": test.min(axis=1)})


def curves_by_seed(t: Tables) -> np.ndarray:
    return t["errors"].pivot("round", index="seed", values="test").drop("seed").to_numpy()


@claim(
    "C09",
    "On 800 moons, split 60/40, training error goes to 0 while test error falls, then climbs.",
)
def test_error_is_u_shaped(t: Tables) -> Finding:
    """The last training error is under 0.5%, and the first and last test errors both exceed the
    one at the turning round. Each seed's turning round is chosen from the other seeds."""
    test = curves_by_seed(t)
    turn = test[np.arange(len(test)), (test.sum(axis=0) - test).argmin(axis=1)]
    fall, climb = mean_interval(test[:, 0] - turn), mean_interval(test[:, -1] - turn)
    fit = over_seeds(t["errors"].filter(pl.col("round") == pl.max("round")), "training")
    return compound(
        {
            "training error goes to 0": below(0.005, fit),
            "test error falls": above(0, fall),
            "it then climbs": above(0, climb),
        },
        f"Training error ends at {fit:.4f}. Test error falls by {fall:.4f} and then climbs by "
        f"{climb:.4f}.",
    )


@claim("C10", "On 800 moons, split 60/40, the lowest test error is about 0.094, near 38 trees.")
def minimum_is_as_quoted(t: Tables) -> Finding:
    """Both figures lie in the central 90% of the seeds."""
    trees, error = map(central_range, minima(t))
    return compound(
        {
            f"an error of about {QUOTED_ERROR}": holds_if(QUOTED_ERROR in error),
            f"near {QUOTED_TREES} trees": holds_if(QUOTED_TREES in trees),
        },
        f"Median and central 90%: a minimum of {error:.3f}, first reached at {trees:.0f} trees.",
    )


@claim(
    "C11", "Early stopping (10% held out, patience 10) at η 0.05-0.1 finds a good number of trees."
)
@by_size("stopping")
def stopping_is_near_the_best(t: Tables) -> Finding:
    """At each η, averaged over the datasets, its test loss is within 5% of the best round's."""
    by_rate = per_level(t["stopping"], "excess_test_loss", "η")
    cells = summarise(t["stopping"], "excess_test_loss", ["dataset", "η"])
    dataset, rate, *worst = cells.sort("excess_test_loss").row(-1)
    return compound(
        {f"at η = {η:g}": below(0.05, loss) for η, loss in by_rate.items()},
        f"Mean test loss above the best round's, by η: {listed(by_rate, '+.1%')}. "
        f"It is highest on {dataset} at η = {rate:g}: {Interval(*worst):+.1%}. "
        f"{how_many_ran_out(t['stopping'])}",
    )
