"""Learning a model's encoders, and restating a fit in terms of the columns that they make."""

from dataclasses import replace
from functools import partial

import numpy as np

from gbbench.data.encoding.matrix import Stream
from gbbench.data.rows import Rows
from gbbench.data.weights import RowUnit
from gbbench.encoders.base import Encoder, EncoderData
from gbbench.engine.growing.constraints import Constraints
from gbbench.errors import InputError
from gbbench.estimators.blocks import blocks, row_hashes
from gbbench.estimators.parameters import parts_of
from gbbench.estimators.pilot import pilot_gains
from gbbench.estimators.prepared import Prepared
from gbbench.losses.base import read_only
from gbbench.model.encoding import Encoding, FittedEncoder
from gbbench.model.ensemble import Model
from gbbench.settings import Settings

MOST_TARGETS = 10  # that encoders see: the commonest classes, or the first columns of y


def with_encoders(
    model: Model, data: Prepared, settings: Settings
) -> tuple[Encoding, Prepared, Settings]:
    """The model's encoders, learnt now unless it has some, and what its rounds are fitted with."""
    if not isinstance(data.train.X, np.ndarray):
        kind = "streamed" if isinstance(data.train.X, Stream) else "sparse"
        raise InputError(
            f"Encoders add dense columns to rows in memory, so they cannot take a {kind} table. "
            "Load it as a dense one, or leave encoders unset."
        )
    schema, encoders = data.schema, parts_of("encoders", settings.encoders)
    rules = Constraints(settings, schema.names, schema.n_levels, None, np.ones(schema.n_features))
    allowed = _allowed(rules)
    # Columns that describe the mean of y cannot stand in for a feature where more is modelled.
    rows = data.train
    may_replace = rows.margin is None and not rows.columns and model.loss.n_outputs == 1
    may_replace &= model.n_outputs <= MOST_TARGETS

    def encode() -> tuple[Encoding, Prepared]:
        learn = partial(encoder_data, data, allowed, settings)
        if model.encoding:
            encoding, X = model.encoding, _resumed_columns(model.encoding, rows, learn)
        else:
            given = learn(rows, np.asarray(rows.X, np.float64))
            encoding = _learn(encoders, given, may_replace)
            X = encoding.joined(rows.X, _training_columns(encoding, given))
        others = {key: replace(r, X=encoding.apply(r.X)) for key, r in data.evaluations.items()}
        train = replace(rows, X=X)
        return encoding, replace(
            data, schema=encoding.schema(schema), train=train, evaluations=others
        )

    parts = model.encoding or tuple((type(encoder), repr(encoder)) for encoder in encoders)
    key = "encoders", parts, settings.random_state, allowed.tobytes(), may_replace
    encoding, encoded = data.shared(key, encode)
    return encoding, encoded, _restated(settings, rules, allowed, encoding)


def encoder_data(
    data: Prepared, allowed: np.ndarray, settings: Settings, rows: Rows, X: np.ndarray
) -> EncoderData:
    weight = rows.weight_or_ones / RowUnit.of(rows.weight, len(X)).weight
    y = rows.y.reshape(len(X), -1)[:, :MOST_TARGETS]
    if data.classes is not None and len(data.classes) > 2:
        totals = np.bincount(data.train.y.astype(np.intp), data.train.weight, len(data.classes))
        y = y == np.sort(np.argsort(-totals, kind="stable")[:MOST_TARGETS])
    y = y - np.average(y, 0, weight)
    spread = np.sqrt(np.average(np.square(y), 0, weight))
    y /= np.where(spread > 0, spread, 1.0)
    block = blocks(X, rows.y, rows.groups, settings.random_state)
    arrays = map(read_only, (X, y, weight, block, data.schema.n_levels, allowed))
    return EncoderData(*arrays, partial(pilot_gains, settings.n_jobs))  # type: ignore[call-arg, arg-type]


@np.errstate(all="ignore")
def _learn(encoders: list[Encoder], data: EncoderData, may_replace: bool) -> Encoding:
    learnt, kept = [], np.ones(data.X.shape[1], bool)
    for encoder in encoders:
        state = encoder.fit(data)
        FittedEncoder(encoder, state).require(
            isinstance(state, dict)
            and all(isinstance(name, str) for name in state)
            and all(np.asarray(array).dtype.kind in "biuf" for array in state.values()),
            "return a dict of named arrays of numbers from fit",
        )
        learnt.append(FittedEncoder(encoder, {name: np.array(a) for name, a in state.items()}))
        kept[list(encoder.replaces(learnt[-1].state))] &= not may_replace
    kept |= ~data.allowed.any(axis=0)
    return Encoding(learnt, np.flatnonzero(kept), data.n_levels, np.unique(_marks(data.X)))


def _marks(X: np.ndarray) -> np.ndarray:
    return row_hashes(X).astype(np.uint32)


@np.errstate(all="ignore")
def _training_columns(encoding: Encoding, data: EncoderData) -> list[np.ndarray]:
    return [encoder.training_columns(state, data) for encoder, state in encoding.encoders]


def _resumed_columns(encoding: Encoding, rows: Rows, learn: "partial[EncoderData]") -> np.ndarray:
    """The encoders stay as they are. Only rows that they have learnt from need protecting."""
    X, inputs = np.asarray(encoding.apply(rows.X)), encoding.inputs(rows.X)
    if (seen := np.isin(_marks(inputs), encoding.seen)).any():
        again = rows.take(seen)
        data = replace(learn(again, inputs[seen]), n_levels=encoding.n_levels)
        X[seen] = encoding.joined(again.X, _training_columns(encoding, data))
    return X


def _allowed(rules: Constraints) -> np.ndarray:
    """Sets x features. A feature that is monotone, or has a weight of 0, is in no set."""
    features, sets = rules.features, _interactions(rules)
    is_free = (features["direction"] == 0) & (features["sampling_weight"] > 0)
    return sets & is_free & (features["gain_weight"] > 0)


def _interactions(rules: Constraints) -> np.ndarray:
    """The listed sets, and one for each feature that they leave out."""
    sets, features = rules.interactions, np.arange(len(rules.features))
    if not len(sets):
        return np.ones((1, len(features)), bool)
    return np.vstack([sets, features[~sets.any(axis=0), None] == features])


def _restated(
    settings: Settings, rules: Constraints, allowed: np.ndarray, encoding: Encoding
) -> Settings:
    """An extra column has the least weights of its sources, and is in the sets that hold them."""
    reads, kept = encoding.shares > 0, encoding.kept

    def within(sets: np.ndarray) -> np.ndarray:
        return ~(~sets @ reads.T)

    def weights(name: str) -> np.ndarray:
        own = rules.features[name]
        return np.concatenate([own[kept], np.where(reads, own, np.inf).min(axis=1)])

    is_allowed = np.concatenate([np.ones(len(kept), bool), within(allowed).any(axis=0)])
    if settings.feature_weights is not None or not is_allowed.all():
        odds = weights("sampling_weight") * is_allowed
        settings = replace(settings, feature_weights=odds.tolist())
    if settings.gain_weights is not None:
        settings = replace(settings, gain_weights=weights("gain_weight").tolist())
    if settings.monotone_constraints is not None:
        if np.delete(rules.features["direction"], kept).any():
            raise InputError("warm_start cannot make monotone a feature that encoders replaced.")
        directions = np.pad(rules.features["direction"][kept], (0, len(reads))).astype(int)
        settings = replace(settings, monotone_constraints=directions.tolist())
    if settings.interaction_constraints:
        sets = _interactions(rules)
        sets = np.hstack([sets[:, kept], within(sets)])
        settings = replace(
            settings, interaction_constraints=[[*map(int, np.flatnonzero(row))] for row in sets]
        )
    return settings
