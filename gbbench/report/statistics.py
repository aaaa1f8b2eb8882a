"""Means with their uncertainty."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.special import stdtrit

LEVEL = 0.95
RESAMPLES = 10_000


@dataclass(frozen=True)
class Interval:
    """An estimate and its bounds. A format applies to all three: f"{gap:+.1%}"."""

    mean: float
    low: float
    high: float

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high

    def __format__(self, spec: str) -> str:
        spec = self._showing_sides(spec).replace(".", "z.")  # no "-0.0"
        mean, low, high = (
            format(value, spec) if spec else rounded(value)
            for value in (self.mean, self.low, self.high)
        )
        return f"{mean} [{low}, {high}]" if math.isfinite(self.high - self.low) else mean

    def _showing_sides(self, spec: str) -> str:
        """With up to two more decimals, if a bound would round to 0 and so hide its side."""
        if not (fixed := re.fullmatch(r"(.*\.)(\d)([f%])", spec)):
            return spec
        for decimals in range(int(fixed[2]), int(fixed[2]) + 3):
            finer = f"{fixed[1]}{decimals}{fixed[3]}"
            if all(re.search("[1-9]", format(end, finer)) for end in (self.low, self.high) if end):
                return finer
        return spec


def rounded(value: float, digits: int = 3) -> str:
    """A number for reading: `digits` significant ones, and no exponent for thousands."""
    return f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e9 else f"{value + 0.0:.{digits}g}"


def mean_interval(values: ArrayLike) -> Interval:
    """The mean and its 95% Student interval. One value leaves the bounds infinite."""
    return resampled_interval(values, held_out=0)


def resampled_interval(values: ArrayLike, held_out: float) -> Interval:
    """`mean_interval` over splits of one table, each of which holds out a share of its rows.

    They share rows, so the interval is widened as Nadeau and Bengio (2003) propose.
    """
    sample = np.asarray(values, dtype=float)
    if len(sample) < 2:
        return Interval(float(sample[0]) if len(sample) else math.nan, -math.inf, math.inf)
    variance = sample.var(ddof=1) * (1 / len(sample) + held_out / (1 - held_out))
    return _student(float(sample.mean()), variance, len(sample))


def jackknife_interval(estimate: float, left_out: ArrayLike) -> Interval:
    """The 95% interval of any estimate, from its values with each block of rows left out."""
    sample = np.asarray(left_out, dtype=float)
    return _student(estimate, sample.var() * (len(sample) - 1), len(sample))


def _student(estimate: float, variance: float, count: int) -> Interval:
    margin = float(stdtrit(count - 1, (1 + LEVEL) / 2) * math.sqrt(variance))
    return Interval(estimate, estimate - margin, estimate + margin)


def bootstrap_interval(values: ArrayLike) -> Interval:
    """The mean and its 95% percentile-bootstrap interval. One value leaves the bounds infinite."""
    sample = np.asarray(values, dtype=float)
    if len(sample) < 2:
        return mean_interval(sample)
    drawn = np.random.default_rng(0).choice(sample, (RESAMPLES, len(sample))).mean(axis=1)
    low, high = np.quantile(drawn, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return Interval(float(sample.mean()), float(low), float(high))


def central_range(values: ArrayLike) -> Interval:
    """The median, and the range that holds the central 90% of the values."""
    return Interval(*np.quantile(np.asarray(values, dtype=float), [0.5, 0.05, 0.95]).tolist())


def by_level(table: pl.DataFrame, by: str) -> dict[Any, pl.DataFrame]:
    """The rows at each level of the column `by`, in order of appearance."""
    return {level: part for (level,), part in table.group_by(by, maintain_order=True)}


def per_seed(table: pl.DataFrame, *by: str, **aggregates: pl.Expr) -> pl.DataFrame:
    """One row for each seed and group, in order of appearance."""
    return table.group_by("seed", *by, maintain_order=True).agg(**aggregates)


def exponents(table: pl.DataFrame, size: str, cost: str, *by: str) -> pl.DataFrame:
    """For each seed and group, the `exponent` k of cost ≈ c · size^k, by least squares on logs."""
    x, y = pl.col(size).log(), pl.col(cost).log()
    return per_seed(table, *by, exponent=pl.cov(x, y) / x.var())


def with_mean(table: pl.DataFrame) -> pl.DataFrame:
    """Add every row again as the dataset "mean of all", so that a figure shows the mean too."""
    return pl.concat([table, table.with_columns(dataset=pl.lit("mean of all"))])


def summarise(
    table: pl.DataFrame,
    value: str,
    by: Sequence[str],
    interval: Callable[[ArrayLike], Interval] = mean_interval,
) -> pl.DataFrame:
    """One row a group, in order of appearance: the `by` columns, `value` (its mean), low, high.

    Rows of one `seed` are not independent, so they count as one.
    """
    if "seed" in table.columns and "seed" not in by:
        table = per_seed(table, *by, **{value: pl.mean(value)})
    groups = table.drop_nulls(value).group_by(by, maintain_order=True).agg(value)
    intervals = [interval(sample) for sample in groups[value].to_list()]
    return groups.with_columns(
        pl.Series(name, [getattr(each, part) for each in intervals], dtype=pl.Float64)
        for name, part in ((value, "mean"), ("low", "low"), ("high", "high"))
    )


def over_seeds(table: pl.DataFrame, value: str) -> Interval:
    """The mean of `value`, averaged first within each seed."""
    return mean_interval(per_seed(table, mean=pl.mean(value))["mean"])


def per_level(table: pl.DataFrame, value: str, by: str) -> dict[Any, Interval]:
    """`over_seeds` for each level of the column `by`, in order of appearance."""
    return {level: over_seeds(part, value) for level, part in by_level(table, by).items()}


def means(table: pl.DataFrame, value: str, by: str) -> dict[Any, float]:
    """`per_level` without the intervals."""
    return {level: interval.mean for level, interval in per_level(table, value, by).items()}


def gap(table: pl.DataFrame, value: str, by: str, first: Any, second: Any) -> Interval:
    """`value` where `by` is `first`, less `value` where it is `second`, paired by seed."""
    one, other = (pl.col(value).filter(pl.col(by) == level).mean() for level in (first, second))
    return mean_interval(per_seed(table, gap=one - other)["gap"])


def relative(
    table: pl.DataFrame, value: str, by: str, baseline: Any, within: Sequence[str] = ("dataset",)
) -> pl.DataFrame:
    """Add `change`: by what share `value` exceeds the baseline's, on the same seed and data."""
    reference = pl.col(value).filter(pl.col(by) == baseline).first().over("seed", *within)
    return table.with_columns(change=pl.col(value) / reference - 1)


def against(
    table: pl.DataFrame, value: str, by: str, baseline: Any, within: Sequence[str] = ("dataset",)
) -> pl.DataFrame:
    """`relative`, without the baseline's own rows."""
    return relative(table, value, by, baseline, within).filter(pl.col(by) != baseline)


def changes(table: pl.DataFrame, value: str, by: str, baseline: Any) -> dict[Any, Interval]:
    """The `relative` change at every other level of `by`, averaged over the datasets."""
    return per_level(against(table, value, by, baseline), "change", by)


def excess(
    table: pl.DataFrame, value: str, by: str, within: Sequence[str] = ("dataset",)
) -> pl.DataFrame:
    """Add `best`, each dataset's level of `by` with the lowest mean, and the `excess` over it."""
    best = pl.col(by).get(pl.col("mean").arg_min()).over(within)
    reference = pl.col(value).filter(pl.col(by) == pl.col("best")).first().over("seed", *within)
    return (
        table.with_columns(mean=pl.col(value).mean().over(*within, by))
        .with_columns(best=best)
        .with_columns(excess=pl.col(value) / reference - 1)
        .drop("mean")
    )
