"""What a loss is. Built-in losses use this interface and no other."""

import math
from typing import Any, ClassVar

import numpy as np

from gbbench.derivatives.autodiff import by_jets
from gbbench.derivatives.differences import by_differences
from gbbench.errors import InputError
from gbbench.links import INVERSE_LINKS
from gbbench.metrics.base import weighted_mean
from gbbench.registry import Component

Array = np.ndarray
_LINK_OF_TASK = {"binary": "logit", "multiclass": "multinomial_logit"}


class Loss(Component):
    """A loss needs only `value`. The rest is derived from it unless given.

    Methods are called on any subset of the rows, from several threads, so each row's result must
    depend on that row alone. They never see weights, except where an argument says so.
    """

    # regression, binary (y is 0 or 1) or multiclass (y is 0..K-1 and raw is rows x K)
    task: ClassVar[str] = "regression"
    # For a regression with several outputs a row; raw is then rows x n_outputs.
    n_outputs: ClassVar[int] = 1
    # One of links.py, if not the task's own. Any other link is an `inverse_link` of your own.
    link_name: ClassVar[str | None] = None
    # What is reported each round. None means the mean of `value`.
    default_metric: ClassVar[Any] = None
    # Estimator parameters that suit it better than the booster's defaults, as {"max_depth": 3}.
    defaults: ClassVar[dict[str, Any]] = {}
    # A promise that a step s multiplies the Hessian by at most exp(curvature_growth * |s|).
    # Steps that it proves safe are not checked. It saves time and changes no result.
    curvature_growth: ClassVar[float] = math.inf

    def __init_subclass__(cls) -> None:
        # A new formula must not inherit what was worked out for its parent's.
        def place(name: str) -> int:
            return next(at for at, base in enumerate(cls.__mro__) if name in vars(base))

        for name in ("gradient_hessian", "start_value", "leaf_value", "curvature_growth"):
            if place(name) > place("value") and issubclass(cls.__mro__[place(name)], Loss):
                setattr(cls, name, vars(Loss)[name])

    def value(self, y: Array, raw: Array) -> Array:
        """The loss of each row."""
        raise InputError(f"The loss {self.label} must define value(self, y, raw).")

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        """The first and second derivative of `value` by each raw score, shaped like `raw`."""
        exact = by_jets(self.value, y, raw)
        if exact is None:
            return by_differences(self.value, y, raw, self.in_target_units())
        gradient, hessian = exact
        if not math.isfinite(gradient.sum() + hessian.sum()):
            # The chain rule can meet 0 * inf where the loss itself is fine, as sqrt(r²) does at 0.
            rows = ~np.isfinite(gradient + hessian).reshape(len(y), -1).all(axis=1)
            gradient, hessian = gradient.copy(), hessian.copy()
            gradient[rows], hessian[rows] = by_differences(
                self.value, y[rows], raw[rows], self.in_target_units()
            )
        return gradient, hessian

    def inverse_link(self, raw: Array) -> Array:
        """Predictions from raw scores."""
        return INVERSE_LINKS[self.link_name or _LINK_OF_TASK.get(self.task, "identity")](raw)

    def start_value(self, y: Array, weight: Array) -> Any:
        """Optional: the constant raw score, one for each output, with the least weighted loss."""
        raise NotImplementedError

    def leaf_value(self, y: Array, raw: Array, weight: Array) -> Any:
        """Optional: what to add to the raw scores of one leaf's rows, before the learning rate."""
        raise NotImplementedError

    def check_target(self, y: Array) -> None:
        """Optional: refuse targets outside the loss's domain, usually by calling `require`."""

    def require(self, y: Array, allowed: Array, domain: str) -> None:
        """Raise an error that names the first target that is not `allowed`."""
        if not allowed.all():
            raise InputError(
                f"The loss {self.label} needs {domain}, but y holds {y[~allowed][0]:g}."
            )

    def tuning_metric(self) -> Any:
        """What a sweep of this loss is scored by. None means the task's usual metric."""
        return self.default_metric

    def mean_value(self, y: Array, raw: Array, weight: Array | None = None) -> float:
        with np.errstate(all="ignore"):
            return weighted_mean(np.asarray(self.value(self.typed_target(y), raw)), weight)

    def typed_target(self, y: Array) -> Array:
        """`y` as the methods receive it: integers for many classes, so that it can index."""
        return np.ascontiguousarray(y, dtype=np.intp if self.task == "multiclass" else float)

    def in_target_units(self) -> bool:
        """Whether the (first) raw score is itself the prediction of y, with no link between."""
        if self.task != "regression":
            return False
        probe = np.full((1, self.n_outputs) if self.n_outputs > 1 else 1, -0.75)
        return bool(np.ravel(self.inverse_link(probe))[0] == -0.75)


class RankingLoss(Loss):
    """A loss over whole queries. It gives derivatives, and needs no value."""

    task = "ranking"
    default_metric = "ndcg"

    def gradient_hessian(  # type: ignore[override]
        self, y: Array, raw: Array, groups: Array
    ) -> tuple[Array, Array]:
        """Derivatives for some whole queries. `groups` numbers each row's query, rising from 0."""
        raise InputError(
            f"The loss {self.label} must define gradient_hessian(self, y, raw, groups)."
        )


def by_row(raw: Array) -> Array:
    """Outputs x rows as rows x outputs, or as one value a row if there is one output."""
    return raw[0] if len(raw) == 1 else raw.T


def as_seen(raw: Array) -> Array:
    """Outputs x rows as a loss sees it, and read-only, so that a loss cannot corrupt the fit."""
    seen = by_row(raw)
    seen.setflags(write=False)
    return seen
