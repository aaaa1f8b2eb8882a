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
from gbbench.estimators.parameters import parts_of, storable
from gbbench.estimators.pilot import pilot_gains
from gbbench.estimators.prepared import Prepared
from gbbench.losses.base import read_only
from gbbench.model.encoding import Encoding, FittedEncoder
from gbbench.settings import Settings

MOST_TARGETS = 10  # that encoders see: the commonest classes, or the first columns of y


def with_encoders(
    data: Prepared, settings: Settings, learnt: Encoding | None = None
) -> tuple[Encoding, Prepared, Settings]:
    """The encoders, learnt now unless a model has some, and what the rounds are fitted with."""
    if not isinstance(data.train.X, np.ndarray):
        kind = "streamed" if isinstance(data.train.X, Stream) else "sparse"
        raise InputError(
            f"Encoders add dense columns to rows in memory, so they cannot take a {kind} table. "
            "Load it as a dense one, or leave encoders unset."
        )
    schema, encoders = data.schema, parts_of("encoders", settings.encoders)
    rules = Constraints(settings, schema.names, schema.n_levels, None, np.ones(schema.n_features))
    allowed, rows = _allowed(rules), data.train

    def encode() -> tuple[Encoding, Prepared]:
        learn = partial(_encoder_data, data, allowed, settings)
        if learnt:
            encoding, X = learnt, _resumed_columns(learnt, rows, learn)
        else:
            given = learn(rows, np.asarray(rows.X, np.float64))
            encoding = _learn(encoders, given)
            X = encoding.joined(rows.X, _training_columns(encoding, given))
        others = {key: replace(r, X=encoding.apply(r.X)) for key, r in data.evaluations.items()}
        train = replace(rows, X=X)
        return encoding, replace(
            data, schema=encoding.schema(schema), train=train, evaluations=others
        )

    parts = learnt or tuple((type(each), str(storable(each))) for each in encoders)
    key = "encoders", parts, settings.random_state, allowed.tobytes()
    encoding, encoded = data.shared(key, encode)
    return encoding, encoded, _restated(settings, rules, allowed, encoding)


def _encoder_data(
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
    X, y, weight, block = map(read_only, (X, y, weight, block))
    n_levels, pilot = read_only(data.schema.n_levels), partial(pilot_gains, settings.n_jobs)
    return EncoderData(X, y, weight, block, n_levels, read_only(allowed), pilot)


@np.errstate(all="ignore")
def _learn(encoders: list[Encoder], data: EncoderData) -> Encoding:
    learnt = []
    for encoder in encoders:
        state = encoder.fit(data)
        FittedEncoder(encoder, state).require(
            isinstance(state, dict)
            and all(isinstance(name, str) for name in state)
            and all(np.asarray(array).dtype.kind in "biuf" for array in state.values()),
            "return a dict of named arrays of numbers from fit",
        )
        learnt.append(FittedEncoder(encoder, {name: np.array(a) for name, a in state.items()}))
    return Encoding(learnt, data.n_levels, np.sort(_marks(data.X)))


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
    reads = encoding.shares > 0

    def within(sets: np.ndarray) -> np.ndarray:
        return ~(~sets @ reads.T)

    def weights(name: str) -> np.ndarray:
        own = rules.features[name]
        return np.concatenate([own, np.where(reads, own, np.inf).min(axis=1)])

    is_allowed = np.pad(within(allowed).any(axis=0), (reads.shape[1], 0), constant_values=True)
    if settings.feature_weights is not None or not is_allowed.all():
        odds = weights("sampling_weight") * is_allowed
        settings = replace(settings, feature_weights=odds.tolist())
    if settings.gain_weights is not None:
        settings = replace(settings, gain_weights=weights("gain_weight").tolist())
    if settings.monotone_constraints is not None:
        directions = np.pad(rules.features["direction"], (0, len(reads))).astype(int)
        settings = replace(settings, monotone_constraints=directions.tolist())
    if settings.interaction_constraints:
        sets = _interactions(rules)
        sets = np.hstack([sets, within(sets)])
        settings = replace(
            settings, interaction_constraints=[[*map(int, np.flatnonzero(row))] for row in sets]
        )
    return settings
