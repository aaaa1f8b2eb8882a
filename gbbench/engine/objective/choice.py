"""Which kind of objective a loss makes on some rows."""

from typing import get_args

import numpy as np

from gbbench.data.dataset import Task
from gbbench.data.rows import Rows
from gbbench.engine.objective.base import Objective
from gbbench.engine.objective.evaluation import LossOnRows
from gbbench.engine.objective.independence import refuse_coupled_rows
from gbbench.engine.objective.pinball import PinballObjective, is_pinball
from gbbench.engine.objective.smooth import SmoothObjective
from gbbench.engine.objective.targets import SeparateTargets
from gbbench.engine.objective.whole_table import QueryObjective, WholeTableObjective
from gbbench.errors import InputError, unknown
from gbbench.losses.base import Loss, RankingLoss, read_only
from gbbench.registry import is_built_in
from gbbench.threads import ROWS_TO_SHARE

# A loss that changes in every round is judged again in every round, so on fewer rows.
_ROWS_TO_JUDGE_AGAIN = 2048


def objective_for(
    loss: Loss, rows: Rows, n_classes: int, order: int = 2, threads: int = 1
) -> Objective:
    check_declarations(loss)
    queries = rows.groups if loss.task == "ranking" else None
    if loss.task == "ranking" and queries is None:
        raise InputError(f"The loss {loss.label} needs query ids (qid).")
    y, columns = read_only(loss.typed_target(rows.y)), loss.columns_of(rows)
    loss.call("check_target", y, columns=columns)
    n_outputs = loss.n_outputs
    if loss.task == "multiclass":
        n_outputs = n_classes if y.ndim == 1 else y.shape[1]
    if loss.rowwise and not is_built_in(type(loss)):
        refuse_coupled_rows(loss, y, n_outputs, queries, columns)
    weight = None if rows.weight is None else np.ascontiguousarray(rows.weight, dtype=float)
    sharing = threads if len(y) * n_outputs > ROWS_TO_SHARE else 1
    own = Rows(None, y, weight, base_margin=rows.base_margin, columns=columns)
    target = LossOnRows(loss, own, n_outputs, sharing)
    if queries is not None:
        return QueryObjective(target, queries, order, threads)
    if not loss.rowwise:
        return WholeTableObjective(target, order)
    return _rowwise(target, target.condensed(), order, None)


def after_a_change(objective: Objective, order: int) -> Objective:
    """The objective of the same rows, now that their loss has other parameters."""
    if isinstance(objective, SeparateTargets):
        return SeparateTargets([after_a_change(part, order) for part in objective.parts])
    if isinstance(objective, WholeTableObjective):
        return objective
    judged_at = objective.judged_at if isinstance(objective, SmoothObjective) else None
    sample = objective.target.condensed(_ROWS_TO_JUDGE_AGAIN)
    changed = _rowwise(objective.target, sample, order, judged_at)
    changed.round = objective.round
    return changed


def _rowwise(
    target: LossOnRows, sample: LossOnRows, order: int, judged_at: np.ndarray | None
) -> Objective:
    loss = target.loss
    if loss.curvature_growth == np.inf and loss.in_target_units() and is_pinball(sample):
        return PinballObjective(target, order)
    return SmoothObjective(target, sample, order, judged_at)


def check_declarations(loss: Loss) -> None:
    if loss.task not in get_args(Task):
        raise unknown(f"task of the loss {loss.label}:", loss.task, get_args(Task))
    if (loss.task == "ranking") != isinstance(loss, RankingLoss):
        raise InputError(
            f"The loss {loss.label} must subclass RankingLoss if, and only if, it ranks."
        )
    if not loss.rowwise and not loss.defines("gradient_hessian"):
        raise InputError(
            f"The loss {loss.label} has rowwise = False, so it must define gradient_hessian: "
            "derivatives are found only for rows that stand alone."
        )
    if loss.n_outputs < 1 or (loss.n_outputs > 1 and loss.task in ("binary", "ranking")):
        raise InputError(f"The {loss.task} loss {loss.label} cannot have {loss.n_outputs} outputs.")
