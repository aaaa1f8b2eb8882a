"""Training error, round by round.

Classic boosting runs for {model.n_estimators} rounds on {train_rows} moons. A row is right when its
likelier class is its label, and its pull on the next tree is the size of its gradient, |y - p|.
"""

import numpy as np

from gbbench.report.plots import lines
from gbbench.report.statistics import central_range, over_seeds
from gbbench.report.style import Figures, Look, figure
from gbbench.studies.claims import Finding, Tables, answer, claim, holds_if, question
from gbbench.studies.lab import Lab, Setup

QUOTED_ROUND = 150
HARDEST_SHARE = 0.1


def measure(lab: Lab, s: Setup) -> None:
    train, _ = lab.split(s.datasets[0])
    chances = np.array([p[:, 1] for p in lab.fit(train).staged_predict_proba(train.X)])
    pull, right = np.abs(train.y - chances), (chances > 0.5) == train.y
    hardest = np.sort(pull, axis=1)[:, -round(HARDEST_SHARE * len(train.y)) :]
    lab.record(
        "curves",
        round=np.arange(1, len(chances) + 1),
        training_error=1 - right.mean(axis=1),
        right_rows=(pull * right).sum(axis=1) / pull.sum(axis=1),
        pull_of_a_right_row=(pull * right).sum(axis=1) / right.sum(axis=1),
        hardest_tenth=hardest.sum(axis=1) / pull.sum(axis=1),
    )


def plot(t: Tables) -> Figures:
    quoted = {f"round {QUOTED_ROUND}": QUOTED_ROUND}
    spread: Look = {"interval": central_range, "title": "Median and central 90% of the seeds"}
    error = lines(t["curves"], "round", "training_error", marks=quoted, **spread)
    kinds = {"already right": "right_rows", "hardest tenth": "hardest_tenth"}
    shares = t["curves"].select("round", **kinds).unpivot(index="round", variable_name="rows")
    look: Look = {"title": "Who pulls", "ylabel": "share of the gradient", "percent": True}
    pull = lines(shares, "round", "value", "rows", **look)
    return {"training_curve": figure(error, pull, size=(4.4, 3.1))}


@claim("C05", "On 400 moons the training error reaches 0.000 by round 150.")
def training_error_reaches_zero(t: Tables) -> Finding:
    """A training error of 0.000 at round 150 lies in the central 90% of the seeds."""
    errors = t["curves"].filter(round=QUOTED_ROUND)["training_error"]
    spread = central_range(errors)
    return Finding(
        holds_if(spread.low < 0.0005),
        f"At round {QUOTED_ROUND} the error's median and central 90% are {spread:.4f}; "
        f"{(errors == 0).sum()} of {len(errors)} seeds are at zero.",
    )


@question("Q01", "What do later trees do with rows that are already right?")
def pull_of_right_rows(t: Tables) -> Finding:
    """Shares of the summed gradient sizes, after the first round and the last."""
    last_round = t["curves"]["round"].to_numpy().max()
    first, last = (t["curves"].filter(round=number) for number in (1, last_round))
    pull, right, hardest = (
        f"{over_seeds(first, name).mean:{spec}} to {over_seeds(last, name):{spec}}"
        for name, spec in (
            ("pull_of_a_right_row", ".3f"),
            ("right_rows", ".0%"),
            ("hardest_tenth", ".0%"),
        )
    )
    return answer(
        f"From round 1 to {last_round}, the gradient of a right row goes from {pull}. The share of "
        f"all gradient goes from {right} for right rows, and from {hardest} for the hardest tenth."
    )
