"""Test a loss, and say in plain words what is wrong with it."""

import traceback
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from gbbench.data.rows import Rows
from gbbench.derivatives.autodiff import by_jets
from gbbench.derivatives.differences import by_differences
from gbbench.engine.objective.base import Objective
from gbbench.engine.objective.choice import check_declarations, objective_for
from gbbench.engine.objective.evaluation import derivatives, values
from gbbench.engine.objective.independence import refuse_coupled_rows
from gbbench.engine.objective.start import best_constant, negligible
from gbbench.errors import InputError
from gbbench.estimators import estimator_for
from gbbench.losses.base import Array, Loss, as_seen
from gbbench.metrics.ranking import NDCG

ROWS, CLASSES, QUERY_SIZE, ROUNDS = 600, 3, 10, 30
LIKELY_RAW = 30  # behind a link, ordinary fits stay within this


class CheckResult(NamedTuple):
    check: str
    status: Literal["ok", "warning", "FAILED"]
    detail: str


class Wrong(Exception):
    """The loss would train wrongly."""


class Doubtful(Exception):
    """The loss will usually train, but its author should look."""


class LossCheck:
    """A loss on a small made-up problem. Each check returns what it saw, or raises."""

    def __init__(self, loss: Loss) -> None:
        check_declarations(loss)
        self.loss = loss
        rng = np.random.default_rng(0)
        self.X = rng.normal(size=(ROWS, 3))
        self.y = _target_in_domain(loss, self.X[:, 0] + 0.5 * rng.normal(size=ROWS))
        self.weight = rng.uniform(0.5, 2, ROWS) * (1 + 2 * (self.y > self.y.mean()))
        self.groups = np.arange(ROWS) // QUERY_SIZE if loss.task == "ranking" else None
        self.n_outputs = CLASSES if loss.task == "multiclass" else loss.n_outputs
        self._noise = rng.normal(size=(self.n_outputs, ROWS))

    @cached_property
    def raw(self) -> Array:
        """Scores such as a fit would visit."""
        raw = 1.5 * self._noise
        if self.loss.in_target_units():
            # Between targets, since the loss may not be defined beyond them.
            mix = 1 / (1 + np.exp(-raw[0]))
            raw[0] = mix * self.y + (1 - mix) * self.y.mean() * np.exp(self.X[:, 1] / 8)
        return raw

    def results(self) -> Iterator[CheckResult]:
        """Run the checks. After a wrong shape or gradient, the later ones would only repeat it."""
        basic: list[Callable[[], str]] = [self.shape, self.independence, self.sign]
        further: list[Callable[[], str]] = [self.fit]
        if self.groups is None:
            basic.append(self.gradient)
            further = [self.hessian, self.start, self.link, self.fit]
        for check in [*basic, self.extremes, *further]:
            result = _run(check)
            yield result
            if result.status == "FAILED" and check in basic:
                return

    def derivatives_at(self, raw: Array, rows: slice = slice(None)) -> Array:
        """(gradient, Hessian) x outputs x rows."""
        groups = [] if self.groups is None else [self.groups[rows]]
        return np.array(derivatives(self.loss, self.y[rows], raw[:, rows], *groups))

    def _results(self, raw: Array, rows: slice = slice(None)) -> dict[str, Array]:
        found = {}
        if self.groups is None:
            found["value"] = values(self.loss, self.y[rows], raw[:, rows])[None]
        found["gradient"], found["Hessian"] = self.derivatives_at(raw, rows)
        return found

    def _first(self, bad: Array, raw: Array, found: Array) -> str:
        k, row = np.argwhere(bad)[0]
        scores = ", ".join(f"{score:.4g}" for score in raw[:, row])
        output = f" for output {k}" if len(bad) > 1 else ""
        return f"at y={self.y[row]:.4g}, raw={scores} it is {found[k, row]:.4g}{output}"

    def shape(self) -> str:
        for what, found in self._results(self.raw).items():
            if (bad := ~np.isfinite(found)).any():
                raise Wrong(f"The {what} is not finite: {self._first(bad, self.raw, found)}.")
        return "One finite result for each row."

    def independence(self) -> str:
        refuse_coupled_rows(self.loss, self.y, self.n_outputs, self.groups)
        unit = "row" if self.groups is None else "query"
        return f"Each {unit}'s results depend on that {unit} alone."

    def sign(self) -> str:
        gradient = self.derivatives_at(self.raw)[0]
        if not gradient.any():
            raise Wrong("The gradient is zero everywhere, so there is nothing to descend.")
        if self.groups is not None:
            if np.sum(gradient * (self.y - self.y.mean())) >= 0:
                raise Wrong("The gradient has the wrong sign: it lowers the more relevant rows.")
            return "More relevant rows are raised."
        agreement = gradient * self._differences[0]
        if (agreement < 0).sum() > (agreement > 0).sum():
            raise Wrong(
                f"The gradient has the wrong sign: {self._against(agreement < 0, 0)}. Return the "
                "derivative of value by raw, not its negative."
            )
        return "The gradient points up the slope of the value."

    def gradient(self) -> str:
        self._compare(0, "gradient")
        if not self._is_derived():
            return "It matches differences of the value."
        if by_jets(self.loss.value, self.y, as_seen(self.raw)):
            return "Derived exactly from the value."
        return "Derived by differences; plain NumPy calls, or your own derivatives, are faster."

    def hessian(self) -> str:
        self._compare(1, "Hessian")
        if self._objective.newton.all():
            return "It matches differences, and suits Newton steps on this sample."
        return "It matches differences, but is too flat here for Newton steps: leaves are searched."

    def _is_derived(self) -> bool:
        return not self.loss.defines("gradient_hessian")

    @cached_property
    def _differences(self) -> Array:
        pair = by_differences(
            self.loss.value, self.y, as_seen(self.raw), self.loss.in_target_units()
        )
        return np.array([np.atleast_2d(part.T) for part in pair])

    def _against(self, bad: Array, order: int) -> str:
        found = self._first(bad, self.raw, self.derivatives_at(self.raw)[order])
        return (
            f"{found}, where differences of the value give {self._differences[order][bad][0]:.4g}"
        )

    def _compare(self, order: int, what: str) -> None:
        found, expected = self.derivatives_at(self.raw)[order], self._differences[order]
        slack = 1e-5 * np.abs(self._differences[0]).mean() / self.raw.std()
        bad = ~np.isclose(found, expected, rtol=1e-3, atol=slack)
        if bad.mean() > 0.005:  # differences themselves can be off right beside a kink
            ratios = found[expected != 0] / expected[expected != 0]
            ratio = np.median(ratios) if len(ratios) else 0
            steady = ratio != 0 and np.isclose(ratios, ratio, rtol=1e-3).mean() > 0.95
            factor = f" It is {ratio:.3g} times too large throughout." if steady else ""
            raise Wrong(
                f"The {what} is wrong on {bad.mean():.0%} of the sample: "
                f"{self._against(bad, order)}.{factor}"
            )

    def extremes(self) -> str:
        plain = self.loss.in_target_units()
        sizes = [3, 10, LIKELY_RAW, 100, 300, 1000, *([1e4, 1e6] if plain else [])]
        huge = np.zeros(ROWS, bool)  # a loss that grows like exp has the right to overflow
        for size in sizes:
            raw = np.sign(self._noise) * (min(size, LIKELY_RAW) if plain else size)
            raw[0] = np.sign(self._noise[0]) * size + plain * self.y
            for what, found in self._results(raw).items():
                if (bad := ~np.isfinite(found) & ~huge).any():
                    verdict = Wrong if plain or size <= LIKELY_RAW else Doubtful
                    raise verdict(
                        f"The {what} is not finite far out: {self._first(bad, raw, found)}. Look "
                        "for exp overflowing or a log of 0; np.logaddexp avoids both."
                    )
                huge |= (np.abs(found) > 1e30).any(axis=0)
        return f"Finite for raw scores out to ±{sizes[-1]:,.0f}."

    @cached_property
    def _objective(self) -> Objective:
        return objective_for(self.loss, Rows(None, self.y, self.weight), CLASSES)

    def start(self) -> str:
        target = self._objective.target
        start = self._objective.start()
        better = best_constant(target, start)
        at_start, least = (target.total_at(point) / self.weight.sum() for point in (start, better))
        slack = 1e-7 * (abs(at_start) + abs(least))
        if self.n_outputs > 1 and not self.loss.defines("start_value"):  # it may stop on a plateau
            slack += self.n_outputs * negligible(target, start) / self.weight.sum()
        if least < at_start - slack:
            cause = "start_value is not optimal (does it use the weights?)"
            raise Wrong(
                f"{cause if self.loss.defines('start_value') else 'The loss has no minimum'}: "
                f"{start.round(4)} has mean loss {at_start:.6g}, but {better.round(4)} has "
                f"{least:.6g}."
            )
        return "No other constant has a lower weighted loss."

    def link(self) -> str:
        predicted = np.asarray(self.loss.inverse_link(as_seen(self.raw)))
        if predicted.shape[:1] != (ROWS,) or not np.isfinite(predicted).all():
            raise Wrong("inverse_link must give a finite prediction for each row.")
        if self.loss.task != "regression":
            if predicted.min() < 0 or predicted.max() > 1:
                raise Wrong("inverse_link must give probabilities, from 0 to 1.")
            return "Predictions are probabilities."
        first = np.ravel(self.loss.inverse_link(as_seen(self._objective.start()[:, None])))[0]
        if not self.y.min() <= first <= self.y.max():
            raise Doubtful(
                f"The best constant predicts {first:.3g}, but y runs from {self.y.min():.3g} to "
                f"{self.y.max():.3g}. If raw is not on the scale of y, define inverse_link."
            )
        return "Predictions are on the scale of y."

    def fit(self) -> str:
        model = estimator_for(self.loss.task, loss=self.loss, n_estimators=ROUNDS, max_depth=3)
        if self.groups is None:
            raw = model.fit(self.X, self.y).predict_raw(self.X)
            start = objective_for(self.loss, Rows(None, self.y), CLASSES).start()
            constant = as_seen(np.repeat(start[:, None], ROWS, axis=1))
            before, after = (self.loss.mean_value(self.y, scores) for scores in (constant, raw))
            what, improved = "mean loss", after < before
        else:
            raw = model.fit(self.X, self.y, qid=self.groups).predict(self.X)
            before, after = (NDCG()(self.y, scores, None, self.groups) for scores in (0 * raw, raw))
            what, improved = "NDCG", after > before
        change = f"{ROUNDS} rounds took the {what} from {before:.4g} to {after:.4g}"
        if not improved:
            raise Wrong(f"Training does not help: {change}.")
        return f"{change}."


def _run(check: Callable[[], str]) -> CheckResult:
    try:
        with np.errstate(all="ignore"):
            return CheckResult(check.__name__, "ok", check())
    except Doubtful as doubt:
        return CheckResult(check.__name__, "warning", str(doubt))
    except (Wrong, InputError) as error:
        return CheckResult(check.__name__, "FAILED", str(error))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        methods = [frame for frame in frames if hasattr(Loss, frame.name)] or frames
        place = f"{methods[-1].name} ({Path(methods[-1].filename).name}, line {methods[-1].lineno})"
        return CheckResult(
            check.__name__, "FAILED", f"{place} raised {type(error).__name__}: {error}"
        )


def _target_in_domain(loss: Loss, signal: Array) -> Array:
    """A target that rises with `signal`, of the first kind that the loss accepts."""
    grades = np.digitize(signal, [-0.3, 0.9])
    if loss.task != "regression":
        return loss.typed_target(signal > 0.3 if loss.task == "binary" else grades)
    amounts = 4 + 2 * np.exp(signal / 2)
    kinds = [amounts, amounts.round(), 1 / (1 + np.exp(-signal)), -amounts]
    for y in kinds:
        try:
            loss.check_target(y)
        except InputError:
            continue
        return y
    raise InputError(
        f"The loss {loss.label} accepts no amounts, counts, shares or negative numbers."
    )
