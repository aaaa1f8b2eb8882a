"""The depth of the trees.

Depths {depths} are tried with early stopping on {datasets}, with at most {train_rows} training
rows. To see what moves the best depth, a generated problem is changed in one respect at a time.
"""

import polars as pl

from gbbench.report.plots import dots, lines
from gbbench.report.statistics import excess, gap, over_seeds, per_seed
from gbbench.report.style import Figures, Look, figure
from gbbench.studies.claims import Finding, Tables, Verdict, above, below, claim, holds_if, listed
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


def best_depths(t: Tables) -> pl.DataFrame:
    return per_seed(
        t["variants"], "variant", best_depth=pl.col("depth").get(pl.col("loss").arg_min())
    )


def plot(t: Tables) -> Figures:
    scored = excess(t["tables"], "loss", "depth")
    look: Look = {"title": "Real tables", "ylabel": "test loss above the best depth's"}
    tables = lines(scored, "depth", "excess", "dataset", percent=True, ylim=(-0.03, 0.3), **look)
    moves = dots(best_depths(t), "best_depth", "variant", title="What moves the best depth")
    return {"depth": figure(tables, moves, size=(4.8, 3.6))}


@claim("C22", "Depth 4-8 is best, and 6 is a good choice. (The other tutorial says 1-3.)")
def middling_depth_is_best(t: Tables) -> Finding:
    """On most tables the depth with the lowest mean test loss is from 4 to 8, and on average depth
    6 is within 2% of it."""
    scored = excess(t["tables"], "loss", "depth")
    best = dict(scored.select("dataset", "best").unique(maintain_order=True).iter_rows())
    six = over_seeds(scored.filter(depth=6), "excess")
    return Finding(
        holds_if(sum(4 <= depth <= 8 for depth in best.values()) > len(best) / 2)
        & below(0.02, six),
        f"Best depth: {listed(best)}. Depth 6 is {six:+.1%} from the best.",
    )


@claim("C23", "The best depth depends on rows, features and η.")
def best_depth_moves(t: Tables) -> Finding:
    """Each change moves the best depth, up or down. The claim is refuted if one of them surely
    moves it by less than half a level."""
    best, verdict = best_depths(t), Verdict.HOLDS
    base, *others = best["variant"].unique(maintain_order=True)
    moves = {name: gap(best, "best_depth", "variant", name, base) for name in others}
    for move in moves.values():
        if Verdict.HOLDS not in (above(0, move), below(0, move)):
            unmoved = (above(-0.5, move) & below(0.5, move)) == Verdict.HOLDS
            verdict &= Verdict.REFUTED if unmoved else Verdict.INCONCLUSIVE
    return Finding(verdict, f"The best depth moves by: {listed(moves, '+.1f')}.")
