"""Fitting members, each on its own columns of one encoded table."""

import sys
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gbbench.boosters.gbtree import GBTree
from gbbench.boosters.recipe import Member, Recipe
from gbbench.data.encoding.schema import Schema
from gbbench.data.rows import Rows
from gbbench.engine.fit import Fit
from gbbench.estimators.encoding import with_encoders
from gbbench.estimators.parameters import checked_parameters, loss_defaults
from gbbench.estimators.prepared import Prepared
from gbbench.losses.base import own_copy
from gbbench.model.encoding import Encoding
from gbbench.model.ensemble import Model
from gbbench.settings import Settings
from gbbench.threads import thread_count, thread_map
from gbbench.training.loop import TrainingRecord, train

_ROWS_FOR_ALL_THREADS = 100_000  # from here on, one fit at a time keeps the cores busy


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

    def fit(self, jobs: Sequence[tuple[Member, Prepared]]) -> list[Fit]:
        threads = thread_count(self.settings.n_jobs)
        together = (
            threads if len(jobs) > 1 and len(self.data.train.y) < _ROWS_FOR_ALL_THREADS else 1
        )
        with warnings.catch_warnings():  # it is for the blend to say so
            warnings.filterwarnings("ignore", "No tree made a split")
            return thread_map(partial(self._fit, max(1, threads // together)), jobs, together)

    def _fit(self, threads: int, job: tuple[Member, Prepared]) -> Fit:
        member, data = job
        booster, columns = GBTree(), self.reads(member.encoders)[1]
        data = self.narrowed(data, columns)
        given = checked_parameters({**member.parameters, "booster": booster})[1]
        usual = booster.defaults | loss_defaults(self._model.loss, booster)
        own = {key: usual[key] for key in usual.keys() - self._recipe.defaults.keys()} | given
        own["n_estimators"] = min(own.get("n_estimators", np.inf), self.settings.n_estimators)
        settings = _on_columns(self.settings, columns) if self._encoding else self.settings
        settings = replace(settings, **own, callbacks=None, eval_metric=None, n_jobs=threads)
        fit = Fit(self.blank(data), data.train, settings, data, False, booster.derivative_order())
        record = train(booster, fit, data.evaluations, TrainingRecord())
        if self._recipe.verbose:
            stage, rounds = "tried" if data.evaluations else "fitted", len(fit.model.rounds)
            score = "" if record.best_score is None else f", scoring {record.best_score:.5g}"
            sys.stderr.write(f"{stage} {member.name}: {rounds} rounds{score}\n")
        # Without its gradients and growers, which would add up over many trials.
        return Fit(fit.model, data.train, settings, data, False, booster.derivative_order())


def _on_columns(settings: Settings, columns: np.ndarray) -> Settings:
    """`with_encoders` has restated every constraint by position."""
    for key in ("monotone_constraints", "feature_weights", "gain_weights"):
        if (values := getattr(settings, key)) is not None:
            settings = replace(settings, **{key: np.take(values, columns).tolist()})
    if sets := settings.interaction_constraints:
        sets = [[*map(int, np.flatnonzero(np.isin(columns, each)))] for each in sets]
        settings = replace(settings, interaction_constraints=sets)
    return settings
