"""Who is ahead, by how much, and whether chance could explain it.

The splits of one dataset share rows, so across datasets each dataset counts once, by its mean
error (Demšar, 2006). A method that failed on a split ranks last on that dataset. One that cannot
take a dataset's task is not compared there.
"""

import math
from collections.abc import Callable
from dataclasses import astuple, dataclass
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from gbbench.report.statistics import (
    LEVEL,
    Interval,
    bootstrap_interval,
    by_level,
    resampled_interval,
)

ALPHA = round(1 - LEVEL, 10)
# Of a dataset's ratio in a mean: near an error of 0, one dataset could outweigh all the others.
BOUNDS = (2 / 3, 3 / 2)

# A method that cannot take a task is never given settings, nor a trial.
INAPPLICABLE = (pl.col("parameters") == "{}") & (pl.col("trials") == 0) & pl.col("score").is_null()
# The rows of each dataset's first metric.
SELECTS = pl.col("metric") == pl.first("metric").over("dataset")
# The rows of a metric, such as coverage, of which neither more nor less is better.
UNRANKED = (pl.col("score").is_not_null() & pl.col("error").is_null()).any().over("metric")
# Ratios need errors that count from 0. A loss may be a log-likelihood, whose 0 is arbitrary.
_HAS_RATIOS = (pl.col("metric") != "loss") & (pl.min("error").over("dataset") >= 0)


@dataclass(frozen=True)
class Standing:
    """The methods at one stage: at their defaults, or tuned."""

    leaderboard: pl.DataFrame  # best first
    pairs: pl.DataFrame  # those that share a dataset, with the better ranked method first

    @property
    def verdict(self) -> str:
        leader, *others = self.leaderboard["method"]
        if not others:
            return f"{leader} is the only method."
        if self.pairs.is_empty():
            return "No two methods share a dataset."
        own = {pair["against"]: pair for pair in self.pairs.filter(method=leader).to_dicts()}
        level = [other for other in own if own[other]["better"] is None]
        rivals = {
            "It is significantly better than {}.": [o for o in own if own[o]["better"] == leader],
            "It is significantly worse than {}.": [o for o in own if own[o]["better"] == o],
            "It shares no dataset with {}.": [other for other in others if other not in own],
            "Its difference from {} is not significant.": level,
        }
        tied = math.isclose(*self.leaderboard["rank"][:2])
        parts = [f"{leader} {'shares' if tied else 'has'} the best mean rank."]
        parts += [words.format(", ".join(names)) for words, names in rivals.items() if names]
        needed = math.floor(math.log2(len(self.pairs) / ALPHA)) + 2
        if level and (self.pairs["datasets"] < needed).all():
            parts.append(f"With fewer than {needed} datasets, none could be.")
        return " ".join(parts)

    @property
    def groups(self) -> list[list[int]]:
        """The largest sets of methods in which no pair differs, as places on the leaderboard."""
        methods = self.leaderboard["method"].to_list()
        groups = {frozenset(range(len(methods)))}
        for pair in self.pairs.to_dicts():
            if pair["better"]:
                ends = {methods.index(pair["method"]), methods.index(pair["against"])}
                split = {g - {end} if ends <= g else g for g in groups for end in ends}
                groups = {group for group in split if not any(group < other for other in split)}
        return sorted(sorted(group) for group in groups if len(group) > 1)


def by_metric(scores: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The functions below take one metric a dataset: one of these, or the rows that `SELECTS`."""
    parts = by_level(scores.filter(~UNRANKED), "metric")
    return {metric: part for metric, part in parts.items() if len(part.filter(~INAPPLICABLE))}


def dataset_means(table: pl.DataFrame, *by: str) -> pl.DataFrame:
    """Means over splits. They are null if a split failed, since the others would flatter it."""
    whole = pl.col("error").null_count() == 0
    means = [pl.when(whole).then(pl.mean(name)).alias(name) for name in ("error", "seconds")]
    return table.group_by("dataset", "method", *by, maintain_order=True).agg(means)


def _with_best(means: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """Add what every gap is measured from: the dataset's lowest mean error, untuned or tuned."""
    ends = dataset_means(scores.filter(_HAS_RATIOS), "stage")
    best = ends.group_by("dataset").agg(best=pl.min("error"))
    return means.join(best, "dataset", how="left", maintain_order="left")


def standings(scores: pl.DataFrame) -> dict[str, Standing]:
    means = _with_best(dataset_means(scores.filter(~INAPPLICABLE), "stage"), scores)
    stages = means.group_by("stage", maintain_order=True)
    return {str(stage): _standing(part) for (stage,), part in stages}


def _standing(means: pl.DataFrame) -> Standing:
    methods = means["method"].unique(maintain_order=True).to_list()
    datasets = means["dataset"].unique(maintain_order=True).to_list()
    # Datasets x methods: NaN where a method does not apply, and infinite where it failed.
    errors, seconds = np.full((2, len(datasets), len(methods)), np.nan)
    best = np.full(len(datasets), np.nan)
    for row in means.with_columns(pl.col("error").fill_null(math.inf)).to_dicts():
        cell = datasets.index(row["dataset"]), methods.index(row["method"])
        errors[cell], seconds[cell], best[cell[0]] = row["error"], row["seconds"], row["best"]
    taken, ranks = ~np.isnan(errors), _ranks(errors)
    # Only where a ratio has a meaning.
    sizes = np.where(np.isfinite(errors) & (errors > 0) & ~np.isnan(best)[:, None], errors, np.nan)
    rows = [
        {"method": method}
        | _columns("rank", ranks[taken[:, m], m])
        | _ratio("gap", sizes[:, m], best)
        | {"seconds": float(np.nansum(seconds[:, m])), "datasets": int(taken[:, m].sum())}
        | {"failed_on": int(np.isinf(errors[:, m]).sum())}
        for m, method in enumerate(methods)
    ]
    order = sorted(range(len(rows)), key=lambda m: (round(rows[m]["rank"], 9), rows[m]["gap"] or 0))
    pairs: list[dict[str, Any]] = [
        {"method": methods[a], "against": methods[b]}
        | _duel(errors[shared, a], errors[shared, b], methods[a], methods[b])
        | _ratio("change", sizes[:, a], sizes[:, b])
        | {"time_ratio": _time_ratio(seconds[:, a], seconds[:, b])}
        for a, b in combinations(order, 2)
        if (shared := taken[:, a] & taken[:, b]).any()
    ]
    for pair, adjusted in zip(pairs, holm([pair["p"] for pair in pairs]), strict=True):
        pair |= {"p": adjusted, "better": pair["better"] if adjusted < ALPHA else None}
    return Standing(
        pl.DataFrame([rows[m] for m in order], infer_schema_length=None),
        pl.DataFrame(pairs, infer_schema_length=None),
    )


def _ranks(errors: np.ndarray) -> np.ndarray:
    """1 and the number of rivals ahead, with a tie as a half.

    A rival that is absent counts by its record on the datasets that the two share, so a method
    gains and loses nothing by a task that it, or another, cannot take.
    """
    mine, theirs = errors[:, :, None], errors[:, None, :]
    met = ~np.isnan(mine) & ~np.isnan(theirs)
    behind = (mine > theirs) + (mine == theirs) / 2
    record = np.where(met.any(axis=0), behind.sum(axis=0) / met.sum(axis=0).clip(1), 0.5)
    return 0.5 + np.where(met, behind, record).sum(axis=2)  # a method ties with itself


def _columns(
    name: str, sample: np.ndarray, then: Callable[[float], float] = float
) -> dict[str, Any]:
    values = zip(("", "_low", "_high"), astuple(bootstrap_interval(sample)), strict=True)
    return {name + end: then(value) if math.isfinite(value) else None for end, value in values}


def _ratio(name: str, errors: np.ndarray, others: np.ndarray) -> dict[str, Any]:
    """The geometric mean of the bounded ratios and the median of the ratios, each less 1, over
    the datasets where both are above 0."""
    defined = (errors > 0) & (others > 0)
    ratios = errors[defined] / others[defined]
    median = math.expm1(np.median(np.log(ratios))) if len(ratios) else None
    return _columns(name, np.log(ratios.clip(*BOUNDS)), math.expm1) | {f"{name}_median": median}


def _time_ratio(seconds: np.ndarray, others: np.ndarray) -> float | None:
    both = (seconds > 0) & (others > 0)
    return float(seconds[both].sum() / others[both].sum()) if both.any() else None


def _duel(errors: np.ndarray, others: np.ndarray, name: str, rival: str) -> dict[str, Any]:
    """Wilcoxon's signed-rank test, on differences made relative so that units do not count."""
    differ = errors != others
    mine, theirs = errors[differ], others[differ]
    finished = np.isfinite(mine - theirs)
    relative = np.sign(mine - theirs)  # a failure is the widest difference there can be
    relative[finished] = (mine - theirs)[finished] / (abs(mine) + abs(theirs))[finished]
    return {
        "datasets": len(errors),
        "wins": int((relative < 0).sum()),
        "ties": int((~differ).sum()),
        "losses": int((relative > 0).sum()),
        "p": float(stats.wilcoxon(relative).pvalue) if len(relative) > 1 else 1.0,
        "better": name if np.sign(relative) @ stats.rankdata(abs(relative)) < 0 else rival,
    }


def holm(p_values: list[float]) -> list[float]:
    """P-values adjusted for their being many."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1).tolist()


def against_first(scores: pl.DataFrame, test_size: float) -> pl.DataFrame:
    """On each dataset, each method's error against the first method's on the same splits.

    The `difference` is in the metric's units. The `change` is a share, if the errors have a ratio.
    """
    first, within = scores["method"][0], ("stage", "dataset", "split")
    base = pl.col("error").filter(pl.col("method") == first).first().over(within)
    paired = scores.with_columns(base=base, ratios=_HAS_RATIOS).filter(pl.col("method") != first)
    rows = []
    for keys, part in paired.group_by("stage", "dataset", "method", maintain_order=True):
        errors, bases = part["error"].to_numpy(), part["base"].to_numpy()
        if np.isnan(errors + bases).any():
            continue
        difference, change = resampled_interval(errors - bases, test_size), None
        if part["ratios"][0] and errors.any() and bases.any():
            change = _relative_change(errors, bases, test_size)
        shares = astuple(change) if change else (None, None, None)
        wins, significant = int((errors < bases).sum()), 0 not in (change or difference)
        rows.append(
            (*keys, wins, len(part), *shares, significant, *astuple(difference), part["metric"][0])
        )
    names = ["stage", "dataset", "method", "wins", "splits", "change", "low", "high", "significant"]
    names += ["difference", "difference_low", "difference_high", "metric"]
    return pl.DataFrame(rows, names, orient="row", infer_schema_length=None)


def _relative_change(errors: np.ndarray, bases: np.ndarray, test_size: float) -> Interval:
    """From an interval for the log of the ratio of the means, so no bound is below -100%.

    Each split's log ratio is taken to first order about the means, which allows an error of 0.
    """
    logs = math.log(errors.mean() / bases.mean()) + errors / errors.mean() - bases / bases.mean()
    return Interval(*np.expm1(astuple(resampled_interval(logs, test_size))).tolist())


def budget_curves(budget: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """Each method's mean error, gap and total time, by budget. The ends are the leaderboards'.

    A budget in between is left out if it has a result on other datasets than the whole has.
    """
    means = _with_best(dataset_means(budget, "budget").drop_nulls("error"), scores)
    ratio = (pl.col("error") / pl.col("best")).filter(pl.col("best") > 0, pl.col("error") > 0)
    curves = means.group_by("method", "budget", maintain_order=True).agg(
        pl.mean("error"),
        pl.sum("seconds"),
        gap=ratio.clip(*BOUNDS).log().mean().exp() - 1,
        datasets=pl.len(),
    )
    whole = pl.col("datasets").get(pl.col("budget").arg_max()).over("method")
    return curves.filter((pl.col("budget") == 0) | (pl.col("datasets") == whole))
