"""A shortcut that encodes a few rows without the fixed cost of processing each column."""

import copy
import datetime
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from chainrule.tables.cells import is_missing
from chainrule.tables.encoded import EncodedTable
from chainrule.tables.features import (
    DATE_CYCLES,
    CategoryLookup,
    PiecewiseLinearFeature,
    ValueLookup,
)
from chainrule.tables.interpolation import StackedInterpolator
from chainrule.tables.parsing.date_parser import count_microseconds
from chainrule.tables.parsing.dates import DateParts, build_datetime, split_date
from chainrule.tables.parsing.missing import normalize_markers
from chainrule.tables.parsing.numbers import PLAIN_NUMERAL, InvalidCellError, NumberParser
from chainrule.tables.schema import ColumnSchema, TableSchema

MAX_ROW_COUNT = 32

_PLAIN_NUMBER_TYPES = frozenset(
    {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.int16, np.int8, np.bool_}
)


class _SlotTable(NamedTuple):
    """The slots of one lookup, counted from the first slot of the table. -1 is no slot."""

    column_index: int
    slots: dict[Any, int]
    missing_slot: int
    schema: ColumnSchema


class RowEncoder:
    """Encode rows with the result of the general path, or decline them.

    Rows are declined if they need an error or a warning, or if the notation of a cell may differ
    from that of training.
    """

    def __init__(
        self,
        schema: TableSchema,
        numeric_features: Sequence[PiecewiseLinearFeature],
        binary_features: Sequence[PiecewiseLinearFeature],
        lookups: Sequence[ValueLookup | CategoryLookup],
        linear_features: Sequence[PiecewiseLinearFeature],
    ) -> None:
        features = [*numeric_features, *binary_features, *linear_features]
        self._schemas = schema.columns
        self._markers = normalize_markers(schema.missing)
        self._sentinels = {float(text) for text in self._markers if PLAIN_NUMERAL.fullmatch(text)}
        self._numeric_count = len(numeric_features)
        self._linear_start = len(features) - len(linear_features)
        self._interpolator = StackedInterpolator(
            [feature.knots for feature in features], [feature.values for feature in features]
        )
        self._missing_values = np.array([feature.missing_value for feature in features])
        self._feature_columns = [feature.column_index for feature in features]
        self._differences = [
            (index, feature.subtracted_column_index)
            for index, feature in enumerate(features)
            if feature.subtracted_column_index is not None
        ]
        self._cycles = [
            (index, DATE_CYCLES[feature.date_part])
            for index, feature in enumerate(features)
            if feature.date_part != "value"
        ]
        self._number_columns = self._find_columns("number")
        self._boolean_columns = self._find_columns("boolean")
        self._date_columns = self._find_columns("date")
        self._empty_matrices: dict[int, Any] = {}
        self._slot_tables = []
        self._slot_count = 0
        for lookup in lookups:
            self._slot_tables.append(self._build_slot_table(lookup, self._slot_count))
            self._slot_count += len(lookup)

    def _find_columns(self, kind: str) -> list[int]:
        return [index for index, schema in enumerate(self._schemas) if schema.kind == kind]

    def _build_slot_table(self, lookup: ValueLookup | CategoryLookup, offset: int) -> _SlotTable:
        schema = self._schemas[lookup.column_index]
        slots: dict[Any, int]
        if isinstance(lookup, CategoryLookup):
            slots = dict.fromkeys(["", *schema.labels], -1)
            slots |= {label: slot for slot, label in enumerate(lookup.labels, offset)}
            return _SlotTable(lookup.column_index, slots, slots[""], schema)
        slots = {value: slot for slot, value in enumerate(lookup.values.tolist(), offset)}
        missing_slot = offset + len(lookup) - 1 if np.isnan(lookup.values[-1]) else -1
        return _SlotTable(lookup.column_index, slots, missing_slot, schema)

    def encode(self, rows: Iterable[list[Any]]) -> EncodedTable | None:
        """Encode rows that have a cell for each column of the schema, or return None to decline.

        The rows are overwritten.
        """
        inputs = []
        slots: list[int] = []
        row_offsets = [0]
        try:
            for cells in rows:
                self._convert_values(cells)
                inputs.append(self._select_inputs(cells))
                self._append_slots(cells, slots)
                row_offsets.append(len(slots))
        except InvalidCellError:
            return None
        x = np.array(inputs, np.float64)
        dense = self._interpolator.evaluate(x)
        np.copyto(dense, self._missing_values, where=np.isnan(x))
        dense = dense.astype(np.float32)
        return EncodedTable(
            np.ascontiguousarray(dense[:, : self._numeric_count]),
            np.ascontiguousarray(dense[:, self._numeric_count : self._linear_start]),
            self._build_matrix(slots, row_offsets),
            np.ascontiguousarray(dense[:, self._linear_start :]),
        )

    def _build_matrix(self, slots: list[int], row_offsets: list[int]) -> Any:
        # A copy of an empty matrix, because the constructor takes as long as encoding a row.
        row_count = len(row_offsets) - 1
        if row_count not in self._empty_matrices:
            shape = row_count, self._slot_count
            self._empty_matrices[row_count] = sparse.csr_matrix(shape, dtype=np.float32)
        matrix = copy.copy(self._empty_matrices[row_count])
        matrix.data = np.array([1] * len(slots), np.float32)
        matrix.indices = np.array(slots, np.int32)
        matrix.indptr = np.array(row_offsets, np.int32)
        return matrix

    def _convert_values(self, cells: list[Any]) -> None:
        """Replace the numbers, booleans and dates with floats."""
        for index in self._number_columns:
            cell = cells[index]
            if type(cell) is not float:
                cell = cells[index] = self._convert_number(cell, self._schemas[index])
            if math.isinf(cell):
                raise InvalidCellError
            if cell in self._sentinels:
                cells[index] = math.nan
        for index in self._boolean_columns:
            cell = cells[index]
            if not (isinstance(cell, bool | np.bool_) or is_missing(cell)):
                raise InvalidCellError
            cells[index] = math.nan if is_missing(cell) else float(cell)
        for index in self._date_columns:
            cells[index] = self._convert_date(cells[index], self._schemas[index])

    def _convert_number(self, cell: Any, schema: ColumnSchema) -> float:
        if type(cell) in _PLAIN_NUMBER_TYPES:
            return float(cell)
        if is_missing(cell):
            return math.nan
        if not isinstance(cell, str) or cell.strip().lower() in self._markers:
            raise InvalidCellError
        if not schema.decimal_mark and ("." in cell or "," in cell):
            raise InvalidCellError
        return NumberParser(schema).parse(cell.strip(), schema.decimal_mark or ".")

    def _convert_date(self, cell: Any, schema: ColumnSchema) -> float:
        if is_missing(cell):
            return math.nan
        if isinstance(cell, str) and cell.strip().lower() not in self._markers:
            cell = split_date(cell.strip())
        if isinstance(cell, DateParts):
            has_order = cell.fields.order or schema.date_order
            has_century = schema.max_year or not cell.fields.has_short_year
            if has_order and has_century:
                cell = build_datetime(cell, schema.date_order, schema.max_year or 0)
        if not isinstance(cell, datetime.date):
            raise InvalidCellError
        return count_microseconds(cell, schema.time_zone) / 1e6

    def _select_inputs(self, values: list[float]) -> list[float]:
        """Return the input of each feature."""
        inputs = [values[index] for index in self._feature_columns]
        for index, column_index in self._differences:
            inputs[index] -= values[column_index]
        for index, cycle in self._cycles:
            if not math.isnan(inputs[index]):
                inputs[index] = math.floor(inputs[index] % cycle.period / cycle.step)
        return inputs

    def _append_slots(self, cells: list[Any], row_slots: list[int]) -> None:
        for column_index, slots, missing_slot, schema in self._slot_tables:
            cell = cells[column_index]
            if type(cell) is str and cell in slots:
                slot = slots[cell]
            elif schema.kind == "category":
                is_scalar = cell is None or isinstance(cell, str | int | float | np.generic)
                label = schema.label_matcher.match(cell, self._markers) if is_scalar else None
                if label is None:
                    raise InvalidCellError
                slot = slots[label]
            elif schema.kind == "text":
                raise InvalidCellError
            else:
                slot = missing_slot if math.isnan(cell) else slots.get(cell, -1)
            if slot >= 0:
                row_slots.append(slot)
