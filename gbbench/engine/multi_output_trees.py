"""One tree for all outputs. Its splits go by the outputs' summed gain, or by a sketch of that.

The outputs share one curvature for the splits, the mean of theirs. Each leaf then takes its own
step for every output, as it would in a tree for that output alone.
"""

from collections.abc import Sequence

import numpy as np

from gbbench.criteria.base import SQUARES
from gbbench.engine.gradient_trees import GradientTrees
from gbbench.engine.growing.tree_grower import TreeTarget
from gbbench.engine.objective.base import Gradients, Leaves, Objective
from gbbench.engine.objective.leaf_rules import LIGHT_GAIN
from gbbench.engine.row_samples import Sample, weigh_pairs
from gbbench.jit import kernel
from gbbench.jit.intrinsics import flat
from gbbench.trees.tree import TERM, Tree

MOST_EXACT = 5  # more outputs are sketched
# A sketch of more planes takes fewer rounds to about the same loss, and no less time. So it gets
# those that cost little beside the outputs' own gradients and leaves.
_OUTPUTS_A_PLANE, _WIDEST_SKETCH = 16, 4
_ROWS_TO_AIM = 512
_ROWS_IN_CACHE = 256


class MultiOutputTrees(GradientTrees):
    def _make_growers(self, objective: Objective) -> None:
        (n_outputs, n_rows, _), setup = objective.pairs.shape, self._setup
        sketch = min(max(1, n_outputs // _OUTPUTS_A_PLANE), _WIDEST_SKETCH)
        self._n_planes = n_outputs if n_outputs <= MOST_EXACT else sketch
        self._planes = np.empty((self._n_planes, n_rows, 2))
        self._statistics = self._planes.reshape(-1, 2)
        # A mix of outputs has no direction to keep, so only the leaves are put in order.
        self._grower = setup.unordered().growers(self._n_planes, setup.threads, False)
        self._can_mix = setup.criterion.code == SQUARES and not setup.settings.reg_alpha

    def add(
        self,
        raw: np.ndarray,
        gradients: Gradients,
        sample: Sample,
        key: int,
        outputs: Sequence[int],
        out_of_fold: bool,
        rate: float,
        grown: Sequence[tuple[Tree, np.ndarray]] = (),
    ) -> list[Tree]:
        """The tree has a value for every output, which is 0 for those not in `outputs`."""
        owners = [(rules, k) for rules in self._rules for k in range(len(rules.longest))]
        found = {
            j: owners[j][0].for_tree(owners[j][1], gradients.totals[j], out_of_fold)
            for j in outputs
        }
        split_lambda, light_weight, light_gain, _ = np.mean(list(found.values()), axis=0).tolist()
        # Each further plane adds a half to what a split made at random gains.
        light_gain *= 1 + (self._n_planes - 1) / (2 * LIGHT_GAIN)
        scale = self._fill_planes(gradients, sample, list(outputs), split_lambda, key)
        target = TreeTarget(
            self._statistics,
            (split_lambda, light_weight, light_gain),
            scale if self._fixed_point else None,
            sampled=None if sample is None else sample != 0,
        )
        tree, leaf_of_row = self._grower.grow(target, key)

        tree.values, first = np.zeros((len(tree.nodes), len(raw))), 0
        order = self._setup.constraints.ordering(tree)
        for objective, rules in zip(self._objective.parts, self._rules, strict=True):
            own = [k for k in range(objective.n_outputs) if first + k in found]
            leaves = [
                Leaves(
                    k,
                    leaf_of_row,
                    len(tree.nodes),
                    order if objective.is_ordered(k) else None,
                    *self._limits(rules, found[first + k], k),
                )
                for k in own
            ]
            scores, columns = raw[first : first + objective.n_outputs], [first + k for k in own]
            first += objective.n_outputs
            if not own:
                continue
            steps, terms = self._steps(objective, scores, [tree] * len(own), leaves, rate, sample)
            tree.values[:, columns] = np.transpose(steps)
            if terms and terms[0].size:
                if tree.terms is None:
                    tree.terms = np.zeros((len(tree.nodes), len(raw), terms[0].shape[1]), TERM)
                    tree.terms["feature"] = tree.nodes["feature"][0]
                tree.terms[:, columns] = np.stack(terms, axis=1)
        return [tree]

    def _fill_planes(
        self, gradients: Gradients, sample: Sample, outputs: list[int], penalty: float, key: int
    ) -> tuple[float, float]:
        """Returns the planes' scale, as `TreeTarget` has it."""
        pairs, planes = gradients.pairs, self._planes
        # An output's gain has its own curvature below it, which the shared one is corrected to.
        own = np.array([gradients.totals[k].curvature for k in outputs]) + penalty
        factors, shares = np.zeros((2, len(pairs)))
        factors[outputs] = np.sqrt(
            np.divide(own.mean(), own, out=np.zeros_like(own), where=own > 0)
        )
        shares[outputs] = 1 / len(outputs)
        _project(pairs, self._directions(pairs, factors, key) * factors, shares, planes)
        weights = np.ones(planes.shape[1]) if sample is None else np.asarray(sample, float)
        sizes, totals = zip(*(weigh_pairs(plane, weights, plane) for plane in planes), strict=True)
        return max(sizes), totals[0]

    def _directions(self, pairs: np.ndarray, factors: np.ndarray, key: int) -> np.ndarray:
        """Planes x outputs, orthonormal: drawn at random, and turned towards large gradients.

        With as many planes as outputs, that turn changes no gain. It still lets the first plane,
        which orders the levels of categories, speak for every output in some round.
        """
        rng, n_outputs = np.random.default_rng(key), len(pairs)
        if self._n_planes == n_outputs and not self._can_mix:
            return rng.permutation(np.eye(n_outputs))
        stride = -(-pairs.shape[1] // _ROWS_TO_AIM)
        some = pairs[:, rng.integers(stride) :: stride, 0] * factors[:, None]
        some /= np.abs(some).max() or 1.0
        drawn = np.einsum("pk,kr->pr", rng.normal(size=(self._n_planes, n_outputs)), some)
        return np.ascontiguousarray(np.linalg.qr(np.einsum("kr,pr->kp", some, drawn))[0].T)


@kernel
def _project(
    pairs: np.ndarray, directions: np.ndarray, shares: np.ndarray, planes: np.ndarray
) -> None:
    """Each plane gets its mix of the outputs' gradients, and the same mix of their curvatures."""
    n_rows = pairs.shape[1]
    for first in range(0, n_rows, _ROWS_IN_CACHE):
        n = min(_ROWS_IN_CACHE, n_rows - first)
        for plane in range(len(planes)):
            mixed = flat(planes[plane], 2 * first)
            for cell in range(2 * n):
                mixed[cell] = 0.0
            for k in range(len(pairs)):
                own, along, share = flat(pairs[k], 2 * first), directions[plane, k], shares[k]
                for row in range(n):
                    mixed[2 * row] += along * own[2 * row]
                    mixed[2 * row + 1] += share * own[2 * row + 1]
