"""The depth of the trees.

Depths {depths} are tried with early stopping on {datasets}, with at most {train_rows} training
rows. To see what moves the best depth, a generated problem is changed in one respect at a time.
"""

import polars as pl

from gbbench.report.plots import dots, lines
from gbbench.report.statistics import Interval, excess, over_seeds, per_level, per_seed, with_mean
from gbbench.report.style import Figures, Look, figure
from gbbench.studies.claims import (
    Finding,
    Tables,
    Verdict,
    below,
    claim,
    compound,
    holds_if,
    listed,
)
from gbbench.studies.config import Config
from gbbench.studies.lab import Lab, Parameters, Setup, Source, score


class Variant(Config):
    data: Parameters = {}
    model: Parameters = {}


class Settings(Setup):
    depths: list[int]
    problem: Source
    variants: dict[str, Variant]


def measure(lab: Lab, s: Settings) -> None:
    for train, test in lab.splits():
        losses = [score(lab.fit(train, max_depth=depth), test) for depth in s.depths]
        lab.record("tables", dataset=test.name, depth=s.depths, loss=losses)
    for name, variant in s.variants.items():
        train, test = lab.split(s.problem, **variant.data)
        losses = [score(lab.fit(train, max_depth=d, **variant.model), test) for d in s.depths]
        lab.record("variants", variant=name, depth=s.depths, loss=losses)


def moves(t: Tables) -> pl.DataFrame:
    """How far each variant's best depth is from the first variant's, seed by seed."""
    best = per_seed(t["variants"], "variant", depth=pl.col("depth").get(pl.col("loss").arg_min()))
    moved = best.with_columns(move=pl.col("depth") - pl.first("depth").over("seed"))
    return moved.filter(pl.col("variant") != pl.first("variant"))


def plot(t: Tables) -> Figures:
    scored = with_mean(excess(t["tables"], "loss", "depth"))
    look: Look = {"title": "Real tables", "ylabel": "test loss above the best depth's"}
    tables = lines(scored, "depth", "excess", "dataset", percent=True, ylim=(-0.03, 0.3), **look)
    look = {"title": "What moves the best depth", "xlabel": "change in the best depth"}
    moved = dots(moves(t), "move", "variant", reference=0, **look)
    return {"depth": figure(tables, moved, size=(4.8, 3.6))}


@claim("C22", "A tree depth of 4-8 is best, and 6 is a good choice.")
def middling_depth_is_best(t: Tables) -> Finding:
    """On most tables the depth with the lowest mean test loss is from 4 to 8, and on average depth
    6 is within 2% of it."""
    scored = excess(t["tables"], "loss", "depth")
    best = dict(scored.select("dataset", "best").unique(maintain_order=True).iter_rows())
    middling = sum(4 <= depth <= 8 for depth in best.values())
    six = over_seeds(scored.filter(depth=6), "excess")
    return compound(
        {"4-8 is best": holds_if(middling > len(best) / 2), "6 is a good choice": below(0.02, six)},
        f"The best depth is 4-8 on {middling} of {len(best)} tables, and 1-3 on "
        f"{sum(depth < 4 for depth in best.values())}: {listed(best)}. On average, test loss at "
        f"depth 6 is {six:+.1%} from the best.",
    )


@claim("C23", "The best tree depth depends on rows, features and the learning rate η.")
def best_depth_moves(t: Tables) -> Finding:
    """Each change moves the best depth, up or down. The claim is refuted if one of them surely
    moves it by less than half a level."""

    def judged(move: Interval) -> Verdict:
        if 0 not in move:
            return Verdict.HOLDS
        return Verdict.REFUTED if move.low > -0.5 and move.high < 0.5 else Verdict.INCONCLUSIVE

    moved = per_level(moves(t), "move", "variant")
    return compound(
        {f"it moves with {name}": judged(move) for name, move in moved.items()},
        f"The best depth moves by: {listed(moved, '+.1f')}.",
    )
