import polars as pl
import pytest

from gbbench import InputError
from gbbench.data.folders import tables_in

TABLE = pl.DataFrame({"x": [1, 2], "kind": ["a", "b"]})


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        TABLE.write_parquet(folder / name)


def test_tables_are_listed_in_order_and_other_files_are_not(tmp_path):
    tables = ["a.CSV", "b.csv.gz", "north.parquet", "south.parquet"]
    others = ["README.md", "readme.txt", ".a.csv", "~$b.xlsx", "a.csv.query", "results/scores.csv"]
    fill(tmp_path, *others, *tables, "spark/part-0.parquet", "spark/_SUCCESS")
    assert [path.name for path in tables_in(tmp_path)] == [*tables, "spark"]


@pytest.mark.parametrize(
    "parts",
    [
        ["part-00000-5f.snappy.parquet", "part-00001-5f.snappy.parquet", "_SUCCESS"],
        ["part.0.parquet", "part.1.parquet"],
        ["00000000.parquet", "00000001.parquet"],
        ["train-00000-of-00002.parquet", "train-00001-of-00002.parquet"],
        ["year=2020/a.parquet", "year=2021/a.parquet"],
    ],
)
def test_a_folder_of_parts_is_one_table(parts, tmp_path):
    fill(tmp_path, *parts)
    assert tables_in(tmp_path) == [tmp_path]


def test_numbered_files_with_other_columns_are_tables_of_their_own(tmp_path):
    fill(tmp_path, "31.parquet")
    TABLE.drop("x").write_parquet(tmp_path / "44.parquet")
    assert len(tables_in(tmp_path)) == 2


def test_a_folder_without_tables_is_refused(tmp_path):
    fill(tmp_path, "README.md")
    with pytest.raises(InputError, match="holds no table"):
        tables_in(tmp_path)
