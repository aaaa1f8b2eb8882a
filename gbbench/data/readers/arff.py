"""Weka's ARFF, dense or sparse, a batch at a time."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import arff
import polars as pl

from gbbench.data.encoding.words import NUMBER
from gbbench.data.readers.table import BATCH_CELLS, PLACE, Table
from gbbench.data.readers.text import TextFile
from gbbench.errors import InputError

_ATTRIBUTE = re.compile(r"""(?i)\s*@attribute\s+("[^"]*"|'(?:\\.|[^'\\])*'|[^\s{]+)\s*(.*)""")
# The library knows no dates or ranges, and cuts the fraction off an "integer", which Weka keeps.
_TYPES = {r"^date\b.*": "string", r"^(integer|real|numeric)\b.*": "real", r"}\s*%[^}]*$": "}"}


class ArffTable(Table):
    form, place, is_parsed = "ARFF", "line", True

    def __init__(self, file: TextFile) -> None:
        self.file, self.path, self.name = file, file.path, str(file.path)
        self.code_page = file.code_page
        with self._decoded() as content:
            declared = dict(content["attributes"])
        self.columns = list(declared)
        self._types = {name: _dtype(kind) for name, kind in declared.items()}
        self.categorical = {
            name
            for name, kind in declared.items()
            if isinstance(kind, list) and all(NUMBER.fullmatch(str(level)) for level in kind)
        }

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        size = max(1, BATCH_CELLS // 4 // len(self.columns))  # as Python's objects they are large
        with self._decoded() as content:
            rows = ((*row, self._line) for row in content["data"])
            while batch := list(islice(rows, size)):
                cells = dict(zip([*self.columns, PLACE], zip(*batch, strict=True), strict=True))
                typed = [pl.Series(name, cells[name]).cast(self._types[name]) for name in columns]
                yield pl.DataFrame([*typed, pl.Series(PLACE, cells[PLACE])])

    @contextmanager
    def _decoded(self) -> Iterator[dict[str, Any]]:
        try:
            yield arff.load(self._lines(), return_type=arff.DENSE_GEN)
        except InputError:
            raise
        except (arff.ArffException, csv.Error, ValueError, IndexError) as error:
            # The library's own messages break on a cell with a % sign.
            cause = re.sub(r"(?<=.)(?=[A-Z])", " ", type(error).__name__).lower()
            raise self.fault(self._line, f"not valid ARFF ({cause}): {self._text!r:.80}.") from None

    def _lines(self) -> Iterator[str]:
        for number, text in enumerate(chain.from_iterable(self.file.blocks()), 1):
            line = text.strip()
            self._line, self._text = number, line
            if found := _ATTRIBUTE.match(line):
                name, kind = found.groups()
                for theirs, ours in _TYPES.items():
                    kind = re.sub(theirs, ours, kind, flags=re.IGNORECASE)
                line = f"@attribute {name} {kind}"
            yield "@relation table" if line[:9].lower() == "@relation" else line


def _dtype(kind: str | list[str]) -> type[pl.DataType]:
    if isinstance(kind, str):
        return pl.String if kind == "STRING" else pl.Float64
    are_codes = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", str(level)) for level in kind)
    return pl.Int64 if are_codes else pl.String
