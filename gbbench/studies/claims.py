"""Claims, and the rules that judge them from an experiment's tables."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import reduce
from operator import and_
from typing import Any

import polars as pl

from gbbench.report.statistics import Interval, rounded

Tables = Mapping[str, pl.DataFrame]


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
    evidence: str  # the same on every run
    timings: str = ""  # figures that depend on the machine, which claims.csv leaves out


def compound(parts: Mapping[str, Verdict], evidence: str, timings: str = "") -> Finding:
    """A claim of several parts, by their words. Its evidence begins with how each one fared."""
    fared = {words: [part for part in parts if parts[part] == v] for v, words in _PARTS.items()}
    told = [f"{words}: {'; '.join(names)}." for words, names in fared.items() if names]
    return Finding(reduce(and_, parts.values()), " ".join([*told, evidence]), timings)


def answer(evidence: str, timings: str = "") -> Finding:
    return Finding(Verdict.ANSWERED, evidence, timings)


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


def listed(values: Mapping[Any, Interval | float], spec: str = "") -> str:
    """Named figures, for a sentence: "λ 0.1 [0, 0.2], γ 0.3 [0.2, 0.4]"."""
    told = []
    for name, value in values.items():
        figure = format(value, spec) if spec or isinstance(value, Interval) else rounded(value)
        told.append(f"{name} {figure}" if isinstance(name, str) else f"{figure} at {name:g}")
    return ", ".join(told)


def ranked(values: Mapping[Any, Interval], descending: bool = False) -> dict[Any, Interval]:
    return dict(sorted(values.items(), key=lambda item: item[1].mean, reverse=descending))
