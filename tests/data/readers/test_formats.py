"""Each kind of file against the clean CSV of the same table, and what each refuses."""

import bz2
import datetime as dt
import gzip
import io
import lzma
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from openpyxl import Workbook

from gbbench.data.encoding.schema import Schema
from gbbench.data.loading import DataSpec, load_dataset
from gbbench.data.readers import archives, parquet, text
from gbbench.data.readers.later_file import LaterFile
from gbbench.errors import InputError

NAMES = ["home town", "size", "day", "open", "y", "zone"]
ROWS = [
    [
        ["New York", "Oslo", None, "Zürich"][n % 4],
        None if n == 5 else 1.125 * n,
        dt.datetime(2024, 1, n + 1),
        n % 3 == 0,
        "ab"[n % 2],
        ["007", "012"][n // 6],
    ]
    for n in range(12)
]
FRAME = pl.DataFrame(ROWS, NAMES, orient="row")
CSV = FRAME.write_csv(datetime_format="%F")
CELLS = [line.split(",") for line in CSV.splitlines()]
TITLED = ("Shops by town, for the year 2024\n\n" + CSV.replace("\nOslo", "\n\nOslo")).encode()
ARFF = """Shops
% a comment
@RELATION my shops
@attribute 'home town' {'New York',Oslo,Zürich}
@attribute\tsize\tinteger
@attribute day date "yyyy-MM-dd"
@attribute open {true,false} % today
@attribute y{a,b}
@attribute zone {007,012}

@data
""" + "\n\n".join(",".join(f"'{c}'" if c else "?" for c in row) for row in CELLS[1:])


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def workbook(**sheets):
    book = Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def aligned(side, gap, title=""):
    widths = [max(map(len, column)) for column in zip(*CELLS, strict=True)]
    lines = [gap.join(map(side, row, widths)).rstrip() for row in CELLS]
    return (title + "\n".join([lines[0], "-" * 40, *lines[1:4], "", *lines[4:]])).encode()


FILES = {
    "bz2": lambda: bz2.compress(TITLED),
    "xz": lambda: lzma.compress(TITLED),
    "zip": lambda: zipped({"d/t.csv": TITLED, "__MACOSX/._t.csv": "x", "README.txt": "x"}),
    "xlsx": lambda: workbook(shops=[NAMES, *ROWS]),
    "xlsx with a title": lambda: workbook(
        notes=[["About"]],
        shops=[[None, *row] for row in [["Shops"], [], NAMES, *ROWS[:3], [], *ROWS[3:]]],
    ),
    "xlsx with a note": lambda: workbook(s=[NAMES, [*ROWS[0], None, "check"], *ROWS[1:]]),
    "zipped xlsx": lambda: zipped({"t.xlsx": workbook(shops=[NAMES, *ROWS])}),
    "arff": ARFF.encode,
    "gzipped arff": lambda: gzip.compress(ARFF.encode()),
    "feather": lambda: FRAME.write_ipc(None, compression="zstd").getvalue(),
    "flush left": lambda: aligned(str.ljust, "  "),
    "flush right": lambda: aligned(str.rjust, " "),
    "printed by pandas": lambda: pd.DataFrame(CELLS[1:], columns=NAMES).to_string(),
    "aligned with a title": lambda: aligned(str.ljust, "  ", "Shops by town, for 2024\n\n"),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table"):
        (path := tmp_path / name).write_bytes(content.encode() if type(content) is str else content)
        return path

    return save


def assert_reads_like(path, clean):
    expected = load_dataset(clean, "y")
    schema, matrix = Schema.learn(expected.X)
    for stream in (True, False):
        data = load_dataset(path, "y", stream=stream)
        assert data.fingerprint() == expected.fingerprint()
    for source, schema.layout in [(path, expected.layout), (clean, data.layout)]:
        batches = LaterFile(DataSpec.of(source), schema).batches()
        assert_array_equal(np.vstack(list(map(schema.encode, batches))), matrix)


@pytest.mark.parametrize("kind", FILES)
def test_each_kind_of_file_reads_like_the_clean_csv(saved, kind):
    assert_reads_like(saved(FILES[kind]()), saved(CSV, "clean"))


def test_a_first_aligned_row_with_gaps_is_no_title(saved):
    X = load_dataset(saved("1            0\n2  3  4  5   1\n6  7  8  9   0\n"), -1).X
    assert X.rows() == [(1, None, None, None), (2, 3, 4, 5), (6, 7, 8, 9)]


def test_an_archive_too_large_to_keep_is_unpacked_again(saved, monkeypatch):
    monkeypatch.setattr(archives, "_KEPT_BYTES", 10)
    for content in (FILES["xz"](), FILES["zip"](), gzip.compress(FILES["feather"]())):
        assert_reads_like(saved(content), saved(CSV, "clean"))


@pytest.mark.parametrize("writer", ["pandas", "polars", "parts"])
def test_a_folder_of_parquet_files_is_one_table(saved, tmp_path, monkeypatch, writer):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "shops").mkdir()
    if writer == "pandas":
        FRAME.to_pandas().to_parquet(folder, partition_cols=["zone"])
    elif writer == "polars":
        FRAME.write_parquet(folder, partition_by="zone")
    else:
        for at, row in enumerate(ROWS):  # where a cell is missing, its part has no type for it
            pl.DataFrame([row], NAMES, orient="row").write_parquet(folder / f"part-{at}")
    (folder / "_SUCCESS").touch()
    assert_reads_like("shops", saved(CSV, "clean"))


def test_partitions_have_types_and_a_fault_names_its_file(tmp_path):
    for at, key in enumerate(["k=0.5/t=a%2Fb", "k=__HIVE_DEFAULT_PARTITION__/t=c"]):
        (tmp_path / key).mkdir(parents=True)
        part = pl.DataFrame({"w": [1, 1 - 2.5 * at if at else 1], "y": [0, 1]}, strict=False)
        part.write_parquet(tmp_path / key / "p.parquet")
    rows = load_dataset(tmp_path, "y").X.rows()
    assert rows == [(1, 0.5, "a/b"), (1, 0.5, "a/b"), (1, None, "c"), (-1.5, None, "c")]
    with pytest.raises(InputError, match=r"t=c.p\.parquet, row 2: column 'w'"):
        load_dataset(tmp_path, "y", weight="w")


@pytest.mark.parametrize("other", [FRAME.drop("size"), FRAME.cast({"size": pl.String})])
def test_files_with_other_schemas_are_not_one_table(tmp_path, other):
    FRAME.write_parquet(tmp_path / "a.parquet")
    other.write_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"not one table.*'size'.*a\.parquet.*b\.parquet"):
        load_dataset(tmp_path, "y")


def test_feather_keeps_orders_and_leaves_out_the_index(tmp_path):
    grades = pd.Categorical(["low", "high"], ["low", "mid", "high"], ordered=True)
    table = pa.Table.from_pandas(
        pd.DataFrame({"g": grades, "y": [0, 1]}, pd.Index([7, 3], name="n"))
    )
    with pa.ipc.new_file(path := tmp_path / "t", table.schema) as file:
        file.write(table)
    assert load_dataset(path, "y").X.schema == {"g": pl.Enum(["low", "mid", "high"])}


def test_a_sheet_is_chosen_by_name_or_position_and_never_guessed(saved):
    path = saved(workbook(Old=[NAMES, *ROWS[:4]], New=[NAMES, *ROWS], Empty=[]))
    sizes = [len(load_dataset(path, "y", sheet=sheet).y) for sheet in ("old", "New", 0, "1")]
    assert sizes == [4, 12, 4, 12]
    with pytest.raises(InputError, match=r"\['Old', 'New'\].*--sheet"):
        load_dataset(path, "y")
    with pytest.raises(InputError, match=r"Unknown sheet 'Neww'.*New"):
        load_dataset({"path": path, "target": "y", "sheet": "Neww"})


def test_text_in_a_sheet_cannot_change_what_its_numbers_mean(saved):
    path = saved(workbook(s=[["a", "b", "y"], [1.234, "1,5", 0], [2.345, "2,5", 1]]))
    with pytest.raises(InputError, match="row 2: column 'b' holds '1,5'"):
        load_dataset(path, "y")
    assert load_dataset(path, "y", decimal=",").X.row(0) == (1.234, 1.5)


def test_nominal_numbers_are_categories_and_sparse_rows_are_filled(saved):
    head = "@relation r\n@attribute n real\n@attribute c {3,1}\n@attribute y {2,5,10}\n@data\n"
    data = load_dataset(saved(head + "{0 1.5}\n{1 1,2 5}\n2,3,10\n"), "y")
    assert data.X.rows() == [(1.5, "3"), (0, "1"), (2, "3")]
    assert (data.task, data.y.tolist()) == ("multiclass", [2, 5, 10])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (lambda: FILES["bz2"]()[:-9], {}, "damaged bz2"),
        (lambda: FILES["xz"]()[:-30], {}, "damaged xz"),
        (lambda: FILES["xlsx"]()[:-30], {}, "damaged zip"),
        (lambda: FILES["feather"]()[:-9], {}, "as Feather"),
        (lambda: zipped({"a.csv": CSV, "b.csv": CSV}), {}, "2 files.*'a.csv', 'b.csv'"),
        (lambda: gzip.compress(FILES["xz"]()), {}, "archive within an archive"),
        (lambda: zipped({"xl/workbook.xml": "<"}), {}, "as a workbook"),
        (lambda: workbook(s=[]), {}, "sheet 's' is empty"),
        (lambda: workbook(s=[["x", "y"], ["=1+1", 0]]), {}, "row 2: the formula '=1.1'"),
        (lambda: CSV, {"sheet": 0}, "not a workbook"),
        (lambda: ARFF.replace("'Oslo'", "'5%'"), {}, "line 14: .*bad nominal value.*5%"),
        (lambda: ARFF + "\n1,2", {}, "line 35: .*bad data format"),
    ],
)
def test_a_bad_file_gets_its_cause(saved, content, options, message):
    with pytest.raises(InputError, match=message):
        load_dataset(saved(content()), "y", **options)


@pytest.mark.parametrize("kind", ["gzip", "bz2", "xz", "zip", "xlsx"])
def test_a_bomb_is_refused_in_little_memory(saved, monkeypatch, kind):
    monkeypatch.setattr(archives, "FREE_BYTES", 2 * archives.MB)
    packers = {"gzip": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
    if kind in packers:
        path = saved(packers[kind](b"0" * 10**6) * 1000)
    else:
        path = saved(zipped({"xl/workbook.xml" if kind == "xlsx" else "t": b"0" * 2 * 10**7}))
    tracemalloc.start()
    with pytest.raises(InputError, match="expands past the limit"):
        load_dataset(path, "y")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 18 * 10**6


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("labels", [["a", "b"], [0.5, 2.5]])
def test_rows_with_no_target_are_counted_and_left_out(tmp_path, monkeypatch, labels, form, stream):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 8)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 2)
    table = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": [None, labels[0], None, None, labels[1]]})
    for name, rows in [("gaps", table), ("clean", table.drop_nulls())]:
        getattr(rows, f"write_{form}")(tmp_path / name)
    clean = load_dataset(tmp_path / "clean", "y")
    schema = Schema.infer(clean.X)
    schema.layout = clean.layout
    with pytest.warns(UserWarning, match="3 rows with no target"):
        data = load_dataset(tmp_path / "gaps", "y", stream=stream)
    with pytest.warns(UserWarning, match="3 rows with no target"):
        valid = LaterFile(DataSpec.of(tmp_path / "gaps"), schema).labelled_like(data)
    assert data.fingerprint() == valid.fingerprint() == clean.fingerprint()
    assert data.left_out == {"3 rows": "no target"}


@pytest.mark.filterwarnings("ignore:.*no target")
@pytest.mark.parametrize("content", ["x,target\n1,0\nword,-\n3,1\n", "0 0:1\nnan 0:2\n1 0:3\n"])
def test_queries_follow_the_rows_that_are_kept(saved, content):
    saved("2\n1\n", "table.query")
    data = load_dataset(saved(content))
    assert (data.task, data.y.tolist(), data.groups.tolist()) == ("ranking", [0, 1], [0, 1])
