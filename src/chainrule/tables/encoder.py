"""The encoder, which turns a raw table into the matrices that the networks read."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from chainrule.tables.columns import ColumnSummary, SparseFeature
from chainrule.tables.encoded import (
    EncodedTable,
    build_one_hot_matrix,
    shift_columns,
    stack_sparse_blocks,
)
from chainrule.tables.features import PiecewiseLinearFeature
from chainrule.tables.fitting import MAX_SLOT_COUNT, convert_dates_to_seconds, fit_table
from chainrule.tables.frames import FrameAdapter
from chainrule.tables.log import ReadLog, TableWarning
from chainrule.tables.names import normalize_name, suggest_name
from chainrule.tables.parsing.parser import TableParser
from chainrule.tables.raw_columns import Factorized
from chainrule.tables.row_encoder import MAX_ROW_COUNT, RowEncoder
from chainrule.tables.schema import TableSchema
from chainrule.tables.sparse_matrices import SparseMatrixFeature, is_wide_and_sparse
from chainrule.tables.target_statistics import Targets
from chainrule.tables.text import TextFeature
from chainrule.utils.array_types import IndexArray
from chainrule.utils.versioned_pickle import VersionedPickle

type ParsedBlock = dict[int, Any]
"""By column index: floats for a number, a boolean or a date, and `Factorized` strings otherwise."""

_BLOCK_CELL_COUNT = 1 << 20
_PACKAGE_DIRECTORY = str(Path(__file__).parents[1])


def _warn_of_notes(log: ReadLog) -> None:
    if log.notes:
        warnings.warn(" ".join(log.notes), TableWarning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))


@dataclass(frozen=True, eq=False)
class TableEncoder(VersionedPickle):
    """The schema and the features of a table. Fit it on a sample, and apply it to any block.

    Attributes
    ----------
    schema : TableSchema
        How the cells of each column are converted to values.
    column_summaries : list of ColumnSummary
        A description of each column of the schema.
    has_column_names : bool
        Whether the columns of a frame are matched by name. Otherwise they are matched by position.
    numeric_features, binary_features : list of PiecewiseLinearFeature
        The columns of `EncodedTable.numbers` and of `EncodedTable.flags`.
    lookups : list of ValueLookup, CategoryLookup or TextFeature
        Each gives a range of columns of `EncodedTable.slots`.
    sparse_matrix_feature : SparseMatrixFeature or None
        For a wide sparse matrix, the only feature. The schema and the lists are then empty.
    linear_features : list of PiecewiseLinearFeature
        The columns of `EncodedTable.linear`. `fit` adds none.
    """

    schema: TableSchema
    column_summaries: list[ColumnSummary]
    has_column_names: bool
    numeric_features: list[PiecewiseLinearFeature]
    binary_features: list[PiecewiseLinearFeature]
    lookups: list[SparseFeature]
    sparse_matrix_feature: SparseMatrixFeature | None = None
    linear_features: list[PiecewiseLinearFeature] = field(default_factory=list)

    @staticmethod
    def fit(X: Any, targets: Targets | None = None, categorical: Any = None) -> TableEncoder:
        """Infer the schema and fit the features. A `TableWarning` reports what was assumed.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or records
            The table.
        targets : ndarray of shape (row_count, output_count) or (row_count,), optional
            Values or class indices. They help to choose features, but enter none.
        categorical : str, int, or sequence of them or of bool, optional
            The columns to read as categories.
        """
        frame = FrameAdapter(X)
        if not frame.row_count or not frame.column_count:
            noun = "feature(s)" if frame.row_count else "sample(s)"
            shape = frame.row_count, frame.column_count
            raise ValueError(f"X has 0 {noun} (shape={shape}) while a minimum of 1 is required.")
        if categorical is None and is_wide_and_sparse(frame):
            feature = SparseMatrixFeature.fit(frame, MAX_SLOT_COUNT)
            return TableEncoder(TableSchema(()), [], False, [], [], [], feature)
        log = ReadLog()
        schema, columns = fit_table(frame, targets, categorical, log)
        _warn_of_notes(log)
        dense_features = [feature for column in columns for feature in column.dense_features]
        return TableEncoder(
            schema,
            [column.summary for column in columns],
            frame.column_names is not None,
            [feature for feature in dense_features if not feature.is_linear],
            [feature for feature in dense_features if feature.is_linear],
            [feature for column in columns for feature in column.sparse_features],
        )

    def with_schema(self, file_schema: TableSchema) -> Self:
        """Return an encoder that reads raw cells, for one fitted on values parsed from a file."""
        columns = tuple(
            column if column.kind == "unused" else file_schema[column.name]
            for column in self.schema.columns
        )
        return replace(self, schema=replace(file_schema, columns=columns))

    @cached_property
    def columns(self) -> list[ColumnSummary]:
        """How each column was read."""
        if self.sparse_matrix_feature:
            return self.sparse_matrix_feature.summarize_columns()
        return self.column_summaries

    @property
    def column_count(self) -> int:
        """The number of columns of the training table."""
        feature = self.sparse_matrix_feature
        return feature.column_count if feature else len(self.schema.columns)

    @cached_property
    def lookup_offsets(self) -> IndexArray:
        """The first slot of each lookup, followed by the number of slots."""
        if self.sparse_matrix_feature:
            return np.array([0, len(self.sparse_matrix_feature)])
        return np.cumsum([0, *map(len, self.lookups)])

    @cached_property
    def sparse_column_indices(self) -> IndexArray:
        """The index of the source column of each slot."""
        if self.sparse_matrix_feature:
            return self.sparse_matrix_feature.column_indices.astype(np.intp)
        column_indices = np.array([lookup.column_index for lookup in self.lookups], np.intp)
        return np.repeat(column_indices, np.diff(self.lookup_offsets))

    @property
    def has_weighted_slots(self) -> bool:
        """Whether a row may have many slots, with values other than 1."""
        has_text = any(isinstance(lookup, TextFeature) for lookup in self.lookups)
        return has_text or self.sparse_matrix_feature is not None

    @cached_property
    def block_row_count(self) -> int:
        """The number of rows to encode at a time, so that scratch memory stays small."""
        return max(_BLOCK_CELL_COUNT // max(len(self.schema.columns), 32), 1024)

    @cached_property
    def _column_names(self) -> list[str]:
        return [column.name for column in self.schema.columns]

    @cached_property
    def _used_column_names(self) -> dict[int, str]:
        columns = enumerate(self.schema.columns)
        return {index: column.name for index, column in columns if column.kind != "unused"}

    def _locate_columns(self, frame: FrameAdapter) -> dict[int, int]:
        """Return the index in ``frame`` of each used column of the schema."""
        used_names = self._used_column_names
        if not (self.has_column_names and frame.column_names):
            self._validate_column_count(frame)
            return {index: index for index in used_names}
        positions = {name: position for position, name in enumerate(frame.column_names)}
        if any(name not in positions for name in used_names.values()):
            # The reader of a training file has trimmed its names.
            positions = {normalize_name(name): i for name, i in positions.items()} | positions
        if absent_names := [name for name in used_names.values() if name not in positions]:
            raise ValueError(
                "X lacks columns that the model was fitted on: "
                f"{', '.join(map(repr, absent_names))}."
                + suggest_name(absent_names[0], positions.keys() - set(used_names.values()))
            )
        return {index: positions[name] for index, name in used_names.items()}

    def _validate_column_count(self, frame: FrameAdapter) -> None:
        if frame.column_count != self.column_count:
            raise ValueError(
                f"X has {frame.column_count} features, but the model is expecting "
                f"{self.column_count} features as input."
            )

    def _parse_blocks(
        self, frame: FrameAdapter, block_row_count: int, log: ReadLog
    ) -> Iterator[tuple[ParsedBlock, int]]:
        """Yield the parsed columns and the row count of each block."""
        positions = self._locate_columns(frame)
        parser = TableParser(self.schema, log)
        for block in frame.iter_blocks(block_row_count):
            columns = [
                block.get_column(positions[index], name)
                for index, name in self._used_column_names.items()
            ]
            rows = range(block.first_row_index, block.first_row_index + block.row_count)
            parsed_columns = parser.parse(columns, rows)
            yield {i: convert_dates_to_seconds(x) for i, x in parsed_columns}, block.row_count

    def parse(self, X: Any) -> dict[int, NDArray[Any]]:
        """Apply the schema to a table.

        Returns
        -------
        dict
            For the index of each used column, an array of shape (row_count,): float64 for a
            number, a boolean or a date in seconds, and strings of dtype object otherwise.
        """
        frame = FrameAdapter(X)
        log = ReadLog()
        [(columns, _)] = self._parse_blocks(frame, frame.row_count, log)
        _warn_of_notes(log)
        return {
            index: np.array(x.values, object)[x.codes] if isinstance(x, Factorized) else x
            for index, x in columns.items()
        }

    def _encode_sparse(self, columns: ParsedBlock, row_count: int) -> Any:
        width = int(self.lookup_offsets[-1])
        slots = np.full((len(self.lookups), row_count), -1, np.int32)
        text_matrices = []
        for index, lookup in enumerate(self.lookups):
            values = columns[lookup.column_index]
            if isinstance(lookup, TextFeature):
                offset = int(self.lookup_offsets[index])
                text_matrices.append(shift_columns(lookup.transform(values), offset, width))
            else:
                slots[index] = lookup.transform(values)
        return sum(text_matrices, build_one_hot_matrix(slots, self.lookup_offsets[:-1], width))

    def _encode_blocks(
        self, frame: FrameAdapter, block_row_count: int, log: ReadLog
    ) -> Iterator[EncodedTable]:
        if self.sparse_matrix_feature:
            self._validate_column_count(frame)
            for block in frame.iter_blocks(block_row_count):
                no_columns = np.empty((block.row_count, 0), np.float32)
                yield EncodedTable(
                    no_columns, no_columns, self.sparse_matrix_feature.transform(block), no_columns
                )
            return
        if encoded_rows := self._encode_few_rows(frame, block_row_count):
            yield encoded_rows
            return
        for columns, row_count in self._parse_blocks(frame, block_row_count, log):
            yield EncodedTable(
                _encode_dense(self.numeric_features, columns, row_count),
                _encode_dense(self.binary_features, columns, row_count),
                self._encode_sparse(columns, row_count),
                _encode_dense(self.linear_features, columns, row_count),
            )

    @cached_property
    def _row_encoder(self) -> RowEncoder | None:
        lookups = [lookup for lookup in self.lookups if not isinstance(lookup, TextFeature)]
        if len(lookups) < len(self.lookups):
            return None
        return RowEncoder(
            self.schema, self.numeric_features, self.binary_features, lookups, self.linear_features
        )

    def _encode_few_rows(self, frame: FrameAdapter, max_row_count: int) -> EncodedTable | None:
        """Return the result of the `RowEncoder`, or None if it does not apply."""
        row_encoder = self._row_encoder
        if row_encoder is None or not 0 < frame.row_count <= min(max_row_count, MAX_ROW_COUNT):
            return None
        rows = frame.get_rows()
        if rows is None:
            return None
        if frame.column_names != self._column_names:
            positions = self._locate_columns(frame)
            order = [positions.get(index, 0) for index in range(self.column_count)]
            rows = [[row[position] for position in order] for row in rows]
        return row_encoder.encode(rows)

    def transform_blocks(self, X: Any, max_row_count: int) -> Iterator[EncodedTable]:
        """Encode a table for prediction, in blocks of at most ``max_row_count`` rows.

        After the last block, a `TableWarning` reports labels that training did not see.
        """
        log = ReadLog()
        yield from self._encode_blocks(
            FrameAdapter(X), min(max_row_count, self.block_row_count), log
        )
        _warn_of_notes(log)

    def transform(self, X: Any) -> EncodedTable:
        """Encode a whole table, without warnings."""
        frame = FrameAdapter(X)
        blocks = self._encode_blocks(frame, self.block_row_count, ReadLog())
        if frame.row_count <= self.block_row_count:
            [encoded] = blocks
            return encoded
        numbers = np.empty((frame.row_count, len(self.numeric_features)), np.float32)
        flags = np.empty((frame.row_count, len(self.binary_features)), np.float32)
        linear = np.empty((frame.row_count, len(self.linear_features)), np.float32)
        sparse_blocks = []
        start = 0
        for block in blocks:
            rows = slice(start, start + len(block.numbers))
            numbers[rows] = block.numbers
            flags[rows] = block.flags
            linear[rows] = block.linear
            sparse_blocks.append(block.slots)
            start = rows.stop
        return EncodedTable(numbers, flags, stack_sparse_blocks(sparse_blocks), linear)

    def format_summary(self) -> str:
        """Return `columns` as a table of text."""
        rows = [("column", "read as", "missing", "")]
        rows += [
            (name, kind, f"{missing:,}", detail) for name, kind, missing, detail in self.columns
        ]
        name_width, kind_width, missing_width = (max(len(row[i]) for row in rows) for i in range(3))
        lines = (
            f"{name:{name_width}}  {kind:{kind_width}}  {missing:>{missing_width}}  {detail}"
            for name, kind, missing, detail in rows
        )
        return "\n".join(map(str.rstrip, lines))


def _encode_dense(
    features: list[PiecewiseLinearFeature], columns: ParsedBlock, row_count: int
) -> NDArray[np.float32]:
    transposed = np.empty((len(features), row_count), np.float32)
    for index, feature in enumerate(features):
        transposed[index] = feature.transform(feature.select_input(columns))
    return np.ascontiguousarray(transposed.T)
