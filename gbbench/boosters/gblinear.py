"""Boosted linear models: elastic-net coordinate descent (Friedman, Hastie and Tibshirani 2010)."""

import numpy as np

from gbbench.boosters.base import EVERY_BOOSTER, Booster, uses
from gbbench.engine.coordinate_descent import design_columns, means_and_centres, sweep
from gbbench.engine.fit import Fit
from gbbench.errors import InputError
from gbbench.model.ensemble import Round
from gbbench.model.linear import owners
from gbbench.registry import register
from gbbench.threads import thread_map


@register("booster", "gblinear")
class GBLinear(Booster):
    """Each round takes a Newton step on the bias, and then on each coefficient in turn.

    The objective is the weighted mean loss plus ½λ|w|² + α|w|₁. The bias is not penalised.
    """

    defaults = EVERY_BOOSTER | uses("loss reg_lambda reg_alpha", learning_rate=0.5)

    def begin(self, fit: Fit) -> None:
        if fit.automatic:
            raise InputError("gblinear takes a number for reg_lambda, not 'auto'.")
        model, X, n_levels = fit.model, fit.rows.X, fit.model.schema.n_levels
        means, centres = fit.shared(
            "means", lambda: means_and_centres(X, n_levels, fit.given_weight)
        )
        if model.members.coefficients is None:
            model.means = means
        self._centres = centres[owners(n_levels)]
        self._columns = fit.shared(
            ("design", model.means.tobytes()),
            lambda: design_columns(X, n_levels, model.means, self._centres),
        )
        self._coefficients = np.zeros((len(fit.raw), len(owners(n_levels)) + 1))
        if fit.model.members.coefficients is not None:
            self._coefficients += fit.model.members.coefficients
        total_weight = fit.rows.weight_or_ones.sum()
        self._l2 = fit.settings.reg_lambda * total_weight
        self._l1 = fit.settings.reg_alpha * total_weight

    def round(self, fit: Fit, index: int) -> Round:
        gradients, rate = fit.objective.gradients(fit.raw), fit.settings.learning_rate
        steps, direction = np.empty_like(self._coefficients), np.empty_like(fit.raw)
        # Overshooting coordinate by coordinate can lead uphill, so a rate above 1 comes last.
        rule = min(rate, 1.0) * fit.objective.damping, self._l2, self._l1

        def propose(k: int) -> None:
            state = gradients.pairs[k], self._coefficients[k]
            sweep(self._columns, *state, rule, steps[k], direction[k])

        def penalty(multiple: float) -> float:
            slopes = (self._coefficients + multiple * steps)[:, :-1]
            return 0.5 * self._l2 * np.square(slopes).sum() + self._l1 * np.abs(slopes).sum()

        thread_map(propose, range(len(steps)), fit.threads)
        if not np.isfinite(steps).all():
            raise InputError(f"gblinear overflowed in round {index}: rescale the features.")
        if rate > 1:
            steps, direction = rate * steps, rate * direction
        multiple = fit.objective.multiple_along(fit.raw, direction, rate, penalty)
        fit.raw += direction if multiple == 1 else multiple * direction
        steps *= multiple
        steps[:, -1] -= (steps[:, :-1] * self._centres).sum(axis=1)
        self._coefficients += steps
        return Round(coefficients=steps)
