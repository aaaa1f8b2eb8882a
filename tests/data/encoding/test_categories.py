"""Ordered levels, long whole numbers, dictionaries, and levels that arrive later."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gbbench import GBRegressor, load
from gbbench.data.encoding import features
from gbbench.data.encoding.columns import FEW_ROWS
from gbbench.data.encoding.matrix import Batches
from gbbench.data.encoding.schema import Schema
from gbbench.data.loading import DataSpec, load_dataset
from gbbench.data.readers import parquet
from gbbench.data.readers.later_file import LaterFile
from gbbench.errors import InputError

NAN = np.nan
GRADES = ["poor", "fair", "good", "best"]
QUICK = settings(derandomize=True, deadline=None, max_examples=25)


def in_pandas(values, levels=None, ordered=False):
    return pd.DataFrame({"x": pd.Categorical(values, levels, ordered)})


def in_arrow(values, levels, ordered=False):
    codes = pa.array([None if value is None else levels.index(value) for value in values], "int8")
    return pa.table({"x": pa.DictionaryArray.from_arrays(codes, levels, ordered=ordered)})


ORDERED = {
    "pandas": lambda values, levels: in_pandas(values, levels, True),
    "arrow": lambda values, levels: in_arrow(values, levels, True),
    "arrow in pandas": lambda *given: in_arrow(*given, True).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda values, levels: pl.DataFrame({"x": pl.Series(values, dtype=pl.Enum(levels))}),
}


@pytest.mark.parametrize("form", ORDERED)
def test_an_unseen_top_level_is_predicted_like_its_neighbour(form):
    model = GBRegressor(n_estimators=30, learning_rate=0.5, monotone_constraints={"x": 1})
    model.fit(ORDERED[form](GRADES[:3] * 40, GRADES), [0, 5, 9] * 40)
    assert_allclose(model.predict(pd.DataFrame({"x": GRADES})), [0, 5, 9, 9], atol=0.01)


@QUICK
@given(st.data(), st.permutations([*GRADES, "10", "9", "NA"]), st.sampled_from([1, FEW_ROWS]))
def test_ranks_are_the_codes_of_pandas(data, levels, repeats):
    values = data.draw(st.lists(st.sampled_from([*levels, None]), min_size=1)) * repeats
    codes = in_pandas(values, levels)["x"].cat.codes.replace(-1, NAN)
    for make in ORDERED.values():
        schema, matrix = Schema.learn(make(values, levels))
        assert (schema.feature(0).levels, schema.n_levels[0]) == (tuple(levels), 0)
        assert_array_equal(matrix[:, 0], codes)
        assert_array_equal(schema.encode(make(values, levels[::-1])), matrix)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("writer", ["pandas", "polars"])
def test_parquet_keeps_the_order(tmp_path, monkeypatch, writer, stream):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 6)
    table, path = ORDERED[writer](["good"] * 4 + [None] * 4 + ["poor"], GRADES), tmp_path / "t"
    if writer == "pandas":
        table.assign(target=range(9)).to_parquet(path, row_group_size=4)
    else:
        table.with_row_index("target").write_parquet(path, row_group_size=4)
    schema = Schema.infer(load_dataset(path, stream=stream).X)
    assert schema.feature(0) == features.Feature("ordinal", tuple(GRADES))
    (later := tmp_path / "later.csv").write_text("x\nBEST\nfair\nawful\n")
    (X,) = LaterFile(DataSpec.of(later), schema).batches()
    assert_array_equal(schema.encode(X)[:, 0], [3, 1, NAN])


def test_a_saved_model_keeps_its_ranks(tmp_path):
    X = in_pandas(GRADES[:3] * 9, GRADES, True)
    model = GBRegressor(n_estimators=2).fit(X, [0, 5, 9] * 9)
    model.save(tmp_path / "m.gbb")
    new = pd.DataFrame({"x": GRADES})
    assert_array_equal(load(tmp_path / "m.gbb").predict(new), model.predict(new))


def test_intervals_are_the_same_ranks_in_arrow():
    frame = pd.DataFrame({"x": pd.cut([50, 1], [0, 9, 10, 99])})
    assert Schema.infer(pa.table(frame)).encode(frame).tolist() == [[2], [0]]


def test_an_order_that_was_lost_or_is_disputed_is_not_invented(tmp_path):
    table = in_arrow(["good", "poor"], GRADES, True)
    pq.write_table(table.append_column("target", [[0, 1]]), tmp_path / "t", use_dictionary=False)
    disputed = pa.concat_tables([table, in_arrow(["poor"], GRADES[::-1], True)])
    for X in (load_dataset(tmp_path / "t").X, disputed):
        assert Schema.infer(X).feature(0) == features.Feature("category", ("good", "poor"))


def test_the_order_is_part_of_a_datasets_fingerprint(tmp_path):
    def fingerprint(levels):
        in_pandas(GRADES, levels, True).assign(target=range(4)).to_parquet(tmp_path / "t")
        return load_dataset(tmp_path / "t").fingerprint()

    assert fingerprint(GRADES) != fingerprint(GRADES[::-1])


@QUICK
@given(st.integers(2**53, 2**63 - 4), st.sampled_from([1, -1]), st.sampled_from([1, FEW_ROWS]))
def test_long_whole_numbers_stay_apart_beside_a_gap(first, sign, repeats):
    levels = [sign * (first + step) for step in range(3)]
    values = [*levels, None] * repeats
    schema = Schema.infer(in_pandas(pd.array(values, "Int64")))
    expected = [*(schema.feature(0).levels.index(str(level)) for level in levels), NAN] * repeats
    for X in [
        pd.DataFrame({"x": pd.array(values, "Int64")}),
        pd.DataFrame({"x": pd.array(values, "int64[pyarrow]")}),
        pd.DataFrame({"x": pd.Categorical.from_codes([0, 1, 2, -1] * repeats, levels)}),
        pa.table({"x": values}),
        in_arrow(values, levels),
        *(pl.DataFrame({"x": values}).cast(to) for to in (pl.Int64, pl.Int128, pl.Decimal(30, 0))),
        [[NAN if value is None else value] for value in values],
        np.ma.masked_equal([[value or 0] for value in values], 0),
    ]:
        assert_array_equal(schema.encode(X)[:, 0], expected)


def test_a_float_cannot_name_a_long_whole_number():
    schema = Schema.infer(in_pandas([2**60, 2**60 + 1]))
    with pytest.raises(InputError, match=r"column 'x'.*lost digits"):
        schema.encode(pd.DataFrame({"x": [2**60 + 1, None]}))


@pytest.mark.parametrize("levels", [[30, 7, 100], [0.5, 2.0, 1.5]])
def test_a_dictionary_of_numbers_is_a_category(tmp_path, levels):
    table = in_arrow(levels * 2, levels)
    pq.write_table(table.append_column("target", [[0, 1] * 3]), tmp_path / "t")
    from_file = load_dataset(tmp_path / "t").X
    for X in (table, table.to_batches()[0], table.to_pandas(types_mapper=pd.ArrowDtype), from_file):
        schema, matrix = Schema.learn(X)
        assert schema.n_levels.tolist() == [3]
        assert_array_equal(schema.encode(pl.DataFrame({"x": levels})), matrix[:3])


def test_a_feature_that_was_a_number_still_reads_a_dictionary():
    assert Schema(1, ["x"]).encode(in_arrow([0.1, 7.0], [7.0, 0.1])).tolist() == [[0.1], [7]]


@QUICK
@given(*[st.lists(st.sampled_from("abcdefg"), min_size=1)] * 2)
def test_new_levels_come_after_the_old_ones(first, second):
    old, new = (pl.DataFrame({"n": 1.5, "x": values}) for values in (first, second))
    schema = Schema.infer(old)
    added = sorted(set(second) - set(first))
    for X in (new, new.to_pandas()[["x", "n"]], Batches(new.shape, lambda: new.iter_slices(2))):
        extended = schema.extended(X)
        assert extended.feature(1).levels == (*sorted(set(first)), *added)
        assert (extended is schema) == (not added)
        assert extended.n_levels.tolist() == [0, len({*first, *second})]
        assert_array_equal(extended.encode(old), schema.encode(old))
    assert schema == Schema.infer(old)


def test_new_levels_follow_the_rules_of_the_first(monkeypatch):
    schema = Schema.infer(in_pandas([7, 30]))
    for X in (np.array([[7.0], [8.0], [NAN]]), pl.DataFrame({"x": ["7.0", "8.0", "8"]})):
        assert schema.extended(X).feature(0).levels == ("30", "7", "8")
    assert schema.extended(np.arange(100)[:, None]) is schema
    monkeypatch.setattr(features, "MAX_LEVELS", 3)
    assert schema.extended([[1], [2], [2]]).feature(0).levels == ("30", "7", "2")


def test_an_order_grows_only_at_the_top():
    schema = Schema.infer(in_pandas(["fair"], GRADES[1:3], True))
    assert schema.extended(pd.DataFrame({"x": ["good"]})) is schema
    assert schema.extended(in_pandas(["best"], GRADES[1:], True)).encode([["best"]]) == 2
    with pytest.raises(InputError, match=r"column 'x'.*'poor' is new"):
        schema.extended(in_pandas(["poor"], GRADES, True))
