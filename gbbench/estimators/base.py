"""What the three estimators share: parameters, fitting, and reading the fitted model."""

import copy
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, make_dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Never, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from gbbench.boosters.base import Booster
from gbbench.boosters.recipe import Recipe
from gbbench.data.dataset import Task
from gbbench.data.offsets import Offset
from gbbench.engine.fit import Fit
from gbbench.errors import InputError
from gbbench.estimators.encoding import with_encoders
from gbbench.estimators.other_names import naming_ours, refuse_in_fit, unknown_parameter
from gbbench.estimators.parameters import (
    check_exposure,
    check_targets,
    checked_parameters,
    draw_seed,
    loss_defaults,
    parts_of,
    plan,
    storable,
    stored,
    used_parameters,
    usual_loss,
    with_parameter,
)
from gbbench.estimators.prepared import Family, Prepared, prepare, with_validation
from gbbench.estimators.recipes.blend import fit_recipe
from gbbench.estimators.validation import as_margin, as_offset
from gbbench.estimators.warm_start import resumed
from gbbench.losses.base import by_row
from gbbench.model import insight
from gbbench.model.ensemble import Model
from gbbench.registry import KINDS, offered, resolve
from gbbench.settings import PARAMETER_TYPES, PARTS, Settings
from gbbench.threads import thread_count
from gbbench.training.loop import TrainingRecord, train
from gbbench.trees.blocks import by_column
from gbbench.trees.predict import find_leaves

if TYPE_CHECKING:
    import onnx
    import polars as pl
    import xgboost

    _Parameters = Settings
else:
    _UNSET = [(key, Any, None) for key in PARAMETER_TYPES]
    _Parameters = make_dataclass("GBEstimator", _UNSET, kw_only=True, repr=False, eq=False)
    _Parameters.__init__ = naming_ours(_Parameters.__init__)


class GBEstimator(_Parameters, BaseEstimator):
    """Parameters left at None are filled in by the booster. See docs/reference.md."""

    _family: ClassVar[Family]
    # Under metadata routing, these are passed on without a call of set_fit_request.
    __metadata_request__fit = {"X_val": True, "y_val": True, "sample_weight_val": True}

    def set_params(self, **parameters: Any) -> Self:
        """As in scikit-learn. A component's own parameters are `loss.delta` or `loss__delta`."""
        paths = {key: key.replace("__", ".", 1).partition(".") for key in parameters}
        for key in sorted(parameters, key=lambda key: paths[key][1]):
            (name, _, inner), value = paths[key], parameters[key]
            if name not in PARAMETER_TYPES:
                raise unknown_parameter(name)
            if inner:
                value = with_parameter(name, getattr(self, name), inner, value)
            setattr(self, name, value)
        return self

    def check_parameters(self) -> None:
        """Raise the errors that need no data."""
        plan(*checked_parameters(self._parameters()), self._task(2))

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        eval_set: Sequence[Any] | None = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        base_margin: Any = None,
        columns: Any = None,
        offset: str | Offset | None = None,
        exposure: str | None = None,
        **refused: Never,
    ) -> Self:
        """`columns` holds named arrays for the loss and the metrics. `offset` or `exposure` names
        a column of X that is no feature: it, or its logarithm, is the `base_margin`."""
        refuse_in_fit(refused, GBEstimator.fit)
        eval_set = with_validation(eval_set, X=X_val, y=y_val, sample_weight=sample_weight_val)
        more = base_margin, eval_set, columns, offset, exposure
        return self.fit_prepared(self.prepare(X, y, sample_weight, None, *more))

    def prepare(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        qid: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[Any] | None = None,
        columns: Any = None,
        offset: str | Offset | None = None,
        exposure: str | None = None,
    ) -> Prepared:
        """Encode data once, for `fit_prepared` calls by any estimators of this type."""
        booster, given = checked_parameters(self._parameters())
        given = loss_defaults(given.get("loss"), booster) | given
        hold_out, eval_set = None, [] if eval_set is None else list(eval_set)
        if given.get("early_stopping_rounds") and not eval_set:
            share = given.get("validation_fraction", Settings.validation_fraction)
            hold_out = share, given.get("random_state", Settings.random_state)
        known = (self.model_.schema, self.model_.classes) if self._continues else None
        data = {"X": X, "y": y, "sample_weight": sample_weight, "qid": qid}
        data |= {"base_margin": base_margin, "columns": columns}
        source = as_offset(offset, exposure) or (self.model_.offset if known else None)
        categorical = given.get("categorical_features", [])
        threads = thread_count(self.n_jobs)
        return prepare(self._family, data, eval_set, hold_out, known, source, categorical, threads)

    def fit_prepared(self, data: Prepared, every: int = 1) -> Self:
        """With `every`, `history_` holds only every so many rounds and the last; NaN between."""
        parameters = self._parameters()
        if self._family == "regression" and "loss" in used_parameters(self.booster):
            parameters["loss"] = self.loss or usual_loss(data.train.columns, data.offset)
        booster, given = checked_parameters(parameters)
        if list(data.categorical) != given.get("categorical_features", []):
            raise InputError("The data was prepared with other categorical_features.")
        if data.family != self._family:
            raise InputError(f"{type(self).__name__} cannot fit data prepared for {data.family}.")
        made = plan(booster, given, self._task(0 if data.classes is None else len(data.classes)))
        if made.settings.early_stopping_rounds and not data.evaluations:
            raise InputError("early_stopping_rounds needs data that was prepared with an eval_set.")
        combine = booster.combination(made.task)
        blank = np.zeros(0), np.zeros(data.schema.n_features)
        model = Model(data.schema, made.task, data.classes, made.loss, combine, *blank)
        model.n_targets = data.train.y.size // len(data.train.y)
        check_targets(model, data.label_order)
        check_exposure(model, data.offset)
        if self._continues:
            old = self.model_, self._fitted_with
            model = resumed(*old, model, self._parameters(), made.settings.n_estimators)
        model.needs_margin |= data.train.margin is not None
        model.offset = data.offset
        if isinstance(booster, Recipe):
            model, record = fit_recipe(booster, model, data, made.settings, every)
        else:
            model, record = self._fit_rounds(booster, model, data, made.settings, every)
        draw_seed(self.random_state)  # the next fit gets another, as in scikit-learn
        return self._adopt(model, record, parameters)

    def _fit_rounds(
        self, booster: Booster, model: Model, data: Prepared, settings: Settings, every: int
    ) -> tuple[Model, TrainingRecord]:
        schema, encoding = data.schema, None
        if settings.encoders:  # the rounds are fitted to their columns, and know of no others
            encoding, data, settings = with_encoders(data, settings, model.encoding)
            means = model.means if model.rounds else np.zeros(data.schema.n_features)
            model = replace(model, schema=data.schema, encoding=None, means=means)
        rows, evaluations = data.weighted(settings.class_weight)
        if (margin := model.full_margin(rows.margin)) is not None:
            rows = replace(rows, base_margin=margin.T)
        traits = booster.independent, booster.derivative_order()
        fit = Fit(model, rows, settings, data, *traits)
        earlier = self._record if self._continues else TrainingRecord()
        record = train(booster, fit, evaluations, earlier, every)
        fit.model.schema, fit.model.encoding = schema, encoding
        return fit.model, record

    @property
    def settings_(self) -> dict[str, Any]:
        """Every parameter that the fit used, defaults included, with components spelt out."""
        loss, (booster, given) = self._fitted.loss, checked_parameters(self._fitted_with)
        made = plan(
            booster,
            given,
            self._task(0 if self.model_.classes is None else len(self.model_.classes)),
        )
        used = {key: getattr(made.settings, key) for key in booster.defaults} | given
        used |= {"booster": booster} | ({"loss": loss} if "loss" in used else {})
        for kind in used.keys() & PARTS.keys() & KINDS.keys():
            if used[kind] is not None:
                component = resolve(kind, used[kind])
                used[kind] = component.label
                used |= {f"{kind}.{key}": value for key, value in component.parameters.items()}
        if "encoders" in used:
            encoders = parts_of("encoders", used["encoders"])
            used["encoders"] = [encoder.spec for encoder in encoders]
        for member in self._record.extras.get("blend", []) if isinstance(booster, Recipe) else []:
            own = {"weight": member["weight"], **member["parameters"]}
            used |= {f"blend.{member['name']}.{key}": value for key, value in own.items()}
        return dict(sorted(used.items()))

    def _parameters(self) -> dict[str, Any]:
        """With the seed that a RandomState would give next, which leaves it as it is."""
        parameters = {key: getattr(self, key) for key in PARAMETER_TYPES}
        return parameters | {"random_state": draw_seed(copy.deepcopy(self.random_state))}

    def _task(self, n_classes: int) -> Task:
        if self._family == "classification":
            return "binary" if n_classes == 2 else "multiclass"
        return self._family

    @property
    def _continues(self) -> bool:
        return bool(self.warm_start) and "model_" in vars(self)

    def _adopt(self, model: Model, record: TrainingRecord, fitted_with: dict[str, Any]) -> Self:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.model_, self._record, self.schema_ = model, record, model.schema
        self._fitted_with = fitted_with | {"callbacks": None}  # `set_params` may follow the fit
        self.history_, self.best_score_ = record.history, record.best_score
        self.n_rounds_, self.best_iteration_ = len(model.rounds), len(model.rounds) - 1
        self.n_features_in_ = model.schema.n_features
        if model.classes is not None:
            # For several labels, their positions, as scikit-learn's classifiers have it.
            self.classes_ = np.arange(model.n_targets) if model.n_targets > 1 else model.classes
        if model.schema.names is not None:
            self.feature_names_in_ = np.array(model.schema.names, object)
        for name, value in record.extras.items():
            setattr(self, f"{name}_", value)
        return self

    @property
    def _fitted(self) -> Model:
        try:
            return self.model_
        except AttributeError:
            name = type(self).__name__
            raise NotFittedError(f"This {name} is not fitted yet. Call fit first.") from None

    def _inputs(self, X: Any, base_margin: Any) -> tuple[Any, np.ndarray | None, int]:
        if offset := self._fitted.offset:
            X, read = offset.split(X)
            base_margin = read if base_margin is None else base_margin
        matrix = self.model_.encode(X)
        if np.isscalar(base_margin):
            base_margin = np.full((matrix.shape[0], len(self.model_.start)), base_margin)
        given = as_margin(base_margin, matrix.shape[0])
        margin = None if given is None else np.atleast_2d(given.T)
        return matrix, margin, thread_count(self.n_jobs)

    def _raw(self, X: Any, base_margin: Any) -> np.ndarray:
        matrix, margin, threads = self._inputs(X, base_margin)
        return self.model_.raw(matrix, margin, threads)

    def _stages(self, X: Any, base_margin: Any) -> Iterator[np.ndarray]:
        return self._fitted.stages(*self._inputs(X, base_margin))

    def predict(self, X: Any, *, base_margin: Any = None) -> np.ndarray:
        return self._fitted.predictions(self._raw(X, base_margin))

    def predict_raw(self, X: Any, *, base_margin: Any = None) -> np.ndarray:
        """Scores before the link: what another model takes as its `base_margin`."""
        return by_row(self._raw(X, base_margin))

    def staged_predict(self, X: Any, *, base_margin: Any = None) -> Iterator[np.ndarray]:
        """The predictions after each round."""
        return map(self._fitted.predictions, self._stages(X, base_margin))

    def staged_predict_raw(self, X: Any, *, base_margin: Any = None) -> Iterator[np.ndarray]:
        return map(by_row, self._stages(X, base_margin))

    def predict_contributions(self, X: Any, *, base_margin: Any = None) -> np.ndarray:
        """SHAP values on the raw scale: rows x [classes x] (features + 1), with the bias last."""
        return insight.contributions(self._fitted, *self._inputs(X, base_margin))

    def apply(self, X: Any) -> np.ndarray:
        """Rows x trees: the leaf at which each row ends, as `nodes()` numbers them."""
        model, threads = self._fitted, thread_count(self.n_jobs)
        if not (trees := model.members.trees):
            raise InputError("A linear model has no trees, so no leaves.")
        columns = by_column(model.encode(model.offset.split(X)[0] if model.offset else X))
        leaves = np.empty((len(trees), columns.shape[0]), np.uint32)
        for tree, own in zip(trees, leaves, strict=True):
            find_leaves(tree, columns, threads, own)
        return leaves.view(np.int32).T

    def importance(self, kind: str = "gain") -> np.ndarray:
        """Each feature's total `gain`, total `cover` or split `count`."""
        return insight.importance(self._fitted, kind)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the total gain."""
        gains = self.importance("gain")
        return gains / (gains.sum() or 1.0)

    def nodes(self) -> "pl.DataFrame":
        """One row a node. `categories` lists the levels that go left."""
        return insight.node_table(self._fitted)

    @property
    def member_weights_(self) -> np.ndarray:
        return np.array(self._fitted.weights)

    @property
    def member_errors_(self) -> np.ndarray:
        """Each AdaBoost round's weighted error."""
        return np.array([round_.error for round_ in self._fitted.rounds], float)

    @property
    def coef_(self) -> np.ndarray:
        """A linear model's coefficients, [outputs x] columns, with categories one-hot."""
        return by_row(self._coefficients[:, :-1]).T

    @property
    def intercept_(self) -> Any:
        intercepts = self._fitted.start + self._coefficients[:, -1]
        return intercepts[0] if len(intercepts) == 1 else intercepts

    @property
    def _coefficients(self) -> np.ndarray:
        if self._fitted.members.coefficients is None:
            raise AttributeError("Only a linear booster has coefficients.")
        return self._fitted.members.coefficients

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically. Callbacks and `n_jobs` belong to a run, and are left out."""
        from gbbench.model.file import save_model

        model = self._fitted
        about = {"parameters": stored(self._parameters(), len(model.rounds))}
        if (fitted_with := stored(self._fitted_with, len(model.rounds))) != about["parameters"]:
            about["fitted_with"] = fitted_with
        record = {**asdict(self._record), "extras": storable(self._record.extras)}
        save_model(path, model, about | record)

    def to_xgboost(self) -> "xgboost.Booster":
        """The model as XGBoost's, for shap and Treelite too. See docs/export.md."""
        from gbbench.model.export.xgboost import to_xgboost

        return to_xgboost(self._fitted)

    def to_onnx(self) -> "onnx.ModelProto":
        """A graph whose outputs are those of `predict` and `predict_proba`. See docs/export.md."""
        from gbbench.model.export.onnx.model import to_onnx

        return to_onnx(self._fitted)

    def __getstate__(self) -> dict[str, Any]:
        """scikit-learn sends an unfitted estimator to its workers, and only then sets its names."""
        from gbbench.workers.shipping import packed_plug_ins

        state = super().__getstate__()
        return state if "model_" in state else state | {"_plug_ins": offered | packed_plug_ins()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        offered.update(state.pop("_plug_ins", {}))
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.target_tags.multi_output = self._family != "ranking"
        return tags
