"""Files that were once misread: indexes, odd Parquet types, spaces, months, durations and codes."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gbbench.data.encoding.schema import Schema
from gbbench.data.loading import DataSpec, load_dataset
from gbbench.data.readers.later_file import LaterFile
from gbbench.errors import InputError

QUICK = settings(derandomize=True, deadline=None, max_examples=15)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("forms") / "table"


def loaded(path, text, target="y", **options):
    path.write_text(text, options.get("encoding"))
    return load_dataset(path, target, **options)


def column(path, cells):
    return loaded(path, "x;y\n" + "".join(f"{cell};{at % 2}\n" for at, cell in enumerate(cells))).X


def read_again(path, data):
    """The file as `predict` encodes it, which should be how `train` did."""
    schema, matrix = Schema.learn(data.X)
    schema.layout = data.layout
    batches = LaterFile(DataSpec.of(path), schema).batches()
    return np.vstack(list(map(schema.encode, batches))), matrix


JOINED = pd.concat(
    pd.DataFrame({"a": np.linspace(0, 1, rows), "b": "k", "y": label})
    for label, rows in enumerate([40, 15])
)
INDEXED = {
    "joined": JOINED,
    "named": JOINED.rename_axis("case"),
    "dates": JOINED.set_index(pd.date_range("2020", periods=55, name="day")),
    "two levels": JOINED.set_index(JOINED["y"].rename("part"), append=True),
    "reset": JOINED.reset_index(),
}


@pytest.mark.parametrize("form", INDEXED)
def test_the_index_of_a_parquet_file_is_no_feature(path, form):
    INDEXED[form].to_parquet(path)
    data = load_dataset(path, "y")
    assert (data.X.columns, set(data.left_out.values())) == (["a", "b"], {"the index"})


@pytest.mark.parametrize("label", [None, "row.names", "rownames", "Unnamed: 0", "...1", "index"])
def test_the_index_of_a_text_file_is_no_feature(path, label):
    data = loaded(path, JOINED.to_csv(index_label=label))
    assert data.X.columns == ["a", "b"]
    assert_array_equal(*read_again(path, data))


def test_an_index_that_arrow_made_a_column_is_unused():
    schema = Schema.infer(pa.Table.from_pandas(JOINED[["a"]]))
    assert [schema.feature(at).kind for at in range(2)] == ["number", "unused"]
    assert np.isnan(schema.encode(JOINED)[:, 1]).all()


def test_an_index_can_be_asked_for_and_a_measure_may_be_called_index(path):
    INDEXED["two levels"].to_parquet(path)
    assert load_dataset(path, "y", group="part").groups.max() == 2
    assert "part" in load_dataset(path, "y", categorical="part").X
    assert "index" in loaded(path, JOINED.assign(index=np.arange(55) % 5).to_csv(index=False)).X


@pytest.mark.parametrize("mark", " \t,")
def test_rows_that_r_has_named_are_read(path, mark):
    data = loaded(path, '"a" "b" "y"\n"7" 1.5 2 0\n"3" 2.5 4 1\n'.replace(" ", mark))
    assert data.X.to_dict(as_series=False) == {"a": [1.5, 2.5], "b": [2, 4]}


@QUICK
@given(st.lists(st.datetimes(), min_size=2, max_size=2), st.integers(-1439, 1439), st.booleans())
def test_parquet_stamps_are_read_in_any_year_and_offset(path, stamps, minutes, is_int96):
    stamps = [*stamps, dt.datetime(9999, 12, 31)]
    zone = f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
    x = pa.array(stamps, pa.timestamp("us", None if is_int96 else zone))
    table = pa.table({"x": x, "y": [0, 1, 0]})
    pq.write_table(table, path, use_deprecated_int96_timestamps=is_int96)
    expected = [[stamp.replace(tzinfo=dt.UTC).timestamp()] for stamp in stamps]
    for X in (load_dataset(path, "y").X, table.select(["x"])):
        np.testing.assert_allclose(Schema.learn(X)[1], expected, rtol=1e-15)


@pytest.mark.parametrize("dtype", [pa.decimal32(5, 2), pa.decimal128(20, 2), pa.decimal256(50, 2)])
def test_parquet_decimals_of_any_width_are_read(path, dtype):
    amounts = pa.array([Decimal("1.25"), Decimal("-7.50"), Decimal(3)], dtype)
    pq.write_table(pa.table({"x": amounts, "y": amounts}), path)
    data = load_dataset(path, "y")
    assert Schema.learn(data.X)[1][:, 0].tolist() == data.y.tolist() == [1.25, -7.5, 3]


def test_parquet_columns_that_no_model_reads_cannot_stop_one(path):
    amounts = pa.array([[Decimal(1)], []], pa.list_(pa.decimal256(50, 1)))
    notes = pa.array(["{}", "[]"], pa.json_())
    pq.write_table(pa.table({"": [5, 5], "amounts": amounts, "notes": notes, "y": [0, 1]}), path)
    data = load_dataset(path, "y")
    assert data.left_out == {"": "the index", "amounts": "not single values"}
    assert_array_equal(*read_again(path, data))


@pytest.mark.parametrize("header", ["", "mpg size\tpower\tname\n"])
def test_aligned_numbers_before_a_tab_are_columns(path, header):
    rows = [(18.5 + n, 300 - n, 90 + n, f"car mark {n % 3}") for n in range(30)]
    data = loaded(path, header + "".join('{}   {}.   {}\t"{}"\n'.format(*row) for row in rows), 0)
    assert (data.task, data.y.tolist()) == ("regression", [row[0] for row in rows])
    assert data.X.rows() == [row[1:] for row in rows]


@pytest.mark.parametrize("cell", ["1 234", "2024-01-31 13:30", "31 Jan 2024", "flat 1 2"])
def test_spaces_within_a_cell_do_not_part_a_table_of_tabs(path, cell):
    assert loaded(path, f"{cell}\t0\n{cell}\t1\n", -1).X.width == 1


def test_lines_that_were_not_parted_are_not_taken_for_classes(path):
    with pytest.raises(InputError, match=r"seldom repeats.*'0~0'.*--separator"):
        loaded(path, "".join(f"{n}~{n}\t{n % 2}\n" for n in range(30)), 0)


@QUICK
@given(st.sampled_from(" :~^;"), st.booleans(), st.sampled_from(["utf-8", "cp1251", "koi8-r"]))
def test_a_model_remembers_how_its_file_was_written(path, mark, header, encoding):
    lines = ["town kind y"] * header + ["Омск a,b 0", "Тверь c,d 1", "Омск ? 1"]
    text = "\n".join(lines).replace(" ", mark)
    data = loaded(path, text, -1, separator=mark, header=header, encoding=encoding)
    assert_array_equal(*read_again(path, data))
    rows = [line.replace(",", "").split() for line in lines]
    path.write_text("\n".join(map("|".join, rows)), "utf-8")
    again, trained = read_again(path, data)
    assert_array_equal(again[:, 0], trained[:, 0])


@QUICK
@given(
    st.lists(st.dates(dt.date(1000, 1, 1), dt.date(2999, 1, 1)), min_size=2, max_size=40),
    st.sampled_from(["%Y-%m", "%Y/%m", "%m/%Y", "%YM%m", "%b %Y", "%B %Y", "%Y-%b"]),
)
def test_a_month_is_its_first_day(path, days, form):
    X = column(path, [day.strftime(form) for day in days])
    assert X["x"].dt.date().to_list() == [day.replace(day=1) for day in days]


def test_a_long_run_of_months_or_quarters_is_no_identifier(path):
    for frequency in "MQ":
        periods = pd.period_range("1900-01", periods=40, freq=frequency)
        assert column(path, periods)["x"].to_list() == periods.start_time.tolist()
    with pytest.raises(InputError, match="'1903-13', which is not a date"):
        column(path, [*periods, "1903-13"])
    seasons = [f"20{year:02}-{year + 1:02}" for year in range(14)] * 2
    assert column(path, seasons)["x"].to_list() == seasons


def as_hours(time):
    minutes = abs(time) // dt.timedelta(minutes=1)
    return f"{'-' * (time.days < 0)}{minutes // 60}:{minutes % 60:02}"


@QUICK
@given(st.lists(st.integers(-(10**5), 10**6), min_size=1, max_size=30))
def test_a_duration_may_be_longer_than_a_day(path, minutes):
    times = [dt.timedelta(minutes=count) for count in [123 * 60 + 45, *minutes]]
    for spell in (as_hours, lambda time: f"{as_hours(time)}:00", str, pd.Timedelta):
        assert column(path, map(spell, times))["x"].to_list() == times


def test_minutes_are_told_from_hours_or_the_doubt_is_named(path):
    X = column(path, ["59:30.5", "1:02:10", "PT1H30M", "P1DT0.5S"])
    assert Schema.learn(X)[1][:, 0].tolist() == [3570.5, 3730, 5400, 86_400.5]
    with pytest.raises(InputError, match="'59:30', which could be hours or minutes"):
        column(path, ["59:30", "1:02:10"])


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ([-1, 0, 1], "multiclass"),
        ([-2, -1, 0, 1, 2], "multiclass"),
        ([-1, 0, 1, 2, 3], "multiclass"),
        ([-1, 0, 2], "regression"),
        ([-0.5, 0.5, 1.5], "regression"),
    ],
)
def test_codes_may_be_negative(path, labels, task):
    data = loaded(path, "x,y\n" + "".join(f"1,{label}\n" for label in labels * 3))
    assert (data.task, data.y.tolist()) == (task, labels * 3)


@pytest.mark.parametrize("gap", ["", "?"])
@pytest.mark.parametrize("code", ["NA", "N/A", "null"])
def test_a_code_beside_gaps_is_a_value(path, code, gap):
    data = loaded(path, f"x,y\n{code},0\n{gap},1\nEU,0\n")
    assert data.X["x"].to_list() == [code, None, "EU"]
    assert_array_equal(*read_again(path, data))
    assert column(path, [code, "EU"])["x"].to_list() == [None, "EU"]


@pytest.mark.parametrize("form", ["%G-W%V", "%G-W%V-%u", "%GW%V", "%GW%V%u"])
def test_iso_weeks_are_dates(path, form):
    cells = [day.strftime(form) for day in pd.date_range("2003-12-01", periods=60, freq="8D")]
    cells.append(dt.date(2005, 1, 2).strftime(form))  # in week 53 of 2004
    assert column(path, cells)["x"].dt.date().to_list() == [*map(dt.date.fromisoformat, cells)]
    assert_array_equal(*read_again(path, load_dataset(path, "y")))
    with pytest.raises(InputError, match="'2001-W53', which is not a date"):
        column(path, [*cells, "2001-W53"])


@pytest.mark.parametrize(
    "form",
    [
        "{}d {}h {}m",
        "{}d{}h{}m",
        "{} days, {} hrs, {} mins",
        "{} days {:02}:{:02}:00",
        "P{}DT{}H{}M",
    ],
)
def test_durations_may_have_units(path, form):
    parts = [(n, n % 24, 59 - n) for n in range(30)]
    minutes = {"12h 12m": 732, "1d 2h": 1560, "45m": 45, "-1.5h 30s": -90.5, "P3D": 4320}
    minutes |= {form.format(d, h, m): 1440 * d + 60 * h + m for d, h, m in parts}
    X = column(path, [*minutes, "NA"])
    assert X["x"].to_list() == [*(dt.timedelta(minutes=m) for m in minutes.values()), None]
    assert_array_equal(*read_again(path, load_dataset(path, "y")))
    with pytest.raises(InputError, match="'99999999d 1h', which is not a time"):
        column(path, [*minutes, "99999999d 1h"])


@pytest.mark.parametrize("unit", ["m", "kg", " days"])
def test_one_unit_makes_no_duration(path, unit):
    with pytest.raises(InputError, match=f"'0{unit}', which is not a number"):
        column(path, [f"{n}{unit}" for n in range(30)])


@pytest.mark.parametrize("form", ["2000-W{}", "{}D4H", "{}h 4d", "{}d4d", "P{}D", "A{}h4m"])
def test_codes_that_resemble_weeks_or_durations_stay_codes(path, form):
    codes = [form.format(n) for n in range(45, 75)] * 2
    assert column(path, codes)["x"].to_list() == codes


@pytest.mark.parametrize("names", [["a", "b", "y"], ["0", "1", "2"]])
def test_each_index_of_a_file_saved_again_is_left_out(path, names):
    JOINED.set_axis(names, axis=1).to_csv(path)
    for indexes in (2, 3, 4):
        pd.read_csv(path).to_csv(path)
        data = load_dataset(path, -1)
        assert (data.X.columns, [*data.left_out.values()]) == (names[:2], ["the index"] * indexes)
        assert_array_equal(*read_again(path, data))
