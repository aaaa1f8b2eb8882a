"""A loss and its derivatives against the raw score."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from gbbench.engine.objective.evaluation import derivatives, values
from gbbench.losses.base import Array, Loss
from gbbench.report.plots import lines
from gbbench.report.style import figure

POINTS = 201


def loss_figure(loss: Loss, y: Array, n_outputs: int) -> Figure:
    """A row of panels for each regression output; one row otherwise. `y` is a sample of targets."""
    panels = []
    for output in range(loss.n_outputs):
        table = (
            _pair_curves(loss) if loss.task == "ranking" else _curves(loss, y, n_outputs, output)
        )
        x, by, *curves = table.columns
        for curve in curves:
            shown = table.filter(pl.col(curve).is_finite())
            panels.append(lines(shown, x, curve, by, title=f"{loss.label}: {curve}"))
    return figure(*panels)


def _curves(loss: Loss, sample: Array, n_outputs: int, output: int) -> pl.DataFrame:
    """One output is varied. The others stay at 0, or between the targets if in their units."""
    plain = loss.in_target_units()
    targets = np.arange(2)
    if loss.task == "regression":
        targets = np.quantile(sample, [0.05, 0.9], method="nearest")
    middle, reach = (targets.mean(), 2 * np.ptp(targets)) if plain else (0.0, 4.0)
    y = loss.typed_target(np.repeat(targets, POINTS))
    raw = np.zeros((n_outputs, len(y)))
    raw[0] = middle + (reach / 8 if output else 0)  # off centre, or the two curves would coincide
    raw[output] += np.tile(np.linspace(-1, 1, POINTS), 2) * (2.0 if output else reach)
    gradient, hessian = derivatives(loss, y, raw)
    return pl.DataFrame(
        {
            "raw" if n_outputs == 1 else f"raw[:, {output}]": raw[output],
            "y": [f"{target:.3g}" for target in y],
            "value": values(loss, y, raw),
            "gradient": gradient[output],
            "Hessian": hessian[output],
        }
    )


def _pair_curves(loss: Loss) -> pl.DataFrame:
    """Queries of two rows, one of them relevant."""
    lead = np.linspace(-4, 4, POINTS - 1)
    y, groups = np.tile([1.0, 0.0], len(lead)), np.repeat(np.arange(len(lead)), 2)
    gradient, hessian = derivatives(loss, y, (np.repeat(lead, 2) * y)[None], groups)
    return pl.DataFrame(
        {
            "lead of the relevant row": np.repeat(lead, 2),
            "y": [f"{target:g}" for target in y],
            "gradient": gradient[0],
            "Hessian": hessian[0],
        }
    )
