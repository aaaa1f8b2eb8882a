"""Our parameters, for a peer to take one by one. Whatever it leaves is refused, never ignored."""

from collections.abc import Collection, Mapping
from typing import Any

from gbbench.boosters.base import Booster
from gbbench.data.dataset import Task
from gbbench.data.encoding.schema import Schema
from gbbench.errors import InputError, unknown
from gbbench.registry import KINDS, Component, resolve
from gbbench.settings import PARTS
from gbbench.threads import thread_count

# Values that ask for nothing, so that a library without the parameter obeys them anyway.
_IDLE = {
    "subsample": 1,
    "colsample_bytree": 1,
    "colsample_bylevel": 1,
    "colsample_bynode": 1,
    "reg_alpha": 0,
    "gamma": 0,
    "min_child_weight": 0,
    "max_step": 0,
    "min_samples_leaf": 1,
    "max_leaves": 0,
    "warm_start": False,
    "row_sampler": "uniform",
    "leaf_model": "constant",
    "multi_strategy": "one_output_per_tree",
    "splitter.bins": "quantile",
}


class Unsupported(InputError):
    """Something that gbbench can do and this library cannot."""


class PeerSettings:
    """Parameters under flat, dotted keys: `booster`, `booster.rate_drop`, `loss.delta`."""

    def __init__(
        self, title: str, task: Task, parameters: Mapping[str, Any], schema: Schema | None
    ) -> None:
        self.title, self.task, self.schema = title, task, schema
        self._left: dict[str, Any] = {}
        self.our_loss: Any = None  # the one that `loss` translated
        for key in sorted(parameters):  # `loss.delta` comes after `loss`, and so overrides it
            value = parameters[key]
            value = value.spec if isinstance(value, Component) else value
            if key in PARTS and key in KINDS and isinstance(value, Mapping):
                self._left |= {f"{key}.{its}".removesuffix(".name"): value[its] for its in value}
            elif key.startswith("native."):
                own = {key.removeprefix("native."): value}
                self._left["native"] = {**self._left.get("native", {}), **own}
            elif value is not None:
                self._left[key] = value

    def take(self, key: str, default: Any = None) -> Any:
        return self._left.pop(key, default)

    def renamed(self, names: Mapping[str, str]) -> dict[str, Any]:
        """Parameters that mean the same there: our name -> theirs."""
        return {theirs: self.take(ours) for ours, theirs in names.items()}

    def choice(self, key: str, default: Any, offered: Collection[Any]) -> Any:
        value = self.take(key, default)
        if value not in offered:
            raise self.cannot(f"{key}={value!r}")
        return value

    def cannot(self, what: str) -> Unsupported:
        return Unsupported(f"{self.title} has no counterpart of {what}.")

    def refuse_the_rest(self) -> None:
        for key, value in self._left.items():
            if value is not None and (key not in _IDLE or value != _IDLE[key]):
                raise self.cannot(f"{key}={value!r}")

    def threads(self) -> int:
        return thread_count(self.take("n_jobs"))

    def best_first_size(self) -> tuple[int | None, int | None]:
        """The most depth and leaves, for a library that always grows the best leaf first."""
        depth, leaves = self.take("max_depth"), self.take("max_leaves")
        policy = self.choice("grow_policy", None, (None, "depthwise", "lossguide"))
        if policy == "depthwise" and leaves:
            raise self.cannot("grow_policy='depthwise' with max_leaves")
        return depth, leaves

    def doubled_gamma(self) -> float | None:
        """Our gain has the textbook's ½, which XGBoost and LightGBM leave out."""
        gamma = self.take("gamma")
        return None if gamma is None else 2 * gamma

    def loss(self, offered: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        """The options for our loss. In them, `"{delta}"` stands for that parameter's value."""
        name = self.choice("loss", Booster().default_loss(self.task), offered)
        wanted = [key for key in list(self._left) if key.startswith("loss.")]
        given = {key.removeprefix("loss."): self.take(key) for key in wanted}
        loss = self.our_loss = resolve("loss", {"name": name, **given})
        if loss.task != self.task and (loss.task, self.task) != ("multiclass", "binary"):
            raise InputError(f"The loss {name!r} is for {loss.task}, and the task is {self.task}.")
        for key, value in given.items():
            if f"{{{key}}}" not in str(offered[name]) and value != getattr(type(loss), key):
                raise self.cannot(f"loss.{key}={value!r}")
        return {key: _filled(option, loss.parameters) for key, option in offered[name].items()}

    def metric(self, offered: Mapping[str, str]) -> str | None:
        """The library's name for the metric that early stopping watches."""
        spec = self.take("eval_metric")
        if spec is None:
            return None
        metric = resolve("metric", spec[0] if isinstance(spec, list | tuple) else spec)
        name = offered.get(f"{self.task} {metric.label}", offered.get(metric.label))
        if name is None:
            raise self.cannot(f"eval_metric={metric.label!r}")
        # With no cut-off, a ranking metric covers the whole of any query.
        return name.format(k=metric.parameters.get("k") or 10_000)

    def monotone(self) -> list[int] | None:
        signs = self.take("monotone_constraints")
        if signs is None or self.schema is None:
            return None
        if not isinstance(signs, Mapping):
            return [int(sign) for sign in signs]
        by_column = {self._column(key): int(sign) for key, sign in signs.items()}
        return [by_column.get(column, 0) for column in range(self.schema.n_features)]

    def interactions(self) -> list[list[int]] | None:
        """With a group for each unlisted column: LightGBM would drop those, and scikit-learn
        would let them interact."""
        groups = self.take("interaction_constraints")
        if not groups or self.schema is None:
            return None
        listed = [[self._column(key) for key in group] for group in groups if group]
        unlisted = set(range(self.schema.n_features)).difference(*listed)
        return listed + [[column] for column in sorted(unlisted)]

    def _column(self, key: int | str) -> int:
        assert self.schema is not None
        names = list(self.schema.names or [])
        if key in names:
            return names.index(key)
        if not (str(key).isdecimal() and int(key) < self.schema.n_features):
            raise unknown("column", key, names or [f"0 to {self.schema.n_features - 1}"])
        return int(key)


def _filled(option: Any, parameters: Mapping[str, Any]) -> Any:
    if not isinstance(option, str):
        return option
    return parameters[option[1:-1]] if option.startswith("{") else option.format(**parameters)
