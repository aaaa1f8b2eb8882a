"""A later file, read by the types that a model learned from its training file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gbbench.data.dataset import Dataset
from gbbench.data.encoding.features import Feature
from gbbench.data.encoding.matrix import AnyTable, Batches
from gbbench.data.encoding.schema import Schema, missing_columns
from gbbench.data.encoding.values import sorted_labels
from gbbench.data.offsets import Offset
from gbbench.data.readers.cells import Cells, read_words
from gbbench.data.readers.libsvm import libsvm_batches, read_libsvm
from gbbench.data.readers.outcomes import RoleColumns, labelled_libsvm, read_numbers
from gbbench.data.readers.sources import open_source
from gbbench.data.readers.spec import DataSpec, Layout, targets_of
from gbbench.data.readers.spool import spooled
from gbbench.data.readers.table import Expected, Table, match_names, position_name
from gbbench.data.readers.text import TextFile
from gbbench.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class LaterFile:
    """New rows for a model with this schema, from `table` or else from where `spec` says."""

    def __init__(self, spec: DataSpec, schema: Schema, table: Table | None = None) -> None:
        self.spec, self.schema, self.layout = spec, schema, Layout.of(schema.layout)
        self.names = schema.names or list(map(position_name, range(schema.n_features)))
        self.is_named = schema.names is not None and self.layout.header
        self.unseen: Counter[str] = Counter()  # by feature, the rows whose category has no level
        unused = sum(feature.kind == "unused" for feature in schema.typed.values())
        habits = self.layout.separator, self.layout.code_page
        expected = Expected(self.names, self.is_named, *habits, max(2, schema.n_features - unused))
        self.source = table or open_source(spec, expected)
        if isinstance(self.source, Table):
            self.cells = Cells(self.source, spec, self.layout)

    def batches(self, offset: Offset | None = None) -> Iterator[AnyTable]:
        """The features and any offset, in row order, in batches that a model's `predict` takes."""
        if isinstance(self.source, Dataset):
            yield self.source.X
        elif isinstance(self.source, TextFile) and self.layout.libsvm:
            for rows in libsvm_batches(self.source):
                yield self._widened(rows.X)
        elif isinstance(self.source, TextFile):
            yield self._widened(read_libsvm(self.source).X)
        else:
            yield from self._read(self.source, offset=offset)

    def labelled_like(self, training: Dataset) -> Dataset:
        """The rows with their target, weights and queries, to validate a fit on `training`."""
        source = self.source
        if isinstance(source, Dataset):
            valid = source
        elif isinstance(source, TextFile):
            valid = labelled_libsvm(source)
            valid = replace(valid, X=self._widened(valid.X), task=training.task)
        else:
            valid = self._labelled_table(source, training)
        if training.task == "ranking" and valid.groups is None:
            raise InputError(f"{valid.name} has no queries: no qid, and no .query file.")
        return replace(valid, y=_known_labels(valid, training)) if training.has_classes else valid

    def _labelled_table(self, table: Table, training: Dataset) -> Dataset:
        roles = {role: name for role, name in self.layout.roles.items() if role != "group"}
        roles.setdefault("target", "target")
        has_labels = training.y.dtype == object
        labels = sorted_labels(training.y).tolist() if has_labels else []
        as_words = [f"column {name}" for name, c in training.columns.items() if c.dtype == object]
        outcomes = RoleColumns(self.cells, roles, as_words + ["target"] * has_labels, labels)
        frames = self._read(table, outcomes)
        held = spooled(frames) if isinstance(training.X, Batches) else list(frames)
        if not (held.shape[0] if isinstance(held, Batches) else held):
            raise InputError(f"{table.name} has no rows with a target.")
        X = held if isinstance(held, Batches) else pl.concat(held, how="vertical_relaxed")
        return outcomes.dataset(X, training.task)

    def _read(
        self, table: Table, outcomes: RoleColumns | None = None, offset: Offset | None = None
    ) -> Iterator[pl.DataFrame]:
        """Each batch's features. With `outcomes`, of the rows that have a target."""
        others = outcomes.kinds if outcomes else {}
        features = {
            name: feature
            for position, name in enumerate(self.names)
            if (feature := self.schema.feature(position)).kind != "unused"
        }
        offsets = [offset.column] if offset else []
        found = self._locate(table, [*features, *others], offset)
        # In a file of features alone, bare separators may be a row whose values are all missing.
        table.keeps_empty_rows = not others and len(table.columns) == len(found)
        kinds = {name: feature.kind for name, feature in features.items()}
        if outcomes:
            outcomes.feature_kinds = dict(kinds)
        for batch in table.batches(list(found.values())):
            batch = batch.rename({theirs: ours for ours, theirs in found.items()})
            if outcomes and not len(batch := outcomes.add(batch)):
                continue
            self.cells.settle(batch, kinds | dict.fromkeys(offsets, "number"))
            blank = pl.repeat(None, len(batch), eager=True)
            columns = [
                self._feature(batch, name, features[name])
                if name in features
                else blank.alias(name)
                for name in self.names
            ]
            if offset:
                role = "exposure" if offset.is_exposure else "offset"
                columns.append(read_numbers(self.cells, batch, offset.column, role))
            yield pl.DataFrame(columns)

    def _feature(self, batch: pl.DataFrame, name: str, feature: Feature) -> pl.Series:
        column = batch[name]
        if not feature.levels:
            return self.cells.read(batch, name, feature.kind)
        if column.dtype.is_numeric() or column.dtype.is_nested():
            return column
        words = read_words(column.cast(pl.String), feature.levels)
        self.unseen[name] += int((~words.is_in(feature.levels)).sum())
        return words

    def _locate(self, table: Table, wanted: Sequence[str], offset: Offset | None) -> dict[str, str]:
        """The table's column for each wanted name, and for the offset."""
        wanted = [*wanted, offset.column] if offset else wanted
        found = match_names(wanted, table.columns) if table.has_header else {}
        if self.is_named and not table.has_header and self.spec.header is None:
            raise InputError(
                f"{table.name} has no header with the model's columns, such as {self.names[0]!r}. "
                "Pass --no-header if its columns are in the order of the training file."
            )
        if not found and not (self.is_named and table.has_header):
            found = dict(zip(self._order(table), table.columns, strict=False))
        missing = [name for name in wanted if name not in found]
        if offset and missing == [offset.column]:
            raise InputError(f"{table.name} lacks {offset}, which the model needs.")
        if missing:
            raise InputError(f"{table.name}: {missing_columns(missing)}")
        return {name: found[name] for name in wanted}

    def _order(self, table: Table) -> list[str]:
        """Names for columns by position: the training file's, or the part of them that fits."""
        everything, roles = self.layout.columns, self.layout.roles
        unneeded = {*roles.values()} - {roles.get("offset"), roles.get("exposure")}
        orders = [
            everything,
            [name for name in everything if name not in targets_of(roles)],
            [name for name in everything if name not in unneeded],
            [name for name in everything if name not in roles.values()],
            self.names,
        ]
        width = len(table.columns)
        whole, shorter = (
            next((order for order in orders if len(order) == size), [])
            for size in (width, width - table.ends_in_separator)
        )
        if whole and whole[: len(shorter)] != shorter:
            raise InputError(
                f"{table.name} has no header and its lines end in a separator, so its columns can "
                "be counted in two ways. Remove that separator, or write NA after it."
            )
        if whole or shorter:
            return whole or shorter
        widths = " or ".join(map(str, sorted({len(order) for order in orders if order})))
        raise InputError(
            f"{table.name} has {len(table.columns)} columns; the model takes {widths}."
        )

    def _widened(self, X: "csr_array") -> "csr_array":
        """A LibSVM matrix with the model's columns. Indices that training never had are dropped."""
        width = self.schema.n_features
        if not self.layout.libsvm and X.nnz:
            first, last = X.indices.min(), X.indices.max()
            if first > 0 and last == width:
                return X[:, 1:]
            if first > 0 or last >= width:
                raise InputError(
                    f"{self.spec.path} has indices {first} to {last}, which does not show whether "
                    f"the model's {width} features are counted from 0 or from 1."
                )
        X.resize(X.shape[0], width)
        return X


def _known_labels(valid: Dataset, training: Dataset) -> np.ndarray:
    classes = set(training.y.ravel().tolist())
    needs_text = training.y.dtype == object and valid.y.dtype != object
    y = valid.y.astype(str).astype(object) if needs_text else valid.y
    for label in sorted(set(y.ravel().tolist()) - classes):
        shown = ", ".join(map(repr, sorted(classes)[:10]))
        raise InputError(
            f"{valid.name} has the label {label!r}, which the training data has not. "
            f"Its labels are {shown}."
        )
    return y.astype(training.y.dtype)
