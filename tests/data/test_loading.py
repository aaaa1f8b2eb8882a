import csv
import datetime as dt
import gc
import gzip
import io
import re
import tempfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gbbench.data.dataset import Dataset
from gbbench.data.encoding.matrix import Batches
from gbbench.data.loading import DataSpec, load_dataset
from gbbench.data.readers import parquet, text, training_file
from gbbench.data.readers.summary import describe
from gbbench.errors import InputError

CLEAN = """\
city,code,income,ratio,joined,active,churn
Zürich,007,1200,0.5,2024-01-31,true,yes
Oslo,012,15300,,2024-02-01,false,no
,007,800,-1.25,2023-12-05,true,no
Oslo,100,4100,2,2024-03-13,,yes
"""
EXPECTED = {
    "city": ["Zürich", "Oslo", None, "Oslo"],
    "code": ["007", "012", "007", "100"],
    "income": [1200, 15300, 800, 4100],
    "ratio": [0.5, None, -1.25, 2],
    "joined": [
        dt.datetime(*day) for day in [(2024, 1, 31), (2024, 2, 1), (2023, 12, 5), (2024, 3, 13)]
    ],
    "active": [True, False, True, None],
}
ISO = r"(\d{4})-(\d\d)-(\d\d)"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
RESAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("15300", "15.300"),
    "thousands commas": CLEAN.replace("15300", '"15,300"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "padding": CLEAN.replace(",", " , "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "padded quotes": re.sub(r"([^,\n]*)([,\n])", r' "\1" \2', CLEAN),
    "NA": re.sub(r"(?m)(^|(?<=,))(?=,)", "NA", CLEAN),
    "question marks": re.sub(r"(?m)(^|(?<=,))(?=,)", "?", CLEAN),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "bare separators": CLEAN + ",,,,,,\n,,,,,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "title": "Customers, by city\n\n" + CLEAN,
    "padded title": "Customers;;;;;;\n;;;;;;\n" + EUROPEAN,
    "title that names the target": "churn\nTarget:,churn\n" + CLEAN,
    "comments": "# Exported: 2024\n# Rows: 4\n" + CLEAN,
    "repeated header": CLEAN.replace("\n,007", "\n" + CLEAN.split()[0] + "\n,007"),
    "excel hint": "sep=;\n" + EUROPEAN,
    "upper-case booleans": CLEAN.replace("true", "TRUE").replace("false", "False"),
    "day first": re.sub(ISO, r"\3/\2/\1", CLEAN),
    "month first": re.sub(ISO, r"\2/\3/\1", CLEAN),
}


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, target="y", **options):
        path = tmp_path / "my [1].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_dataset(path, target, **options)

    return write_and_load


@pytest.fixture
def tiny_batches(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 200)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 200)
    monkeypatch.setattr(training_file, "STREAM_CELLS", 300)


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_file_reads_like_the_clean_one(load, form):
    data = load(RESAVED[form], "Churn")
    assert data.X.to_dict(as_series=False) == EXPECTED
    assert (data.y.tolist(), data.task) == (["yes", "no", "no", "yes"], "binary")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("\n ,\n", {}, "is empty"),
        ("x,y\n", {}, "no rows"),
        ("x,y\n1,2\n", {"target": None}, "--target: one of x, y"),
        ("x,price\n1,2\n", {"target": "prize"}, "Unknown column 'prize'. Did you mean 'price'"),
        ("1,2\n3,4\n", {}, "no column 'y'.*no header"),
        ("1,2\n3,4\n", {"target": 2}, "numbered 0 to 1"),
        ("x,x,y\n1,2,3\n", {}, "2 columns named 'x'"),
        ("y\n1\n2\n", {}, "no columns to learn from"),
        ("x,y\n1,a\n2,a\n", {}, "'y' has only one value, 'a'"),
        ("x,y\n1,\n2,?\n", {}, "no rows with a target"),
        ("x,y\n1,0.5\n2,inf\n", {}, "line 3: column 'y' holds 'inf'"),
        ("x,y\n1,yes\n2,Yes\n3,no\n", {}, "labels 'Yes' and 'yes'"),
        ("x,y\n1,a\n2,b\n3,c\n", {"task": "binary"}, "3 different values"),
        ("x,y\n1,a\n2,b\n", {"task": "regression"}, "line 2: column 'y' holds 'a'"),
        ("x,y\n1,0\n2,1\n", {"task": "ranking"}, "--query"),
        ("x,y\n1,0\n2,1\n", {"task": "rank"}, "Invalid data option task"),
        ("x,y\n1,0\n2,1\n", {"wieght": "x"}, "Did you mean 'weight'"),
        ("x,y\n1,0\n2,1\n", {"weight": "y"}, "must be different columns"),
        ("x,y\n1,0\n2,1\n", {"encoding": "klingon"}, "Unknown encoding"),
        ("x,w,y\n1,1,0\n2,-1,1\n", {"weight": "w"}, "line 3: column 'w' holds '-1'.*negative"),
        ("x,w,y\n1,0,0\n2,0,1\n", {"weight": "w"}, "every weight is zero"),
        ("x,z,y\n1,2,0\n3,1\n4,5,1\n", {}, "line 3: the row has 2 cells.*3 columns"),
        ("x,z,y\n1,2,0\n3,1,1,7\n4,5,1\n", {}, "line 3: the row has 4 cells"),
        ("x,y\n1,2,0\n3,1,1\n4,5,1\n", {}, "line 2: the row has 3 cells"),
        ("3,1\n1,2,0\n4,5,1\n", {"target": 0}, "the row has"),
        ('x,y\n1,a\n2,"b\n3,a\n', {}, "line 3: a quote is left open"),
        ('x,y\n1,a\n2,"b\n', {}, "line 3: a quote is left open"),
        ('x,y\n1,"a\n2,b\n3,"b"\n4,a\n', {}, "line 2: a quote is left open"),
        ('x,y\n1,"a\n2,"b\n3,a\n', {}, "line 2: a quote is left open"),
        ('x,z,y\n1,a,0\n"2,"a,b",1\n', {}, "line 3: a quote is left open"),
        ('"x,""z"",y"\n"1,""a"",0"\n', {}, "the whole line is one cell"),
        ("x,y\n1,0\n2,1\n3,0\n4,1\n5x,0\n", {}, "line 6: column 'x' holds '5x'.*--categorical"),
        ("x,y\n" + "".join(f"{n} kg,{n}\n" for n in range(30)), {}, "holds '0 kg'"),
        ("c,y\na,1\nb,2\nc,4\nTotal,7\n", {}, "line 5: .*totals"),
        ("d,y\n01/02/2024,0\n03/04/2024,1\n", {}, "line 2: .*'01/02/2024'.*--day-first"),
        ("d,y\n2024-02-30,0\n2024-03-01,1\n", {}, "'2024-02-30', which is not a date"),
        ("x;y\n1,234;0\n5;1\n", {}, "line 2: .*'1,234'.*--decimal"),
        (b"PK\x03\x04 a workbook", {}, "damaged zip"),
        (b"PAR1\x15 cut short", {}, "as Parquet"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], {}, "damaged gzip"),
    ],
)
def test_a_bad_file_gets_one_line_that_names_the_cause(load, content, options, message):
    with pytest.raises(InputError, match=message) as caught:
        load(content, **options)
    assert "\n" not in str(caught.value)


def test_a_padded_quote_may_hold_separators_quotes_and_line_ends(load):
    content = 'x , y\n "a, ""b"" ,c" , 0\n"d\n""e"" ,f"  ,1\n'
    assert load(content).X["x"].to_list() == ['a, "b" ,c', 'd\n"e" ,f']


def test_options_settle_what_is_ambiguous(load):
    content = "x;d;y\n1,234;01/02/2024;0\n5;03/04/2024;1\n"
    assert load(content, decimal=",", day_first=True).X.row(0) == (1.234, dt.datetime(2024, 2, 1))
    assert load(content, decimal=".", day_first=False).X.row(0) == (1234, dt.datetime(2024, 1, 2))
    assert load("x,y\nДа,0\nб,1\n".encode("cp1251"), encoding="cp1251").X["x"][0] == "Да"
    assert load(" 1   2 0 \n 3  4   1\n", -1, separator=" ").X.rows() == [(1, 2), (3, 4)]


@pytest.mark.parametrize(
    "content",
    [
        "a, 1, x\nb, 2, y\n",
        "name,n,label\na,1,x\nb,2,y\n",
        "Title\na,1,x\nb,2,y\n",
        "0,1,2\na,1,x\nb,2,y\n",
    ],
)
@pytest.mark.parametrize("target", [2, "2", -1])
def test_a_position_works_with_or_without_a_header(load, content, target):
    data = load(content, target)
    assert (data.X.rows(), data.y.tolist()) == ([("a", 1), ("b", 2)], ["x", "y"])


def test_a_first_row_of_data_is_never_lost(load):
    assert len(load("p,x\ne,x\np,s\n", 0).y) == 3
    assert len(load("0,1,2\n1,5,3\n0,2,2\n", 0).y) == 3
    assert len(load("a,,,,,x\nb,1,2,3,4,y\nc,1,2,3,4,x\n", -1).y) == 3


def test_columns_take_their_roles(load):
    content = "q,w,junk,zip,y\nb,2,x,10,1\na,0.5,x,20,0\nb,1,x,10,2\n"
    data = load(content, query="q", weight="w", drop="junk", categorical=["zip"])
    assert data.X.to_dict(as_series=False) == {"zip": ["10", "20", "10"]}
    assert (data.task, data.weight.tolist(), data.groups.tolist()) == (
        "ranking",
        [2, 0.5, 1],
        [2, 1, 2],
    )
    assert load(content, group="q").task == "regression"


@pytest.mark.parametrize(
    ("labels", "task", "expected"),
    [
        (["0.0", "1.0"], None, [0, 1]),
        (["007", "012"], None, ["007", "012"]),
        (["TRUE", "FALSE"], None, ["TRUE", "FALSE"]),
        (["0.5", "1.5"], None, ["0.5", "1.5"]),
        (["1", "2", "3", "4", "5+"], "classification", ["1", "2", "3", "4", "5+"]),
    ],
)
def test_labels_keep_their_meaning(load, labels, task, expected):
    y = load("x,y\n" + "".join(f"1,{label}\n" for label in labels), task=task).y
    assert repr(y.tolist()) == repr(expected)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("late", "separator"), [("2.5", ","), ("2,5", ";")])
def test_a_float_may_first_appear_late(load, monkeypatch, stream, late, separator):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 5000)
    monkeypatch.setattr(training_file, "STREAM_CELLS", 300)
    X = load(
        "x,y\n".replace(",", separator) + f"1{separator}0\n" * 4999 + f"{late}{separator}1\n",
        stream=stream,
    ).X
    assert (pl.concat(X.frames()) if stream else X)["x"][-1] == 2.5


def test_the_summary_says_what_was_understood(load):
    rows = "".join(f"{n},{n},note {n},,{'ab'[n % 2]},{n % 2}\n" for n in range(30))
    assert describe(load("user_id,day,note,blank,kind,y\n" + rows)) == [
        "Data: my [1], 30 rows, 2 features (commas, utf-8, header on line 1)",
        "Task: binary on y: 0 (15), 1 (15)",
        "Numbers: day",
        "Categories (levels): kind (2)",
        "Left out: user_id (an identifier), note (an identifier or free text), blank (empty)",
    ]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.text('ab ,;"\né€東', max_size=40).map("x{}x".format), min_size=2, max_size=15))
def test_any_text_survives_quoting_and_block_ends(tmp_path_factory, words):
    content = io.StringIO()
    csv.writer(content).writerows([("c", "y"), *((word, at % 2) for at, word in enumerate(words))])
    path = tmp_path_factory.getbasetemp() / "quoted.csv"
    path.write_bytes(content.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_CHARACTERS", 30)
        assert load_dataset(path, "y", separator=",").X["c"].to_list() == words


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_streaming_reads_what_loading_reads(tmp_path, tiny_batches, monkeypatch, form):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    credit = load_dataset("credit").take(slice(150))
    path = tmp_path / f"credit.{form}"
    getattr(credit.X.with_columns(target=credit.y), f"write_{form}")(path)
    streamed = load_dataset(path, weight="Age", stream=None)
    assert isinstance(streamed.X, Batches)
    assert streamed.X.shape == (150, 12)
    expected = Dataset(credit.X.drop("Age"), credit.y, "binary", credit.X["Age"].to_numpy())
    assert (
        streamed.fingerprint()
        == load_dataset(path, weight="Age").fingerprint()
        == expected.fingerprint()
    )
    del streamed
    gc.collect()
    assert not list(scratch.iterdir())


def test_parquet_keeps_its_types(tmp_path):
    table = pl.DataFrame({"code": ["1", "NA"], "n": [1, 2], "tags": [[1], [2]], "y": [True, False]})
    table.write_parquet(path := tmp_path / "table.pq")
    data = load_dataset(path, "y")
    assert (data.X.rows(), data.y.tolist()) == ([("1", 1), ("NA", 2)], [True, False])
    assert data.left_out == {"tags": "not single values"}
    table.with_columns(y=pl.Series([1, np.inf], strict=False)).write_parquet(path)
    with pytest.raises(InputError, match="row 2: column 'y' holds inf"):
        load_dataset(path, "y")


def test_built_in_tables_take_the_same_options():
    assert load_dataset({"name": "moons", "rows": 50}).X.shape == (50, 2)
    data = load_dataset("credit", drop=["Age"], categorical=["Time"])
    assert ("Age" in data.X, data.X["Time"].dtype, data.task) == (False, pl.Categorical, "binary")
    assert load_dataset("credit", "Price", drop="target").task == "regression"
    assert load_dataset("digits", task="regression").y.dtype == float
    with pytest.raises(InputError, match="Did you mean 'credit'"):
        load_dataset("credti")
    with pytest.raises(InputError, match=r"absent\.csv does not exist"):
        load_dataset("absent.csv")


@pytest.mark.parametrize(
    "given", ["credit", {"name": "moons", "rows": 9}, {"path": "a", "drop": 1}]
)
def test_a_spec_survives_a_config(given):
    spec = DataSpec.model_validate(given)
    assert DataSpec.model_validate(spec.model_dump(mode="json")) == spec
