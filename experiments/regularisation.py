"""Remedies for overfitting.

The starting point overfits on purpose: {model.n_estimators} trees of depth {model.max_depth} at
η = {model.learning_rate}, with no penalty, on {datasets}. Each remedy is tried alone at a few
strengths. Where one strength must stand for a remedy, held-out training rows choose it.
"""

import polars as pl

from gbbench.report.plots import change_dots, dots
from gbbench.report.statistics import against, by_level, changes, means, per_level, relative
from gbbench.report.style import Figures, Panel, figure
from gbbench.studies.claims import (
    Finding,
    Tables,
    answer,
    below,
    claim,
    compound,
    listed,
    question,
    ranked,
)
from gbbench.studies.lab import Lab, Parameters, Setup, score

NONE = "none"


class Settings(Setup):
    remedies: dict[str, dict[str, list[Parameters]]]  # family -> remedy -> strengths


def measure(lab: Lab, s: Settings) -> None:
    trials: list[tuple[str, str, int, Parameters]] = [(NONE, NONE, 0, {})]
    for family, remedies in s.remedies.items():
        trials += [(family, name, *each) for name in remedies for each in enumerate(remedies[name])]
    for whole, test in lab.splits():
        train, valid = lab.hold_out(whole)
        for family, remedy, strength, settings in trials:
            model = lab.fit(train, **settings)
            leaves = model.nodes().filter(pl.col("feature").is_null())
            trees = leaves.group_by("tree", maintain_order=True).agg(pl.len(), pl.max("depth"))
            lab.record(
                "fits",
                dataset=test.name,
                family=family,
                remedy=remedy,
                strength=strength,
                leaves=trees["len"].mean(),
                depth=trees["depth"].mean(),
                first_leaf_size=leaves.filter(tree=0)["value"].abs().mean(),
                valid_loss=score(model, valid),
                loss=score(model, test),
            )


def chosen(t: Tables, family: str) -> pl.DataFrame:
    """Each remedy at its best strength on the held-out rows, with its change in test loss."""
    fits = relative(t["fits"], "loss", "remedy", NONE).filter(family=family)
    best = pl.col("valid_loss").arg_min()
    return fits.group_by("seed", "dataset", "remedy", maintain_order=True).agg(pl.all().get(best))


def gains(t: Tables, family: str) -> str:
    told = listed(ranked(per_level(chosen(t, family), "change", "remedy")), "+.1%")
    return f"Test loss against no remedy, at each one's chosen strength, lowest first: {told}."


def penalty_effects(t: Tables) -> pl.DataFrame:
    """What γ and λ change, at every strength."""
    names = {"leaves": "number of leaves", "first_leaf_size": "leaf values", "loss": "test loss"}
    fits = t["fits"].filter(pl.col("remedy").is_in([NONE, "γ", "λ"])).rename(names)
    values = fits.unpivot(list(names.values()), index=["seed", "dataset", "remedy"])
    return against(values, "value", "remedy", NONE, within=["dataset", "variable"])


def plot(t: Tables) -> Figures:
    def remedies(family: str, title: str) -> Panel:
        axis = "test loss against no remedy"
        return change_dots(chosen(t, family), "remedy", title=title, xlabel=axis)

    shapes, axis = chosen(t, "shape"), "test loss against depth-wise"
    grown = relative(shapes, "loss", "remedy", "depth-wise")
    panels = [
        remedies("penalty", "Remedies, at their chosen strength"),
        remedies("stopping", "Stopping rules, at their chosen strength"),
        change_dots(grown, "remedy", title="Shape of the trees", xlabel=axis),
        dots(shapes, "depth", "remedy", title="How lopsided", xlabel="deepest leaf"),
        change_dots(penalty_effects(t), "variable", "remedy", title="γ and λ, over all strengths"),
    ]
    return {"regularisation": figure(*panels, columns=2, size=(5.0, 2.6))}


@claim("C21", "The penalties γ and λ shrink trees and leaf values, and curb overfitting.")
def penalties_work(t: Tables) -> Finding:
    """Averaged over their strengths, γ leaves fewer leaves, λ makes the first tree's leaf values
    smaller, and each lowers the test loss."""
    effects = by_level(penalty_effects(t), "remedy")
    γ, λ = (per_level(effects[name], "change", "variable") for name in "γλ")
    return compound(
        {
            "γ shrinks trees": below(0, γ["number of leaves"]),
            "λ shrinks leaf values": below(0, λ["leaf values"]),
            "γ curbs overfitting": below(0, γ["test loss"]),
            "λ curbs overfitting": below(0, λ["test loss"]),
        },
        f"Over all strengths, γ changes: {listed(γ, '+.1%')}. λ changes: {listed(λ, '+.1%')}.",
    )


@question(
    "Q06",
    "Which remedy for overfitting works best: γ, λ, α, shrinkage, sampling, dropout or early "
    "stopping?",
)
def best_remedy(t: Tables) -> Finding:
    """The change in test loss, averaged over the datasets."""
    return answer(gains(t, "penalty"))


@question(
    "Q07", "Which stopping rules matter (depth, leaves, leaf size, gain), and pre- or post-pruning?"
)
def best_stopping_rule(t: Tables) -> Finding:
    """The change in test loss, averaged over the datasets."""
    return answer(gains(t, "stopping"))


@question("Q08", "What harm do lopsided trees do, and what prevents them?")
def lopsided_trees(t: Tables) -> Finding:
    """Trees with one budget of leaves, grown level by level or best-first."""
    shapes = chosen(t, "shape")
    depth = means(shapes, "depth", "remedy")
    return answer(
        f"Test loss against depth-wise growth: "
        f"{listed(changes(shapes, 'loss', 'remedy', 'depth-wise'), '+.1%')}. "
        f"Mean depth of a tree: {listed(depth, '.1f')}."
    )
