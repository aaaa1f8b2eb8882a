"""First-order against Newton boosting.

Both orders run for {rounds} rounds with the same trees and no penalty on {datasets}.
They differ in how splits are chosen: both set leaves by a Newton step. To see
where that step fails, one leaf starts at several distances from its rows, and takes either the bare
step -G/H or gbbench's own, which falls back on a line search.

XGBoost's additions are then switched on in turn, each on top of those before, with early stopping,
on {tables}. Until the last, missing values (only credit has any) are filled with the median. Times
are for {timed_trees} trees on {timed_rows} generated rows.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from sklearn.impute import SimpleImputer

from gbbench.data.dataset import Dataset
from gbbench.registry import resolve
from gbbench.report.plots import change_dots, facets, lines
from gbbench.report.statistics import (
    against,
    by_level,
    changes,
    per_level,
    per_seed,
    relative,
    summarise,
)
from gbbench.report.style import Figures, figure
from gbbench.studies.claims import Finding, Tables, answer, below, claim, compound, listed, question
from gbbench.studies.lab import Lab, Parameters, Setup, Source, score, transformed
from gbbench.studies.stopwatch import seconds

CLASSIC, COMPLETE = "classic", "missing direction"


class Settings(Setup):
    rounds: int
    losses: list[str]
    distances: list[float]
    leaf: Parameters
    tables: list[Source]
    additions: dict[str, Parameters]
    stopping: Parameters
    timed_rows: int
    timed_trees: int


def measure(lab: Lab, s: Settings) -> None:
    compare_orders(lab, s)
    step_one_leaf(lab, s)
    add_in_turn(lab, s)


def compare_orders(lab: Lab, s: Settings) -> None:
    for train, _ in lab.splits():
        for order in (1, 2):
            booster = {"name": "gbtree", "order": order}
            (curve,) = lab.curves(train, [train], booster=booster, n_estimators=s.rounds)
            rounds = np.arange(len(curve)) + 1
            lab.record("curves", dataset=train.name, order=order, round=rounds, training_loss=curve)


def step_one_leaf(lab: Lab, s: Settings) -> None:
    """The leaf has a mirror image, so that no common start value can take its step for it."""
    side = np.repeat([1.0, -1.0], s.train_rows)
    noise = side * np.tile(lab.rng.normal(size=s.train_rows), 2)
    for name in s.losses:
        loss = resolve("loss", name)
        labels = (noise > 0).astype(float) if loss.task == "binary" else noise
        leaves = lab.note(Dataset(side[:, None], labels, loss.task))
        for distance in s.distances:
            margin = side * distance
            model = lab.fit(leaves, base_margins=[margin], loss=name, **s.leaf)
            ends = {"gbbench": model.predict_raw(leaves.X, base_margin=margin)[side > 0]}
            y, raw = labels[side > 0], margin[side > 0]
            g, h = np.broadcast_arrays(*loss.gradient_hessian(y, raw))
            ends["bare Newton"] = raw - g.sum() / h.sum() if h.sum() > 0 else raw + np.inf
            for step, end in ends.items():
                ratio = loss.value(y, end).mean() / loss.value(y, raw).mean()
                lab.record("steps", loss=name, step=step, distance=distance, loss_ratio=ratio)


def cumulative(additions: dict[str, Parameters]) -> Iterator[tuple[str, Parameters]]:
    settings: Parameters = {}
    for name, addition in additions.items():
        yield name, (settings := settings | addition)


def add_in_turn(lab: Lab, s: Settings) -> None:
    for split in lab.splits(s.tables):
        filled = transformed(SimpleImputer(strategy="median"), *split)
        for name, settings in cumulative(s.additions):
            train, test = split if name == COMPLETE else filled
            model = lab.fit(train, **settings, **s.stopping)
            lab.record("additions", dataset=test.name, addition=name, loss=score(model, test))


def clock(lab: Lab, s: Settings) -> None:
    data = lab.load("synthetic_binary", s.timed_rows)
    for name, settings in cumulative(s.additions):
        taken = seconds(lab.fit, data, n_estimators=s.timed_trees, **settings)
        lab.record("timing_additions", dataset=data.name, addition=name, seconds=taken)


def newton_against_first_order(t: Tables) -> pl.DataFrame:
    loss, split = pl.col("training_loss"), ("seed", "dataset")
    ends = t["curves"].with_columns(last=loss.last().over(*split, "order"))
    fall = -loss.log().diff()
    fits = per_seed(
        ends.with_columns(goal=pl.max("last").over(split)),
        "dataset",
        "order",
        rounds=(loss > pl.col("goal")).sum() + 1,
        unsteadiness=fall.diff().abs().sum() / fall.sum(),
    )
    values = fits.unpivot(index=[*split, "order"])
    return against(values, "value", "order", 1, within=["dataset", "variable"])


def plot(t: Tables) -> Figures:
    curves = facets(t["curves"], "dataset", lines, "round", "training_loss", "order", yscale="log")
    finite = t["steps"].filter(pl.col("loss_ratio").is_finite())
    axes = {"yscale": "log", "ylabel": "loss after the step / before"}
    steps = facets(finite, "loss", lines, "distance", "loss_ratio", "step", **axes)
    gains = relative(t["additions"], "loss", "addition", CLASSIC)
    accuracy = change_dots(gains, "addition", xlabel="test loss against classic")
    savings = relative(t["timing_additions"], "seconds", "addition", CLASSIC)
    times = change_dots(savings, "addition", xlabel="time against classic")
    newton = change_dots(newton_against_first_order(t), "variable", title="Order 2 against order 1")
    return {
        "convergence": figure(*curves, newton, columns=4, size=(3, 2.8)),
        "newton_step": figure(*steps, columns=4, size=(3, 2.8)),
        "timing_additions": figure(accuracy, times),
    }


@claim(
    "C19",
    "Newton boosting converges in fewer rounds, and more steadily, than first-order boosting.",
)
def newton_is_quicker_and_steadier(t: Tables) -> Finding:
    """Newton needs fewer rounds to reach the higher of the two final training losses, and the
    share of the loss that a round removes varies less from one round to the next."""
    found = per_level(newton_against_first_order(t), "change", "variable")
    return compound(
        {
            "in fewer rounds": below(0, found["rounds"]),
            "more steadily": below(0, found["unsteadiness"]),
        },
        f"Newton against first order: {listed(found, '+.1%')}.",
    )


@claim("C20", "XGBoost's additions beat classic GBDT in accuracy and time.")
def additions_pay(t: Tables) -> Finding:
    """With every addition, both the test loss and the time are lower than classic boosting's."""
    loss = changes(t["additions"], "loss", "addition", CLASSIC)
    time = changes(t["timing_additions"], "seconds", "addition", CLASSIC)
    return compound(
        {"in accuracy": below(0, loss[COMPLETE]), "in time": below(0, time[COMPLETE])},
        f"Test loss against classic, adding in turn: {listed(loss, '+.1%')}.",
        f"Time against classic: {listed(time, '+.0%')}.",
    )


@question("Q05", "When does the Hessian hurt (absolute loss, near-zero Hessians)?")
def where_the_step_fails(t: Tables) -> Finding:
    """For each loss, the least distance from which the bare step raises the mean loss."""
    told = []
    for name, part in by_level(t["steps"].filter(step="bare Newton"), "loss").items():
        ratios = part.group_by("distance", maintain_order=True).agg(pl.mean("loss_ratio"))
        harmful = ratios.filter(pl.col("loss_ratio") > 1)["distance"]
        if part["loss_ratio"].is_infinite().all():
            told.append(f"is undefined for {name} loss, whose Hessian is zero")
        elif len(harmful):
            told.append(f"raises {name} loss from a distance of {harmful[0]:g}")
        else:
            told.append(f"never raises {name} loss")
    ours = summarise(t["steps"].filter(step="gbbench"), "loss_ratio", ["loss", "distance"])
    worst = ours["loss_ratio"].to_numpy().max()
    return answer(
        f"A leaf's bare Newton step {'; '.join(told)}. gbbench's step leaves at most "
        f"{worst:.1%} of the loss."
    )
