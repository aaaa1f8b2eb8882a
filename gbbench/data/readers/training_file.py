"""A table to train on: which columns are features, of what kind, and held where."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import polars as pl

from gbbench.data.dataset import Dataset
from gbbench.data.encoding.matrix import Batches
from gbbench.data.encoding.values import Kind
from gbbench.data.encoding.words import MAX_ONE_OFFS, MOSTLY, NEVER_REPEATS
from gbbench.data.readers.cells import Cells, codes_of, has_value, kind_of, read_words
from gbbench.data.readers.outcomes import WORDS, RoleColumns, find_roles
from gbbench.data.readers.spec import DataSpec, Layout, Roles, targets_of
from gbbench.data.readers.spool import spooled
from gbbench.data.readers.table import PLACE, Table
from gbbench.errors import InputError

# A larger file is streamed where that is allowed, and this much of it decides the column types.
STREAM_CELLS = 2**24
# What pandas and R call the labels of rows, in files that they write or save a second time.
_INDEX_NAME = re.compile(r"(?i)unnamed: 0(\.\d+)*|__index_level_\d+__|row[._ ]?names?|\.\.\.1|")
# They use these too, but so do people.
_COUNTER_NAME = re.compile(r"index|level_\d|Unnamed: \d+")
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|idx|index|key|no|nr|uid)\.?|row.?(id|num|number)?|number|serial|#"
    r"|unnamed: \d+|id[\W_].*)|.*[a-z](Id|ID|No)|"
)
_ADVICE = " Correct it, or name the column with --categorical or --drop."


def read_table(table: Table, spec: DataSpec, stream: bool | None) -> Dataset:
    """The table as a Dataset whose task is still to be decided."""
    roles = find_roles(table, spec)
    declared = {table.find(column) for column in spec.categorical}
    dropped = _unwanted(table, spec, {*roles.values()}, declared)
    declared.update(table.categorical)
    batches = table.batches([name for name in table.columns if name not in dropped])
    target, *more_targets = targets_of(roles)
    first, is_whole = _sample(table, batches, target, math.inf if stream is False else STREAM_CELLS)
    labels = first[target].filter(has_value(first[target], bool(table.separator), True))
    as_words = [
        role
        for role, name in roles.items()
        if role.startswith("column ") and _holds_words(first[name])
    ]
    if not more_targets and _has_labels(labels, spec, target in declared):
        as_words.append("target")
    outcomes = RoleColumns(cells := Cells(table, spec), roles, as_words)
    if not (kept := outcomes.has_target(first)).any():
        names = " or ".join(map(repr, targets_of(roles)))
        raise InputError(f"{table.name} has no rows with a target: {names} is always missing.")
    sample = first if kept.all() else first.filter(kept)
    kinds, left_out = _choose_features(table, sample.drop(PLACE), roles, declared, is_whole)
    outcomes.feature_kinds = kinds
    words = (name for name, kind in kinds.items() if kind == "category" and table.separator)
    codes = {name: codes_of(sample[name]) for name in words}

    def feature(batch: pl.DataFrame, name: str, kind: Kind | None) -> pl.Series:
        if kind != "category":
            return cells.read(batch, name, kind, _ADVICE) if kind else batch[name]
        text = batch[name].cast(pl.String)
        return (read_words(text, codes=codes[name]) if name in codes else text).cast(pl.Categorical)

    def features(batch: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame([feature(batch, name, kind) for name, kind in kinds.items()])

    def read_again() -> Iterator[pl.DataFrame]:
        for batch in table.batches([*kinds, target, *more_targets]):
            if len(batch := batch.filter(outcomes.has_target(batch))):
                cells.settle(batch, kinds)
                yield features(batch)

    X: pl.DataFrame | Batches
    if is_whole and not stream:
        X = features(outcomes.add(first))
    elif table.is_parsed:
        X = spooled(map(features, filter(len, map(outcomes.add, chain([first], batches)))))
    else:
        cells.settle(sample, kinds)
        n_rows = sum(len(outcomes.add(batch)) for batch in table.batches(list(outcomes.kinds)))
        X = Batches((n_rows, len(kinds)), read_again)
    has_spare = table.ends_in_separator and table.columns[-1] not in kinds
    layout = Layout(
        header=table.has_header,
        columns=table.columns[:-1] if has_spare else table.columns,
        roles=roles,
        separator=table.separator,
        code_page=table.code_page,
        decimal=cells.decimal,
        day_first=cells.day_first,
        percent=cells.percent,
    ).model_dump()
    dataset = outcomes.dataset(X)
    return replace(dataset, layout=layout, left_out=dataset.left_out | dropped | left_out)


def _unwanted(table: Table, spec: DataSpec, roles: set[str], declared: set[str]) -> dict[str, str]:
    """The columns that need not be read, and why. An index often gives the target away."""
    index = [name for name in table.columns if name in table.index or _INDEX_NAME.fullmatch(name)]
    reasons = {name: "the index" for name in index if name not in declared}
    reasons |= dict.fromkeys(sorted(map(table.find, spec.drop)), "dropped")
    return {name: why for name, why in reasons.items() if name not in roles}


def _sample(
    table: Table, batches: Iterator[pl.DataFrame], target: str, cells: float
) -> tuple[pl.DataFrame, bool]:
    """The first batches, up to about `cells` cells with a target, and whether they are all."""
    taken = []
    for batch in batches:
        taken.append(batch)
        if (cells := cells - batch[target].count() * batch.width) < 0:
            break
    if not any(map(len, taken)):
        raise InputError(f"{table.name} has column names but no rows.")
    return pl.concat(taken), cells >= 0


def _choose_features(
    table: Table,
    sample: pl.DataFrame,
    roles: Roles,
    declared: set[str],
    is_whole: bool,
) -> tuple[dict[str, Kind | None], dict[str, str]]:
    """The kind to read each feature as (None if it is typed), and why others are left out."""
    kinds: dict[str, Kind | None] = {}
    left_out = {}
    for column in sample:
        if (name := column.name) in roles.values():
            continue
        if column.dtype.is_nested() or column.dtype == pl.Binary:
            left_out[name] = "not single values"
        elif is_whole and column.null_count() == len(column):
            left_out[name] = "empty"
        elif name.startswith("Unnamed: ") and name not in declared and _is_seldom_filled(column):
            left_out[name] = "notes beside the table"
        elif _ID_NAME.fullmatch(name) and _is_distinct(column) and _has_no_fractions(column):
            left_out[name] = "an identifier"
        elif _COUNTER_NAME.fullmatch(name) and _counts_rows(column):
            left_out[name] = "the index"
        elif (kind := _kind(table, column, declared)) == "category" and _is_distinct(column):
            left_out[name] = NEVER_REPEATS
        else:
            kinds[name] = kind
    if not kinds:
        reasons = "".join(f"; {name!r}: {why}" for name, why in list(left_out.items())[:5])
        raise InputError(f"{table.name} has no columns to learn from{reasons}.")
    return kinds, left_out


def _kind(table: Table, column: pl.Series, declared: set[str]) -> Kind | None:
    if column.name in declared:
        return "category"
    if column.dtype != pl.String:
        return None
    kind = kind_of(column)
    # Where a format has types, digits were stored as text on purpose. The schema judges those.
    return None if kind == "number" and not table.separator else kind


def _is_seldom_filled(column: pl.Series) -> bool:
    return column.count() <= MAX_ONE_OFFS and column.null_count() > len(column) / 2


def _is_distinct(column: pl.Series) -> bool:
    present = column.drop_nulls()
    return len(present) > MAX_ONE_OFFS and present.n_unique() == len(present)


def _counts_rows(column: pl.Series) -> bool:
    """Whether it nearly always goes up by one. In joined tables it starts again."""
    if len(column) <= MAX_ONE_OFFS or not _has_no_fractions(column):
        return False
    return (column.cast(pl.Float64, strict=False).diff() == 1).sum() > MOSTLY * len(column)


def _has_no_fractions(column: pl.Series) -> bool:
    if not (column.dtype.is_numeric() or column.dtype == pl.String):
        return False
    return (column.cast(pl.Float64, strict=False) % 1 == 0).sum() == column.count()


def _holds_words(column: pl.Series) -> bool:
    is_text = column.dtype in (pl.String, *WORDS)
    return is_text and kind_of(column.drop_nulls().cast(pl.String)) == "category"


def _has_labels(target: pl.Series, spec: DataSpec, is_declared: bool) -> bool:
    """Whether the target is read as words rather than as numbers."""
    if target.dtype != pl.String:
        return target.dtype in WORDS
    if spec.task in ("regression", "ranking"):
        return False
    is_mixed = spec.task is not None and target.cast(pl.Float64, strict=False).has_nulls()
    is_too_long = target.str.contains(r"^\d{16,}$").all()  # for a float to tell them apart
    return is_declared or is_mixed or is_too_long or kind_of(target) != "number"
