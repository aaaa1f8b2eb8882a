"""`gbbench predict`: a row of output for each row of a file, a batch at a time."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from gbbench.data.encoding.matrix import AnyTable
from gbbench.data.readers.later_file import LaterFile
from gbbench.data.readers.sources import files_of
from gbbench.data.readers.spec import DataSpec, Layout, targets_of
from gbbench.errors import InputError
from gbbench.files import replacing_slowly
from gbbench.losses.base import Loss
from gbbench.model.ensemble import Model
from gbbench.model.file import load_model
from gbbench.studies.outputs import check_output
from gbbench.threads import thread_count

# A spreadsheet would run these. Labels such as "+", "-1" or "-ve" are harmless, and are kept.
_FORMULA = r"(?s)^([=@].|[+-].*[(|!])"
_FURTHER_COLUMN = re.compile(r"(?s)probability_.*|output_\d+")
_OTHER_COMPRESSION = re.compile(
    r"(?i)\.((parquet|tar)\.gz|7z|br|bz2?|gzip|lz[4o]?|lzma|rar|snappy|tar|t[bgx]z2?|xz|z|zip|zstd?)$"
)


def predict_file(
    model_file: Path, data: DataSpec, out: Path, force: bool = False
) -> tuple[int, Counter[str]]:
    """Write CSV, gzipped CSV or Parquet, as `out` ends. An earlier `out` survives any failure.

    Returns the number of rows and, by feature, of those whose category the model lacks.
    """
    if suffix := _OTHER_COMPRESSION.search(out.name):
        raise InputError(f"Cannot write {out} as {suffix[0]}. Use .csv, .csv.gz or .parquet.")
    model, _ = load_model(model_file)  # an estimator would need scikit-learn, a slow import
    inputs, is_ours = [model_file, *files_of(data.path)], partial(_holds_predictions, model)
    check_output(out, inputs, "a file of predictions", is_ours, force)
    file = LaterFile(data, model.schema)
    tables = (_predictions(model, X) for X in file.batches(model.offset) if X.shape[0])
    if (first := next(tables, None)) is None:
        raise InputError(f"{data.path} has column names but no rows.")
    write = {".parquet": _write_parquet, ".gz": _write_gzip}.get(out.suffix.lower(), _write_csv)
    with replacing_slowly(out) as draft:
        rows = write(first, tables, draft)
    return rows, +file.unseen


def _holds_predictions(model: Model, path: Path) -> bool:
    """Whether the file has the columns that are written here, and no others."""
    with path.open("rb") as file:
        head = file.read(csv.field_size_limit())
    try:
        if head.startswith(b"\x1f\x8b"):
            head = zlib.decompressobj(wbits=31).decompress(head, csv.field_size_limit())
        if head.startswith(b"PAR1"):
            names = pl.scan_parquet(path, glob=False).collect_schema().names()
        else:
            names = next(csv.reader(io.StringIO(head.decode(errors="replace"), newline="")), [])
    except (pl.exceptions.PolarsError, csv.Error, zlib.error):
        return False
    is_usual = names[:1] == ["prediction"] and all(map(_FURTHER_COLUMN.fullmatch, names[1:]))
    return is_usual or names == _table(model, model.start[:, None]).columns


def _predictions(model: Model, X: AnyTable) -> pl.DataFrame:
    X, offsets = model.offset.split(X) if model.offset else (X, None)
    margin = None if offsets is None else offsets[None]
    return _table(model, model.raw(model.encode(X), margin, thread_count(None)))


def _table(model: Model, raw: np.ndarray) -> pl.DataFrame:
    if model.n_targets > 1 and (found := model.predictions(raw)).shape[1:] == (model.n_targets,):
        targets = targets_of(Layout.of(model.schema.layout).roles) or range(model.n_targets)
        kinds = {"prediction": found}
        if model.classes is not None:
            kinds["probability"] = model.response(raw)
        return pl.DataFrame(
            {
                f"{kind}_{name}": kinds[kind][:, k]
                for kind in kinds
                for k, name in enumerate(targets)
            }
        )
    if model.classes is not None:
        chances = model.probabilities(raw)
        labels = pl.Series("prediction", model.classes.tolist()).gather(chances.argmax(axis=1))
        names = [f"probability_{label}" for label in model.classes]
        return pl.DataFrame([labels, *map(pl.Series, names, chances.T)])
    outputs = np.reshape(model.response(raw), (raw.shape[1], -1)).T
    return pl.DataFrame(list(map(pl.Series, _output_names(model.loss, len(outputs)), outputs)))


def _output_names(loss: Loss, count: int) -> list[str]:
    names = ["prediction", *loss.output_names[1:]]
    if count > 1 and loss.quantile_levels:
        names = [f"quantile_{level}" for level in loss.quantile_levels]
    if len(set(names)) == len(names) == count:
        return names
    return ["prediction", *(f"output_{number}" for number in range(1, count))]


def _write_csv(
    first: pl.DataFrame, rest: Iterator[pl.DataFrame], file: IO[bytes] | gzip.GzipFile
) -> int:
    rows = 0
    for table in chain([first], rest):
        as_text = table.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"))
        file.write(as_text.write_csv(include_header=not rows).encode())
        rows += len(table)
    return rows


def _write_gzip(first: pl.DataFrame, rest: Iterator[pl.DataFrame], file: IO[bytes]) -> int:
    with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
        return _write_csv(first, rest, packed)


def _write_parquet(first: pl.DataFrame, rest: Iterator[pl.DataFrame], file: IO[bytes]) -> int:
    from pyarrow.parquet import ParquetWriter

    rows = 0
    with ParquetWriter(file, first.to_arrow().schema) as writer:
        for table in chain([first], rest):
            writer.write_table(table.to_arrow())
            rows += len(table)
    return rows
