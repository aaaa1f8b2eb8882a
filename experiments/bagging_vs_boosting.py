"""Bagging against boosting.

Bias and variance come from {draws} training sets a seed of Friedman's problem, whose truth is
known. The rest uses {datasets}, with {train_rows} training rows at most. The depth curves use
classic boosting, with no penalty, and the RMSE of the predicted probabilities.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from gbbench.report.plots import dots, lines
from gbbench.report.statistics import changes, excess, gap, means, over_seeds, per_level, per_seed
from gbbench.report.style import Figures, Look, figure
from gbbench.studies.claims import (
    Finding,
    Tables,
    above,
    answer,
    below,
    claim,
    compound,
    listed,
    question,
)
from gbbench.studies.lab import Lab, Parameters, Setup, score

FULL = "no limit"


class Settings(Setup):
    methods: dict[str, Parameters]
    classic: Parameters
    draws: int
    draw_rows: int
    noise: float
    depths: list[int]
    flipped: list[float]
    column_shares: list[float]


def measure(lab: Lab, s: Settings) -> None:
    decompose_error(lab, s)
    deepen_and_add_noise(lab, s)


def decompose_error(lab: Lab, s: Settings) -> None:
    pool, truth = lab.split("friedman", noise=0, train_rows=s.draws * s.draw_rows)
    pool = replace(pool, y=pool.y + lab.rng.normal(0, s.noise, len(pool.y)))
    draws = [pool.take(rows) for rows in np.split(np.arange(len(pool.y)), s.draws)]
    for name in ("deep tree", "forest", "shallow tree", "gbtree"):
        fits = np.array([lab.fit(draw, **s.methods[name]).predict(truth.X) for draw in draws])
        variance = fits.var(axis=0, ddof=1).mean()
        bias = np.mean((fits.mean(axis=0) - truth.y) ** 2) - variance / s.draws
        lab.record("decomposition", method=name, part=["bias²", "variance"], mse=[bias, variance])
    for share in s.column_shares:
        forest = lab.fit(draws[0], **s.methods["forest"], colsample_bynode=share)
        errors = np.array(list(forest.staged_predict(truth.X))) - truth.y
        members = np.diff(errors * np.arange(1, len(errors) + 1)[:, None], axis=0, prepend=0)
        alike = np.corrcoef(members)[np.triu_indices(len(members), 1)].mean()
        gain = 1 - np.mean(errors[-1] ** 2) / np.mean(members**2)
        lab.record("diversity", column_share=share, correlation=alike, gain=gain)


def deepen_and_add_noise(lab: Lab, s: Settings) -> None:
    growers = {"forest": s.methods["forest"], "boosting": s.classic, "tree": s.methods["deep tree"]}
    for train, test in lab.splits():
        for name, settings in growers.items():
            for depth in s.depths:
                rmse = score(lab.fit(train, **settings, max_depth=depth), test, "rmse")
                limit = str(depth or FULL)
                lab.record("depth", dataset=test.name, method=name, depth=limit, rmse=rmse)
        chance = lab.rng.random(len(train.y))
        for share in s.flipped:
            noisy = replace(train, y=np.where(chance < share, 1 - train.y, train.y))
            for name in ("deep tree", "bagging", "forest", "AdaBoost", "gbtree"):
                error = score(lab.fit(noisy, **s.methods[name]), test, "error")
                lab.record("noise", dataset=test.name, method=name, flipped=share, error=error)


def plot(t: Tables) -> Figures:
    bias: Look = {"title": "Bias and variance", "xlabel": "part of the MSE"}
    depth: Look = {"title": "Deeper trees", "xlabel": "test RMSE", "ylabel": "depth"}
    noise: Look = {"title": "Label noise", "xlabel": "labels flipped", "percent": True}
    forests: Look = {"title": "Diversity in a forest", "ylabel": "", "percent": True}
    names = {"gain": "MSE saved by averaging", "correlation": "correlation between trees"}
    diversity = (
        t["diversity"]
        .rename(names)
        .unpivot(index=["seed", "column_share"], variable_name="measure")
    )
    panels = [
        dots(t["decomposition"], "mse", "method", "part", **bias),
        dots(t["depth"], "rmse", "depth", "method", **depth),
        lines(t["noise"], "flipped", "error", "method", **noise),
        lines(diversity, "column_share", "value", "measure", **forests),
    ]
    return {"bagging_vs_boosting": figure(*panels, columns=2, size=(4.4, 3.3))}


@claim(
    "C12", "A forest of deep trees mainly cuts variance; boosting shallow trees mainly cuts bias."
)
def each_cuts_its_own_part(t: Tables) -> Finding:
    """Against one of its own trees, the forest cuts variance, and by more than squared bias;
    boosting does the reverse."""
    parts = t["decomposition"].pivot("part", values="mse")
    parts = parts.with_columns(lead=pl.col("variance") - pl.col("bias²"))
    forest, boosted = (
        {part: gap(parts, part, "method", one, many) for part in ("bias²", "variance", "lead")}
        for one, many in (("deep tree", "forest"), ("shallow tree", "gbtree"))
    )
    return compound(
        {
            "a forest mainly cuts variance": above(0, forest["variance"], forest.pop("lead")),
            "boosting mainly cuts bias": above(0, boosted["bias²"]) & below(0, boosted.pop("lead")),
        },
        f"MSE cut by the forest: {listed(forest, '.2f')}. By boosting: {listed(boosted, '.2f')}.",
    )


@claim(
    "C13",
    "A forest hardly overfits, however deep its trees; boosting fully grown trees overfits like "
    "one tree.",
)
def depth_harms_only_boosting(t: Tables) -> Finding:
    """With no depth limit, the forest's test RMSE is within 5% of that at its best depth, and
    boosting's is less than 10% below a single tree's."""
    forests = excess(t["depth"].filter(method="forest"), "rmse", "depth")
    forest = over_seeds(forests.filter(depth=FULL), "excess")
    boosting = changes(t["depth"].filter(depth=FULL), "rmse", "method", "tree")["boosting"]
    return compound(
        {
            "a forest hardly overfits": below(0.05, forest),
            "boosting overfits like one tree": above(-0.1, boosting),
        },
        f"Fully grown, the forest's test RMSE is {forest:+.1%} from that at its best depth, and "
        f"boosting's {boosting:+.1%} from one tree's.",
    )


@claim("C14", "Boosting suffers more from label noise than a forest does.")
def noise_harms_boosting_more(t: Tables) -> Finding:
    """From no flipped labels to the most, gbtree's test error rises more than the forest's."""
    error, flipped = pl.col("error"), pl.col("flipped")
    rise = error.get(flipped.arg_max()) - error.get(flipped.arg_min())
    rises = per_seed(t["noise"], "dataset", "method", rise=rise)
    extra = {name: gap(rises, "rise", "method", name, "forest") for name in ("gbtree", "AdaBoost")}
    return Finding(
        above(0, extra["gbtree"]),
        f"The forest's error rises by {per_level(rises, 'rise', 'method')['forest']:.1%}. "
        f"Rise beyond that: {listed(extra, '+.1%')}.",
    )


@question(
    "Q02",
    "How do a tree, bagging, a forest, AdaBoost and gbtree compare, and how does diversity among "
    "trees relate to the gain?",
)
def families_and_diversity(t: Tables) -> Finding:
    """Test error with clean labels; and, in forests that sample ever more columns, the
    correlation of two trees' errors beside the share of a tree's MSE that averaging removes."""
    errors = per_level(t["noise"].filter(flipped=0), "error", "method")
    alike, saved = (means(t["diversity"], name, "column_share") for name in ("correlation", "gain"))
    return answer(
        f"Test error: {listed(errors, '.1%')}. By a forest's share of the columns, the correlation "
        f"between its trees is {listed(alike, '.0%')}, and averaging saves this much of their MSE: "
        f"{listed(saved, '.0%')}."
    )
