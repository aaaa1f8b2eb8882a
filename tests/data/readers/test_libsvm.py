import gzip

import pytest

from gbbench.data.loading import load_dataset
from gbbench.errors import InputError

ROWS = "2 1:0.5 3:1\n0\n1 2:-2\n"
DENSE = [[0, 0.5, 0, 1], [0, 0, 0, 0], [0, 0, -2, 0]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rank.train"


@pytest.mark.parametrize(
    "content",
    [
        ROWS.encode(),
        gzip.compress(ROWS.encode(), mtime=0),
        ROWS.replace("\n", " # note\r\n\r\n").encode("utf-8-sig"),
        ("# exported\n" + ROWS.replace(" ", "\t")).encode(),
    ],
)
def test_an_index_is_a_column(path, content):
    path.write_bytes(content)
    data = load_dataset(path)
    assert (data.X.toarray().tolist(), data.y.tolist()) == (DENSE, [2, 0, 1])


def test_queries_come_from_qid_or_a_query_file(path):
    path.write_text("2 qid:7 1:1\n0 qid:3 1:2\n1 qid:7 1:3\n")
    assert load_dataset(path).groups.tolist() == [7, 3, 7]
    path.write_text(ROWS)
    path.with_name("rank.train.query").write_text("2\n1\n")
    data = load_dataset(path)
    assert (data.task, data.groups.tolist()) == ("ranking", [0, 0, 1])


@pytest.mark.parametrize(
    ("content", "sizes", "options", "message"),
    [
        (ROWS + "1 2:x\n", None, {}, "line 4: not a LibSVM row"),
        (ROWS + "1 99999999999:1\n", None, {}, "line 4: not a LibSVM row"),
        (ROWS + "inf 1:1\n", None, {}, "row 4: the label is inf"),
        (ROWS + "1 qid:1 1:1\n", None, {}, "a qid on 1 of its 4 rows"),
        (ROWS, "2\n2\n", {}, "have 4 rows.* has 3"),
        (ROWS, "4\n-1\n", {}, "holds '-1'"),
        (ROWS, None, {"drop": [1]}, "drop names a column"),
    ],
)
def test_a_bad_file_is_refused(path, content, sizes, options, message):
    path.write_text(content)
    if sizes:
        path.with_name("rank.train.query").write_text(sizes)
    with pytest.raises(InputError, match=message):
        load_dataset(path, **options)
