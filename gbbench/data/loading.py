"""The one way in: a built-in name, a file or openml:ID becomes a Dataset."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from gbbench.data.dataset import Dataset, DatasetSource
from gbbench.data.spec import DataSpec
from gbbench.errors import unknown
from gbbench.registry import resolve

__all__ = ["DataSpec", "load_dataset"]


def load_dataset(source: Any, target: str | int | None = None, **options: Any) -> Dataset:
    """Load a name, a path, openml:ID or a `DataSpec`. The options are the fields of `DataSpec`."""
    if isinstance(source, Dataset):
        return source
    if isinstance(source, DatasetSource):
        return source.load()
    spec = DataSpec.of(source, target=target, **options)
    if spec.path is None:
        dataset = resolve("dataset", {"name": spec.name, **spec.parameters}).load()
        return replace(dataset, name=dataset.name or spec.name)
    path = Path(spec.path)
    read = pl.read_parquet if path.suffix == ".parquet" else pl.read_csv
    table = read(path, glob=False)
    if (name := str(spec.target or "target")) not in table.columns:
        raise unknown("column", name, table.columns)
    y = table[name]
    task: Any = (
        "binary" if y.n_unique() == 2 else "regression" if y.dtype.is_numeric() else "multiclass"
    )
    return Dataset(table.drop(name), y.to_numpy(), task, name=path.stem)
