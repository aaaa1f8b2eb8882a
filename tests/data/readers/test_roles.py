from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gbbench import load_dataset
from gbbench.data.encoding.schema import Schema
from gbbench.data.offsets import Offset
from gbbench.data.readers import parquet, text, training_file
from gbbench.data.readers.later_file import LaterFile
from gbbench.data.readers.spec import DataSpec
from gbbench.errors import InputError

rng = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "x": rng.normal(size=300),
        "Status": rng.random(300) < 0.6,
        "sex": rng.choice(["f", "m"], 300),
        "years": rng.uniform(0.1, 2, 300),
        "claims": rng.integers(0, 3, 300),
        "cost": [None if row % 7 == 0 else row / 3 for row in range(300)],
    }
)
KEPT = TABLE.drop_nulls()
OPTIONS = {"target": ["claims", "cost"], "exposure": "years", "column": ["event=status", "sex"]}


@pytest.mark.filterwarnings("ignore:.*no target")
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_columns_follow_their_rows_and_are_no_features(tmp_path, monkeypatch, form, stream):
    monkeypatch.setattr(training_file, "STREAM_CELLS", 200)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 200)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 2000)
    getattr(TABLE, f"write_{form}")(path := tmp_path / "t")
    data = load_dataset(path, **OPTIONS, stream=stream)
    schema = replace(Schema.infer(data.X), layout=data.layout)
    later = LaterFile(DataSpec.of(path), schema)
    assert schema.names == ["x"]
    for rows in (data, later.labelled_like(data)):
        assert (rows.task, rows.offset) == ("regression", Offset("years", True))
        assert_allclose(rows.y, KEPT["claims", "cost"].to_numpy())
        assert_allclose(rows.base_margin, np.log(KEPT["years"]))
        assert_array_equal(rows.columns["event"], KEPT["Status"])
        assert_array_equal(rows.columns["sex"], KEPT["sex"])
    assert_allclose(pl.concat(later.batches(data.offset)), TABLE["x", "years"])


@pytest.mark.parametrize(
    ("options", "task"),
    [
        ({"target": "claims"}, "multiclass"),
        ({"target": "claims", "offset": "x"}, "regression"),
        ({"target": "claims", "columns": {"event": "status"}}, "regression"),
        ({"target": "status", "offset": "x"}, "binary"),
        ({"target": "status", "exposure": "years", "columns": "years"}, "regression"),
        ({"target": ["status", "many"]}, "binary"),
        ({"target": ["status", "many"], "task": "regression"}, "regression"),
    ],
)
def test_the_task_that_the_roles_suggest(tmp_path, options, task):
    TABLE.with_columns(many=pl.col("claims") // 2).write_csv(tmp_path / "t.csv")
    assert load_dataset(tmp_path / "t.csv", **options).task == task


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "event=statu"}, "Unknown column 'statu'. Did you mean 'Status'"),
        ({"columns": ["event=status", "event=x"]}, "given twice"),
        ({"columns": "an event=status"}, "'an event' cannot name an argument"),
        ({"columns": "event=cost"}, "line 2: column 'cost' is empty, but every row needs an event"),
        ({"exposure": "x"}, r"line 3: column 'x' holds '-0.13.*must be above 0"),
        ({"offset": "sex"}, "line 2: column 'sex' holds '.', which is not a number"),
        ({"offset": "x", "exposure": "years"}, "not both"),
        ({"offset": "claims"}, "The target and the offset must be different"),
        ({"target": ["x", "X"]}, "must be different"),
        ({"target": ["x", "sex"]}, "Several targets are numbers"),
        ({"target": ["x", "claims"], "task": "classification"}, "only if each is 0 or 1"),
    ],
)
def test_errors_name_the_column(tmp_path, options, message):
    TABLE.write_csv(tmp_path / "t.csv")
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path / "t.csv", **{"target": "claims", **options})


def test_an_event_that_is_stored_as_a_category_is_a_number(tmp_path):
    head = "@relation r\n@attribute x real\n@attribute t real\n@attribute e {0,1}\n@data\n"
    (tmp_path / "t.arff").write_text(head + "1,5,0\n2,6,1\n")
    frame = pl.DataFrame(
        {"x": [1, 2], "t": [5, 6], "e": pl.Series(["0", "1"], dtype=pl.Categorical)}
    )
    frame.write_parquet(tmp_path / "t.parquet")
    for name in ("t.arff", "t.parquet"):
        assert load_dataset(tmp_path / name, "t", columns="event=e").columns["event"].sum() == 1


def test_built_in_tables_take_them_too():
    whole = load_dataset("concrete")
    data = load_dataset("concrete", ["target", "water"], exposure="age", columns={"c": "cement"})
    assert_allclose(data.y, np.column_stack([whole.y, whole.X["water"]]))
    assert_allclose(np.exp(data.base_margin), whole.X["age"])
    assert data.X.columns == whole.X.drop("water", "age", "cement").columns
    assert load_dataset("friedman", rows=20, columns=7).X.shape == (20, 7)
