"""Optuna's samplers and pruners, from a name, an import path, a mapping or an instance."""

import copy
import inspect
import re
import threading
import warnings
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, Literal

import optuna

from gbbench.errors import InputError, unknown
from gbbench.studies.tuning.imports import imported, spec_of

Kind = Literal["sampler", "pruner"]
_BASES = {"sampler": optuna.samplers.BaseSampler, "pruner": optuna.pruners.BasePruner}
# Optuna would ask for these only after the first trials.
_NEEDS = {optuna.samplers.CmaEsSampler: "cmaes", optuna.samplers.GPSampler: "torch"}
# Optuna's own first rung, round 1, would keep nothing but the highest learning rates. Under a
# sampler that keeps improving, its reduction factor of 3 would let most trials through.
FIRST_RUNG, REDUCTION = 1 / 16, 4
_LOCK = type(threading.Lock())


def build_sampler(spec: Any, seed: int) -> optuna.samplers.BaseSampler:
    sampler = _built("sampler", spec, {"seed": seed})
    for kind, package in _NEEDS.items():
        if isinstance(sampler, kind) and not find_spec(package):
            raise InputError(f"In sampler: {kind.__name__} needs a package: pip install {package}")
    return sampler


def build_pruner(spec: Any, rounds: int) -> optuna.pruners.BasePruner:
    if type(spec) is optuna.pruners.HyperbandPruner and len(spec_of(spec)) == 1:
        spec = "hyperband"  # its defaults know nothing of rounds
    first = max(1, int(FIRST_RUNG * rounds))
    defaults = {"min_resource": first, "max_resource": rounds, "n_warmup_steps": first}
    return _built("pruner", spec, defaults | {"reduction_factor": REDUCTION})


def _built(kind: Kind, spec: Any, defaults: Mapping[str, Any]) -> Any:
    """`defaults` go to a class that takes them. An instance is copied, as using it changes it."""
    if isinstance(spec, _BASES[kind]):
        return copy.deepcopy(spec, _new_locks(spec))
    given = dict(spec) if isinstance(spec, Mapping) else {"name": spec}
    found = _class(kind, given.pop("name", None))
    takes = inspect.signature(found).parameters
    for key, value in given.items():
        if key not in takes:
            raise unknown(f"parameter of the {kind} {found.__name__}:", key, takes)
        if key.endswith(kind) and value is not None:  # as in wrapped_pruner
            given[key] = _built(kind, value, defaults)
    try:
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            return found(**{key: defaults[key] for key in defaults if key in takes} | given)
    except (TypeError, ValueError) as error:
        raise InputError(f"In {kind}: {error}") from None


def _new_locks(part: Any) -> dict[int, Any]:
    """For `deepcopy`, which cannot copy the lock of a genetic sampler."""
    locks = {}
    for value in vars(part).values():
        if isinstance(value, _LOCK):
            locks[id(value)] = threading.Lock()
        elif isinstance(value, optuna.samplers.BaseSampler):
            locks |= _new_locks(value)
    return locks


def _class(kind: Kind, name: Any) -> Any:
    def short(text: str) -> str:
        return re.sub("[-_ ]", "", text.lower()).removesuffix(kind)

    if isinstance(name, str) and "." not in name:
        home = getattr(optuna, f"{kind}s")
        names = [each for each in home.__all__ if each[0].isupper() and "Base" not in each]
        known = {short(each): getattr(home, each) for each in names}
        if short(name) not in known:
            raise unknown(kind, name, known)
        return known[short(name)]
    found = imported(name) if isinstance(name, str) else name
    if not (inspect.isclass(found) and issubclass(found, _BASES[kind])):
        raise InputError(f"In {kind}: give a name, or one of Optuna's {kind}s, not {name!r:.80}.")
    return found
