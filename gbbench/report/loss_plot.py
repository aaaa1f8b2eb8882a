"""A loss and its derivatives against the raw score."""

from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from gbbench.data.rows import Rows
from gbbench.engine.objective.evaluation import derivatives, values
from gbbench.losses.base import Array, Loss, as_seen
from gbbench.report.plots import lines
from gbbench.report.style import figure

POINTS, MOST_OUTPUTS = 201, 4


def loss_figure(loss: Loss, rows: Rows, raw: Array) -> Figure:
    """A row of panels for each of a regression's first outputs; one row otherwise."""
    panels = []
    for output in range(min(loss.n_outputs, MOST_OUTPUTS)):
        is_ranking = loss.task == "ranking"
        table = _pair_curves(loss, rows) if is_ranking else _curves(loss, rows, raw, output)
        x, by, *curves = table.columns
        for curve in curves:
            shown = table.filter(pl.col(curve).is_finite())
            panels.append(lines(shown, x, curve, by, title=f"{loss.label}: {curve}"))
    return figure(*panels)


def _curves(loss: Loss, rows: Rows, raw: Array, output: int) -> pl.DataFrame:
    """One output of a few rows is varied. The others stay at 0, or near y if in its units."""
    wide = rows.y.reshape(len(rows.y), -1)
    own = output if wide.shape[1] == len(raw) else 0
    flag = next((name for name, c in rows.columns.items() if len(np.unique(c)) == 2), None)
    kinds = np.zeros(len(wide)) if flag is None else rows.columns[flag]
    ends = np.quantile(wide[:, own], [0.05, 0.9], method="nearest")
    ends = ends if loss.task == "regression" else np.arange(2)
    in_units = wide.shape[1] * loss.in_target_units()
    centre, reach = np.zeros(len(raw)), 2.0 if output else 4.0
    # Off centre, or the curves of a scale would coincide.
    centre[:in_units] = wide.mean(axis=0)[:in_units] + np.ptp(ends) / 4 * (output != own)
    if output < in_units:
        centre[output], reach = ends.mean(), 2 * float(np.ptp(ends))
    tables = []
    for kind, end in product(np.unique(kinds), ends):
        row = np.where(kinds == kind, np.abs(wide[:, own] - end), np.inf).argmin()
        scores = np.repeat(centre[:, None], POINTS, axis=1)
        scores[output] += np.linspace(-reach, reach, POINTS)
        label = f"{wide[row, own]:.3g}" + (f", {flag}={kind}".removesuffix(".0") if flag else "")
        table = {"raw" if len(raw) == 1 else f"raw[:, {output}]": scores[output], "y": label}
        value, gradient, hessian = _along(loss, rows, raw, int(row), scores)
        table |= {"value": value} if loss.defines("value") else {}
        tables.append(
            pl.DataFrame(table | {"gradient": gradient[output], "Hessian": hessian[output]})
        )
    return pl.concat(tables)


@np.errstate(all="ignore")
def _along(loss: Loss, rows: Rows, raw: Array, row: int, scores: Array) -> tuple[Array, ...]:
    """A row's value and derivatives at each of `scores`. A whole table's others stay at `raw`."""
    if loss.rowwise:
        rows = replace(rows, X=None).take(np.full(POINTS, row))
        y, columns = loss.typed_target(rows.y), loss.columns_of(rows)
        return values(loss, y, scores, columns), *derivatives(loss, y, scores, columns=columns)
    y, columns, raw = loss.typed_target(rows.y), loss.columns_of(rows), raw.copy()
    totals, found = np.zeros(POINTS), np.empty((2, *scores.shape))
    for point in range(POINTS):
        raw[:, row] = scores[:, point]
        found[..., point] = np.array(derivatives(loss, y, raw, columns=columns))[..., row]
        if loss.defines("value"):
            totals[point] = loss.mean_value(y, as_seen(raw), rows.weight, rows.columns)
    return (totals - totals.min()) * rows.weight_or_ones.sum() / rows.weight_or_ones[row], *found


def _pair_curves(loss: Loss, rows: Rows) -> pl.DataFrame:
    """Queries of two rows, one of them relevant."""
    lead = np.linspace(-4, 4, POINTS - 1)
    y, groups = np.tile([1.0, 0.0], len(lead)), np.repeat(np.arange(len(lead)), 2)
    columns = loss.columns_of(replace(rows, X=None).take(np.zeros(len(y), int)))
    raw = (np.repeat(lead, 2) * y)[None]
    gradient, hessian = derivatives(loss, y, raw, groups, columns=columns)
    return pl.DataFrame(
        {
            "lead of the relevant row": np.repeat(lead, 2),
            "y": [f"{target:g}" for target in y],
            "gradient": gradient[0],
            "Hessian": hessian[0],
        }
    )
