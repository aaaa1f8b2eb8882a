"""Twelve real tables that need no network. Their credits are in CREDITS.md."""

from pathlib import Path
from typing import ClassVar

import polars as pl

from gbbench.data import generators  # noqa: F401  (registers the generated datasets)
from gbbench.data.dataset import Dataset, DatasetSource, Task
from gbbench.registry import register


class BuiltInTable(DatasetSource):
    """The Parquet file of its name in this folder, or else the table that scikit-learn ships."""

    task: ClassVar[Task]

    def load(self) -> Dataset:
        if (file := Path(__file__).with_name(f"{self.name}.parquet")).exists():
            X = pl.read_parquet(file, glob=False)
            return Dataset(X.drop("target"), X["target"].to_numpy(), self.task, name=self.name)
        from sklearn import datasets

        table = getattr(datasets, f"load_{self.name}")()
        X = pl.DataFrame(table.data, schema=list(map(str, table.feature_names)), orient="row")
        return Dataset(X, table.target, self.task, name=self.name)


_TABLES: dict[str, tuple[Task, str]] = {
    "ames": ("regression", "Sale prices of houses in Ames, Iowa."),
    "breast_cancer": ("binary", "Whether a breast tumour is benign."),
    "cells": ("binary", "Whether the image of a cell is well segmented."),
    "concrete": ("regression", "Compressive strength of concrete."),
    "credit": ("binary", "Bad credit, with missing values."),
    "diabetes": ("regression", "Progress of diabetes after one year."),
    "diamonds": ("regression", "Prices of diamonds."),
    "digits": ("multiclass", "Handwritten digits, 8 x 8 pixels."),
    "flights": ("binary", "Late flights, with categories of many levels."),
    "hpc_jobs": ("multiclass", "Run times of computing jobs, in 4 classes."),
    "leaves": ("multiclass", "Leaves of 32 species."),
    "loans": ("binary", "Bad loans, 5% of the rows."),
}
REAL_TABLES = tuple(_TABLES)

for _name, (_task, _about) in _TABLES.items():
    _facts = {"task": _task, "__doc__": _about, "__module__": __name__}
    # Bound to its name in this module, so that a source can be sent to a worker.
    globals()[_name] = register("dataset", _name)(type(_name, (BuiltInTable,), _facts))
