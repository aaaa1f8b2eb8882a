import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from gbbench.data.encoding.schema import Schema
from gbbench.data.loading import DataSpec, load_dataset
from gbbench.data.readers.later_file import LaterFile
from gbbench.errors import InputError

NAN = np.nan
TRAINING = "Home town,code,size,y\nOslo,007,1.5,yes\nBern,A12,2,no\n"


@pytest.fixture
def later(tmp_path):
    def open_later(training, content, target="y", header=None, **options):
        (tmp_path / "train").write_text(training)
        (tmp_path / "new").write_text(content)
        data = load_dataset(tmp_path / "train", target, **options)
        schema = Schema.infer(data.X)
        schema.layout = data.layout
        return LaterFile(DataSpec.of(tmp_path / "new", header=header), schema), data

    return open_later


def encoded(file):
    return np.vstack([file.schema.encode(X) for X in file.batches()])


@pytest.mark.parametrize(
    "content",
    [
        "Home town,code,size\nOslo,007,2.5\n",
        "SIZE;extra;Code;home_town\n2,5;?;007;OSLO\n",
        "New rows\n\nHome town,code,size,y\nOslo,7,2.5,\n,,,\n",
    ],
)
def test_columns_are_read_by_the_models_types(later, content):
    assert encoded(later(TRAINING, content)[0]).tolist() == [[1, 0, 2.5]]


def test_new_categories_are_missing_and_counted(later):
    file, _ = later(TRAINING, "Home town,code,size\nRome,NA,1\nRome,007,NA\n")
    assert_array_equal(encoded(file), [[NAN, NAN, 1], [NAN, 0, NAN]])
    assert +file.unseen == {"Home town": 2}


def test_a_row_of_missing_values_keeps_its_place(later):
    file, _ = later(TRAINING, "Home town,code,size\n,,\n\nOslo,007,1\n")
    assert_array_equal(encoded(file), [[NAN] * 3, [1, 0, 1]])
    assert_array_equal(encoded(later("x,y\n1,0\n2,1\n", "x\n1\n\n2\n\n")[0]), [[1], [NAN], [2]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Home town,size\nOslo,1\n", "needs: 'code'"),
        ("Home town,code,size\nOslo,007,big\n", "line 2: column 'size' holds 'big'"),
        ("Oslo,007,1\nBern,007,2\n", "--no-header"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(later, content, message):
    with pytest.raises(InputError, match=message):
        encoded(later(TRAINING, content)[0])


def test_percentages_are_not_mixed_with_plain_numbers(later):
    assert encoded(later("x,y\n0,0\n5%,1\n", "x\n12%\n")[0]).tolist() == [[12]]
    for training, content in [("5%", "0.12"), ("0.05", "12%")]:
        with pytest.raises(InputError, match=r"line 2: .* % sign"):
            encoded(later(f"x,y\n0,0\n{training},1\n", f"x\n{content}\n")[0])


def test_a_name_is_not_borrowed_from_its_namesake(later):
    with pytest.raises(InputError, match="needs: 'A'"):
        encoded(later("a,A,y\n1,2,0\n3,4,1\n", "a,b\n1,2\n")[0])


@pytest.mark.parametrize("content", ["1,10,20,99\n", "10,20,99\n", "10,20\n", "a,b\n10,20\n"])
def test_without_a_header_the_target_may_be_there_or_not(later, content):
    file, _ = later("0,5,6,7\n1,8,9,3\n", content, 0, drop=[-1])
    assert encoded(file).tolist() == [[10, 20]]


def test_a_trailing_separator_never_shifts_the_columns(later):
    for content in ("10,20\n", "10,20,\n", "10,20,1,\n"):
        assert encoded(later("5,6,0,\n8,9,1,\n", content, -1)[0]).tolist() == [[10, 20]]
    with pytest.raises(InputError, match="counted in two ways"):
        encoded(later("0,5,6\n1,8,9\n", "10,20,\n", 0)[0])


def test_no_header_means_the_training_order(later):
    assert encoded(later(TRAINING, "Oslo,007,3\n", header=False)[0]).tolist() == [[1, 0, 3]]
    with pytest.raises(InputError, match="has 2 columns; the model takes 3 or 4"):
        encoded(later(TRAINING, "Oslo,007\n", header=False)[0])


def test_the_training_file_settles_ambiguous_cells(later):
    file, _ = later("d;x;y\n31/01/1970;0,5;0\n01/01/1970;1;1\n", "d;x\n02/01/1970;1,234\n")
    assert encoded(file).tolist() == [[86_400, 1.234]]


def test_a_model_from_python_reads_files_too(tmp_path):
    (path := tmp_path / "new.csv").write_text("a,b\n1,NA\n")
    for X, expected in [(np.ones((1, 2)), [1, NAN]), (pl.DataFrame({"b": ["NA"]}), [0])]:
        assert_array_equal(encoded(LaterFile(DataSpec.of(path), Schema.infer(X))), [expected])


def test_a_validation_file_needs_the_training_labels(later):
    file, training = later(TRAINING, TRAINING.upper())
    assert file.labelled_like(training).y.tolist() == ["yes", "no"]
    file, training = later(TRAINING, TRAINING.replace("no", "no."))
    with pytest.raises(InputError, match=r"label 'no\.'.*'no', 'yes'"):
        file.labelled_like(training)


@pytest.mark.parametrize(("content", "row"), [("0 1:5\n", [0, 5, 0]), ("0 2:5 9:1\n", [0, 0, 5])])
def test_libsvm_rows_get_the_models_width(later, content, row):
    file, _ = later("0 1:1\n1 2:1\n", content, None)
    assert [X.toarray().tolist() for X in file.batches()] == [[row]]


def test_libsvm_indices_are_not_guessed_for_a_model_from_python(tmp_path):
    def rows(content):
        (path := tmp_path / "new.txt").write_text(content)
        return next(LaterFile(DataSpec.of(path), Schema(3)).batches()).toarray().tolist()

    assert rows("0 0:1 2:3\n") == rows("0 1:1 3:3\n") == [[1, 0, 3]]
    with pytest.raises(InputError, match="from 0 or from 1"):
        rows("0 1:1\n")
