"""One feature: how its type is learned from a column, and how later columns become its numbers."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import cast

import numpy as np

from gbbench.data.encoding.columns import Column, Labels, Numbers, read_column, read_labels
from gbbench.data.encoding.values import INEXACT, Kind, level_name, measure
from gbbench.data.encoding.words import has_many_one_offs, parse, plain_name, spells_quantities
from gbbench.errors import InputError

MAX_LEVELS = 65_000
_MAX_TALLY = 1_000_000


@dataclass(frozen=True)
class Feature:
    """A level's code is its position in `levels`. An ordinal's codes are ranks: plain numbers."""

    kind: Kind = "number"
    levels: tuple[str, ...] = ()

    def encode(self, given: Column) -> np.ndarray:
        if self.levels:
            labels = read_labels(given)
            lookup = np.array([*map(self._codes.get, labels.values), math.nan], np.float32)
            for at in np.flatnonzero(np.isnan(lookup[:-1])).tolist():
                lookup[at] = self._code(labels.values[at])
            return lookup.take(labels.codes)
        if isinstance(column := read_column(given), Labels):
            return np.array([*map(self._number, column.values), math.nan])[column.codes]
        if not self._accepts(column.kind) and not np.isnan(column.values).all():
            raise InputError(f"It holds {column.kind}s, but held {self.kind}s in training.")
        return column.values

    def extended(self, tally: "Tally") -> "Feature":
        """This feature, with the levels that only `tally` has after its own."""
        if self.kind == "ordinal" and tally.order[: len(self.levels)] == self.levels:
            return Feature(self.kind, tally.order)
        new: Counter[str] = Counter()
        for value, count in tally.counts.items():
            if math.isnan(self._code(value)):
                name = level_name(value)
                new[(self._plain and plain_name(name)) or name] += count
        if new and self.kind == "ordinal":
            raise InputError(
                f"Its level {min(new)!r} is new, and an order can grow only at the top. "
                "Declare every level before the first fit."
            )
        return Feature(self.kind, self.levels + _levels(new, MAX_LEVELS - len(self.levels)))

    def _accepts(self, kind: Kind) -> bool:
        return kind == self.kind or {kind, self.kind} == {"number", "boolean"}

    def _number(self, value: object) -> float:
        kind, number = measure(value)
        read = number if self._accepts(kind) else parse(level_name(value), self.kind)
        if read is None:
            raise InputError(f"It should hold {self.kind}s, but holds {value!r}.")
        return read

    def _code(self, value: object) -> float:
        if (exact := self._codes.get(value)) is not None:
            return exact
        if isinstance(value, float) and abs(value) >= INEXACT and value in self._rounded:
            raise InputError(f"The float {value!r} has lost digits. Pass whole numbers or text.")
        name = level_name(value)
        if (exact := self._codes.get(name, self._codes.get(name.strip()))) is not None:
            return exact
        if isinstance(value, str):
            plain = plain_name(name) if self._plain else name
            return math.nan if plain == name else self._plain_codes.get(plain, math.nan)
        if not self._plain_codes and measure(value)[0] in ("number", "boolean"):
            raise InputError(
                f"It holds {value!r}, but held text such as {self.levels[0]!r} in training."
            )
        if (code := self._plain_codes.get(name, math.nan)) < 0:
            raise InputError(f"{value!r} could be several of its categories. Pass it as text.")
        return code

    @cached_property
    def _codes(self) -> dict[object, int]:
        return dict(zip(self.levels, range(len(self.levels)), strict=True))

    @cached_property
    def _plain_codes(self) -> dict[str | None, int]:
        """The code of the level that spells each number, or -1 where several do."""
        codes: dict[str | None, int] = {}
        for code, name in enumerate(map(plain_name, self.levels)):
            if name is not None:
                codes[name] = -1 if name in codes else code
        return codes

    @cached_property
    def _rounded(self) -> set[float]:
        """What floats make of the levels that are whole numbers too long for them."""
        whole = [int(level) for level in self.levels if re.fullmatch(r"-?[0-9]{16,99}", level)]
        return {float(number) for number in whole if float(number) != number}

    @cached_property
    def _plain(self) -> bool:
        """Whether the levels are simply numbers, so that "7.0" can only mean 7."""
        return all(plain_name(level) == level for level in self.levels)


class Tally:
    """What a column has held so far, over one batch of rows or many."""

    def __init__(self) -> None:
        self.kind: Kind | None = None
        self.counts: Counter[object] = Counter()
        self.declared = False
        self.order: tuple[str, ...] = ()

    def add(self, column: Numbers | Labels, copies: np.ndarray | None = None) -> None:
        """`copies` is how many rows each one stands for."""
        if isinstance(column, Numbers):
            self.kind = column.kind
            return
        self.declared, self.order = column.declared, _ranked(column.order)
        if len(self.counts) > _MAX_TALLY:
            self.counts = Counter(dict(self.counts.most_common(_MAX_TALLY // 4)))
        positions = np.add(column.codes, 1, dtype=np.intp)
        counts = np.bincount(positions, copies, len(column.values) + 1)[1:]
        self.counts.update(dict(compress(zip(column.values, counts.tolist(), strict=True), counts)))

    def feature(self) -> Feature:
        if self.order:
            return Feature("ordinal", self.order)
        if kind := self.kind or (None if self.declared else self._measured_kind()):
            return Feature(kind)
        counts = self._by_name()
        if not self.declared and spells_quantities(counts):
            return Feature()
        levels = _levels(counts, MAX_LEVELS)
        return Feature("category", levels) if levels else Feature("unused")

    def _by_name(self) -> Counter[str]:
        if set(map(type, self.counts)) == {str}:
            return cast("Counter[str]", self.counts)
        counts: Counter[str] = Counter()
        for value, count in self.counts.items():
            counts[level_name(value)] += count
        return counts

    def _measured_kind(self) -> Kind | None:
        """The kind of a column of Python objects that are not text, gaps such as "?" apart."""
        kinds = set()
        for value in self.counts:
            if not isinstance(value, str):
                kinds.add(measure(value)[0])
            elif parse(value, "category") is None:
                return None
        if kinds == {"number", "boolean"}:
            return "number"
        return kinds.pop() if len(kinds) == 1 and kinds != {"category"} else None


def _ranked(order: Sequence[object]) -> tuple[str, ...]:
    """The names of ordered levels. Too many to keep are left to be an ordinary category."""
    return tuple(dict.fromkeys(map(level_name, order))) if len(order) <= MAX_LEVELS else ()


def _levels(counts: Counter[str], most: int) -> tuple[str, ...]:
    """The names that are worth a code, in alphabetical order."""
    fewest = 2 if has_many_one_offs(counts) else 1
    levels = sorted(name for name, count in counts.items() if count >= fewest)
    if len(levels) > most:
        levels = sorted(sorted(levels, key=lambda name: -counts[name])[:most])
    return tuple(levels)
