"""Parsed batches, kept on disk to be read again."""

import os
import weakref
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile

import polars as pl

from gbbench.data.encoding.matrix import Batches
from gbbench.data.readers.table import BATCH_CELLS
from gbbench.files import filling_temporary_folder


def spooled(frames: Iterable[pl.DataFrame]) -> Batches:
    """The frames, in a temporary file. It has no name, so it goes however the process ends."""
    spans: list[tuple[int, int]] = []
    n_rows = width = 0

    def read() -> Iterator[pl.DataFrame]:
        for start, size in spans:
            frame = pl.read_ipc(os.pread(descriptor, size, start))
            yield from frame.iter_slices(max(1, BATCH_CELLS // width))

    with TemporaryFile(prefix="gbbench-") as file:
        descriptor = os.dup(file.fileno())
    weakref.finalize(read, os.close, descriptor)
    for frame in frames:
        with filling_temporary_folder(), open(descriptor, "ab", closefd=False) as end:
            spans.append((end.tell(), end.write(frame.write_ipc(None).getbuffer())))
        n_rows, width = n_rows + frame.height, frame.width
    return Batches((n_rows, width), read)
