"""Rows to try a loss on: made up to suit it, or taken from a user's table."""

import copy
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
from typing import cast

import numpy as np

from gbbench.data.dataset import Dataset, Task
from gbbench.data.splits import capped
from gbbench.engine.objective.evaluation import derivatives
from gbbench.errors import InputError
from gbbench.losses.base import Array, Loss, as_seen, read_only
from gbbench.studies.models import load_for_loss

ROWS, MOST_ROWS, QUERY_SIZE = 1200, 4000, 10
MOST_GUESSES = 64
# A column is first tried as 0 and 1, unless its name suggests an amount.
_AMOUNT = re.compile(
    r"(?i)expos|offset|scale|sigma|sd|std|var|err|cost|price|weight|year|size|prior|prop|prob|^w$"
)
_CENSORING = re.compile(r"(?i)event|censor|status|observed|delta|dead|died|^[de]$")
_ABOVE_Y = re.compile(r"(?i)upper|high|^hi$|stop|^end|right|trials|total|limit|cap|^n$")
_BELOW_Y = re.compile(r"(?i)lower|^low?$|start|entry|left|floor|deduct")


def sample_for(loss: Loss, source: object = None) -> Dataset:
    if source is not None:
        data = capped(load_for_loss(source, loss), MOST_ROWS, 0)
        loss.require_columns(data.columns)
        codes = np.unique(data.y, return_inverse=True)[1] if data.has_classes else data.y
        return replace(data, y=codes.astype(float))
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 3))
    signals = X[:, :1] + 0.5 * rng.normal(size=(ROWS, loss.n_outputs))
    groups = np.arange(ROWS) // QUERY_SIZE if loss.task == "ranking" else None
    guesses = (
        Dataset(X, y, cast("Task", loss.task), groups=groups, columns=columns)
        for y in _targets(loss, signals)
        for columns in islice(_columns(loss, y, rng), MOST_GUESSES)
    )
    fallback, refusal = None, None
    for guess in guesses:
        try:
            loss.call("check_target", guess.y, columns=loss.columns_of(guess))
        except (ValueError, IndexError) as error:
            refusal = refusal or error
            continue
        fallback = fallback or guess  # if none will do, the tests say what is wrong with this one
        with suppress(Exception):
            if _is_finite(loss, guess):
                return guess
    if fallback is None:
        raise InputError(f"No made-up rows suit the loss: give some with --data. {refusal}")
    return fallback


def _targets(loss: Loss, signals: Array) -> Iterator[Array]:
    """Targets that rise with the signal. A loss with several outputs may want one for each."""
    first = signals[:, 0]
    if loss.task != "regression":
        yield 1.0 * (first > 0.3 if loss.task == "binary" else np.digitize(first, [-0.3, 0.9]))
        return
    for signal in (first, signals)[: loss.n_outputs]:
        if any(map(_CENSORING.search, loss.column_names)):
            yield np.exp(1.5 + signal)  # a narrow range would drown in the noise of censoring
        amounts = 4 + 2 * np.exp(signal / 2)
        yield from (amounts, amounts.round(), 1 / (1 + np.exp(-signal)), -amounts)
        yield 1.0 * np.digitize(signal, [-0.3, 0.9])
        yield 1.0 * (signal > 0.3)


def _columns(loss: Loss, y: Array, rng: np.random.Generator) -> Iterator[dict[str, Array]]:
    def guesses(name: str) -> list[Array]:
        first, share = y.reshape(ROWS, -1)[:, 0], rng.uniform(0.5, 0.95, ROWS)
        flag = 1.0 * (rng.random(ROWS) < (0.3 if "censor" in name else 0.7))
        if _ABOVE_Y.search(name):
            return [np.ceil(first + 4 * share), flag, share]
        if _BELOW_Y.search(name):
            return [first - np.abs(first) * (1 - share), flag, share]
        return [share, flag] if _AMOUNT.search(name) else [flag, share]

    names = loss.column_names
    return (dict(zip(names, each, strict=True)) for each in product(*map(guesses, names)))


def updated(loss: Loss, rows: Dataset, raw: Array, index: int) -> None:
    """Call the hook as a fit does."""
    columns = {"weight": read_only(rows.weight_or_ones), **loss.columns_of(rows)}
    loss.call("update", read_only(loss.typed_target(rows.y)), as_seen(raw), index, columns=columns)


def n_outputs(loss: Loss, rows: Dataset) -> int:
    return int(rows.y.max()) + 1 if loss.task == "multiclass" else loss.n_outputs


def _is_finite(loss: Loss, rows: Dataset) -> bool:
    raw = np.full((n_outputs(loss, rows), len(rows.y)), 0.5)
    raw[0] = rows.y.mean() if loss.in_target_units() else 0.5
    updated(loss := copy.deepcopy(loss), rows, raw, 0)
    groups = [] if rows.groups is None else [rows.groups]
    y, columns = loss.typed_target(rows.y), loss.columns_of(rows)
    found = np.sum(derivatives(loss, y, raw, *groups, columns=columns))
    if loss.defines("value"):
        found += loss.mean_value(y, as_seen(raw), None, rows.columns)
    return bool(np.isfinite(found))
