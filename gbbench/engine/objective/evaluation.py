"""A loss evaluated on rows, a cache-sized chunk at a time, with its answers' shapes checked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gbbench.engine.objective.passes import add_steps, sum_terms
from gbbench.errors import InputError
from gbbench.losses.base import Array, Loss, as_seen
from gbbench.threads import CHUNK_ROWS, thread_map

# Freeing one large block teaches glibc to keep a chunk's temporaries, where it would otherwise
# return them to the system and fault them in again on every call.
np.empty(4 << 20, np.uint8)


def chunks(n_rows: int, n_outputs: int = 1, n_nodes: int = 1) -> list[slice]:
    """Runs of rows that do not depend on the threads, so neither do sums taken run by run."""
    size = max(CHUNK_ROWS // n_outputs, 1024, 16 * n_nodes)
    return [slice(at, at + size) for at in range(0, n_rows, size)]


def part(array: Array | None, rows: Any) -> Any:
    return None if array is None else array[rows]


def values(loss: Loss, y: Array, raw: Array) -> Array:
    with np.errstate(all="ignore"):
        result = np.asarray(loss.value(y, as_seen(raw)), dtype=float, order="C")
    if result.shape != y.shape:
        raise InputError(
            f"The loss {loss.label} must give one value a row, shape {y.shape}, "
            f"but gave shape {result.shape}."
        )
    return result


@np.errstate(all="ignore")
def derivatives(loss: Loss, y: Array, raw: Array, *groups: Array) -> tuple[Array, Array]:
    """The gradient and the Hessian, each outputs x rows."""
    seen = as_seen(raw)
    pair = loss.gradient_hessian(y, seen, *groups)
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise InputError(f"The loss {loss.label} must return a pair from gradient_hessian.")
    return _by_output(loss, "gradient", pair[0], seen), _by_output(loss, "Hessian", pair[1], seen)


def _by_output(loss: Loss, what: str, given: Any, seen: Array) -> Array:
    array = np.asarray(given, dtype=float)
    if array.shape != seen.shape:
        if array.ndim or what == "gradient":
            raise InputError(
                f"The loss {loss.label} must give a {what} shaped like raw, {seen.shape}, "
                f"but gave shape {array.shape}."
            )
        array = np.full_like(seen, array)
    return np.ascontiguousarray(array[None] if array.ndim == 1 else array.T)


def not_finite(loss: Loss, round_: int, y: Array, raw: Array, **results: Array) -> InputError:
    """An error that names the first row with a result that is NaN or infinite."""
    for what, result in results.items():
        if len(bad := np.argwhere(~np.isfinite(np.atleast_2d(result)))):
            k, row = bad[0]
            return InputError(
                f"The loss {loss.label} gave a {what} of {np.atleast_2d(result)[k, row]} in round "
                f"{round_}, at y={y[row]:g} and raw={', '.join(f'{x:g}' for x in raw[:, row])}."
            )
    return InputError(f"The loss {loss.label} overflowed in round {round_}: rescale y or weights.")


@dataclass(frozen=True)
class LeafRows:
    """Rows in the leaves of one output's tree, for asking what steps would do to each leaf."""

    loss: Loss
    y: Array
    weight: Array | None
    raw: Array
    output: int
    of_row: Array
    sampled: Array | None = None
    threads: int = 1

    def only(self, leaves: Array) -> "LeafRows":
        """The sampled rows of the leaves marked True."""
        keep = leaves.take(self.of_row)
        rows = np.flatnonzero(keep if self.sampled is None else keep & self.sampled)
        return replace(
            self,
            y=self.y[rows],
            weight=part(self.weight, rows),
            raw=self.raw.take(rows, axis=1),
            of_row=self.of_row[rows],
            sampled=None,
        )

    def slopes(self, steps: Array) -> Array:
        """Nodes x (gradient, Hessian, |gradient|), summed after the steps."""

        def terms(y: Array, raw: Array) -> tuple[Array, Array]:
            gradient, hessian = derivatives(self.loss, y, raw)
            return gradient[self.output], hessian[self.output]

        return self._sum(terms, steps)

    def losses(self, steps: Array) -> Array:
        """Nodes x (loss, |loss|), summed after the steps."""
        return self._sum(lambda y, raw: (values(self.loss, y, raw),) * 2, steps)[:, 1:]

    def _sum(self, terms: Callable[[Array, Array], tuple[Array, ...]], steps: Array) -> Array:
        def total(rows: slice) -> Array:
            raw, of_row = self.raw[:, rows], self.of_row[rows]
            moved = np.empty(raw.shape) if len(raw) == 1 else raw.copy()
            add_steps(raw[self.output], of_row, steps, moved[self.output])
            sums = np.zeros((len(steps), 3))
            first, second = terms(self.y[rows], moved)
            sum_terms(
                first, second, part(self.weight, rows), of_row, part(self.sampled, rows), sums
            )
            return sums

        runs = chunks(len(self.y), len(self.raw), len(steps))
        with np.errstate(all="ignore"):
            return sum(thread_map(total, runs, self.threads), np.zeros((len(steps), 3)))


def total_loss(loss: Loss, y: Array, weight: Array | None, raw: Array, threads: int = 1) -> Array:
    """The weighted sums of (loss, |loss|)."""

    def total(rows: slice) -> Array:
        terms = values(loss, y[rows], raw[:, rows])
        with np.errstate(all="ignore"):
            terms = terms if weight is None else terms * weight[rows]
            return np.array([terms.sum(), np.abs(terms).sum()])

    return sum(thread_map(total, chunks(len(y), len(raw)), threads), np.zeros(2))
