"""Test a loss, and say in plain words what is wrong with it."""

import copy
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gbbench.data.rows import Rows
from gbbench.data.splits import held_out, strata_of
from gbbench.derivatives.autodiff import by_jets
from gbbench.engine.objective.base import Objective
from gbbench.engine.objective.choice import check_declarations, objective_for
from gbbench.engine.objective.independence import refuse_coupled_rows
from gbbench.engine.objective.start import best_constant, negligible
from gbbench.estimators import estimator_for, load
from gbbench.losses.base import Loss, as_seen
from gbbench.metrics.base import further_arguments
from gbbench.registry import components, resolve
from gbbench.studies.checks.base import Check, Doubtful, Test, Wrong
from gbbench.studies.checks.loss_probe import LossProbe
from gbbench.studies.checks.samples import sample_for, updated
from gbbench.studies.models import fitted, score, usual_metric

ROUNDS = 30
LIKELY_RAW = 30  # behind a link, ordinary fits stay within this


class LossCheck(Check):
    def __init__(self, loss: Loss, data: object = None) -> None:
        super().__init__(loss)
        check_declarations(loss)
        self.given, self.loss = loss, copy.deepcopy(loss)  # the hook changes the second
        self.data, self._can_draw = sample_for(loss, data), False
        self.probe = LossProbe(self.loss, self.data)

    def tests(self) -> tuple[list[Test], list[Test]]:
        has_hook, by_row = self.loss.defines("update"), self.loss.rowwise
        basic: list[Test] = [self.update] * has_hook + [self.shape] + [self.independence] * by_row
        further: list[Test] = [self.extremes]
        if self.probe.groups is not None:
            basic += [self.sign]
        else:
            basic += [self.sign, self.gradient] * self.probe.has_value
            further += [self.hessian] + [self.start] * by_row + [self.link]
        return basic, further + [self.fit] + [self.saving] * has_hook

    def draw(self, stem: Path) -> Path | None:
        from gbbench.report.loss_plot import loss_figure
        from gbbench.report.style import save_figure

        if not self._can_draw:
            return None
        stem.parent.mkdir(parents=True, exist_ok=True)
        rows = Rows(None, self.probe.y, self.probe.rows.weight, columns=self.probe.rows.columns)
        return save_figure(loss_figure(self.loss, rows, self.probe.raw), stem)

    def update(self) -> str:
        for index in range(2):
            updated(self.loss, self.probe.rows, self.probe.raw, index)
        before, after = vars(self.given), vars(self.loss)
        changed = [key for key in after if repr(after[key]) != repr(before.get(key))]
        return f"The first rounds set {', '.join(changed) or 'nothing'}."

    def shape(self) -> str:
        probe = self.probe
        for what, found in probe.results(probe.raw).items():
            if (bad := ~np.isfinite(found)).any():
                raise Wrong(f"The {what} is not finite: {probe.first(bad, probe.raw, found)}.")
        self._can_draw = True
        given = [f"{probe.y.shape[-1]} targets"] * (probe.y.ndim == 2) + probe.spans()
        return f"One finite result for each row{', with ' * bool(given)}{', '.join(given)}."

    def independence(self) -> str:
        probe = self.probe
        refuse_coupled_rows(self.loss, probe.y, probe.n_outputs, probe.groups, probe.columns)
        unit = "row" if probe.groups is None else "query"
        return f"Each {unit}'s results depend on that {unit} alone."

    def sign(self) -> str:
        probe = self.probe
        gradient = probe.derivatives_at(probe.raw)[0]
        if not gradient.any():
            raise Wrong("The gradient is zero everywhere, so there is nothing to descend.")
        if probe.groups is not None:
            if np.sum(gradient * (probe.y - probe.y.mean())) >= 0:
                raise Wrong("The gradient has the wrong sign: it lowers the more relevant rows.")
            return "More relevant rows are raised."
        agreement = gradient * probe.differences[0]
        if (agreement < 0).sum() > (agreement > 0).sum():
            raise Wrong(
                f"The gradient has the wrong sign: {probe.against(agreement < 0, 0)}. Return the "
                "derivative of value by raw, not its negative."
            )
        return "The gradient points up the slope of the value."

    def gradient(self) -> str:
        probe = self.probe
        probe.compare(0, "gradient")
        if self.loss.defines("gradient_hessian"):
            return "It matches differences of the value."
        named = further_arguments(self.loss.value, 2)[0]
        own = {name: column for name, column in probe.columns.items() if name in named}
        if by_jets(self.loss.value, probe.y, as_seen(probe.raw), **own):
            return "Derived exactly from the value."
        return "Derived by differences; plain NumPy calls, or your own derivatives, are faster."

    def hessian(self) -> str:
        try:
            self.probe.compare(1, "Hessian")
        except Wrong as wrong:
            if self.loss.rowwise:
                raise
            raise Doubtful(f"{wrong} A bound or an approximation still trains.") from None
        if self._objective.newton.all():
            return "It matches differences, and suits Newton steps on this sample."
        return "It matches differences, but is too flat here for Newton steps: leaves are searched."

    def extremes(self) -> str:
        probe = self.probe
        plain = len(probe.plain)
        sizes = [3, 10, LIKELY_RAW, 100, 300, 1000, *([1e4, 1e6] if plain else [])]
        huge = np.zeros(len(probe.y), bool)  # a loss that grows like exp has the right to overflow
        for size in sizes:
            raw = np.sign(probe.noise) * (min(size, LIKELY_RAW) if plain else size)
            raw[:plain] = np.sign(probe.noise[:plain]) * size + probe.plain
            for what, found in probe.results(raw).items():
                if (bad := ~np.isfinite(found) & ~huge).any():
                    verdict = Wrong if plain or size <= LIKELY_RAW else Doubtful
                    raise verdict(
                        f"The {what} is not finite far out: {probe.first(bad, raw, found)}. Look "
                        "for exp overflowing or a log of 0; np.logaddexp avoids both."
                    )
                huge |= (np.abs(found) > 1e30).any(axis=0)
        return f"Finite for raw scores out to ±{sizes[-1]:,.0f}."

    @cached_property
    def _objective(self) -> Objective:
        probe = self.probe
        rows = Rows(None, probe.y, probe.weight, columns=probe.rows.columns)
        return objective_for(self.loss, rows, probe.n_outputs)

    def start(self) -> str:
        probe = self.probe
        target = self._objective.target
        start = self._objective.start()
        better = best_constant(target, start)
        at_start, least = (target.total_at(point) / probe.weight.sum() for point in (start, better))
        slack = 1e-7 * (abs(at_start) + abs(least))
        if probe.n_outputs > 1 and not self.loss.defines("start_value"):  # it may stop on a plateau
            slack += probe.n_outputs * negligible(target, start) / probe.weight.sum()
        if least < at_start - slack:
            cause = "start_value is not optimal (does it use the weights?)"
            raise Wrong(
                f"{cause if self.loss.defines('start_value') else 'The loss has no minimum'}: "
                f"{start.round(4)} has mean loss {at_start:.6g}, but {better.round(4)} has "
                f"{least:.6g}."
            )
        return "No other constant has a lower weighted loss."

    def link(self) -> str:
        probe = self.probe
        predicted = np.asarray(self.loss.inverse_link(as_seen(probe.raw)))
        if predicted.shape[:1] != (len(probe.y),) or not np.isfinite(predicted).all():
            raise Wrong("inverse_link must give a finite prediction for each row.")
        if self.loss.task != "regression":
            if predicted.min() < 0 or predicted.max() > 1:
                raise Wrong("inverse_link must give probabilities, from 0 to 1.")
            return "Predictions are probabilities."
        # Such as a rate per exposure, or a hazard, which only compares rows.
        if self.loss.column_names and not (probe.plain.size and self.loss.rowwise):
            return "Predictions are finite."
        first = np.ravel(self.loss.inverse_link(as_seen(self._objective.start()[:, None])))[0]
        if not probe.y.min() <= first <= probe.y.max():
            raise Doubtful(
                f"The best constant predicts {first:.3g}, but y runs from {probe.y.min():.3g} to "
                f"{probe.y.max():.3g}. If raw is not on the scale of y, define inverse_link."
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
        metric = resolve(
            "metric", "loss" if self.probe.has_value else name or usual_metric(self.data)
        )
        stage, scores = copy.copy(model), {}
        for rounds in range(0, ROUNDS + 1, 3):  # all by the loss as it ended, should it change
            stage.model_ = model.model_.first(rounds)
            scores[rounds] = score(stage, held, metric)
        what = "mean loss" if self.probe.has_value else metric.label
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
        if not same or (
            self.probe.has_value and len({score(each, held, "loss") for each in pair}) > 1
        ):
            raise Wrong("A saved model forgets what update learnt. Keep that in public attributes.")
        return "A saved model keeps what update learnt."


CHECK = LossCheck
