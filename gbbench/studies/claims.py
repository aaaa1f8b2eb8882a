"""Claims, and the rules that judge them from an experiment's tables."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import reduce, wraps
from itertools import groupby
from operator import and_
from typing import Any

import polars as pl

from gbbench.report.statistics import Interval, by_level, rounded

Tables = Mapping[str, pl.DataFrame]
SIZE = "size"  # the column that `measure_each_size` adds: the training rows asked for


class Verdict(StrEnum):
    """Combine with `&`: a claim of several parts is as good as its worst."""

    REFUTED = "refuted"
    INCONCLUSIVE = "inconclusive"
    HOLDS = "holds"
    ANSWERED = "answered"

    def __and__(self, other: "Verdict") -> "Verdict":
        return min(self, other, key=list(Verdict).index)


_PARTS = {
    Verdict.REFUTED: "Parts refuted",
    Verdict.INCONCLUSIVE: "Parts inconclusive",
    Verdict.HOLDS: "Parts that hold",
}


def holds_if(fact: Any) -> Verdict:
    return Verdict.HOLDS if fact else Verdict.REFUTED


def above(bar: float, *intervals: Interval) -> Verdict:
    """Holds if every interval lies above `bar`; refuted if one of them reaches no higher."""
    if any(interval.high <= bar for interval in intervals):
        return Verdict.REFUTED
    settled = intervals and all(interval.low > bar for interval in intervals)
    return Verdict.HOLDS if settled else Verdict.INCONCLUSIVE


def below(bar: float, *intervals: Interval) -> Verdict:
    return above(-bar, *(Interval(-each.mean, -each.high, -each.low) for each in intervals))


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    evidence: str  # the same on every run; lines after the first are detail
    timings: str = ""  # figures that depend on the machine, which claims.csv leaves out
    parts: Mapping[str, str] = field(default_factory=dict)  # each one's verdict, or short answer


def compound(parts: Mapping[str, Verdict], evidence: str, timings: str = "") -> Finding:
    """A claim of several parts, by their words. Its evidence begins with how each one fared."""
    fared = {words: [part for part in parts if parts[part] == v] for v, words in _PARTS.items()}
    told = [f"{words}: {'; '.join(names)}." for words, names in fared.items() if names]
    return Finding(reduce(and_, parts.values()), " ".join([*told, evidence]), timings, parts)


def answer(evidence: str, timings: str = "", parts: Mapping[str, str] | None = None) -> Finding:
    """`parts` give the answer in a word or two each, which `by_size` compares between sizes."""
    return Finding(Verdict.ANSWERED, evidence, timings, parts or {})


Rule = Callable[[Tables], Finding]


@dataclass(frozen=True)
class Claim:
    id: str
    statement: str
    judge: Rule


def claim(id: str, statement: str) -> Callable[[Rule], Claim]:
    """Decorates a rule: a pure function of the tables, whose docstring says it in words."""
    return lambda rule: Claim(id, statement, rule)


question = claim


def by_size(name: str) -> Callable[[Rule], Rule]:
    """Applies a rule to each size in the table `name`. A claim is as good as at its worst size.

    Small datasets drop out as the size grows, which could pass for an effect of size. So the rule
    is applied again to those that reach every size.
    """

    def decorate(rule: Rule) -> Rule:
        def at_each_size(t: Tables, table: pl.DataFrame) -> dict[int, Finding]:
            return {size: rule({**t, name: part}) for size, part in by_level(table, SIZE).items()}

        @wraps(rule)
        def judge(t: Tables) -> Finding:
            found, common = at_each_size(t, t[name]), at_every_size(t[name])
            if len(found) == 1:
                return next(iter(found.values()))
            trend = _trend(found)
            if 0 < len(common) < len(t[name]):
                datasets = in_words(common["dataset"].unique(maintain_order=True))
                alone = _trend(at_each_size(t, common))
                alone = "the same." if alone == trend else alone[0].lower() + alone[1:]
                trend += f" On {datasets} alone, {alone}"
            lines = [f"At {size:,} rows. {each.evidence}" for size, each in found.items()]
            timings = " ".join(dict.fromkeys(each.timings for each in found.values()))
            verdict = reduce(and_, (each.verdict for each in found.values()))
            return Finding(verdict, "\n".join([trend, *lines]), timings)

        return judge

    return decorate


def at_every_size(table: pl.DataFrame) -> pl.DataFrame:
    """The rows of the datasets that reach every size."""
    sizes = pl.col(SIZE).n_unique()
    return table.filter(sizes.over("dataset") == sizes) if "dataset" in table.columns else table


def with_size_in_words(table: pl.DataFrame) -> pl.DataFrame:
    """For a legend or a title."""
    words = {size: f"{size:,} rows" for size in table[SIZE].unique()}
    return table.with_columns(pl.col(SIZE).replace_strict(words))


def _trend(found: Mapping[int, Finding]) -> str:
    """The verdict from size to size, and any part that changes. Of a question, every part."""
    verdicts = {size: each.verdict for size, each in found.items()}
    parts: dict[str, dict[int, str]] = {}
    for size, each in found.items():
        for part, outcome in each.parts.items():
            parts.setdefault(part, {})[size] = outcome
    changing = {part: each for part, each in parts.items() if len(set(each.values())) > 1}
    if Verdict.ANSWERED in verdicts.values():
        changes = "changes" if changing else "does not change"
        opening = f"The answer {changes} with size." if parts else "It is answered at each size."
        return " ".join([opening, *(f"{part}: {_runs(each)}." for part, each in parts.items())])
    if {Verdict.HOLDS, Verdict.REFUTED} <= set(verdicts.values()):
        changes = "changes with size"
    elif len(set(verdicts.values())) > 1:  # which may be from wider intervals alone
        changes = "is settled only at some sizes"
    else:
        changes = "does not change with size"
    told = (f"The part “{part}”: {_runs(each)}." for part, each in changing.items())
    return " ".join([f"The verdict {changes}: {_runs(verdicts)}.", *told])


def _runs(outcomes: Mapping[int, str]) -> str:
    """Such as "refuted at 1,000 rows; holds at 10,000 and 50,000 rows"."""
    runs = groupby(outcomes, key=outcomes.get)
    return "; ".join(f"{each} at {in_words(map('{:,}'.format, at))} rows" for each, at in runs)


def in_words(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def listed(values: Mapping[Any, Interval | float], spec: str = "") -> str:
    """Named figures, for a sentence: "λ 0.1 [0, 0.2], γ 0.3 [0.2, 0.4]"."""
    told = []
    for name, value in values.items():
        figure = format(value, spec) if spec or isinstance(value, Interval) else rounded(value)
        told.append(f"{name} {figure}" if isinstance(name, str) else f"{figure} at {name:g}")
    return ", ".join(told)


def ranked(values: Mapping[Any, Interval], descending: bool = False) -> dict[Any, Interval]:
    return dict(sorted(values.items(), key=lambda item: item[1].mean, reverse=descending))
