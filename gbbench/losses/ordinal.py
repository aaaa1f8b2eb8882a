"""Ordered grades: the proportional odds model (McCullagh 1980)."""

from typing import Any

import numpy as np
from scipy.special import logit

from gbbench.errors import InputError
from gbbench.links import sigmoid
from gbbench.losses.base import Array, Loss
from gbbench.registry import register

MOST_GRADES = 256
_ROUNDS_A_STEP = 4  # the thresholds move slowly, and each move has the loss judged again


@register("loss", "ordinal")
class Ordinal(Loss):
    """P(y ≤ grade k) = sigmoid(θₖ - raw), with learnt thresholds θ. It predicts the mean grade."""

    # A classifier's, from the lowest. By default those of an ordered categorical, or else sorted.
    labels: list[bool | int | float | str] | None = None

    curvature_growth = 1.0

    def __init__(self, **parameters: object) -> None:
        super().__init__(**parameters)
        # Learnt. Until then the thresholds are taken to lie half a unit from each y.
        self.grades: Array | None = None
        self.thresholds = np.zeros(0)
        self.ranks: Array | None = None  # each class's place, where that is not its code

    def order_labels(self, labels: list[Any], order: list[Any] | None) -> None:
        order = self.labels or order
        if order is None and isinstance(labels[0], str):
            raise InputError(
                f"The loss {self.label} needs labels in order, but y is text, which has none. List "
                "them from the lowest, as in loss.labels=[low, mid, high], or in Python make y an "
                "ordered categorical or an Enum."
            )
        if order is not None:
            # On a command line, the label "1" of a text column is read as a number.
            places = {name: at for at, label in enumerate(order) for name in (label, str(label))}
            for label in [label for label in labels if label not in places]:
                raise InputError(f"y holds the label {label!r}, which loss.labels does not list.")
            self.ranks = np.argsort(np.argsort([places[label] for label in labels]))

    def value(self, y: Array, raw: Array) -> Array:
        low, high = self._bounds(y)
        inside = np.logaddexp(0, raw - high) + np.logaddexp(0, low - raw)
        return inside - np.log(-np.expm1(low - high))

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        low, high = self._bounds(y)
        over, under = sigmoid(raw - high), sigmoid(low - raw)
        return over - under, over * (1 - over) + under * (1 - under)

    def update(self, y: Array, raw: Array, index: int, weight: Array) -> None:
        if self.grades is None:
            if self.labels and self.ranks is None:
                raise InputError(
                    "loss.labels orders classes: use GBClassifier, or --task classification."
                )
            self.grades, codes = np.unique(self._ranked(y), return_inverse=True)
            if not 2 <= len(self.grades) <= MOST_GRADES:
                raise InputError(
                    f"The loss {self.label} takes 2 to {MOST_GRADES} grades, but y has "
                    f"{len(self.grades):,} distinct values."
                )
            totals = np.bincount(codes, weight).cumsum()
            self.thresholds = logit(totals[:-1] / totals[-1]) + np.average(raw, weights=weight)
        elif index % _ROUNDS_A_STEP == 0:
            self.thresholds = self.thresholds + self._newton_step(self._codes(y), raw, weight)

    def _newton_step(self, codes: Array, raw: Array, weight: Array) -> Array:
        def by_grade(terms: Array | float) -> Array:
            return np.bincount(codes, weight * terms, len(self.thresholds) + 1)

        edges, gaps = self._edges(), np.diff(self.thresholds)
        over, under = sigmoid(raw - edges[codes + 1]), sigmoid(edges[codes] - raw)
        slope = by_grade(under)[1:] - by_grade(over)[:-1]
        bend = by_grade(under * (1 - under))[1:] + by_grade(over * (1 - over))[:-1]
        # Each middle grade also pushes its two thresholds apart.
        inverse, across = np.exp(-gaps) / -np.expm1(-gaps), np.diff(np.eye(len(slope)), axis=0)
        push = by_grade(1.0)[1:-1] * inverse
        hessian = np.diag(bend + 1e-9 * weight.mean()) + across.T * (push * (1 + inverse)) @ across
        step = np.linalg.solve(hessian, push @ across - slope)
        return step / max(1.0, np.abs(step).max(), (-2 * np.diff(step) / gaps).max(initial=0))

    def class_probabilities(self, raw: Array) -> Array:
        shares = self._shares(raw)
        return shares if self.ranks is None else shares[:, self.ranks]

    def inverse_link(self, raw: Array) -> Array:
        return raw if self.grades is None else self._shares(raw) @ self.grades

    def _shares(self, raw: Array) -> Array:
        return np.diff(sigmoid(self._edges() - raw[:, None]), axis=1)

    def _ranked(self, y: Array) -> Array:
        return y if self.ranks is None else self.ranks[y.astype(np.intp)]

    def _edges(self) -> Array:
        return np.concatenate([[-np.inf], self.thresholds, [np.inf]])

    def _codes(self, y: Array) -> Array:
        """A grade that training did not have counts as the nearest that it did."""
        grades = np.asarray(self.grades)
        return np.searchsorted((grades[:-1] + grades[1:]) / 2, self._ranked(y))

    def _bounds(self, y: Array) -> tuple[Array, Array]:
        if self.grades is None:
            return self._ranked(y) - 0.5, self._ranked(y) + 0.5
        edges, codes = self._edges(), self._codes(y)
        return edges[codes], edges[codes + 1]
