"""Trees, dropout or a linear model.

Each method picks among its candidate settings on a quarter of the training rows, on the real tables
{datasets}, and on the made-up problems {problems}. The score is test RMSE, of the probabilities
where there are classes. The bag of words is generated from word frequencies that depend on the
class alone, which suits a linear model: real text may differ.
"""

import polars as pl

from gbbench.report.plots import change_dots
from gbbench.report.statistics import Interval, against, by_level, changes, with_mean
from gbbench.report.style import Figures, figure
from gbbench.studies.claims import (
    Finding,
    Tables,
    above,
    answer,
    below,
    claim,
    compound,
    in_words,
    listed,
    question,
)
from gbbench.studies.lab import Lab, Parameters, Setup, Source, score


class Settings(Setup):
    methods: dict[str, list[Parameters]]
    problems: list[Source]
    extrapolation_spread: float


def measure(lab: Lab, s: Settings) -> None:
    near, _ = lab.split("linear", label="extrapolation")
    _, far = lab.split("linear", spread=s.extrapolation_spread)
    made_up = [*lab.splits(s.problems), (near, far)]
    for kind, splits in (("real", lab.splits()), ("made-up", made_up)):
        for train, test in splits:
            for name, candidates in s.methods.items():
                model = lab.fit_best(train, candidates, "rmse")
                rmse = score(model, test, "rmse")
                lab.record("scores", kind=kind, dataset=train.name, method=name, rmse=rmse)


def plot(t: Tables) -> Figures:
    rivals = by_level(against(t["scores"], "rmse", "method", "gbtree"), "kind")
    rivals["real"] = with_mean(rivals["real"])
    axis = "test RMSE against gbtree"
    panels = (
        change_dots(rivals[kind], "dataset", "method", xlabel=axis, title=title)
        for kind, title in (("made-up", "Made-up problems"), ("real", "Real tables"))
    )
    return {"boosters": figure(*panels, size=(4.8, 5.6))}


@claim(
    "C17", "Boosted trees learn interactions with no feature engineering, and lead on real tables."
)
def trees_learn_interactions_and_lead(t: Tables) -> Finding:
    """gbtree beats gblinear and boosted stumps, which are additive, on the problem made of
    interactions; and it beats gblinear and a forest on average over the real tables."""
    made_up = changes(t["scores"].filter(dataset="interactions"), "rmse", "method", "gbtree")
    real = changes(t["scores"].filter(kind="real"), "rmse", "method", "gbtree")
    made_up = {name: made_up[name] for name in ("gblinear", "stumps")}
    real = {name: real[name] for name in ("gblinear", "forest")}
    return compound(
        {
            "they learn interactions": above(0, *made_up.values()),
            "they lead on real tables": above(0, *real.values()),
        },
        f"RMSE against gbtree on interactions: {listed(made_up, '+.0%')}. "
        f"Mean over the real tables: {listed(real, '+.1%')}.",
    )


@claim("C18", "On wide sparse bag-of-words data, a linear model matches or beats trees.")
def linear_model_suits_words(t: Tables) -> Finding:
    """gblinear's test RMSE is at most 1% above gbtree's."""
    words = t["scores"].filter(dataset="bag_of_words")
    linear = changes(words, "rmse", "method", "gbtree")["gblinear"]
    return Finding(
        below(0.01, linear),
        f"On generated documents, gblinear's RMSE is {linear:+.1%} from gbtree's.",
    )


@question("Q04", "gbtree, dart or gblinear: which wins where?")
def winners(t: Tables) -> Finding:
    """A method is beaten on a dataset if its interval in the figure lies wholly above that of
    another of the three; gbtree's is the line at 0. Those that are not beaten win, or tie."""
    three = t["scores"].filter(pl.col("method").is_in(["gbtree", "dart", "gblinear"]))
    outcomes: dict[str, list[str]] = {}
    for dataset, part in by_level(three, "dataset").items():
        errors = {"gbtree": Interval(0, 0, 0)} | changes(part, "rmse", "method", "gbtree")
        bar = min(error.high for error in errors.values())
        unbeaten = [name for name, error in errors.items() if error.low <= bar]
        outcome = f"{in_words(unbeaten)} {'tie' if unbeaten[1:] else 'wins'}"
        outcomes.setdefault(outcome, []).append(dataset)
    order = sorted(outcomes, key=lambda outcome: len(outcome.split()))
    told = "; ".join(f"{outcome} on {', '.join(outcomes[outcome])}" for outcome in order)
    real = changes(three.filter(kind="real"), "rmse", "method", "gbtree")
    return answer(
        f"{told}. Mean over the real tables, RMSE against gbtree: {listed(real, '+.1%')}."
    )
