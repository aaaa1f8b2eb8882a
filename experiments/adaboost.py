"""AdaBoost.

On {datasets}, {stagewise_rounds} rounds of AdaBoost are set beside a stagewise fit that knows
nothing of its formulas: it weights rows by their exponential loss, fits a stump, and finds the
stump's coefficient by line search. The variants run for {rounds} rounds.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.optimize import minimize_scalar

from gbbench.data.dataset import Dataset
from gbbench.report.plots import dots, scatter
from gbbench.report.statistics import gap, per_level
from gbbench.report.style import Figures, Look, figure
from gbbench.studies.claims import Finding, Tables, answer, claim, holds_if, listed, question
from gbbench.studies.lab import Lab, Setup, score


class Settings(Setup):
    stagewise_rounds: int
    rounds: int
    depths: list[int]


def stagewise(lab: Lab, train: Dataset, rounds: int) -> Iterator[float]:
    loss = np.ones(len(train.y))
    for _ in range(rounds):
        stump = lab.fit(replace(train, weight=loss), n_estimators=1, splitter="exact")
        margin = np.where(stump.predict(train.X) == train.y, 1, -1)
        step = minimize_scalar(lambda b, w, m: w @ np.exp(-b * m), args=(loss, margin)).x
        loss = loss * np.exp(-step * margin)
        yield step


def measure(lab: Lab, s: Settings) -> None:
    for train, test in lab.splits():
        votes = lab.fit(train, n_estimators=s.stagewise_rounds, splitter="exact").member_weights_
        # AdaBoost's vote is on the scale of log odds, which is twice the exponential loss's score.
        steps = 2 * np.array(list(stagewise(lab, train, len(votes))))
        rounds = np.arange(len(votes)) + 1
        lab.record("votes", dataset=test.name, round=rounds, adaboost=votes, stagewise=steps)
        full = lab.fit(train, max_depth=0, n_estimators=s.stagewise_rounds, splitter="exact")
        error = full.member_errors_[0]
        lab.record("full_trees", dataset=test.name, rounds=full.n_rounds_, first_error=error)
        for depth in s.depths:
            for update, resample in (("re-weighting", False), ("re-sampling", True)):
                booster = {"name": "adaboost", "resample": resample}
                model = lab.fit(train, booster=booster, max_depth=depth, n_estimators=s.rounds)
                error = score(model, test, "error")
                lab.record("variants", dataset=test.name, update=update, depth=depth, error=error)


def plot(t: Tables) -> Figures:
    axes = {"xlabel": "AdaBoost's vote", "ylabel": "twice the stagewise step"}
    votes = scatter(t["votes"], "adaboost", "stagewise", "dataset", title="One algorithm", **axes)
    look: Look = {"percent": True, "ylabel": "depth", "title": "Variants"}
    return {"adaboost": figure(votes, dots(t["variants"], "error", "depth", "update", **look))}


@claim("C15", "AdaBoost is forward stagewise fitting of the exponential loss.")
def votes_are_stagewise_steps(t: Tables) -> Finding:
    """In every round, AdaBoost's vote is within 0.001 of twice the stagewise coefficient."""
    worst = t["votes"].select((pl.col("adaboost") - pl.col("stagewise")).abs().max()).item()
    return Finding(
        holds_if(worst < 1e-3),
        f"Over {len(t['votes']):,} rounds the largest difference is {worst:.1g}.",
    )


@claim("C16", "A fully grown base tree ends AdaBoost after one round.")
def full_tree_ends_boosting(t: Tables) -> Finding:
    """Every fit with no depth limit stops after its first round."""
    stopped = t["full_trees"]["rounds"] == 1
    told = f"{stopped.sum()} of {len(stopped)} fits stop after one round."
    if len(others := t["full_trees"].filter(~stopped)):
        names = ", ".join(others["dataset"].unique(maintain_order=True))
        wrong = others["first_error"].to_numpy().max()
        told += f" The rest are on {names}, where a full tree leaves up to {wrong:.2%} wrong."
    return Finding(holds_if(stopped.all()), told)


@question("Q03", "For AdaBoost, re-weighting or re-sampling; stumps or trees?")
def variants(t: Tables) -> Finding:
    """Test error, averaged over the datasets."""
    resampled = gap(t["variants"], "error", "update", "re-sampling", "re-weighting")
    by_depth = per_level(t["variants"].filter(update="re-weighting"), "error", "depth")
    return answer(
        f"Re-sampling changes the test error by {resampled:+.2%}. With re-weighting, the error by "
        f"depth: {listed(by_depth, '.1%')}."
    )
