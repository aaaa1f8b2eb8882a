"""`openml:ID`, fetched and cached by scikit-learn."""

import numpy as np
import polars as pl

from gbbench.data.dataset import Dataset, task_of
from gbbench.data.encoding.matrix import is_sparse
from gbbench.data.readers.spec import OPENML
from gbbench.data.readers.table import FrameTable
from gbbench.errors import InputError


def fetch(source: str) -> FrameTable | Dataset:
    """The table, or the whole dataset if it is sparse."""
    from sklearn.datasets import fetch_openml

    number = source.removeprefix(OPENML)
    if not (number.isascii() and number.isdecimal()):
        raise InputError(
            f"An OpenML dataset is named by its number, as in openml:31, not {source}."
        )
    try:
        # The pandas parser fails on a nominal column of numbers, such as the classes {0,1}.
        found = fetch_openml(data_id=int(number), n_retries=1, parser="liac-arff")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot fetch {source}: {error}") from None
    target = found.target_names[0] if len(found.target_names) == 1 else None
    if not is_sparse(found.data):
        return FrameTable(source, pl.from_pandas(found.frame), target)
    if target is None:
        raise InputError(f"{source} is sparse and has no single target.")
    y = np.asarray(found.target)
    return Dataset(found.data, y, task_of(y), name=source)
