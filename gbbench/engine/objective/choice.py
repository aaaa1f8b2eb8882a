"""Which kind of objective a loss makes on some rows."""

from typing import get_args

import numpy as np

from gbbench.data.dataset import Task
from gbbench.data.rows import Rows
from gbbench.engine.objective.base import Objective
from gbbench.engine.objective.evaluation import LossOnRows
from gbbench.engine.objective.independence import refuse_coupled_rows
from gbbench.engine.objective.pinball import PinballObjective, is_pinball
from gbbench.engine.objective.queries import QueryObjective
from gbbench.engine.objective.smooth import SmoothObjective
from gbbench.errors import InputError, unknown
from gbbench.losses.base import Loss, RankingLoss
from gbbench.registry import is_built_in
from gbbench.threads import ROWS_TO_SHARE


def objective_for(
    loss: Loss, rows: Rows, n_classes: int, order: int = 2, threads: int = 1
) -> Objective:
    check_declarations(loss)
    queries = rows.groups if loss.task == "ranking" else None
    if loss.task == "ranking" and queries is None:
        raise InputError(f"The loss {loss.label} needs query ids (qid).")
    y = loss.typed_target(rows.y).view()
    y.setflags(write=False)
    loss.check_target(y)
    n_outputs = n_classes if loss.task == "multiclass" else loss.n_outputs
    if not is_built_in(type(loss)):
        refuse_coupled_rows(loss, y, n_outputs, queries)
    weight = None if rows.weight is None else np.ascontiguousarray(rows.weight, dtype=float)
    sharing = threads if len(y) * n_outputs > ROWS_TO_SHARE else 1
    target = LossOnRows(
        loss, Rows(None, y, weight, base_margin=rows.base_margin), n_outputs, sharing
    )
    if queries is not None:
        return QueryObjective(target, queries, order, threads)
    sample = target.condensed()
    may_have_a_kink = n_outputs == 1 and loss.curvature_growth == np.inf
    if may_have_a_kink and loss.in_target_units() and is_pinball(loss, sample.rows.y):
        return PinballObjective(target, order)
    return SmoothObjective(target, sample, order)


def check_declarations(loss: Loss) -> None:
    if loss.task not in get_args(Task):
        raise unknown(f"task of the loss {loss.label}:", loss.task, get_args(Task))
    if (loss.task == "ranking") != isinstance(loss, RankingLoss):
        raise InputError(
            f"The loss {loss.label} must subclass RankingLoss if, and only if, it ranks."
        )
    if loss.n_outputs < 1 or (loss.n_outputs > 1 and loss.task in ("binary", "ranking")):
        raise InputError(f"The {loss.task} loss {loss.label} cannot have {loss.n_outputs} outputs.")
