"""Refusing a loss whose result for one row depends on the others.

A fit hands a loss its rows in chunks and leaf by leaf, so such a loss would be right on a small
table and silently wrong on a large one.
"""

import numpy as np

from gbbench.derivatives.differences import typical_size
from gbbench.engine.objective.evaluation import derivatives, values
from gbbench.errors import InputError
from gbbench.losses.base import NO_COLUMNS, Array, Columns, Loss

_ROWS, _QUERIES = 48, 4
_REMEDY = (
    "Name a number for each row as a further argument, and pass it in `columns`. To see all rows "
    "at once and in order, as Cox's likelihood must, set rowwise = False."
)


def refuse_coupled_rows(
    loss: Loss, y: Array, n_outputs: int, groups: Array | None, columns: Columns = NO_COLUMNS
) -> None:
    """Compare the results on some rows, or queries, with those on a part of them."""
    first = y if y.ndim == 1 else y[:, 0]
    if groups is None:
        rows = np.r_[first.argmin(), first.argmax(), np.arange(0, len(y), len(y) // _ROWS + 1)]
        part = np.arange(len(rows) - 1, 1, -2)
    else:
        groups = np.unique(groups, return_inverse=True)[1]
        rows = np.flatnonzero(groups < _QUERIES)
        rows = rows[np.argsort(groups[rows], kind="stable")]
        if not len(part := np.flatnonzero(groups[rows])):
            return
    unit = "row" if groups is None else "query"
    refusal = InputError(
        f"The loss {loss.label} must give each {unit}'s result from that {unit} alone, since a fit "
        f"passes it any subset of them. {_REMEDY}"
    )

    def results(chosen: Array, raw: Array) -> Array:
        queries = [] if groups is None else [groups[chosen] - groups[chosen].min()]
        theirs = {name: column[chosen] for name, column in columns.items()}
        found = [] if queries else [values(loss, y[chosen], raw, theirs)[None]]
        if loss.defines("gradient_hessian"):
            found += derivatives(loss, y[chosen], raw, *queries, columns=theirs)
        return np.concatenate(found or derivatives(loss, y[chosen], raw, *queries, columns=theirs))

    for raw in _scores(loss, first[rows], n_outputs):
        try:
            whole, fewer = results(rows, raw), results(rows[part], raw[:, part])
        except (ValueError, IndexError) as error:
            everything = np.argsort(np.zeros(len(y)) if groups is None else groups, kind="stable")
            results(everything, np.zeros((n_outputs, len(y))))  # an ordinary mistake shows here too
            raise refusal from error
        # A loss that draws random numbers differs from itself too.
        if not _agree(whole[:, part], fewer) and _agree(whole, results(rows, raw)):
            raise refusal


def _scores(loss: Loss, y: Array, n_outputs: int) -> list[Array]:
    """Near 0 and, if the loss has no link, near y."""
    noise = np.random.default_rng(0).normal(size=(n_outputs, len(y)))
    if not loss.in_target_units():
        return [noise]
    return [noise, np.vstack([y + typical_size(y - y[0]) * noise[0] / 4, noise[1:]])]


def _agree(a: Array, b: Array) -> bool:
    rounding = 1e-9 * np.abs(a, where=np.isfinite(a), out=np.zeros_like(a)).max(axis=1)[:, None]
    return bool(np.isclose(a, b, rtol=1e-6, atol=rounding, equal_nan=True).all())
