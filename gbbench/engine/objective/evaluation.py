"""A loss evaluated on rows, a cache-sized chunk at a time, with its answers' shapes checked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gbbench.data.rows import Rows
from gbbench.engine.objective.passes import add_steps, sum_terms
from gbbench.errors import InputError
from gbbench.losses.base import NO_COLUMNS, Array, Columns, Loss, as_seen
from gbbench.threads import CHUNK_ROWS, thread_map

SAMPLE_ROWS = 16_384
ALL = slice(None)


def chunks(n_rows: int, n_outputs: int = 1, n_nodes: int = 1) -> list[slice]:
    """Runs of rows that do not depend on the threads, so neither do sums taken run by run."""
    size = max(CHUNK_ROWS // n_outputs, 1024, 16 * n_nodes)
    return [slice(at, at + size) for at in range(0, n_rows, size)]


def part(array: Array | None, rows: slice) -> Array | None:
    return None if array is None else array[rows]


@np.errstate(all="ignore")
def values(loss: Loss, y: Array, raw: Array, columns: Columns = NO_COLUMNS) -> Array:
    result = np.asarray(
        loss.call("value", y, as_seen(raw), columns=columns), dtype=float, order="C"
    )
    if result.shape != y.shape[:1]:
        raise InputError(
            f"The loss {loss.label} must give one value a row, shape {y.shape[:1]}, "
            f"but gave shape {result.shape}."
        )
    return result


@np.errstate(all="ignore")
def derivatives(
    loss: Loss, y: Array, raw: Array, *groups: Array, columns: Columns = NO_COLUMNS
) -> tuple[Array, Array]:
    """The gradient and the Hessian, each outputs x rows."""
    seen = as_seen(raw)
    if columns:
        pair = loss.call("gradient_hessian", y, seen, *groups, columns=columns)
    else:
        pair = loss.gradient_hessian(y, seen, *groups)
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise InputError(f"The loss {loss.label} must return a pair from gradient_hessian.")
    gradient, hessian = np.asarray(pair[0], float), np.asarray(pair[1], float)
    if not gradient.shape == hessian.shape == seen.shape:
        hessian = hessian if hessian.ndim else np.full_like(seen, hessian)
        for what, array in (("gradient", gradient), ("Hessian", hessian)):
            if array.shape != seen.shape:
                raise InputError(
                    f"The loss {loss.label} must give a {what} shaped like raw, {seen.shape}, "
                    f"but gave shape {array.shape}."
                )
    if len(raw) == 1:
        return gradient.ravel()[None], hessian.ravel()[None]
    return np.ascontiguousarray(gradient.T), np.ascontiguousarray(hessian.T)


def not_finite(loss: Loss, round_: int, y: Array, raw: Array, **results: Array) -> InputError:
    """An error that names the first row with a result that is NaN or infinite."""
    for what, result in results.items():
        if len(bad := np.argwhere(~np.isfinite(np.atleast_2d(result)))):
            k, row = bad[0]
            target, scores = (
                ", ".join(f"{x:g}" for x in np.ravel(a)) for a in (y[row], raw[:, row])
            )
            return InputError(
                f"The loss {loss.label} gave a {what} of {np.atleast_2d(result)[k, row]} in round "
                f"{round_}, at y={target} and raw={scores}."
            )
    return InputError(f"The loss {loss.label} overflowed in round {round_}: rescale y or weights.")


class LossOnRows(NamedTuple):
    """A loss with its targets, weights, margin and columns. Raw scores are outputs x rows."""

    loss: Loss
    rows: Rows
    n_outputs: int
    threads: int = 1

    def values(self, raw: Array, chunk: slice = ALL) -> Array:
        """The loss of a run of rows, whose scores `raw` holds."""
        return values(self.loss, self.rows.y[chunk], raw, self._columns(chunk))

    def derivatives(self, raw: Array, chunk: slice = ALL) -> tuple[Array, Array]:
        return derivatives(self.loss, self.rows.y[chunk], raw, columns=self._columns(chunk))

    def _columns(self, chunk: slice) -> Columns:
        columns = self.rows.columns
        return {name: column[chunk] for name, column in columns.items()} if columns else columns

    def weighted_by(self, sampled: Array | None) -> "LossOnRows":
        """With a sample's weights in its own. A mere mask is left for the caller to apply."""
        if sampled is None or sampled.dtype == bool:
            return self
        return self._replace(rows=replace(self.rows, weight=self.rows.weight_or_ones * sampled))

    def chunks(self, n_nodes: int = 1) -> list[slice]:
        n_rows = len(self.rows.y)
        return chunks(n_rows, self.n_outputs, n_nodes) if self.loss.rowwise else [slice(0, n_rows)]

    def y_of(self, output: int) -> Array:
        """The target that an output would predict: its own if each has one, or else the first."""
        y = self.rows.y
        return y if y.ndim == 1 else y[:, output * (y.shape[1] == self.n_outputs)].copy()

    def total(self, raw: Array) -> Array:
        """The weighted sums of (loss, |loss|)."""

        @np.errstate(all="ignore")
        def total(chunk: slice) -> Array:
            terms = self.values(raw[:, chunk], chunk)
            terms = terms if self.rows.weight is None else terms * self.rows.weight[chunk]
            return np.array([terms.sum(), np.abs(terms).sum()])

        first, *rest = thread_map(total, self.chunks(), self.threads)
        return sum(rest, first)

    def constant(self, point: Array, chunk: slice = ALL) -> Array:
        """The raw scores that one value an output gives, on top of the margin."""
        if self.rows.margin is not None:
            return point[:, None] + self.rows.margin[:, chunk]
        return point[:, None].repeat(len(self.rows.y[chunk]), 1)

    def total_at(self, point: Array) -> float:
        return float(self.total(self.constant(point))[0])

    def condensed(self, most_rows: int = SAMPLE_ROWS) -> "LossOnRows":
        """An even sample of the rows. Where only their class matters, one row for each class."""
        y = self.rows.y
        if not self.is_by_class:
            step = (len(y) - 1) // most_rows + 1
            rows = self.rows.take(slice(None, None, step)) if step > 1 else self.rows
            return self._replace(rows=rows, threads=1)
        weight = self.class_weights()
        classes = Rows(None, self.loss.typed_target(np.arange(len(weight))), weight)
        return self._replace(rows=classes, threads=1)

    @property
    def is_by_class(self) -> bool:
        return self.loss.task != "regression" and not self.rows.columns

    def class_weights(self) -> Array:
        y, weight = self.rows.y, self.rows.weight
        if self.n_outputs == 1:
            ones = y.sum() if weight is None else (weight * y).sum()
            totals = np.array([len(y) - ones if weight is None else (weight * (1 - y)).sum(), ones])
        elif y.ndim == 2:
            totals = (self.rows.weight_or_ones[:, None] * y).sum(axis=0)
        else:
            totals = np.bincount(y, weight, self.n_outputs).astype(float)
        # An absent class is taken as very rare, so that the start value stays finite.
        return totals if totals.all() else np.where(totals > 0, totals, 1e-15 * totals.sum())


@dataclass(frozen=True)
class LeafLosses:
    """Rows in the leaves of one output's tree, for asking what steps would do to each leaf."""

    target: LossOnRows
    raw: Array
    output: int
    leaf_of_row: Array
    sampled: Array | None = None

    def only(self, leaves: Array) -> "LeafLosses":
        """The sampled rows of the leaves marked True."""
        keep = leaves.take(self.leaf_of_row)
        at = np.flatnonzero(keep if self.sampled is None else keep & (self.sampled != 0))
        target = self.target._replace(rows=self.target.rows.take(at))
        target = target.weighted_by(None if self.sampled is None else self.sampled[at])
        return LeafLosses(target, self.raw.take(at, axis=1), self.output, self.leaf_of_row[at])

    def slopes(self, steps: Array) -> Array:
        """Nodes x (gradient, Hessian, |gradient|), summed after the steps."""

        def terms(raw: Array, chunk: slice) -> tuple[Array, Array]:
            gradient, hessian = self.target.derivatives(raw, chunk)
            return gradient[self.output], hessian[self.output]

        return self._sum(terms, steps)

    def losses(self, steps: Array) -> Array:
        """Nodes x (loss, |loss|), summed after the steps."""
        return self._sum(lambda raw, chunk: (self.target.values(raw, chunk),) * 2, steps)[:, 1:]

    def _sum(self, terms: Callable[[Array, slice], tuple[Array, ...]], steps: Array) -> Array:
        rows = self.target.rows

        def total(chunk: slice) -> Array:
            raw, leaves = self.raw[:, chunk], self.leaf_of_row[chunk]
            moved = np.empty(raw.shape) if len(raw) == 1 else raw.copy()
            add_steps(raw[self.output], leaves, steps, moved[self.output])
            sums, (first, second) = np.zeros((len(steps), 3)), terms(moved, chunk)
            weight, sampled = part(rows.weight, chunk), part(self.sampled, chunk)
            sum_terms(first, second, weight, leaves, sampled, sums)
            return sums

        runs = self.target.chunks(len(steps))
        with np.errstate(all="ignore"):
            return sum(thread_map(total, runs, self.target.threads), np.zeros((len(steps), 3)))
