"""Every rule is fed made-up tables: some that agree with its claim, and some that deny a part."""

import inspect
from itertools import product

import numpy as np
import polars as pl
import pytest

from gbbench.studies.experiment import Experiment, select

CLAIMS = {claim.id: claim for name in select() for claim in Experiment.load(name).claims}
WORLDS = {}


def world(id, *denials):
    """A maker of tables. Its defaults agree with the claim; each of `denials` contradicts it."""
    return lambda make: WORLDS.setdefault(id, (make, denials))


def table(*rows, **columns):
    """The rows, or else the columns, for each of four seeds, with no spread between them."""
    one = pl.DataFrame(list(rows) or columns, strict=False)
    same = {"dataset": pl.lit("d"), "size": 1000, "ran_out": False}
    return pl.concat(one.with_columns(seed=seed, **same) for seed in range(4))


def crossed(name, value, **factors):
    cells = (dict(zip(factors, levels, strict=True)) for levels in product(*factors.values()))
    return table(*(cell | {name: float(value(*cell.values()))} for cell in cells))


@world("C01", {"fit": 0.1}, {"length": 5}, {"error": 0.05})
def _(fit=0, length=20, error=0.2):
    columns = {"training_error": [fit, 0.05], "boundary_length": [length, 10]}
    return {"scores": table(model=["tree", "ensemble"], test_error=[error, 0.1], **columns)}


@world("C02", {"start": 80}, {"cut": 3.5}, {"last": 97.9})
def _(start=78, cut=4.5, last=97.83):
    fit = [start, 63.46, 63.46, 82.62, 82.62, last]
    trees = {"cut": [2.5, cut], "left": [-23, -6.08], "right": [15.33, 24.33]}
    return {
        "points": table(round=[0, 2, 2, 2, 2, 2], prediction=fit).filter(seed=0),
        "trees": table(round=[1, 2], mse=[191.5, 80.48], **trees).filter(seed=0),
    }


@world("C03", {"mse": 456})
def _(mse=375):
    return {"trees": pl.DataFrame({"round": [0, 1], "mse": [mse, 375]})}


@world("C04", {"formula": -0.5}, {"differences": 1})
def _(formula=0.5, differences=0.5):
    columns = {"negative_gradient": [formula], "by_differences": [differences]}
    return {"gradients": table(case=["squared"], residual=[0.5], **columns)}


@world("C05", {"error": 0.0025})
def _(error=0):
    return {"curves": table(round=[1, 150, 200], training_error=[0.2, error, 0])}


@world("C06", {"large": [0.4, 0.5, 0.3]}, {"large": [0.1, 0.05, 0.0]})
def _(large=(0.1, 0.15, 0.0)):
    curves = {0.1: [0.2, 0.21, 0.18], 1.0: large}
    return {
        "training": crossed(
            "training_error", lambda η, n: curves[η][n - 1], η=curves, round=[1, 2, 3]
        )
    }


@world("C07", {"small": 0.6})
def _(small=0.4, end=0.9):
    return {"test": table(η=[0.1, 0.1, 1.0, 1.0], round=[1, 9, 1, 9], loss=[small, end, 0.5, 0.8])}


@world("C08", {"losses": [0.3, 0.4, 0.5]}, {"losses": [0.5, 0.4, 0.3]})
def _(losses=(0.5, 0.4, 0.5)):
    return {"test": table(η=[0.1] * 3, round=[30, 300, 1500], loss=list(losses))}


@world("C09", {"fit": 0.05}, {"test": [0.2, 0.1, 0.09]}, {"test": [0.1, 0.2, 0.3]})
def _(fit=0, test=(0.2, 0.1, 0.15)):
    return {"errors": table(round=[1, 2, 3], training=[0.2, 0.1, fit], test=list(test))}


@world("C10", {"least": 0.05}, {"at": 90})
def _(least=0.094, at=38):
    return {"errors": crossed("test", lambda n: least + abs(n - at) / 1000, round=range(1, 100))}


@world("C11", {"excess": 0.2})
def _(excess=0.01):
    return {"stopping": table(η=[0.05, 0.1], excess_test_loss=[0.01, excess])}


@world("C12", {"forest": (0, 8)}, {"boosted": (8, 0)}, {"forest": (20, 10)})
def _(forest=(4, 1), boosted=(1, 2)):
    mse = {"deep tree": (4, 9), "forest": forest, "shallow tree": (9, 3), "gbtree": boosted}
    parts = ["bias²", "variance"]
    return {
        "decomposition": crossed("mse", lambda m, p: mse[m][parts.index(p)], method=mse, part=parts)
    }


@world("C13", {"forest": 0.4}, {"boosting": 0.3})
def _(forest=0.3, boosting=0.49):
    arms = {"method": ["forest", "forest", "boosting", "tree"], "depth": ["4", *["no limit"] * 3]}
    return {"depth": table(**arms, rmse=[0.3, forest, boosting, 0.5])}


@world("C14", {"gbtree": 0.05})
def _(gbtree=0.5):
    slopes = {"forest": 0.1, "gbtree": gbtree, "AdaBoost": 0.3}
    return {
        "noise": crossed(
            "error", lambda m, p: 0.1 + slopes[m] * p, method=slopes, flipped=[0.0, 0.3]
        )
    }


@world("C15", {"step": 0.25})
def _(step=0.5):
    return {"votes": table(adaboost=[1, 0.5], stagewise=[1, step])}


@world("C16", {"rounds": 7})
def _(rounds=1):
    return {"full_trees": table(rounds=[1, rounds], first_error=[0, 0.01])}


def booster_scores(dataset, kind, **rmse):
    scores = table(method=["gbtree", *rmse], rmse=[1.0, *rmse.values()])
    return scores.with_columns(dataset=pl.lit(dataset), kind=pl.lit(kind))


@world("C17", {"stumps": 0.9}, {"forest": 0.9}, {"gblinear": 0.9})
def _(stumps=1.5, forest=1.1, gblinear=1.2):
    made_up = booster_scores("interactions", "made-up", stumps=stumps, gblinear=1.5)
    real = booster_scores("credit", "real", forest=forest, gblinear=gblinear)
    return {"scores": pl.concat([made_up, real])}


@world("C18", {"gblinear": 1.1})
def _(gblinear=1.0):
    return {"scores": booster_scores("bag_of_words", "made-up", gblinear=gblinear)}


@world("C19", {"falls": [0.01] * 6}, {"falls": [0.9, 0.01] * 3})
def _(falls=(0.3,) * 6):
    curves = {1: np.exp(-np.cumsum([0.1, 0.2] * 3)), 2: np.exp(-np.cumsum(falls))}
    return {
        "curves": crossed("training_loss", lambda k, n: curves[k][n], order=curves, round=range(6))
    }


@world("C20", {"loss": 1.1}, {"seconds": 2})
def _(loss=0.9, seconds=0.5):
    steps = ["classic", "missing direction"]
    return {
        "additions": table(addition=steps, loss=[1, loss]),
        "timing_additions": table(addition=steps, seconds=[1, seconds]),
    }


@world("C21", {"leaves": 60}, {"size": 2}, {"loss": [1, 1.1, 0.9]}, {"loss": [1, 0.9, 1.1]})
def _(leaves=20, size=0.5, loss=(1, 0.9, 0.9)):
    shape = {"leaves": [50, leaves, 50], "first_leaf_size": [1, 1, size]}
    return {"fits": table(remedy=["none", "γ", "λ"], loss=list(loss), **shape)}


@world("C22", {"losses": [0.99, 1, 1]}, {"losses": [2, 1, 1.5]})
def _(losses=(2, 1, 1.01)):
    return {"tables": table(depth=[2, 4, 6], loss=list(losses))}


@world("C23", {"best": 4}, {"large": 4})
def _(best=2, large=6):
    bests = {"base": 4, "more rows": 6, "more features": best}
    real = {1000: 4, 50000: large}
    tables = crossed("loss", lambda n, d: abs(d - real[n]), rows=real, depth=[2, 4, 6])
    return {
        "tables": tables.with_columns(size="rows"),
        "variants": crossed("loss", lambda v, d: abs(d - bests[v]), variant=bests, depth=[2, 4, 6]),
    }


@world("C24", {"whole": 0.8})
def _(whole=1.1):
    return {"rows": table(subsample=[0.5, 0.6, 1.0], loss=[1, 1, whole])}


@world("C25", {"variance": 1.5}, {"seconds": 1.5})
def _(variance=0.5, seconds=0.5):
    return {
        "variance": table(colsample=[0.5, 1.0], variance=[variance, 1]),
        "timing_columns": table(colsample=[0.5, 1.0], seconds=[seconds, 1]),
    }


@world("C26", {"hist": 1.3, "exact": 1.5}, {"exact": 0.9})
def _(hist=1.0, exact=1.1):
    powers = {"hist": hist, "exact": exact}
    return {
        "timing_rows": crossed(
            "seconds", lambda s, n: n ** powers[s], splitter=powers, rows=[10, 1000]
        )
    }


@world("C27", {"kilobytes": 1}, {"seconds": 0.5})
def _(kilobytes=10, seconds=10):
    return {
        "model_size": table(trees=[10, 100], kilobytes=[1, kilobytes]),
        "timing_predict": table(trees=[10, 100], seconds=[1, seconds]),
    }


@world("C28", {"squared": 1.0}, {"absolute": 2.0}, {"huber": 2.0})
def _(squared=2.0, absolute=1.1, huber=1.1):
    dirty = {"squared": squared, "absolute": absolute, "huber": huber}
    return {
        "outliers": crossed(
            "rmse", lambda name, p: dirty[name] if p else 1, loss=dirty, outliers=[0.0, 0.1]
        )
    }


@world("C29", {"learned": 1.1})
def _(learned=1.0):
    treatments = ["mean", "learned direction"] * 2
    mechanisms = ["at random"] * 2 + ["high values"] * 2
    return {"missing": table(mechanism=mechanisms, treatment=treatments, loss=[1, learned, 1, 0.9])}


def test_every_claim_and_question_has_a_rule_in_words():
    assert sorted(CLAIMS) == [f"C{n:02}" for n in range(1, 30)] + [f"Q{n:02}" for n in range(1, 30)]
    assert all(inspect.getdoc(claim.judge) for claim in CLAIMS.values())
    assert list(WORLDS) == sorted(CLAIMS)[:29]


@pytest.mark.parametrize("id", WORLDS)
def test_a_rule_follows_its_tables(id):
    make, denials = WORLDS[id]
    agreed = CLAIMS[id].judge(make())
    assert agreed.verdict == "holds", agreed
    for denial in denials:
        denied = CLAIMS[id].judge(make(**denial))
        assert denied.verdict == "refuted", (denial, denied)
        assert (denied.evidence, denied.timings) != (agreed.evidence, agreed.timings)


@pytest.mark.parametrize("id", [id for id, (_, denials) in WORLDS.items() if len(denials) > 1])
def test_a_claim_of_several_parts_names_the_one_that_failed(id):
    make, denials = WORLDS[id]
    told = [CLAIMS[id].judge(make(**denial)).evidence for denial in denials]
    assert all(evidence.startswith("Parts refuted: ") for evidence in told)
    # These two have one part for each dataset or case, and their made-up tables hold one.
    assert id in ("C04", "C08") or len({evidence.partition(". ")[0] for evidence in told}) > 1


def test_a_booster_wins_only_where_the_figure_sets_it_apart():
    swing = (pl.col("method") == "gblinear") * (pl.col("seed") - 1.5) / 10
    close = booster_scores("close", "real", dart=1.2, gblinear=0.99)
    clear = booster_scores("clear", "real", dart=1.2, gblinear=0.5)
    scores = pl.concat([close, clear]).with_columns(pl.col("rmse") + swing)
    told = CLAIMS["Q04"].judge({"scores": scores}).evidence
    assert told.startswith("gblinear wins on clear; gbtree and gblinear tie on close.")


def test_a_small_rate_that_ran_out_of_trees_has_not_lost():
    make, _ = WORLDS["C07"]
    assert CLAIMS["C07"].judge(make(small=0.7, end=0.6)).verdict == "inconclusive"


def test_a_part_is_set_against_gbtree_on_its_own_tables():
    parts = {"part": ["gbtree", "a", "b", "c"], "kind": ["gbtree", "encoder", "encoder", "tree"]}
    both = table(**parts, loss=[2.0, 1.0, 2.2, 9.0], seconds=[1.0, 3.0, 1.0, 9.0])
    other = both.filter(pl.col("part") != "a").with_columns(pl.col("loss") * 5, dataset=pl.lit("e"))
    finding = CLAIMS["Q29"].judge({"scores": pl.concat([both, other]), "timing_fits": both})
    assert "a -50.0% [-50.0%, -50.0%], b +10.0% [+10.0%, +10.0%]. " in finding.evidence
    assert "a 1 of 1, b 0 of 2." in finding.evidence
    assert "Lower with a. Higher with b." in finding.evidence and "a 3.00 " in finding.timings


def test_seeds_that_disagree_leave_a_claim_open():
    scores = booster_scores("bag_of_words", "made-up", gblinear=1.0)
    swing = (pl.col("method") == "gblinear") * (pl.col("seed") - 1.5) / 10
    noisy = scores.with_columns(pl.col("rmse") + swing)
    assert CLAIMS["C18"].judge({"scores": noisy}).verdict == "inconclusive"
