"""A method: a library, the settings that stay fixed, and the space that is searched."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from gbbench import registry
from gbbench.data.dataset import Dataset, Task
from gbbench.errors import InputError, unknown
from gbbench.estimators import parts_of, used_parameters
from gbbench.estimators.other_names import unknown_parameter
from gbbench.files import bundled
from gbbench.losses.base import Loss
from gbbench.settings import PARAMETER_TYPES, PARTS, Settings
from gbbench.studies.config import read_yaml
from gbbench.studies.models import (
    OURS,
    Library,
    build_model,
    is_recipe,
    refit_parameters,
    usual_loss,
)
from gbbench.studies.tuning.settings import Range

# In the order of drawing, which stored sweeps depend on.
_PARTS = [kind for kind in registry.KINDS if kind in PARTS] + ["encoders"]
_DEFAULT_PARTS = {key: part.default for key, part in PARTS.items() if part.default}


@dataclass(frozen=True)
class Method:
    library: Library
    task: Task
    model: dict[str, Any]  # always set, tuned or not
    tuning: dict[str, Any]  # set only while tuning, such as many rounds with early stopping
    space: dict[str, Range | list[Any]]
    seed: int

    @property
    def defaults(self) -> dict[str, Any]:
        return self._usable({"random_state": self.seed, **self.model})

    @property
    def is_tuned(self) -> bool:
        """Whether trials could lead to another fit than that of the defaults."""
        return bool(self.space or self.tuning or self.model.get("early_stopping_rounds"))

    def parameters(self, point: Mapping[str, Any]) -> dict[str, Any]:
        """Everything that is set for one point of the space."""
        return self._usable({"random_state": self.seed, **self.model, **self.tuning, **point})

    def parameters_of(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Everything that is set for a trial, given Optuna's parameters."""
        return self.parameters(self.point(params))

    def point(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Optuna's parameters as the values that the config gave."""
        return {
            key: value
            if isinstance(choices := self.space[key], Range)
            else next(choice for choice in choices if label(choice) == value)
            for key, value in params.items()
        }

    def uses(self, key: str, point: Mapping[str, Any]) -> bool:
        """Whether `key` means anything under the components that `point` has chosen."""
        return key in self.parameters({key: None, **point})

    @property
    def keys(self) -> list[str]:
        """The space's keys in the order of drawing: components before their parameters."""
        parts = [key for key in _PARTS if key in self.space]
        return parts + sorted(self.space.keys() - parts)

    def is_integer(self, key: str) -> bool:
        bounds = self.space[key]
        assert isinstance(bounds, Range)
        if key.startswith("native.") or not isinstance(self.library, str):
            return isinstance(bounds.low, int) and isinstance(bounds.high, int)
        point = next(point for point in self._components() if self.uses(key, point))
        kind, _, own = key.partition(".")
        annotation = self._types(kind, self.parameters(point))[own] if own else PARAMETER_TYPES[key]
        return isinstance(registry.checked(key, annotation, float(bounds.low)), int)

    def refit(self, params: Mapping[str, Any], rounds: int | None) -> dict[str, Any]:
        """A trial's settings for a fit on all tuning rows. A user's estimator stops by itself."""
        parameters = self.parameters_of(params)
        return refit_parameters(parameters, rounds) if isinstance(self.library, str) else parameters

    def most_rounds(self) -> int:
        """That any trial may be given."""
        fixed = (self.model | self.tuning).get("n_estimators")
        booster = self.model.get("booster") if self.library == OURS else None
        defaults = registry.resolve("booster", booster or _DEFAULT_PARTS["booster"]).defaults
        default = defaults.get("n_estimators", Settings.n_estimators)
        return int(
            max(each or default for each in _samples(self.space.get("n_estimators", [fixed])))
        )

    def check(self) -> None:
        """Try every choice and both ends of every range, and name the key that is refused."""
        for key in _PARTS:
            if isinstance(self.space.get(key), Range):
                raise InputError(f"In space.{key}: give a list of choices, not a range.")
        points = list(self._components())
        for block, keys in (("model", {**self.model, **self.tuning}), ("space", self.space)):
            for key in keys:
                if not any(self.uses(key, point) for point in points):
                    raise InputError(f"In {block}.{key}: {self._why_unused(key, points[0])}")
        for point in points:
            self._try("model", self.parameters(point))
            for key in self.space.keys() - _PARTS:
                for value in _samples(self.space[key]) if self.uses(key, point) else ():
                    self._try(f"space.{key}", self.parameters({**point, key: value}))
        self._try("model", self.defaults)

    def with_usual_loss(self, data: Dataset) -> "Method":
        """Unless it names a loss, it gets the one that these rows call for, if it takes any."""
        is_named = "loss" in {**self.model, **self.tuning, **self.space}
        if is_named or not (loss := usual_loss(data)) or not isinstance(self.library, str):
            return self
        usual = replace(self, model={"loss": loss, **self.model})
        return usual if any(usual.uses("loss", point) for point in usual._components()) else self

    def check_rows(self, data: Dataset) -> None:
        """Refuse rows whose offset or events it would ignore, or that lack a column."""
        if self.library != OURS:
            build_model(self.library, self.task, self.defaults).check_rows(data)
            return
        for loss in self.losses():
            if loss:
                loss.require_columns(data.columns)
            elif usual_loss(data) == "cox" or data.base_margin is not None:
                what = "the column event" if data.base_margin is None else "an offset"
                raise InputError(f"A booster that takes no loss cannot use {what}.")

    def with_shipped_space(self) -> "Method":
        """Search what the booster's shipped sweep does, less whatever is fixed or cannot be set."""
        if not isinstance(self.library, str):
            return self
        booster = _name(self.model.get("booster") or _DEFAULT_PARTS["booster"])
        if is_recipe(self.model.get("booster")):  # it has trials of its own
            return self
        shipped = {file.stem: file for file in (bundled("configs") / "sweeps").glob("*.yaml")}
        config = read_yaml(shipped.get(booster, shipped["gbtree"]))
        config["model"].pop("booster")
        spec = self.model.get("booster")
        fixed = {*self.model, *self.tuning}
        fixed |= {f"booster.{key}" for key in spec} if isinstance(spec, Mapping) else set()
        method = self
        for block, entries in (("tuning", config["model"]), ("space", config["space"])):
            for key in (key for key in entries if key not in fixed):
                value = Range(**entries[key]) if isinstance(entries[key], dict) else entries[key]
                added: Any = {block: {**getattr(method, block), key: value}}
                wider = replace(method, **added)
                try:
                    wider.check()
                except InputError:
                    continue
                method = wider
        return method

    def has_plug_ins(self, *metrics: Any) -> bool:
        """Whether it, or one of these metrics, may run code that is not gbbench's."""
        named = {("metric", _name(metric)) for metric in metrics}
        if not isinstance(self.library, str) and self.library.packages != {"sklearn"}:
            return True
        for key, part in PARTS.items() if isinstance(self.library, str) else ():
            for value in (self.model.get(key), self.tuning.get(key), self.space.get(key)):
                specs = value if isinstance(value, list) else [value]
                specs = [s for each in specs for s in (each if isinstance(each, list) else [each])]
                named |= {
                    (part.kind, _name(spec)) for spec in specs if isinstance(spec, str | dict)
                }
        return not all(registry.is_built_in(registry.lookup(*each)) for each in named)

    def own_metrics(self) -> list[Any]:
        """Those of its `eval_metric`."""
        asked = (self.model | self.tuning).get("eval_metric") if self.library == OURS else None
        specs = asked if isinstance(asked, list) else [asked]
        return [registry.resolve("metric", spec) for spec in specs if spec]

    def losses(self) -> list[Loss | None]:
        """The losses that the trials may have, with their parameters at every choice and end."""
        own = [key for key in self.space if key.startswith("loss.")]
        changes = [{}, *({key: value} for key in own for value in _samples(self.space[key]))]
        points = (point | change for point in self._components() for change in changes)
        return [self.loss(self.parameters(point)) for point in points]

    def loss(self, parameters: Mapping[str, Any]) -> Loss | None:
        """None for a peer, and for a booster that takes no loss."""
        if self.library != OURS:
            return None
        model = build_model(OURS, self.task, parameters)
        booster = registry.resolve("booster", model.booster or _DEFAULT_PARTS["booster"])
        if "loss" not in booster.defaults:
            return None
        spec = model.loss or booster.defaults["loss"] or booster.default_loss(self.task)
        return registry.resolve("loss", spec)

    def _components(self) -> Iterator[dict[str, Any]]:
        keys = [key for key in _PARTS if key in self.space]
        for choices in product(*(_samples(self.space[key]) for key in keys)):
            yield dict(zip(keys, choices, strict=True))

    def _usable(self, parameters: dict[str, Any]) -> dict[str, Any]:
        if self.library != OURS:
            return parameters
        used = used_parameters(parameters.get("booster")) | {"booster"}
        return {
            key: value
            for key, value in parameters.items()
            for kind, _, own in [key.partition(".")]
            if kind in used and (not own or own in self._types(kind, parameters))
        }

    def _types(self, kind: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
        spec = parameters.get(kind) or _DEFAULT_PARTS.get(kind)
        if spec and kind == "encoders":
            every = (registry.parameter_types(type(part)) for part in parts_of(kind, spec))
            return {name: hint for types in every for name, hint in types.items()}
        if spec is None or kind not in _PARTS:
            return {}
        return registry.parameter_types(registry.lookup(kind, _name(spec)))

    def _why_unused(self, key: str, point: Mapping[str, Any]) -> str:
        kind, _, own = key.partition(".")
        if kind not in PARAMETER_TYPES:
            return str(unknown_parameter(kind))
        if own and kind not in {**_DEFAULT_PARTS, **self.model, **self.tuning, **self.space}:
            return f"say which {kind} it belongs to."
        if own and self.uses(kind, point):
            return str(unknown(f"{kind} parameter", own, self._types(kind, self.parameters(point))))
        return "the booster does not use it."

    def _try(self, place: str, parameters: Mapping[str, Any]) -> None:
        try:
            build_model(self.library, self.task, parameters).check_parameters()
        except InputError as error:
            raise InputError(f"In {place}: {error}") from None


def label(choice: Any) -> Any:
    """A choice as Optuna can hold it: a mapping or a list is its JSON text."""
    return json.dumps(choice) if isinstance(choice, dict | list) else choice


def _samples(dimension: Range | list[Any]) -> list[Any]:
    if not isinstance(dimension, Range):
        return dimension
    after_one_step = [min(dimension.low + dimension.step, dimension.high)] if dimension.step else []
    return [dimension.low, dimension.high, *after_one_step]


def _name(spec: Any) -> str:
    return str(spec.get("name") if isinstance(spec, Mapping) else spec)
