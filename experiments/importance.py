"""Feature importance.

The target is a sum of known effects of independent columns, plus noise, on {train_rows} rows. A
column's true importance is its share of the signal's variance; a pair that acts only together
shares its part equally. Every measure is scaled to sum to 1.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from gbbench.data.dataset import Dataset
from gbbench.report.plots import change_dots, dots, heatmap
from gbbench.report.statistics import against, by_level, changes, means, per_level, per_seed
from gbbench.report.style import Figures, figure
from gbbench.studies.claims import Finding, Tables, answer, listed, question, ranked
from gbbench.studies.lab import Lab, Parameters, Setup, score

VARIANCES = {
    "strong": 4,
    "coin": 2.25,
    "medium": 1,
    "pair a": 0.5,
    "pair b": 0.5,
    "weak": 0.25,
    "noise": 0,
    "noise coin": 0,
}
COLUMNS = list(range(len(VARIANCES)))
STRONG, MEDIUM = 0, 2


class Settings(Setup):
    sampled: Parameters
    low_weight: float
    high_weight: float


def draw(lab: Lab, rows: int) -> Dataset:
    X = lab.rng.normal(size=(rows, len(VARIANCES)))
    X[:, [1, 7]] = np.sign(X[:, [1, 7]])
    y = 2 * X[:, 0] + 1.5 * X[:, 1] + X[:, 2] + X[:, 3] * X[:, 4] + 0.5 * X[:, 5]
    return lab.note(Dataset(X, y + lab.rng.normal(size=rows), "regression"))


def shares(lab: Lab, model: Any, test: Dataset) -> dict[str, np.ndarray]:
    shuffled = (
        np.where(one, lab.rng.permutation(test.X), test.X) for one in np.eye(test.X.shape[1])
    )
    errors = np.array([score(model, replace(test, X=X), "mse") for X in shuffled])
    measures = {kind: model.importance(kind) for kind in ("gain", "cover", "count")}
    measures["permutation"] = (errors - score(model, test, "mse")).clip(0)
    measures["SHAP"] = np.abs(model.predict_contributions(test.X)[:, :-1]).mean(axis=0)
    return {name: values / values.sum() for name, values in measures.items()}


def measure(lab: Lab, s: Settings) -> None:
    train, test = draw(lab, s.train_rows), draw(lab, s.test_rows)
    truth = np.array(list(VARIANCES.values())) / sum(VARIANCES.values())
    for name, share in ({"truth": truth} | shares(lab, lab.fit(train), test)).items():
        lab.record("shares", measure=name, feature=list(VARIANCES), share=share, truth=truth)
    copy_the_strong_column(lab, s, train, test)
    weigh_the_medium_column(lab, s, train, test)


def copy_the_strong_column(lab: Lab, s: Settings, train: Dataset, test: Dataset) -> None:
    for case, columns in (("alone", COLUMNS), ("with a copy", [*COLUMNS, STRONG])):
        fitted, scored = (replace(part, X=part.X[:, columns]) for part in (train, test))
        model = lab.fit(fitted, **s.sampled)
        found = {name: share[STRONG] for name, share in shares(lab, model, scored).items()}
        facts = {"dataset": "effects", "case": case, "rmse": score(model, scored)}
        lab.record("copy", **facts, measure=list(found), share=list(found.values()))


def weigh_the_medium_column(lab: Lab, s: Settings, train: Dataset, test: Dataset) -> None:
    knobs: dict[str, Parameters] = {"none": {}}
    for label, key in (("sampling", "feature_weights"), ("gain", "gain_weights")):
        for weight in (s.low_weight, s.high_weight):
            weights = [weight if column == MEDIUM else 1 for column in COLUMNS]
            knobs[f"{label} weight {weight:g}"] = {key: weights}
    for name, knob in knobs.items():
        model = lab.fit(train, **s.sampled, **knob)
        found = {key: share[MEDIUM] for key, share in shares(lab, model, test).items()}
        lab.record("knobs", dataset="effects", knob=name, **found, rmse=score(model, test))


def misplaced(t: Tables) -> pl.DataFrame:
    measured = t["shares"].filter(pl.col("measure") != "truth")
    return per_seed(measured, "measure", share=(pl.col("share") - pl.col("truth")).abs().sum() / 2)


def moved(t: Tables) -> pl.DataFrame:
    """What each knob changes."""
    names = {"count": "share of splits", "SHAP": "SHAP share", "rmse": "test RMSE"}
    values = t["knobs"].rename(names).unpivot(list(names.values()), index=["seed", "knob"])
    return against(values, "value", "knob", "none", within=["variable"])


def plot(t: Tables) -> Figures:
    panels = [
        heatmap(t["shares"], "measure", "feature", "share", spec=".1%", title="Against the truth"),
        dots(misplaced(t), "share", "measure", percent=True, title="Importance misplaced"),
        dots(t["copy"], "share", "measure", "case", percent=True, title="The strong column"),
        change_dots(moved(t), "knob", "variable", title="The medium column, weighted"),
    ]
    return {"importance": figure(*panels, columns=2, size=(4.6, 3.5))}


@question(
    "Q19", "How do gain, cover, split count, permutation and SHAP agree on known ground truth?"
)
def agreement(t: Tables) -> Finding:
    """The share of importance that is misplaced: half the summed distance from the truth. Mean
    absolute SHAP follows a column's spread rather than its variance, which counts against it."""
    shares = ranked(per_level(misplaced(t), "share", "measure"))
    noise = means(t["shares"].filter(feature="noise"), "share", "measure")
    return answer(
        f"Share of importance misplaced: {listed(shares, '.0%')}. A column of pure noise gets: "
        f"{listed({name: noise[name] for name in shares}, '.1%')}."
    )


@question("Q20", "What does a redundant feature do to accuracy and importance?")
def redundancy(t: Tables) -> Finding:
    """An exact copy of the strong column is added, under column sampling."""
    gain = per_level(t["copy"].filter(measure="gain"), "share", "case")
    shuffled = per_level(t["copy"].filter(measure="permutation"), "share", "case")
    return answer(
        f"Test RMSE changes by {changes(t['copy'], 'rmse', 'case', 'alone')['with a copy']:+.1%}. "
        f"The original's share of gain: {listed(gain, '.0%')}; "
        f"by permutation: {listed(shuffled, '.0%')}."
    )


@question("Q21", "How can one feature's influence be raised or lowered by hand?")
def influence(t: Tables) -> Finding:
    """The medium column gets a weight on its chance of being sampled, or on its gain."""
    knobs = by_level(moved(t), "knob").items()
    told = (f"{knob}: {listed(means(part, 'change', 'variable'), '+.0%')}" for knob, part in knobs)
    return answer(f"By a weight on its sampling or its gain. With {'; with '.join(told)}.")
