"""The depth of the trees.

Depths {depths} are tried on real tables of several sizes, with early stopping and at most
{model.n_estimators} trees. To see what else moves the best depth, a generated problem is changed in
one respect at a time.
"""

import polars as pl

from gbbench.report.plots import dots, facets, lines
from gbbench.report.statistics import Interval, excess, over_seeds, per_level, per_seed, with_mean
from gbbench.report.style import Figures, Look, figure
from gbbench.studies.claims import (
    Finding,
    Tables,
    Verdict,
    at_every_size,
    below,
    by_size,
    claim,
    compound,
    holds_if,
    listed,
    with_size_in_words,
)
from gbbench.studies.config import Config
from gbbench.studies.lab import Lab, Parameters, Setup, Source, how_many_ran_out, ran_out, score


class Variant(Config):
    data: Parameters = {}
    model: Parameters = {}


class Settings(Setup):
    depths: list[int]
    problem: Source
    variants: dict[str, Variant]


def measure_each_size(lab: Lab, s: Settings) -> None:
    for train, test in lab.splits():
        for depth in s.depths:
            model = lab.fit(train, max_depth=depth)
            loss = score(model, test)
            lab.record("tables", dataset=test.name, depth=depth, loss=loss, ran_out=ran_out(model))


def measure(lab: Lab, s: Settings) -> None:
    for name, variant in s.variants.items():
        train, test = lab.split(s.problem, **variant.data)
        losses = [score(lab.fit(train, max_depth=d, **variant.model), test) for d in s.depths]
        lab.record("variants", variant=name, depth=s.depths, loss=losses)


def moves(t: Tables) -> pl.DataFrame:
    """How far each best depth is from that of the first variant, or the smallest size."""
    real = with_size_in_words(at_every_size(t["tables"]))
    real = real.with_columns(variant=pl.format("{} of real tables", "size"))
    generated = t["variants"].with_columns(dataset=pl.lit("generated"))
    best, moved = pl.col("depth").get(pl.col("loss").arg_min()), []
    for table in (generated, real):
        depths = per_seed(table, "dataset", "variant", depth=best)
        depths = depths.with_columns(
            move=pl.col("depth") - pl.first("depth").over("seed", "dataset")
        )
        moved.append(depths.filter(pl.col("variant") != pl.first("variant")))
    return pl.concat(moved, how="vertical_relaxed")


def plot(t: Tables) -> Figures:
    scored = with_size_in_words(
        with_mean(excess(t["tables"], "loss", "depth", ["dataset", "size"]))
    )
    look: Look = {"ylabel": "test loss above the best depth's", "ylim": (-0.02, 0.2)}
    tables = facets(scored, "dataset", lines, "depth", "excess", "size", percent=True, **look)
    look = {"title": "What moves the best depth", "xlabel": "change in the best depth"}
    moved = dots(moves(t), "move", "variant", reference=0, **look)
    return {"depth": figure(*tables, size=(3.5, 2.7)), "best_depth": figure(moved, size=(5.6, 2.8))}


@claim("C22", "A tree depth of 4-8 is best, and 6 is a good choice.")
@by_size("tables")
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
        f"depth 6 is {six:+.1%} from the best. {how_many_ran_out(scored)}",
    )


@claim("C23", "The best tree depth depends on rows, features and the learning rate η.")
def best_depth_moves(t: Tables) -> Finding:
    """Each change moves the best depth, up or down. The claim is refuted if one of them surely
    moves it by less than half a level. Real tables count if they reach every size, and are compared
    with their smallest."""

    def judged(move: Interval) -> Verdict:
        if 0 not in move:
            return Verdict.HOLDS
        return Verdict.REFUTED if move.low > -0.5 and move.high < 0.5 else Verdict.INCONCLUSIVE

    moved = per_level(moves(t), "move", "variant")
    return compound(
        {f"it moves with {name}": judged(move) for name, move in moved.items()},
        f"The best depth moves by: {listed(moved, '+.1f')}.",
    )
