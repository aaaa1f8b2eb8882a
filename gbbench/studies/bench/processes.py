"""A whole process timed from outside: start-up, compilation, a sweep."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import joblib
import polars as pl

from gbbench.metrics.base import default_metric
from gbbench.studies.bench.cases import Case
from gbbench.studies.bench.timing import Sample


def time_process(case: Case, contestant: str, threads: int, data: Path, home: Path) -> Sample:
    """Run in an empty folder but for `data.parquet`, whose last column is `target`."""
    train, _ = joblib.load(data)[0]
    environment = os.environ | case.environment
    environment.pop("MLFLOW_TRACKING_URI", None)  # a team's server has no use for these runs

    def python(command: str, folder: str) -> None:
        arguments = [word.format(home=home, threads=threads) for word in shlex.split(command)]
        finished = subprocess.run(
            [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True
        )
        if finished.returncode:
            last_words = finished.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise RuntimeError(f"exit status {finished.returncode}: {last_words}")

    with TemporaryDirectory() as folder:
        table = pl.DataFrame(train.X).with_columns(target=train.y)
        table.write_parquet(Path(folder, "data.parquet"))
        if case.setup:
            python(case.setup, folder)
        start = perf_counter()
        python(case.commands[contestant], folder)
        seconds = (perf_counter() - start) / case.per
        for trials in Path(folder).rglob("trials.csv"):
            best = pl.read_csv(trials).select(pl.col("score").min()).item()
            return Sample(seconds, metric=default_metric(train.task), score=best)
    return Sample(seconds)
