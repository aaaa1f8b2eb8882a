"""What a loss is. Built-in losses use this interface and no other."""

import copy
import math
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from gbbench.data.rows import Rows
from gbbench.derivatives.autodiff import by_jets
from gbbench.derivatives.differences import by_differences
from gbbench.errors import InputError
from gbbench.links import INVERSE_LINKS
from gbbench.metrics.base import further_arguments, weighted_mean
from gbbench.registry import Component

Array = np.ndarray
Columns = Mapping[str, Array]
NO_COLUMNS: Columns = MappingProxyType({})
# How many arguments each method has before those that name columns.
_LEADING = {
    "value": 2,
    "gradient_hessian": 2,
    "check_target": 1,
    "start_value": 2,
    "leaf_value": 3,
    "update": 3,
}
_WORKED_OUT = ("gradient_hessian", "start_value", "leaf_value", "curvature_growth", "soft_labels")
LINK_OF_TASK = {"binary": "logit", "multiclass": "multinomial_logit"}


class Loss(Component):
    """A loss needs only `value`. The rest is derived from it unless given.

    A method's further arguments name per-row columns. Methods are called on any subset of the rows,
    from several threads, so each row's result must depend on that row alone, unless `rowwise` is
    False. The fit applies the sample weights.
    """

    # regression, binary (y is 0 or 1) or multiclass (y is 0..K-1 and raw is rows x K)
    task: ClassVar[str] = "regression"
    # For a regression with several outputs a row; raw is then rows x n_outputs.
    n_outputs: ClassVar[int] = 1
    output_names: ClassVar[tuple[str, ...]] = ()  # of the columns of its predictions
    # False: it gets all training rows at once and in order, and defines `gradient_hessian`.
    rowwise: ClassVar[bool] = True
    # A loss for classes that also takes their probabilities as y, and is linear in them.
    soft_labels: ClassVar[bool] = False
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

        for name in _WORKED_OUT:
            if place(name) > place("value") and issubclass(cls.__mro__[place(name)], Loss):
                setattr(cls, name, vars(Loss)[name])

    def value(self, y: Array, raw: Array, *columns: Any, **named: Any) -> Array:
        """The loss of each row."""
        raise InputError(f"The loss {self.label} must define value(self, y, raw).")

    def gradient_hessian(
        self, y: Array, raw: Array, *_: Any, **columns: Any
    ) -> tuple[Array, Array]:
        """The first and second derivative of `value` by each raw score, shaped like `raw`."""
        columns = self._taken("value", columns)
        exact = by_jets(self.value, y, raw, **columns)
        if exact is None:
            return by_differences(self.value, y, raw, self.in_target_units(), **columns)
        gradient, hessian = exact
        if not math.isfinite(gradient.sum() + hessian.sum()):
            # The chain rule can meet 0 * inf where the loss itself is fine, as sqrt(r²) does at 0.
            rows = ~np.isfinite(gradient + hessian).reshape(len(y), -1).all(axis=1)
            gradient, hessian = gradient.copy(), hessian.copy()
            theirs = {name: column[rows] for name, column in columns.items()}
            gradient[rows], hessian[rows] = by_differences(
                self.value, y[rows], raw[rows], self.in_target_units(), **theirs
            )
        return gradient, hessian

    def update(self, y: Array, raw: Array, index: int, *columns: Any, **named: Any) -> None:
        """Optional: change its own parameters before each round, given all training rows.

        It runs on the model's own copy of the loss, whose parameters are saved with the model.
        """

    def without_update(self) -> "Loss":
        """Optional: the loss with its parameters fixed, for a booster that blends many fits."""
        return self

    def inverse_link(self, raw: Array) -> Array:
        """Predictions from raw scores."""
        return INVERSE_LINKS[self.link_name or LINK_OF_TASK.get(self.task, "identity")](raw)

    def start_value(self, y: Array, weight: Array) -> Any:
        """Optional: the constant raw score, one for each output, with the least weighted loss."""
        raise NotImplementedError

    def leaf_value(self, y: Array, raw: Array, weight: Array) -> Any:
        """Optional: what to add to the raw scores of one leaf's rows, before the learning rate."""
        raise NotImplementedError

    def class_probabilities(self, raw: Array) -> Array:
        """Optional, for a regression on ordered classes, which GBClassifier then takes too."""
        raise NotImplementedError

    def order_labels(self, labels: list[Any], order: list[Any] | None) -> None:
        """Optional, with `class_probabilities`: take in the sorted labels that y's codes stand for,
        and the categories of a y that was an ordered categorical."""
        declared = labels if order is None else [label for label in order if label in labels]
        if declared != labels or (order is None and isinstance(labels[0], str)):
            raise InputError(f"The loss {self.label} needs labels that sort in order. Number them.")

    def distribution(self, prediction: Array) -> Any:
        """Optional: each row's frozen distribution of scipy.stats, for `crps` and `coverage`."""
        return None

    @property
    def quantile_levels(self) -> tuple[float, ...] | None:
        """Optional: the level of the quantile that each column of its predictions holds."""
        return None

    def check_target(self, y: Array, *columns: Any, **named: Any) -> None:
        """Optional: refuse targets outside the loss's domain, usually by calling `require`."""

    def require(self, y: Array, allowed: Array, domain: str, name: str = "y") -> None:
        """Raise an error that names the first target that is not `allowed`."""
        if not allowed.all():
            raise InputError(
                f"The loss {self.label} needs {domain}, but {name} holds {y[~allowed][0]:g}."
            )

    def tuning_metric(self) -> Any:
        """What a sweep of this loss is scored by. None means the task's usual metric."""
        return self.default_metric

    @property
    def column_names(self) -> tuple[str, ...]:
        """The per-row columns that its methods name, optional ones included."""
        return tuple(self._named_columns())

    def require_columns(self, given: Collection[str]) -> None:
        """Raise an error that names a column that it needs, or one that seems to be misnamed."""
        named = self._named_columns()
        for name in [name for name in named if name not in given]:
            similar = get_close_matches(name, [other for other in given if other not in named], 1)
            if named[name] or similar:
                have = f"only {', '.join(map(repr, given))}" if given else "none"
                raise InputError(
                    f"The loss {self.label} takes the column {name!r}, but these rows have {have}. "
                    f"Pass columns={{{name!r}: ...}}, in an eval_set's dict too, or --column "
                    f"{name}=COLUMN."
                )

    def columns_of(self, rows: Rows) -> Columns:
        """The columns that it names. Where it sees a whole table, `weight` is one."""
        if not (names := self.column_names) and self.rowwise:
            return NO_COLUMNS
        self.require_columns(rows.columns)
        taken = {name: read_only(rows.columns[name]) for name in names if name in rows.columns}
        return taken if self.rowwise else taken | {"weight": read_only(rows.weight_or_ones)}

    def call(self, method: str, *arguments: Any, columns: Columns = NO_COLUMNS) -> Any:
        """Call one of its methods, with those of the columns that the method names."""
        return getattr(self, method)(*arguments, **self._taken(method, columns))

    def _taken(self, method: str, columns: Columns) -> dict[str, Array]:
        if not columns:
            return {}
        names, takes_any = self._further(method)
        return {name: column for name, column in columns.items() if takes_any or name in names}

    def _further(self, method: str) -> tuple[dict[str, bool], bool]:
        has_groups = method == "gradient_hessian" and self.task == "ranking"
        return further_arguments(getattr(self, method), _LEADING[method] + has_groups)

    def _named_columns(self) -> dict[str, bool]:
        """With whether each is required."""
        named: dict[str, bool] = {}
        for method in _LEADING:
            for name, is_required in self._further(method)[0].items():
                if name != "weight" or (self.rowwise and method != "update"):
                    named[name] = is_required or named.get(name, False)
        return named

    def mean_value(
        self, y: Array, raw: Array, weight: Array | None = None, columns: Columns = NO_COLUMNS
    ) -> float:
        """The weighted mean of `value`. A loss of the whole table may give that number itself."""
        columns = self.columns_of(Rows(None, y, weight, columns=columns))
        with np.errstate(all="ignore"):
            values = np.asarray(self.call("value", self.typed_target(y), raw, columns=columns))
            return weighted_mean(values, weight) if values.ndim else float(values)

    def typed_target(self, y: Array) -> Array:
        """`y` as the methods receive it: integers for many classes, so that it can index."""
        are_codes = self.task == "multiclass" and np.ndim(y) == 1
        return np.ascontiguousarray(y, dtype=np.intp if are_codes else float)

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

    def gradient_hessian(
        self, y: Array, raw: Array, groups: Array, **columns: Array
    ) -> tuple[Array, Array]:
        """Derivatives for some whole queries. `groups` numbers each row's query, rising from 0."""
        raise InputError(
            f"The loss {self.label} must define gradient_hessian(self, y, raw, groups)."
        )


def own_copy(loss: Loss) -> Loss:
    """A loss that updates itself as it stands now. Any other is shared, for callbacks."""
    return copy.deepcopy(loss) if loss.defines("update") else loss


def read_only(array: Array) -> Array:
    """A view through which a plug-in cannot change the user's data."""
    view = array.view()
    view.setflags(write=False)
    return view


def frozen(array: Array) -> Array:
    """A copy that nothing can change, so that being the same array means having the same values."""
    if not isinstance(array, np.ndarray) or array.flags.writeable or not array.flags.owndata:
        array = np.array(array)
        array.setflags(write=False)
    return array


def by_row(raw: Array) -> Array:
    """Outputs x rows as rows x outputs, or as one value a row if there is one output."""
    return raw[0] if len(raw) == 1 else raw.T


def as_seen(raw: Array) -> Array:
    """Outputs x rows as a loss sees it, and read-only, so that a loss cannot corrupt the fit."""
    seen = by_row(raw)
    seen.setflags(write=False)
    return seen
