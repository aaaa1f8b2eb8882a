"""What users ask of particular features."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from gbbench.errors import InputError, unknown
from gbbench.jit.arrays import Record
from gbbench.settings import Settings
from gbbench.trees.tree import Tree


class FeatureRules(Record):
    position: int  # among the model's features
    n_levels: int  # 0 for a number
    first_level: int  # how many levels the features before it have
    direction: float  # of its monotone constraint, or 0
    sampling_weight: float  # its odds of being drawn
    gain_weight: float  # a factor on its gains, when features are compared


class Constraints:
    """Per-feature settings as arrays. A feature is given by its name or its position."""

    def __init__(
        self,
        settings: Settings,
        names: list[str] | None,
        n_levels: np.ndarray,
        columns: np.ndarray | None,
        filled: np.ndarray,
    ) -> None:
        """The arrays are of `columns` alone, if the training table has only those."""
        self._names, self._n_features = names or [], len(n_levels)
        self._columns = slice(None) if columns is None else columns
        n_levels = n_levels[self._columns]
        self.features = features = np.zeros(len(n_levels), FeatureRules.dtype)
        features["position"] = np.arange(len(n_levels)) if columns is None else columns
        features["n_levels"] = n_levels
        features["first_level"] = np.cumsum(n_levels) - n_levels
        features["direction"] = self._by_feature(settings, "monotone_constraints", 0)
        features["sampling_weight"] = self._by_feature(settings, "feature_weights", 1)
        features["sampling_weight"] *= filled
        features["gain_weight"] = self._by_feature(settings, "gain_weights", 1)
        if not features["sampling_weight"].any():
            raise InputError(
                "feature_weights leaves no feature: every weight is 0, or is for an empty column."
            )
        for position in np.flatnonzero(features["direction"] * n_levels):
            name = self._names[position] if names else int(position)
            raise InputError(f"monotone_constraints: {name!r} is a category, which has no order.")
        self.monotone = bool(features["direction"].any())
        groups = settings.interaction_constraints or []
        self.interactions = np.zeros((len(groups), self._n_features), bool)
        for members, group in zip(self.interactions, groups, strict=True):
            members[[self._position("interaction_constraints", key) for key in group]] = True
        self.interactions = np.ascontiguousarray(self.interactions[:, self._columns])

    def _position(self, parameter: str, key: int | str) -> int:
        if key in self._names:
            return self._names.index(key)
        if isinstance(key, str) and self._names and not key.isdecimal():  # JSON's keys are text
            raise unknown(f"feature in {parameter}", key, self._names)
        if not (str(key).isdecimal() and int(key) < self._n_features):
            raise InputError(f"{parameter}: no feature {key!r} among {self._n_features} columns.")
        return int(key)

    def _by_feature(self, settings: Settings, parameter: str, default: float) -> ArrayLike:
        given = getattr(settings, parameter)
        if isinstance(given, Mapping):
            values = np.full(self._n_features, float(default))
            values[[self._position(parameter, key) for key in given]] = list(given.values())
            return values[self._columns]
        if given is not None and len(given) != self._n_features:
            raise InputError(
                f"{parameter} has {len(given)} entries for {self._n_features} features."
            )
        return default if given is None else np.asarray(given)[self._columns]

    def ordering(self, tree: Tree) -> Callable[[np.ndarray], np.ndarray] | None:
        """What puts a tree's leaf values back in monotone order, if any is asked for."""
        return partial(self._restore_order, tree) if self.monotone else None

    def _restore_order(self, tree: Tree, values: np.ndarray) -> np.ndarray:
        """Leaf values, clamped so that every monotone split parts them at one level."""
        means = tree.node_means(values[:, None])[:, 0]
        lower, upper = np.full(len(values), -np.inf), np.full(len(values), np.inf)
        for parents in tree.levels():
            left = tree.nodes["left"][parents]
            children = np.stack([left, left + 1])
            lower[children], upper[children] = lower[parents], upper[parents]
            middle = np.clip(means[children], lower[parents], upper[parents]).mean(axis=0)
            features = np.searchsorted(self.features["position"], tree.nodes["feature"][parents])
            direction = self.features["direction"][features]
            bound = direction != 0
            upper[(left + (direction < 0))[bound]] = middle[bound]
            lower[(left + (direction > 0))[bound]] = middle[bound]
        return np.where(tree.nodes["left"] == 0, np.clip(values, lower, upper), 0.0)
