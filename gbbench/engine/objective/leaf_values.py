"""How far each leaf steps, for any loss.

A leaf takes the Newton step where curvature describes the loss, and otherwise goes to its least
loss. A step that would raise the loss is halved.
"""

import math
from collections.abc import Sequence

import numpy as np

from gbbench.engine.objective.base import Leaves, Objective
from gbbench.engine.objective.evaluation import LeafLosses
from gbbench.engine.objective.passes import leaf_sums, newton_steps
from gbbench.engine.objective.safeguard import proven_safe
from gbbench.errors import InputError
from gbbench.losses.base import Array, as_seen

# One tree's steps, each leaf's gradient, and whether the steps are known to lower the loss.
Proposal = tuple[Array, Array, bool]


def take_steps(
    objective: Objective,
    raw: Array,
    trees: Sequence[Leaves],
    rate: float,
    sampled: Array | None = None,
    reg_alpha: float = 0.0,
) -> list[Array]:
    """Add each tree's leaf values to `raw`, and return them by node, times the rate.

    Call it after `objective.gradients(raw)`. `sampled` weighs the rows that decide the values.
    """
    rate, reg_alpha = rate * objective.damping, float(reg_alpha)
    steps, slopes, safe = [], [], True
    for tree in trees:
        longest = min(rate * tree.longest, objective.longest_step)
        propose = _newton if objective.by_newton[tree.output] else _least_loss
        step, slope, is_safe = propose(objective, raw, tree, rate, longest, sampled, reg_alpha)
        steps.append(step)
        slopes.append(slope)
        safe = safe and is_safe
    if not safe:
        steps = objective.restrain(raw, trees, steps, slopes, sampled)
    for k, tree in enumerate(trees):
        if tree.constrain:
            steps[k] = np.ascontiguousarray(tree.constrain(steps[k]), dtype=float)
    objective.add(raw, trees, steps, raw)
    return steps


def _newton(
    objective: Objective,
    raw: Array,
    tree: Leaves,
    rate: float,
    longest: float,
    sampled: Array | None,
    reg_alpha: float,
) -> Proposal:
    """-T(G) / (H + λ), or what the criterion makes of G and H."""
    sums, steps = objective.leaf_sums(tree, sampled), np.empty(tree.n_nodes)
    largest = newton_steps(sums, tree.reg_lambda, reg_alpha, rate, longest, steps)
    if tree.newton:
        used, largest = sums.any(axis=1), math.inf
        steps[used] = rate * np.asarray(tree.newton(sums[used, 0], sums[used, 1]))
        steps = steps.clip(-longest, longest)
    trusted = math.inf if tree.newton else rate * tree.trusted
    if not largest < trusted and (far := ~(np.abs(steps) < trusted)).any():
        found = objective.minimisers(raw, tree, sampled, reg_alpha, far)
        steps[far], largest = (rate * found[far]).clip(-longest, longest), math.inf
    is_safe = proven_safe(objective.loss.curvature_growth, rate * objective.overlap, largest)
    return steps, sums[:, 0], is_safe


def _least_loss(
    objective: Objective,
    raw: Array,
    tree: Leaves,
    rate: float,
    longest: float,
    sampled: Array | None,
    reg_alpha: float,
) -> Proposal:
    if objective.has_leaf_rule:
        steps = _own_rule(objective, raw, tree, sampled)
    else:
        steps = objective.minimisers(raw, tree, sampled, reg_alpha, None)
    if tree.newton:  # as sums whose Newton step is the one that was found
        H = leaf_sums(objective.pairs[tree.output], tree.leaf_of_row, sampled, tree.n_nodes)[:, 1]
        steps[H > 0] = tree.newton(-(steps * H)[H > 0], H[H > 0])
    exact = (objective.has_leaf_rule or objective.exact_minimisers) and not tree.newton
    return (rate * steps).clip(-longest, longest), -steps, exact and rate <= 1


def _own_rule(objective: Objective, raw: Array, tree: Leaves, sampled: Array | None) -> Array:
    leaves = LeafLosses(objective.target, raw, tree.output, tree.leaf_of_row, sampled)
    leaves, steps = leaves.only(np.ones(tree.n_nodes, bool)), np.zeros(tree.n_nodes)
    loss, rows = objective.loss, leaves.target.rows
    order = leaves.leaf_of_row.argsort(kind="stable")
    for mine in np.split(order, np.flatnonzero(np.diff(leaves.leaf_of_row[order])) + 1):
        if len(mine):
            scores, weight = as_seen(leaves.raw[:, mine]), rows.weight_or_ones[mine]
            columns = {name: column[mine] for name, column in rows.columns.items()}
            value = loss.call("leaf_value", rows.y[mine], scores, weight, columns=columns)
            steps[leaves.leaf_of_row[mine[0]]] = np.ravel(value)[tree.output]
    if not np.isfinite(steps).all():
        round_ = objective.round - 1
        raise InputError(f"The loss {loss.label} gave a non-finite leaf in round {round_}.")
    return steps
