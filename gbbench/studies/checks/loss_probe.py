"""A loss on sample rows: what it gives there, and what differences say that it should."""

import inspect
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gbbench.data.dataset import Dataset
from gbbench.derivatives.differences import by_differences
from gbbench.engine.objective.evaluation import derivatives, values
from gbbench.losses.base import Array, Loss, as_seen
from gbbench.studies.checks.base import Wrong
from gbbench.studies.checks.samples import n_outputs

MOVED_ROWS = 40  # one at a time, for the differences of a loss of the whole table


class LossProbe:
    def __init__(self, loss: Loss, rows: Dataset) -> None:
        self.loss = loss
        if rows.queries is not None:
            rows = rows.take(np.argsort(rows.queries, kind="stable"))
        if rows.y.ndim == 2 and loss.n_outputs == 1:  # it gets one target at a time
            rows = replace(rows, y=rows.y[:, 0])
        self.y, self.n_outputs = loss.typed_target(rows.y), n_outputs(loss, rows)
        self.groups = None
        if loss.task == "ranking" and rows.groups is not None:
            self.groups = np.unique(rows.groups, return_inverse=True)[1]
        rng, first = np.random.default_rng(0), self.y.reshape(len(self.y), -1)[:, 0]
        self.weight = rng.uniform(0.5, 2, len(first)) * (1 + 2 * (first > first.mean()))
        self.noise = rng.normal(size=(self.n_outputs, len(first)))
        # Only a loss that asks for the weights can answer for them.
        is_weighed = "weight" in inspect.signature(loss.gradient_hessian).parameters
        self.rows = replace(rows, weight=self.weight if is_weighed else None)
        self.columns = loss.columns_of(self.rows)
        self.has_value = self.groups is None and (loss.rowwise or loss.defines("value"))
        # The targets that the first outputs predict, outputs x rows, if there is no link between.
        in_units = loss.in_target_units() * (self.n_outputs if self.y.ndim == 2 else 1)
        self.plain = self.y.reshape(len(first), -1).T[:in_units]

    @cached_property
    def raw(self) -> Array:
        """Scores such as a fit would visit."""
        raw = 1.5 * self.noise
        for k, y in enumerate(self.plain):
            # Between targets, since the loss may not be defined beyond them.
            mix = 1 / (1 + np.exp(-raw[k]))
            raw[k] = mix * y + (1 - mix) * y.mean() * np.exp(self.noise[k, ::-1] / 8)
        return raw

    def derivatives_at(self, raw: Array) -> Array:
        """(gradient, Hessian) x outputs x rows."""
        groups = [] if self.groups is None else [self.groups]
        return np.array(derivatives(self.loss, self.y, raw, *groups, columns=self.columns))

    def _total(self, raw: Array) -> float:
        mean = self.loss.mean_value(self.y, as_seen(raw), self.rows.weight, self.rows.columns)
        return mean * self.rows.weight_or_ones.sum()

    def results(self, raw: Array) -> dict[str, Array]:
        found = {}
        if self.has_value and self.loss.rowwise:
            found["value"] = values(self.loss, self.y, raw, self.columns)[None]
        elif self.has_value:
            found["value"] = np.full((1, len(self.y)), self._total(raw))
        found["gradient"], found["Hessian"] = self.derivatives_at(raw)
        return found

    def first(self, bad: Array, raw: Array, found: Array) -> str:
        k, row = np.argwhere(bad)[0]
        named = {"y": self.y, "raw": raw.T} | {
            n: self.columns[n] for n in self.loss.column_names if n in self.columns
        }
        place = ", ".join(f"{name}={_in_words(column[row])}" for name, column in named.items())
        output = f" for output {k}" if len(bad) > 1 else ""
        return f"at {place} it is {found[k, row]:.4g}{output}"

    def spans(self) -> list[str]:
        """What each of the loss's columns holds."""
        return [
            f"{name} {_span(self.columns[name])}"
            for name in self.loss.column_names
            if name in self.columns
        ]

    @cached_property
    def differences(self) -> Array:
        """Shaped like the derivatives, with NaN for the rows that were not tried."""
        if not self.loss.rowwise:
            return self._differences_row_by_row()

        def value(y: Array, raw: Array, **columns: Array) -> Array:
            return self.loss.call("value", y, raw, columns=columns)

        pair = by_differences(value, self.y, as_seen(self.raw), len(self.plain) > 0, **self.columns)
        return np.array([np.atleast_2d(part.T) for part in pair])

    def _differences_row_by_row(self) -> Array:
        found = np.full((2, *self.raw.shape), np.nan)
        for turn, row in enumerate(range(0, len(self.y), len(self.y) // MOVED_ROWS + 1)):
            k, move = turn % self.n_outputs, np.zeros_like(self.raw)
            move[k, row] = step = 1e-5 * self.raw[k].std()
            ends = self.raw - move, self.raw + move
            low, high = (self.derivatives_at(raw)[0, k, row] for raw in ends)
            found[1, k, row] = (high - low) / (2 * step)
            if self.has_value:
                low, high = map(self._total, ends)
                found[0, k, row] = (high - low) / (2 * step * self.rows.weight_or_ones[row])
        if self.has_value and not np.ndim(
            self.loss.call("value", self.y, as_seen(self.raw), columns=self.columns)
        ):
            # One number may be the rows' total as well as their mean.
            size = np.nanmedian(np.abs(found[0] / self.derivatives_at(self.raw)[0]))
            found[0] /= self.rows.weight_or_ones.sum() if size > len(self.y) ** 0.5 else 1
        return found

    def against(self, bad: Array, order: int) -> str:
        found = self.first(bad, self.raw, self.derivatives_at(self.raw)[order])
        return f"{found}, where differences give {self.differences[order][bad][0]:.4g}"

    def compare(self, order: int, what: str) -> None:
        (gradient, _), expected = (both := self.derivatives_at(self.raw)), self.differences[order]
        found, tried = (
            both[order],
            np.ones_like(expected, bool) if self.loss.rowwise else ~np.isnan(expected),
        )
        slack = 1e-5 * np.abs(gradient).mean() / self.raw.std()
        share = 0.1 if order and not self.loss.rowwise else 1e-3
        bad = tried & ~np.isclose(found, expected, rtol=share, atol=slack)
        if bad.sum() > max(1, 0.005 * tried.sum()):  # differences can be off right beside a kink
            ratios = (found / expected)[tried & (expected != 0)]
            ratio = np.median(ratios) if len(ratios) else 0
            steady = ratio != 0 and np.isclose(ratios, ratio, rtol=1e-3).mean() > 0.95
            factor = f" It is {ratio:.3g} times too large throughout." if steady else ""
            raise Wrong(
                f"The {what} is wrong on {bad.sum() / tried.sum():.0%} of the sample: "
                f"{self.against(bad, order)}.{factor}"
            )


def _in_words(cell: Any) -> str:
    return ", ".join(x if isinstance(x, str) else f"{x:.4g}" for x in np.ravel(cell))


def _span(column: Array) -> str:
    if len(distinct := np.unique(column)) <= 2:
        return " or ".join(map(_in_words, distinct))
    return f"from {_in_words(distinct[0])} to {_in_words(distinct[-1])}"
