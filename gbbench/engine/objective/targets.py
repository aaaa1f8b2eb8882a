"""Several targets under a loss of one, side by side, for trees that they all share."""

from collections.abc import Sequence

import numpy as np

from gbbench.engine.objective.base import Gradients, Leaves, Objective
from gbbench.losses.base import Array


class SeparateTargets(Objective):
    """Gathers its parts' gradients. Steps are taken by the parts themselves."""

    def __init__(self, parts: Sequence[Objective]) -> None:
        self._parts, first = parts, parts[0]
        self.loss, self.rows, self.curvature = first.loss, first.rows, first.curvature
        self.n_outputs, self.pairs = len(parts), np.empty((len(parts), *first.pairs.shape[1:]))
        self.tilted = [k for k, part in enumerate(parts) if part.tilted]
        for k, part in enumerate(parts):
            part.keep_pairs_in(self.pairs[k : k + 1])

    @property
    def parts(self) -> Sequence[Objective]:
        return self._parts

    def formula(self) -> object:
        return self.parts[0].formula()

    def start(self) -> Array:
        return np.concatenate([part.start() for part in self.parts])

    def gradients(self, raw: Array) -> Gradients:
        each = [part.gradients(raw[k : k + 1]) for k, part in enumerate(self.parts)]
        return Gradients(self.pairs, [own.totals[0] for own in each])

    def tilt(self, raw: Array, gradients: Gradients) -> None:
        for k in self.tilted:
            own = Gradients(self.pairs[k : k + 1], [gradients.totals[k]])
            self.parts[k].tilt(raw[k : k + 1], own)
            gradients.totals[k] = own.totals[0]

    def derivatives(self, raw: Array, chunk: slice) -> tuple[Array, Array]:
        each = [part.derivatives(raw[k : k + 1], chunk) for k, part in enumerate(self.parts)]
        gradient, hessian = np.concatenate(each, axis=1)
        return gradient, hessian

    def best_start(self) -> Array:
        return np.concatenate([part.best_start() for part in self.parts])

    def minimisers(
        self,
        raw: Array,
        tree: Leaves,
        sampled: Array | None,
        reg_alpha: float,
        wanted: Array | None,
    ) -> Array:
        k, alone = tree.output, tree._replace(output=0)
        return self.parts[k].minimisers(raw[k : k + 1], alone, sampled, reg_alpha, wanted)
