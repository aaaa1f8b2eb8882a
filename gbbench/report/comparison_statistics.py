"""Who is ahead, by how much, and whether chance could explain it.

The splits of one dataset share rows, so across datasets each dataset counts once, by its mean
error (Demšar, 2006). A method that failed on a split ranks last on that dataset.
"""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from gbbench.report.statistics import LEVEL, bootstrap_interval

ALPHA = round(1 - LEVEL, 10)


@dataclass(frozen=True)
class Standing:
    """The methods at one stage: at their defaults, or tuned."""

    leaderboard: pl.DataFrame  # best first
    pairs: pl.DataFrame  # the better ranked method of each pair first
    n_datasets: int
    critical_difference: float

    @property
    def verdict(self) -> str:
        leader, *others = self.leaderboard["method"]
        if not others:
            return f"{leader} is the only method."
        own = self.pairs.filter(pl.col("method") == leader)
        beaten = own.filter(pl.col("p") < ALPHA, pl.col("wins") > pl.col("losses"))[
            "against"
        ].to_list()
        level = [method for method in others if method not in beaten]
        tied = self.leaderboard["rank"][0] == self.leaderboard["rank"][1]
        parts = [f"{leader} {'shares' if tied else 'has'} the best mean rank."]
        if beaten:
            parts.append(f"It is significantly better than {', '.join(beaten)}.")
        if level:
            parts.append(f"Its difference from {', '.join(level)} is not significant.")
        if level and 2 ** (1 - self.n_datasets) * len(self.pairs) >= ALPHA:
            needed = math.floor(math.log2(len(self.pairs) / ALPHA)) + 2
            parts.append(f"With fewer than {needed} datasets, none could be.")
        return " ".join(parts)


def dataset_means(table: pl.DataFrame, *by: str) -> pl.DataFrame:
    """Means over splits. They are null if a split failed, since the others would flatter it."""
    whole = pl.col("error").null_count() == 0
    means = [pl.when(whole).then(pl.mean(name)).alias(name) for name in ("error", "seconds")]
    return table.group_by("dataset", "method", *by, maintain_order=True).agg(means)


def standings(scores: pl.DataFrame) -> dict[str, Standing]:
    stages = scores.group_by("stage", maintain_order=True)
    return {str(stage): _standing(dataset_means(part)) for (stage,), part in stages}


def _standing(means: pl.DataFrame) -> Standing:
    methods = means["method"].unique(maintain_order=True).to_list()
    errors, seconds = (
        means.pivot("method", index="dataset", values=name)[:, 1:].to_numpy().astype(float)
        for name in ("error", "seconds")
    )
    failed = np.isnan(errors)
    ranked = np.where(failed, np.inf, errors)
    ranks = stats.rankdata(ranked, axis=1)
    rows = [
        {"method": method}
        | _columns("rank", ranks[:, m])
        | _ratio("gap", errors[:, m], ranked.min(axis=1))
        | {"seconds": float(np.nansum(seconds[:, m])), "failed_on": int(failed[:, m].sum())}
        for m, method in enumerate(methods)
    ]
    order = sorted(range(len(methods)), key=lambda m: (rows[m]["rank"], rows[m]["gap"] or 0))
    pairs: list[dict[str, Any]] = [
        {"method": methods[a], "against": methods[b]}
        | _duel(ranked[:, a], ranked[:, b])
        | _ratio("change", errors[:, a], errors[:, b])
        | {"time_ratio": _time_ratio(seconds[:, a], seconds[:, b])}
        for a, b in combinations(order, 2)
    ]
    for pair, adjusted in zip(pairs, holm([pair["p"] for pair in pairs]), strict=True):
        pair["p"] = adjusted
    return Standing(
        pl.DataFrame([rows[m] for m in order], infer_schema_length=None),
        pl.DataFrame(pairs, infer_schema_length=None),
        len(errors),
        critical_difference(len(methods), len(errors)),
    )


def _columns(name: str, sample: np.ndarray, then: Any = float) -> dict[str, float | None]:
    interval = bootstrap_interval(sample)
    values = {name: interval.mean, f"{name}_low": interval.low, f"{name}_high": interval.high}
    return {key: then(value) if math.isfinite(value) else None for key, value in values.items()}


def _ratio(name: str, errors: np.ndarray, others: np.ndarray) -> dict[str, float | None]:
    """The geometric mean of the ratios, less 1, over the datasets where both are above 0."""
    defined = (errors > 0) & (others > 0)
    return _columns(name, np.log(errors[defined] / others[defined]), math.expm1)


def _time_ratio(seconds: np.ndarray, others: np.ndarray) -> float | None:
    both = (seconds > 0) & (others > 0)
    return float(seconds[both].sum() / others[both].sum()) if both.any() else None


def _duel(errors: np.ndarray, others: np.ndarray) -> dict[str, Any]:
    """Wilcoxon's signed-rank test, on differences made relative so that units do not count."""
    differ = errors != others
    mine, theirs = errors[differ], others[differ]
    finished = np.isfinite(mine - theirs)
    relative = np.sign(mine - theirs)  # a failure is the widest difference there can be
    relative[finished] = (mine - theirs)[finished] / (abs(mine) + abs(theirs))[finished]
    return {
        "wins": int((relative < 0).sum()),
        "ties": int((~differ).sum()),
        "losses": int((relative > 0).sum()),
        "p": float(stats.wilcoxon(relative).pvalue) if len(relative) > 1 else 1.0,
    }


def holm(p_values: list[float]) -> list[float]:
    """P-values adjusted for their being many."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1).tolist()


def critical_difference(n_methods: int, n_datasets: int) -> float:
    """The least difference of mean ranks that Nemenyi's test calls significant."""
    if n_methods < 2:
        return math.inf
    quantile = stats.studentized_range.ppf(LEVEL, n_methods, np.inf) / math.sqrt(2)
    return float(quantile * math.sqrt(n_methods * (n_methods + 1) / (6 * n_datasets)))


def against_first(scores: pl.DataFrame, test_size: float) -> pl.DataFrame:
    """On each dataset, each method's change in error from the first method's, split by split.

    The interval is Student's, widened for splits that share rows (Nadeau and Bengio, 2003).
    """
    first, within = scores["method"][0], ("stage", "dataset", "split")
    base = pl.col("error").filter(pl.col("method") == first).first().over(within)
    paired = scores.with_columns(base=base).filter(pl.col("method") != first)
    rows = []
    for keys, part in paired.group_by("stage", "dataset", "method", maintain_order=True):
        errors, bases = part["error"].to_numpy(), part["base"].to_numpy()
        if np.isnan(errors + bases).any() or bases.mean() <= 0:
            continue
        changes, n = (errors - bases) / bases.mean(), len(part)
        margin = math.inf
        if n > 1:
            variance = changes.var(ddof=1) * (1 / n + test_size / (1 - test_size))
            margin = stats.t.ppf((1 + LEVEL) / 2, n - 1) * math.sqrt(variance)
        mean = changes.mean()
        wins = int((changes < 0).sum())
        rows.append((*keys, wins, n, mean, mean - margin, mean + margin, bool(abs(mean) > margin)))
    names = ["stage", "dataset", "method", "wins", "splits", "change", "low", "high", "significant"]
    return pl.DataFrame(rows, names, orient="row")


def budget_curves(budget: pl.DataFrame) -> pl.DataFrame:
    """Each method's gap to the best error seen on a dataset, and its total time, by budget.

    A curve covers the datasets on which its method has a result at every budget.
    """
    means = dataset_means(budget, "budget")
    whole = pl.col("error").null_count().over("dataset", "method") == 0
    means = means.with_columns(best=pl.min("error").over("dataset")).filter(
        whole, pl.col("best") > 0
    )
    gap = (pl.col("error") / pl.col("best")).log().mean().exp() - 1
    groups = means.group_by("method", "budget", maintain_order=True)
    return groups.agg(gap=gap, seconds=pl.sum("seconds"), datasets=pl.len())
