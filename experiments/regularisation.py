"""Remedies for overfitting.

The starting point overfits on purpose: {model.n_estimators} trees of depth {model.max_depth} at
η = {model.learning_rate}, with no penalty, on {datasets}. Each remedy is tried alone at a few
strengths. Where one strength must stand for a remedy, held-out training rows choose it.
"""

import polars as pl

from gbbench.report.plots import change_dots, dots
from gbbench.report.statistics import Interval, changes, means, per_level, relative
from gbbench.report.style import Figures, figure
from gbbench.studies.claims import Finding, Tables, answer, below, claim, listed, question, ranked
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


def gains(t: Tables, family: str) -> dict[str, Interval]:
    return ranked(per_level(chosen(t, family), "change", "remedy"))


def plot(t: Tables) -> Figures:
    axis = "test loss against no remedy"
    titles = {"penalty": "Remedies", "stopping": "Stopping rules", "shape": "Shape of the trees"}
    panels = [change_dots(chosen(t, k), "remedy", title=titles[k], xlabel=axis) for k in titles]
    shapes = chosen(t, "shape")
    depths = dots(shapes, "depth", "remedy", title="How lopsided", xlabel="deepest leaf")
    return {"regularisation": figure(*panels, depths, columns=2, size=(4.8, 2.8))}


@claim("C21", "γ and λ shrink trees and leaf values, and curb overfitting.")
def penalties_work(t: Tables) -> Finding:
    """Averaged over their strengths, γ leaves fewer leaves, λ makes the first tree's leaf values
    smaller, and each lowers the test loss."""
    leaves, size, loss = (
        changes(t["fits"], value, "remedy", NONE) for value in ("leaves", "first_leaf_size", "loss")
    )
    return Finding(
        below(0, leaves["γ"], size["λ"], loss["γ"], loss["λ"]),
        f"γ changes the number of leaves by {leaves['γ']:+.0%} and test loss by {loss['γ']:+.1%}; "
        f"λ changes leaf values by {size['λ']:+.0%} and test loss by {loss['λ']:+.1%}.",
    )


@question(
    "Q06",
    "Which remedy for overfitting works best: γ, λ, α, shrinkage, sampling, dropout or early "
    "stopping?",
)
def best_remedy(t: Tables) -> Finding:
    """The change in test loss, averaged over the datasets."""
    return answer(f"Test loss, best first: {listed(gains(t, 'penalty'), '+.0%')}.")


@question(
    "Q07", "Which stopping rules matter (depth, leaves, leaf size, gain), and pre- or post-pruning?"
)
def best_stopping_rule(t: Tables) -> Finding:
    """The change in test loss, averaged over the datasets."""
    return answer(f"Test loss, best first: {listed(gains(t, 'stopping'), '+.0%')}.")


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
