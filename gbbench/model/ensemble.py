"""The rounds of a fit, and how they make a prediction."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import numpy as np

from gbbench.data.dataset import Task
from gbbench.data.encoding.matrix import Matrix
from gbbench.data.encoding.schema import Schema
from gbbench.data.offsets import Offset
from gbbench.data.rows import Rows
from gbbench.errors import InputError
from gbbench.losses.base import Loss, by_row, read_only
from gbbench.model.encoding import Encoding
from gbbench.model.linear import add_linear, widened
from gbbench.threads import row_chunks
from gbbench.trees.blocks import Columns, by_column, in_memory_parts
from gbbench.trees.predict import Forest
from gbbench.trees.tree import Tree

# running_mean counts the start value as one more member.
Combine = Literal["sum", "mean", "running_mean", "median"]
_NONE_DROPPED = np.zeros(0, np.int64)


@dataclass
class Round:
    """What one round adds to a model."""

    trees: list[Tree] = field(default_factory=list)
    coefficients: np.ndarray | None = None  # see model/linear.py
    weight: float = 1.0
    # Earlier rounds whose weights this round multiplies by `factor`, or each by its own.
    dropped: np.ndarray = field(default_factory=lambda: _NONE_DROPPED)
    factor: float | np.ndarray = 1.0
    error: float | None = None  # its weighted training error, where the booster has one
    last: bool = False  # no round can follow it

    def __post_init__(self) -> None:
        self.dropped = np.asarray(self.dropped, np.int64)

    def reweighted(self) -> Iterable[tuple[int, float]]:
        """Each earlier round that it changes, and the factor."""
        if not len(self.dropped):
            return ()
        factors = np.broadcast_to(self.factor, self.dropped.shape)
        return zip(self.dropped.tolist(), factors.tolist(), strict=True)

    def __getstate__(self) -> dict[str, object]:
        """Trees as their fields, since skops, which `mlflow.sklearn` saves with, takes no slots."""
        names = [each.name for each in fields(Tree)]
        return vars(self) | {"trees": [[getattr(t, name) for name in names] for t in self.trees]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, trees=[Tree(*tree) for tree in state["trees"]])


class Members:
    """Weighted rounds, packed so that their sum is one call."""

    def __init__(self, rounds: Iterable[Round], weights: Iterable[float], model: "Model") -> None:
        self.trees: list[Tree] = []
        self.tree_weights: list[float] = []
        self.coefficients: Any = None
        self._schema, self._means = model.columns, model.means
        for round_, weight in zip(rounds, weights, strict=True):
            self.trees += round_.trees
            self.tree_weights += [weight] * len(round_.trees)
            if round_.coefficients is not None:
                earlier = 0.0 if self.coefficients is None else self.coefficients
                self.coefficients = earlier + weight * round_.coefficients
        self._forest = Forest(self.trees, self.tree_weights) if self.trees else None

    def add_to(self, raw: np.ndarray, X: Any, threads: int) -> None:
        if self._forest:
            self._forest.add_to(raw, X, threads)
        if self.coefficients is not None:
            rows = X.array.T if isinstance(X, Columns) else X
            add_linear(raw, rows, self._schema.n_levels, self._means, self.coefficients)


@dataclass
class Model:
    """A table goes through `encode`, then `raw`, then the loss's link in `response`.

    Raw scores are outputs x rows.
    """

    schema: Schema
    task: Task
    classes: np.ndarray | None
    loss: Loss
    combine: Combine
    start: np.ndarray
    means: np.ndarray  # by column: what a linear member takes for a missing number
    needs_margin: bool = False  # it was fitted on top of one
    offset: Offset | None = None  # the column of a table that holds that margin
    n_targets: int = 1  # the columns of y
    encoding: Encoding | None = None  # the encoders, if there are any
    rounds: list[Round] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)  # as they stand after the last round
    _members: Members | None = field(default=None, repr=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_members": None}

    def append(self, round_: Round) -> None:
        for index, factor in round_.reweighted():
            self.weights[index] *= factor
        self.rounds.append(round_)
        self.weights.append(round_.weight)
        self._members = None

    def first(self, n_rounds: int) -> "Model":
        """The model as it was after so many rounds."""
        model = replace(self, rounds=[], weights=[], _members=None)
        for round_ in self.rounds[:n_rounds]:
            model.append(round_)
        return model

    def with_levels(self, schema: Schema) -> "Model":
        """A copy under an extended schema. Its rounds still take the new levels as missing."""
        model = replace(self.first(0), schema=schema)
        before, now = self.columns.n_levels, model.columns.n_levels
        for round_ in self.rounds:
            if round_.coefficients is not None:
                wider = widened(round_.coefficients, before, now)
                round_ = replace(round_, coefficients=wider)
            model.append(round_)
        return model

    @property
    def columns(self) -> Schema:
        """What the rounds read: the user's features, unless encoders stand between."""
        return self.encoding.schema(self.schema) if self.encoding else self.schema

    @property
    def n_outputs(self) -> int:
        if self.task == "multiclass" and self.classes is not None and not self._has_ordered_classes:
            return len(self.classes)
        return self.n_targets if self.loss.n_outputs == 1 else self.loss.n_outputs

    @property
    def is_by_target(self) -> bool:
        """Whether there are several targets, and the loss applies to each by itself."""
        return self.n_targets > 1 and self.loss.n_outputs == 1 and self.loss.task != "multiclass"

    @property
    def _has_ordered_classes(self) -> bool:
        return self.classes is not None and self.loss.defines("class_probabilities")

    @property
    def members(self) -> Members:
        self._members = self._members or Members(self.rounds, self.weights, self)
        return self._members

    @property
    def divisor(self) -> float:
        if self.combine == "sum":
            return 1.0
        return (sum(self.weights) + (self.combine == "running_mean")) or 1.0

    def encode(self, X: object) -> Matrix:
        """A user's table as the matrix that the rounds take. Every prediction starts here."""
        matrix = self.schema.encode(X)
        return self.encoding.apply(matrix) if self.encoding else matrix

    def full_margin(self, margin: np.ndarray | None) -> np.ndarray | None:
        """Outputs x rows. One column applies to the first output, or to each of its quantiles."""
        self._check_margin(margin)
        if margin is None or len(margin) == self.n_outputs:
            return margin
        are_alike = self.n_targets == 1 and self.loss.quantile_levels
        return np.pad(
            margin, [(0, self.n_outputs - 1), (0, 0)], "edge" if are_alike else "constant"
        )

    def _check_margin(self, margin: np.ndarray | None) -> None:
        if margin is None:
            if self.offset:
                raise InputError(
                    f"This model needs {self.offset}, which these rows lack. For its own part "
                    "of the score, pass base_margin=0."
                )
            if self.needs_margin:
                raise InputError(
                    "This model was fitted on top of a base_margin, so it needs one for these "
                    "rows too. For its own part of the score, pass base_margin=0."
                )
        elif self.combine in ("mean", "median"):
            raise InputError("base_margin needs a booster whose rounds add to a score.")
        elif len(margin) != self.n_outputs and (len(margin) > 1 or self.loss.task == "multiclass"):
            outputs = f"the model has {self.n_outputs} outputs"
            raise InputError(f"base_margin has {len(margin)} columns, but {outputs}.")

    def check_rows(self, rows: Rows) -> None:
        """Refuse rows that the loss could not score."""
        columns = self.loss.columns_of(rows)
        for y in rows.y.T if self.is_by_target else [rows.y]:
            self.loss.call("check_target", y, columns=columns)

    def mean_loss(self, rows: Rows, raw: np.ndarray) -> float:
        """The weighted mean of the loss, over the targets too."""
        parts = zip(rows.y.T, raw, strict=True) if self.is_by_target else [(rows.y, by_row(raw))]
        given = rows.weight, rows.columns
        means = [
            self.loss.mean_value(read_only(y), read_only(scores), *given) for y, scores in parts
        ]
        return sum(means) / len(means)

    def baseline(self, n_rows: int, margin: np.ndarray | None) -> np.ndarray:
        raw, added = self.start[:, None].repeat(n_rows, 1), self.full_margin(margin)
        if added is not None:
            raw += added
        return raw

    def raw(self, X: Any, margin: np.ndarray | None = None, threads: int = 1) -> np.ndarray:
        raw = self.baseline(X.shape[0], margin)
        if self.combine == "sum":
            self.members.add_to(raw, X, threads)
        elif self.combine == "median":  # holds every member's prediction, so in chunks
            for start, part in in_memory_parts(X):
                for rows in row_chunks(part.shape[0]):
                    median = Scores(self, part[rows], None, threads).raw()
                    raw[:, start + rows.start : start + rows.stop] = median
        else:
            total = np.zeros_like(raw)
            self.members.add_to(total, X, threads)
            raw += total / self.divisor
        return raw

    def stages(self, X: Any, margin: np.ndarray | None, threads: int) -> Iterator[np.ndarray]:
        """The raw scores after each round."""
        growing = self.first(0)
        scores = Scores(growing, by_column(X), margin, threads)
        for round_ in self.rounds:
            growing.append(round_)
            yield scores.raw().copy()

    def response(self, raw: np.ndarray) -> np.ndarray:
        """Numbers, P(class 1) for two classes, or rows x classes. Each target has a column."""
        if self.is_by_target:
            return np.column_stack([self.loss.inverse_link(scores) for scores in raw])
        if self.task == "multiclass" and self._has_ordered_classes:
            return self.loss.class_probabilities(by_row(raw))
        return self.loss.inverse_link(by_row(raw))

    def probabilities(self, raw: np.ndarray) -> np.ndarray:
        shares = self.response(raw)
        if shares.ndim == 2:
            return shares
        both = np.empty((len(shares), 2))
        both[:, 0], both[:, 1] = 1.0 - shares, shares
        return both

    def predictions(self, raw: np.ndarray) -> np.ndarray:
        """Numbers, or the original labels."""
        if self.classes is None:
            return self.response(raw)
        if self.n_targets > 1:
            return self.classes[(self.response(raw) > 0.5).astype(np.intp)]
        return self.classes[self.probabilities(raw).argmax(axis=1)]


class Scores:
    """The raw scores of some rows under a growing model, at the cost of its new rounds only."""

    def __init__(self, model: Model, X: Any, margin: np.ndarray | None, threads: int) -> None:
        self._model, self._X, self._threads = model, X, threads
        self._baseline = model.baseline(X.shape[0], margin)
        self._total = self._baseline if model.combine == "sum" else np.zeros_like(self._baseline)
        self._weights: list[float] = []
        self._each: list[np.ndarray] = []

    def raw(self) -> np.ndarray:
        model = self._model
        rounds, changes = [], []
        for new in model.rounds[len(self._weights) :]:
            rounds.append(new)
            changes.append(new.weight)
            for index, factor in new.reweighted():
                rounds.append(model.rounds[index])
                changes.append(self._weights[index] * (factor - 1))
                self._weights[index] *= factor
            self._weights.append(new.weight)
        if model.combine == "median":
            for new in model.rounds[len(self._each) :]:
                self._each.append(self._baseline.copy())
                Members([new], [1.0], model).add_to(self._each[-1], self._X, self._threads)
        else:
            Members(rounds, changes, model).add_to(self._total, self._X, self._threads)
        if model.combine == "sum":
            return self._total
        if model.combine == "median" and self._each:
            return _weighted_median(np.concatenate(self._each), np.array(self._weights))[None]
        return self._baseline + self._total / model.divisor


def _weighted_median(each: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = np.argsort(each, axis=0)
    running = np.cumsum(weights[order], axis=0)
    rows = np.arange(each.shape[1])
    return each[order[(running >= 0.5 * running[-1]).argmax(axis=0), rows], rows]
