"""Test a loss, and say in plain words what is wrong with it."""

import copy
import inspect
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gbbench.data.rows import Rows
from gbbench.data.splits import held_out, strata_of
from gbbench.derivatives.autodiff import by_jets
from gbbench.derivatives.differences import by_differences
from gbbench.engine.objective.base import Objective
from gbbench.engine.objective.choice import check_declarations, objective_for
from gbbench.engine.objective.evaluation import derivatives, values
from gbbench.engine.objective.independence import refuse_coupled_rows
from gbbench.engine.objective.start import best_constant, negligible
from gbbench.estimators import estimator_for, load
from gbbench.losses.base import Array, Loss, as_seen
from gbbench.metrics.base import further_arguments
from gbbench.registry import components, resolve
from gbbench.studies.checks.base import Check, Doubtful, Test, Wrong
from gbbench.studies.checks.samples import n_outputs, sample_for, updated
from gbbench.studies.models import fitted, score, usual_metric

ROUNDS = 30
MOVED_ROWS = 40  # one at a time, for the differences of a loss of the whole table
LIKELY_RAW = 30  # behind a link, ordinary fits stay within this


class LossCheck(Check):
    def __init__(self, loss: Loss, data: object = None) -> None:
        super().__init__(loss)
        check_declarations(loss)
        self.given, self.loss = loss, copy.deepcopy(loss)  # the hook changes the second
        self.data, self._can_draw = sample_for(loss, data), False
        rows = self.data
        if rows.queries is not None:
            rows = rows.take(np.argsort(rows.queries, kind="stable"))
        if rows.y.ndim == 2 and loss.n_outputs == 1:  # it gets one target at a time
            rows = replace(rows, y=rows.y[:, 0])
        self.y, self.n_outputs = loss.typed_target(rows.y), n_outputs(loss, rows)
        self.groups = None
        if loss.task == "ranking" and rows.groups is not None:
            self.groups = np.unique(rows.groups, return_inverse=True)[1]
        rng, first = np.random.default_rng(0), self.y.reshape(len(self.y), -1)[:, 0]
        self.weight = rng.uniform(0.5, 2, len(first)) * (1 + 2 * (first > first.mean()))
        self._noise = rng.normal(size=(self.n_outputs, len(first)))
        # Only a loss that asks for the weights can answer for them.
        is_weighed = "weight" in inspect.signature(loss.gradient_hessian).parameters
        self.rows = replace(rows, weight=self.weight if is_weighed else None)
        self.columns = loss.columns_of(self.rows)
        self._has_value = self.groups is None and (loss.rowwise or loss.defines("value"))
        # The targets that the first outputs predict, outputs x rows, if there is no link between.
        in_units = loss.in_target_units() * (self.n_outputs if self.y.ndim == 2 else 1)
        self._plain = self.y.reshape(len(first), -1).T[:in_units]

    def tests(self) -> tuple[list[Test], list[Test]]:
        has_hook, by_row = self.loss.defines("update"), self.loss.rowwise
        basic: list[Test] = [self.update] * has_hook + [self.shape] + [self.independence] * by_row
        further: list[Test] = [self.extremes]
        if self.groups is not None:
            basic += [self.sign]
        else:
            basic += [self.sign, self.gradient] * self._has_value
            further += [self.hessian] + [self.start] * by_row + [self.link]
        return basic, further + [self.fit] + [self.saving] * has_hook

    def draw(self, stem: Path) -> Path | None:
        from gbbench.report.loss_plot import loss_figure
        from gbbench.report.style import save_figure

        if not self._can_draw:
            return None
        stem.parent.mkdir(parents=True, exist_ok=True)
        rows = Rows(None, self.y, self.rows.weight, columns=self.rows.columns)
        return save_figure(loss_figure(self.loss, rows, self.raw), stem)

    @cached_property
    def raw(self) -> Array:
        """Scores such as a fit would visit."""
        raw = 1.5 * self._noise
        for k, y in enumerate(self._plain):
            # Between targets, since the loss may not be defined beyond them.
            mix = 1 / (1 + np.exp(-raw[k]))
            raw[k] = mix * y + (1 - mix) * y.mean() * np.exp(self._noise[k, ::-1] / 8)
        return raw

    def derivatives_at(self, raw: Array) -> Array:
        """(gradient, Hessian) x outputs x rows."""
        groups = [] if self.groups is None else [self.groups]
        return np.array(derivatives(self.loss, self.y, raw, *groups, columns=self.columns))

    def _total(self, raw: Array) -> float:
        mean = self.loss.mean_value(self.y, as_seen(raw), self.rows.weight, self.rows.columns)
        return mean * self.rows.weight_or_ones.sum()

    def _results(self, raw: Array) -> dict[str, Array]:
        found = {}
        if self._has_value and self.loss.rowwise:
            found["value"] = values(self.loss, self.y, raw, self.columns)[None]
        elif self._has_value:
            found["value"] = np.full((1, len(self.y)), self._total(raw))
        found["gradient"], found["Hessian"] = self.derivatives_at(raw)
        return found

    def _first(self, bad: Array, raw: Array, found: Array) -> str:
        k, row = np.argwhere(bad)[0]
        named = {"y": self.y, "raw": raw.T} | {
            n: self.columns[n] for n in self.loss.column_names if n in self.columns
        }
        place = ", ".join(f"{name}={_in_words(column[row])}" for name, column in named.items())
        output = f" for output {k}" if len(bad) > 1 else ""
        return f"at {place} it is {found[k, row]:.4g}{output}"

    def update(self) -> str:
        for index in range(2):
            updated(self.loss, self.rows, self.raw, index)
        before, after = vars(self.given), vars(self.loss)
        changed = [key for key in after if repr(after[key]) != repr(before.get(key))]
        return f"The first rounds set {', '.join(changed) or 'nothing'}."

    def shape(self) -> str:
        for what, found in self._results(self.raw).items():
            if (bad := ~np.isfinite(found)).any():
                raise Wrong(f"The {what} is not finite: {self._first(bad, self.raw, found)}.")
        self._can_draw = True
        ranges = [
            f"{name} {_span(self.columns[name])}"
            for name in self.loss.column_names
            if name in self.columns
        ]
        given = [f"{self.y.shape[-1]} targets"] * (self.y.ndim == 2) + ranges
        return f"One finite result for each row{', with ' * bool(given)}{', '.join(given)}."

    def independence(self) -> str:
        refuse_coupled_rows(self.loss, self.y, self.n_outputs, self.groups, self.columns)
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
        if self.loss.defines("gradient_hessian"):
            return "It matches differences of the value."
        named = further_arguments(self.loss.value, 2)[0]
        own = {name: column for name, column in self.columns.items() if name in named}
        if by_jets(self.loss.value, self.y, as_seen(self.raw), **own):
            return "Derived exactly from the value."
        return "Derived by differences; plain NumPy calls, or your own derivatives, are faster."

    def hessian(self) -> str:
        try:
            self._compare(1, "Hessian")
        except Wrong as wrong:
            if self.loss.rowwise:
                raise
            raise Doubtful(f"{wrong} A bound or an approximation still trains.") from None
        if self._objective.newton.all():
            return "It matches differences, and suits Newton steps on this sample."
        return "It matches differences, but is too flat here for Newton steps: leaves are searched."

    @cached_property
    def _differences(self) -> Array:
        """Shaped like the derivatives, with NaN for the rows that were not tried."""
        if not self.loss.rowwise:
            return self._differences_row_by_row()

        def value(y: Array, raw: Array, **columns: Array) -> Array:
            return self.loss.call("value", y, raw, columns=columns)

        pair = by_differences(
            value, self.y, as_seen(self.raw), len(self._plain) > 0, **self.columns
        )
        return np.array([np.atleast_2d(part.T) for part in pair])

    def _differences_row_by_row(self) -> Array:
        found = np.full((2, *self.raw.shape), np.nan)
        for turn, row in enumerate(range(0, len(self.y), len(self.y) // MOVED_ROWS + 1)):
            k, move = turn % self.n_outputs, np.zeros_like(self.raw)
            move[k, row] = step = 1e-5 * self.raw[k].std()
            ends = self.raw - move, self.raw + move
            low, high = (self.derivatives_at(raw)[0, k, row] for raw in ends)
            found[1, k, row] = (high - low) / (2 * step)
            if self._has_value:
                low, high = map(self._total, ends)
                found[0, k, row] = (high - low) / (2 * step * self.rows.weight_or_ones[row])
        if self._has_value and not np.ndim(
            self.loss.call("value", self.y, as_seen(self.raw), columns=self.columns)
        ):
            # One number may be the rows' total as well as their mean.
            size = np.nanmedian(np.abs(found[0] / self.derivatives_at(self.raw)[0]))
            found[0] /= self.rows.weight_or_ones.sum() if size > len(self.y) ** 0.5 else 1
        return found

    def _against(self, bad: Array, order: int) -> str:
        found = self._first(bad, self.raw, self.derivatives_at(self.raw)[order])
        return f"{found}, where differences give {self._differences[order][bad][0]:.4g}"

    def _compare(self, order: int, what: str) -> None:
        (gradient, _), expected = (both := self.derivatives_at(self.raw)), self._differences[order]
        found, tried = (
            both[order],
            np.ones_like(expected, bool) if self.loss.rowwise else ~np.isnan(expected),
        )
        slack = 1e-5 * np.abs(gradient).mean() / self.raw.std()
        share = 0.1 if order and not self.loss.rowwise else 1e-3
        bad = tried & ~np.isclose(found, expected, rtol=share, atol=slack)
        if bad.sum() > max(1, 0.005 * tried.sum()):  # differences can be off right beside a kink
            ratios = (found / expected)[tried & (expected != 0)]
            ratio = np.median(ratios) if len(ratios) else 0
            steady = ratio != 0 and np.isclose(ratios, ratio, rtol=1e-3).mean() > 0.95
            factor = f" It is {ratio:.3g} times too large throughout." if steady else ""
            raise Wrong(
                f"The {what} is wrong on {bad.sum() / tried.sum():.0%} of the sample: "
                f"{self._against(bad, order)}.{factor}"
            )

    def extremes(self) -> str:
        plain = len(self._plain)
        sizes = [3, 10, LIKELY_RAW, 100, 300, 1000, *([1e4, 1e6] if plain else [])]
        huge = np.zeros(len(self.y), bool)  # a loss that grows like exp has the right to overflow
        for size in sizes:
            raw = np.sign(self._noise) * (min(size, LIKELY_RAW) if plain else size)
            raw[:plain] = np.sign(self._noise[:plain]) * size + self._plain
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
        rows = Rows(None, self.y, self.weight, columns=self.rows.columns)
        return objective_for(self.loss, rows, self.n_outputs)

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
        if predicted.shape[:1] != (len(self.y),) or not np.isfinite(predicted).all():
            raise Wrong("inverse_link must give a finite prediction for each row.")
        if self.loss.task != "regression":
            if predicted.min() < 0 or predicted.max() > 1:
                raise Wrong("inverse_link must give probabilities, from 0 to 1.")
            return "Predictions are probabilities."
        # Such as a rate per exposure, or a hazard, which only compares rows.
        if self.loss.column_names and not (self._plain.size and self.loss.rowwise):
            return "Predictions are finite."
        first = np.ravel(self.loss.inverse_link(as_seen(self._objective.start()[:, None])))[0]
        if not self.y.min() <= first <= self.y.max():
            raise Doubtful(
                f"The best constant predicts {first:.3g}, but y runs from {self.y.min():.3g} to "
                f"{self.y.max():.3g}. If raw is not on the scale of y, define inverse_link."
            )
        return "Predictions are on the scale of y."

    @cached_property
    def _fitted(self) -> tuple[Any, Any]:
        """A model of half the rows, and the other half."""
        data = self.data
        strata = strata_of(data)
        held = held_out(
            data.y if strata is None else strata, strata is not None, data.groups, 0.5, 0
        )
        model = estimator_for(data.task, loss=self.given, n_estimators=ROUNDS)
        return fitted(model, data.take(~held)), data.take(held)

    def fit(self) -> str:
        (model, held), name = self._fitted, self.loss.tuning_metric()
        metric = resolve("metric", "loss" if self._has_value else name or usual_metric(self.data))
        stage, scores = copy.copy(model), {}
        for rounds in range(0, ROUNDS + 1, 3):  # all by the loss as it ended, should it change
            stage.model_ = model.model_.first(rounds)
            scores[rounds] = score(stage, held, metric)
        what = "mean loss" if self._has_value else metric.label
        gains = {rounds: metric.sign * (scores[0] - found) for rounds, found in scores.items()}
        change = (
            f"{ROUNDS} rounds took the held-out {what} from {scores[0]:.4g} to {scores[ROUNDS]:.4g}"
        )
        if gains[best := max(gains, key=gains.__getitem__)] > max(0, 2 * gains[ROUNDS]):
            raise Wrong(
                f"The fit gets worse: {change}, though it was {scores[best]:.4g} after {best}."
            )
        if not gains[ROUNDS] > 0:
            raise Wrong(f"Training does not help: {change}.")
        return f"{change}."

    def saving(self) -> str:
        model, held = self._fitted
        if components("loss").get(self.loss.label) is not type(self.loss):
            raise Doubtful("The loss is not registered, so a saved model could not be loaded.")
        with TemporaryDirectory() as folder:
            model.save(file := Path(folder, "model.gbb"))
            pair = model, load(file)
        margin = held.base_margin
        same = np.array_equal(*(each.predict(held.X, base_margin=margin) for each in pair))
        if not same or (self._has_value and len({score(each, held, "loss") for each in pair}) > 1):
            raise Wrong("A saved model forgets what update learnt. Keep that in public attributes.")
        return "A saved model keeps what update learnt."


def _in_words(cell: Any) -> str:
    return ", ".join(x if isinstance(x, str) else f"{x:.4g}" for x in np.ravel(cell))


def _span(column: Array) -> str:
    if len(distinct := np.unique(column)) <= 2:
        return " or ".join(map(_in_words, distinct))
    return f"from {_in_words(distinct[0])} to {_in_words(distinct[-1])}"


CHECK = LossCheck
