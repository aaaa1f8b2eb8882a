import datetime as dt
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gbbench.data.encoding.columns import FEW_ROWS
from gbbench.data.encoding.features import MAX_LEVELS
from gbbench.data.encoding.matrix import Batches
from gbbench.data.encoding.schema import Schema
from gbbench.errors import InputError

NAN = np.nan


def encoded(train, new=None):
    schema, matrix = Schema.learn(train)
    assert schema == Schema.infer(train)
    if isinstance(matrix, np.ndarray):
        assert_array_equal(matrix, schema.encode(train), strict=True)
    return matrix if new is None else schema.encode(new)


def column(values, dtype=None):
    return pl.DataFrame({"x": pl.Series(values, dtype=dtype)})


def pandas_column(values, dtype=None):
    return pd.DataFrame({"x": pd.Series(values, dtype=dtype)})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_c_ordered_float_array_is_not_copied(dtype):
    X = np.ones((3, 2), dtype)
    X.flags.writeable = False
    assert encoded(X) is X


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f2", ">f4", "g", "O"])
@pytest.mark.parametrize("order", "CF")
def test_any_array_becomes_c_ordered_floats(dtype, order):
    values = [[1, 0], [0, 1], [1, 1]]
    matrix = encoded(np.array(values, dtype, order=order))
    assert matrix.tolist() == values
    assert matrix.flags.c_contiguous
    assert matrix.dtype in (np.float32, np.float64)


def test_an_unaligned_array_is_aligned():
    X = np.frombuffer(b"\0" + np.arange(4.0).tobytes(), offset=1).reshape(2, 2)
    assert encoded(X).flags.aligned


@pytest.mark.parametrize(
    "make",
    [
        lambda values: np.array(values, np.int32)[:, None],
        lambda values: [[value] for value in values],
        lambda values: column(values, pl.Int32).with_columns(small=pl.lit(1, pl.Float32)),
        lambda values: column([*values, None], pl.Int32),
        lambda values: pandas_column([*values, None], "Int32"),
    ],
)
def test_wide_integers_do_not_collapse(make):
    values = [2**24, 2**24 + 1]
    assert encoded(make(values))[:2, 0].tolist() == values


def test_masked_values_and_none_are_missing():
    assert_array_equal(encoded(np.ma.array([[1, 2]], mask=[[0, 1]])), [[1, NAN]])
    assert_array_equal(encoded([[1, None], [pd.NA, np.inf]]), [[1, NAN], [NAN, np.inf]])


def test_a_list_may_mix_numbers_and_text():
    assert encoded([[1, "b"], [2, "a"], [7, "b"]]).tolist() == [[1, 1], [2, 0], [7, 1]]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(3), "Reshape your data"),
        (pd.Series([1, 2]), "Reshape your data"),
        (np.ones((2, 2, 2)), "two dimensions"),
        (np.ones((0, 2)), r"0 sample\(s\)"),
        (np.ones((2, 0)), r"0 feature\(s\) \(shape=\(2, 0\)\) while a minimum of 1 is required."),
        (np.ones((2, 2), complex), "Complex data not supported"),
        ([[1, 2], [3]], "same number of values"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "2 columns are named 'a'"),
        (column([[1], [2]]), "column 'x'.* must be a string, a number"),
        (column([*map(str, np.arange(30) / 4), "1..5"]), "column 'x'.*'1..5'"),
    ],
)
def test_bad_tables_are_refused(X, message):
    with pytest.raises(InputError, match=message):
        Schema.infer(X)


def test_the_width_of_an_array_is_checked():
    with pytest.raises(InputError, match=r"X has 1 features, but \w+ is expecting 2 features"):
        encoded(np.ones((2, 2)), np.ones((2, 1)))


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_frames_are_matched_by_name(frame):
    train = frame({"a": [1], "b": [2]})
    assert encoded(train, frame({"other": [[0]], "b": [20], "a": [10]})).tolist() == [[10, 20]]
    with pytest.raises(InputError, match="needs: 'a'"):
        encoded(train, frame({"b": [20]}))


def test_names_need_not_be_strings_and_the_index_is_ignored():
    train = pd.DataFrame([[1, 2], [3, 4]], index=[9, 9], columns=[5, ("a", 1)])
    assert encoded(train, train.iloc[:, ::-1]).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("repeats", [1, FEW_ROWS])
@pytest.mark.parametrize(
    "make",
    [
        column,
        lambda values: column(values, pl.Categorical),
        lambda values: column(values, pl.Enum(["z", "c", "d", "a"])),
        lambda values: pandas_column(values, object),
        lambda values: pandas_column(values, "str"),
        lambda values: pandas_column(values, "string[python]"),
        lambda values: pandas_column(values, pd.CategoricalDtype(["z", "c", "d", "a"])),
        lambda values: np.array(values, object)[:, None],
    ],
)
def test_categories_match_by_value(make, repeats):
    matrix = encoded(column(["b", "a", "c"]), make(["c", "d", None, "a"] * repeats))
    assert_array_equal(matrix[:, 0], [2, NAN, NAN, 0] * repeats)


@pytest.mark.parametrize("new", [[30, 7], [30.0, 7.0], ["30", "7"], ["30.0", "7.0"]])
def test_numeric_categories_match_in_any_type(new):
    assert encoded(pandas_column([7, 30], "category"), column(new)).tolist() == [[0], [1]]


def test_padding_does_not_hide_a_category():
    assert encoded(column(["a", "b"]), column([" b"])).tolist() == [[1]]


def test_codes_with_leading_zeros_stay_apart():
    train = column(["007", "7", "012"])
    assert encoded(train).tolist() == [[0], [2], [1]]
    assert encoded(train, column([12])).tolist() == [[1]]
    with pytest.raises(InputError, match="7 could be several"):
        encoded(column(["007", "07"]), column([7]))


def test_text_and_numbers_are_never_confused():
    assert_array_equal(encoded(column([1.5]), column([" 2.5", "NA"])), [[2.5], [NAN]])
    assert_array_equal(encoded(column(["0.5", "10", "?"])), [[0.5], [10], [NAN]])
    with pytest.raises(InputError, match=r"column 'x'.*'2,5'"):
        encoded(column([1.5]), column(["2,5"]))
    with pytest.raises(InputError, match=r"column 'x'.*held text"):
        encoded(column(["a", "b"]), column([0, 1]))
    with pytest.raises(InputError, match=r"column 'x'.*held dates"):
        encoded(column([dt.date(2024, 1, 1)]), column([45292]))


@pytest.mark.parametrize("train", [["a"], [1.5], [dt.date(2024, 1, 1)]])
@pytest.mark.parametrize("new", [column([None]), column([NAN]), pandas_column([None], "str")])
def test_an_empty_column_of_any_type_is_missing(train, new):
    assert np.isnan(encoded(column(train), new)).all()


DAY = dt.datetime(2024, 3, 1)
SINCE_1970 = 1_709_251_200


@pytest.mark.parametrize("repeats", [1, FEW_ROWS])
@pytest.mark.parametrize(
    ("make", "value", "dtype", "expected"),
    [
        (column, DAY.date(), pl.Date, SINCE_1970),
        (column, DAY, pl.Datetime("ms"), SINCE_1970),
        (column, DAY.replace(tzinfo=dt.UTC), pl.Datetime("ns", "Asia/Tokyo"), SINCE_1970),
        (column, dt.timedelta(seconds=1.5), pl.Duration("ns"), 1.5),
        (column, dt.time(0, 1, 30), pl.Time, 90),
        (column, Decimal("1.25"), pl.Decimal(5, 2), 1.25),
        (column, True, pl.Boolean, 1),
        (pandas_column, DAY, "datetime64[s]", SINCE_1970),
        (pandas_column, DAY.replace(tzinfo=dt.UTC), "datetime64[ns, Asia/Tokyo]", SINCE_1970),
        (pandas_column, DAY, "timestamp[us][pyarrow]", SINCE_1970),
        (pandas_column, DAY.date(), "date32[pyarrow]", SINCE_1970),
        (pandas_column, DAY.date(), object, SINCE_1970),
        (pandas_column, DAY, "period[M]", SINCE_1970),
        (pandas_column, dt.timedelta(seconds=1.5), "timedelta64[ms]", 1.5),
        (pandas_column, Decimal("1.25"), object, 1.25),
        (pandas_column, True, "boolean", 1),
        (pandas_column, True, object, 1),
        (pandas_column, 3, "UInt8", 3),
        (pandas_column, 3, "int64[pyarrow]", 3),
        (pandas_column, 0.5, "Float32", 0.5),
        (pandas_column, 0.5, "Sparse[float]", 0.5),
    ],
)
def test_every_type_becomes_the_same_number(make, value, dtype, expected, repeats):
    assert_array_equal(encoded(make([value, None] * repeats, dtype))[:2], [[expected], [NAN]])


def test_intervals_are_categories():
    assert encoded(pd.DataFrame({"x": pd.cut([1, 5, 1], [0, 2, 9])})).tolist() == [[0], [1], [0]]


def test_values_that_never_recur_are_missing():
    names = [f"name {number}" for number in range(50)]
    train = pl.DataFrame({"id": names, "note": ["none"] * 20 + names[20:]})
    schema = Schema.infer(train)
    assert schema.n_levels.tolist() == [0, 1]
    assert_array_equal(schema.encode(train.drop("id"))[19:21], [[NAN, 0], [NAN, NAN]])


def test_the_commonest_levels_are_kept():
    schema = Schema.infer(column([*map("v{}".format, range(MAX_LEVELS + 5))] * 2 + ["z"] * 3))
    assert schema.n_levels.tolist() == [MAX_LEVELS]
    assert "z" in schema.feature(0).levels


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
def test_sparse_stays_sparse(kind, form):
    dense = np.array([[0, 2, 0], [1, 0, 3]])
    matrix = encoded(kind(dense).asformat(form))
    assert isinstance(matrix, sparse.csr_array)
    assert matrix.dtype == np.float64
    assert_array_equal(matrix.toarray(), dense)


@pytest.mark.parametrize("dtype", [np.int8, np.float64])
def test_duplicate_entries_are_summed_in_a_copy(dtype):
    X = sparse.csr_array((np.array([100, 1, 100], dtype), [1, 0, 1], [0, 3]), shape=(1, 2))
    assert encoded(X).data.tolist() == [1, 200]
    assert (X.data.tolist(), X.indices.tolist()) == ([100, 1, 100], [1, 0, 1])


def test_sparse_indices_are_checked():
    with pytest.raises(InputError, match="not a valid sparse matrix"):
        encoded(sparse.csr_array(([1.0], [5], [0, 1]), shape=(1, 2)))


def test_batches_encode_like_the_whole_table():
    table = pl.DataFrame({"x": range(100), "c": ["a", "b"] * 49 + ["late", None]})
    batches = Batches(table.shape, lambda: table.iter_slices(7))
    schema = Schema.infer(batches)
    assert schema == Schema.infer(table)
    stream = schema.encode(batches)
    for _ in range(2):
        assert_array_equal(np.vstack(list(stream.blocks())), schema.encode(table))


def test_arrays_need_no_other_library():
    code = (
        "import sys; from gbbench.data.encoding.schema import Schema;"
        "Schema.infer([[1, 'a']]).encode([[2, 'b']]);"
        "print({'pandas', 'polars', 'sklearn', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
