"""Fitting members, each on its own columns of one encoded table."""

import sys
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from threading import Lock

import numpy as np

from gbbench.boosters.gbtree import GBTree
from gbbench.boosters.recipe import Member, MemberWatcher, Recipe
from gbbench.data.encoding.schema import Schema
from gbbench.data.rows import Rows
from gbbench.engine.fit import Fit
from gbbench.estimators.encoding import with_encoders
from gbbench.estimators.parameters import checked_parameters, loss_defaults
from gbbench.estimators.prepared import Prepared
from gbbench.losses.base import own_copy
from gbbench.model.encoding import Encoding
from gbbench.model.ensemble import Model, Round
from gbbench.settings import Settings
from gbbench.threads import thread_count, thread_map
from gbbench.training.loop import TrainingRecord, train

_ROWS_FOR_ALL_THREADS = 100_000  # from here on, one fit at a time keeps the cores busy
_ROUNDS_A_REPORT = 32


class MemberFitter:
    def __init__(self, recipe: Recipe, model: Model, data: Prepared, settings: Settings) -> None:
        """Encoders that the user has set replace the recipe's, and every member reads them."""
        self._recipe, self._model, self._reads_all = recipe, model, settings.encoders is not None
        self._encoding: Encoding | None = None
        if not self._reads_all and isinstance(data.train.X, np.ndarray):
            settings = replace(settings, encoders=recipe.encoders(model, len(data.train.y)))
        if settings.encoders:
            self._encoding, data, settings = with_encoders(data, settings)
        rows, evaluations = data.weighted(settings.class_weight)
        if (margin := model.full_margin(rows.margin)) is not None:
            rows = replace(rows, base_margin=margin.T)
        if model.task != "ranking":  # groups only keep rows together, in encoders and folds
            rows = replace(rows, groups=None)
        self.data, self.settings = replace(data, train=rows, evaluations=evaluations), settings

    def reads(self, names: Collection[str]) -> tuple[Encoding | None, np.ndarray]:
        """Those of the named encoders that add anything, and all the columns that go with them."""
        n_features, kept = self._model.schema.n_features, []
        is_read = [True] * n_features
        for fitted in self._encoding.encoders if self._encoding else []:
            is_wanted = self._reads_all or fitted.encoder.label in names
            width = len(fitted.sources(n_features))
            is_read += [is_wanted] * width
            kept += [fitted] if is_wanted and width else []
        encoding = replace(self._encoding, encoders=kept) if self._encoding and kept else None
        return encoding, np.flatnonzero(is_read)

    def narrowed(self, data: Prepared, columns: np.ndarray) -> Prepared:
        """Members that read the same columns share these rows, and so their bins."""
        if len(columns) == data.schema.n_features:
            return data

        def own(rows: Rows) -> Rows:
            return replace(rows, X=rows.X.take(columns, axis=1))

        def make() -> Prepared:
            schema = Schema(len(columns), None, data.schema.typed)
            others = {name: own(rows) for name, rows in data.evaluations.items()}
            return replace(data, schema=schema, train=own(data.train), evaluations=others)

        narrow: Prepared = data.shared(columns.tobytes(), make)
        return narrow

    def blank(self, data: Prepared) -> Model:
        means, loss = np.zeros(data.schema.n_features), own_copy(self._model.loss)
        return replace(self._model.first(0), schema=data.schema, means=means, loss=loss)

    def fit(self, jobs: Sequence[tuple[Member, Prepared]], doing: str) -> list[Fit]:
        threads = thread_count(self.settings.n_jobs)
        is_small = len(jobs[0][1].train.y) < _ROWS_FOR_ALL_THREADS
        together = min(threads, len(jobs)) if is_small else 1
        names = ", ".join(dict.fromkeys(member.name for member, _ in jobs))
        total = sum(self._rounds(member) for member, _ in jobs)
        tally = _Tally(f"{doing} {names}", total, self.settings.callbacks or ())

        def fit(job: tuple[Member, Prepared]) -> Fit | None:
            try:
                return self._fit(*job, max(1, threads // together), tally)
            except _Abandoned:
                return None
            except BaseException:  # Ctrl-C too, which must not wait for the other threads' fits
                tally.is_abandoned = True
                raise

        with warnings.catch_warnings():  # it is for the blend to say so
            warnings.filterwarnings("ignore", "No tree made a split")
            return [each for each in thread_map(fit, jobs, together) if each]

    def _rounds(self, member: Member) -> int:
        return int(min(member.parameters.get("n_estimators", np.inf), self.settings.n_estimators))

    def _fit(self, member: Member, data: Prepared, threads: int, tally: "_Tally") -> Fit:
        booster, columns = _Counted(), self.reads(member.encoders)[1]
        data = self.narrowed(data, columns)
        given = checked_parameters({**member.parameters, "booster": GBTree()})[1]
        usual = booster.defaults | loss_defaults(self._model.loss, booster)
        own = {key: usual[key] for key in usual.keys() - self._recipe.defaults.keys()} | given
        own["n_estimators"] = self._rounds(member)
        settings = _on_columns(self.settings, columns) if self._encoding else self.settings
        settings = replace(settings, **own, callbacks=None, eval_metric=None, n_jobs=threads)
        fit = Fit(self.blank(data), data.train, settings, data, False, booster.derivative_order())
        booster.count_in(tally, 1 / fit.model.n_targets if fit.boosts_targets_apart else 1)
        record = train(booster, fit, data.evaluations, TrainingRecord())
        booster.finish_count(settings.n_estimators)
        if self._recipe.verbose:
            stage, rounds = "tried" if data.evaluations else "fitted", len(fit.model.rounds)
            score = "" if record.best_score is None else f", scoring {record.best_score:.5g}"
            sys.stderr.write(f"{stage} {member.name}: {rounds} rounds{score}\n")
        # Without its gradients and growers, which would add up over many trials.
        return Fit(fit.model, data.train, settings, data, False, booster.derivative_order())


class _Abandoned(Exception):
    """Another fit has failed, and its error is the one to raise."""


class _Tally:
    """The rounds of fits that run side by side."""

    def __init__(self, doing: str, total: int, callbacks: Collection[object]) -> None:
        self._doing, self._total, self._done, self._lock = doing, total, 0.0, Lock()
        self._watchers = [each for each in callbacks if isinstance(each, MemberWatcher)]
        self.is_abandoned = False

    def add(self, rounds: float) -> None:
        with self._lock:
            self._done += rounds
            for watcher in self._watchers:
                watcher.on_members(self._doing, round(self._done), self._total)


class _Counted(GBTree):
    """A callback could count too, but under one the loop makes a single round at a time."""

    def count_in(self, tally: _Tally, step: float) -> None:
        self._tally, self._step = tally, step
        self._counts: list[float] = []  # shared with its copies, one for each of several targets

    def rounds(self, fit: Fit, indices: range) -> list[Round]:
        if self._tally.is_abandoned:
            raise _Abandoned
        made = super().rounds(fit, indices[:_ROUNDS_A_REPORT])
        self._counts.append(self._step * len(made))
        self._tally.add(self._counts[-1])
        return made

    def finish_count(self, n_rounds: int) -> None:
        """Add those that early stopping spared."""
        self._tally.add(n_rounds - sum(self._counts))


def _on_columns(settings: Settings, columns: np.ndarray) -> Settings:
    """`with_encoders` has restated every constraint by position."""
    for key in ("monotone_constraints", "feature_weights", "gain_weights"):
        if (values := getattr(settings, key)) is not None:
            settings = replace(settings, **{key: np.take(values, columns).tolist()})
    if sets := settings.interaction_constraints:
        sets = [[*map(int, np.flatnonzero(np.isin(columns, each)))] for each in sets]
        settings = replace(settings, interaction_constraints=sets)
    return settings
