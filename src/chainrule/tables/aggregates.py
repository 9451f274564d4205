"""Detection of aggregate rows, such as totals, subtotals and means, by their values.

A row is an aggregate if its numbers equal the sums or the means of the rows that it summarizes,
and an ordinary row would be very unlikely to do so. Its label only adds evidence.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainrule.tables.aggregate_statistics import (
    ColumnStatistics,
    estimate_coincidence,
    estimate_outlier_coincidence,
    find_dominant_rows,
    find_group_totals,
    find_running_sums,
    matches_any_statistic,
    starts_with_subtotal,
)
from chainrule.tables.cells import NUMBER_TYPES, convert_to_float, to_label
from chainrule.tables.frames import FrameAdapter
from chainrule.tables.parsing.missing import MISSING_NUMBER_MARKERS
from chainrule.tables.parsing.numbers import (
    convert_digits,
    detect_decimal_marks,
    get_exponent,
    split_number,
)
from chainrule.tables.raw_columns import ArrayColumn, RawColumn
from chainrule.tables.schema import DecimalMark
from chainrule.utils.arithmetic import ceil_div
from chainrule.utils.array_types import Float64Array

MAX_SCANNED_COLUMN_COUNT = 64
_MAX_COMPARED_COLUMN_COUNT = 16
_MAX_FOOTER_ROW_COUNT = 8
_MAX_REJECTED_SUBTOTAL_COUNT = 200
_MAX_COINCIDENCE_PROBABILITY = 1e-4
_MIN_UNLABELED_ROW_COUNT = 5
_AGGREGATE_WORD = re.compile(
    r"total|\bsum|\bsom|gesamt|average|\bavg\b|\bmean\b|mittel|moyenne|\bmedia\b|promedio|^all$"
    r"|итого|всего|合计|合計|总计|平均|합계",
    re.I,
)

type LineNumbers = range | NDArray[np.int64]


def _convert_leniently(cell: object, decimal_mark: DecimalMark) -> float:
    if isinstance(cell, str):
        parts = split_number(cell)
        value = parts and convert_digits(parts, decimal_mark, get_exponent(parts))
    else:
        value = convert_to_float(cell)
    return value if isinstance(value, float) else np.nan


def _read_numbers(column: RawColumn, decimal_mark: DecimalMark) -> Float64Array:
    """Return the numbers of a column, with NaN for every other cell."""
    if column.typed_values is not None:
        return column.typed_values.astype(np.float64)
    leading_parts = filter(None, map(split_number, column.get_leading_strings(1)))
    currency = next((parts.currency for parts in leading_parts), "")
    cast = column.cast_numerals(decimal_mark, currency)
    cells = cast.remaining_cells if cast else column.factorized
    values = np.array([_convert_leniently(cell, decimal_mark) for cell in cells.values])[
        cells.codes
    ]
    if cast is None:
        return values
    all_values = cast.values.copy()
    all_values[cast.remaining_rows] = values
    return all_values


@dataclass
class _TotalCandidate:
    """A row far larger than the others. Whether it is their total is known after the last block."""

    line: int
    values: Float64Array
    label_probability: float
    other_statistics: ColumnStatistics

    def is_total(self) -> bool:
        probability = estimate_outlier_coincidence(self.values, self.other_statistics)
        return probability * self.label_probability * 10 <= _MAX_COINCIDENCE_PROBABILITY


class AggregateDetector:
    """Find the aggregate rows in the consecutive blocks of one table.

    Parameters
    ----------
    decimal_mark : {".", ","}, optional
        The decimal mark, if the user gave one.
    """

    def __init__(self, decimal_mark: DecimalMark | None = None) -> None:
        self._declared_decimal_mark = decimal_mark
        self._decimal_marks: dict[int, DecimalMark] = {}
        self._columns: Sequence[RawColumn] = ()
        self._table_statistics = ColumnStatistics.compute(np.zeros((0, 0)))
        self._group_statistics = self._table_statistics
        self._rejected_subtotal_count = 0
        self._total_candidates: list[_TotalCandidate] = []

    def find_lines(
        self, columns: Sequence[RawColumn], lines: LineNumbers, is_last: bool
    ) -> list[int]:
        """Return the sorted line numbers of the aggregate rows that the next block reveals.

        ``columns`` are at most `MAX_SCANNED_COLUMN_COUNT` columns of the block, and ``lines`` has
        the number of each of its rows. The last block may reveal a total in an earlier one.
        """
        self._columns = columns
        is_first = not self._decimal_marks
        if is_first:
            self._decimal_marks = self._choose_columns()
            if not self._decimal_marks:
                return []
            self._table_statistics = ColumnStatistics.compute(
                np.zeros((len(self._decimal_marks), 0))
            )
            self._group_statistics = self._table_statistics
        values = np.array(
            [_read_numbers(columns[i], mark) for i, mark in self._decimal_marks.items()]
        )
        values[np.isinf(values)] = np.nan  # parsing reports them
        with np.errstate(all="ignore"):  # empty and constant columns give NaN, which never matches
            rows = self._find_subtotals(values)
            body = values.copy()
            body[:, rows] = np.nan
            if is_last:
                rows += self._find_footer(values, body, rows)
                body[:, rows] = np.nan
            if is_first and is_last:
                rows += self._find_totals_before_their_rows(body)
                body[:, rows] = np.nan
            self._update_total_candidates(body, lines)
            aggregate_lines = {int(lines[row]) for row in rows}
            if is_last:
                totals = filter(_TotalCandidate.is_total, self._total_candidates)
                aggregate_lines |= {total.line for total in totals}
            else:
                self._table_statistics = self._table_statistics.extend(body)
        return sorted(aggregate_lines)

    def _update_total_candidates(self, body: Float64Array, lines: LineNumbers) -> None:
        for candidate in self._total_candidates:
            candidate.other_statistics = candidate.other_statistics.extend(body)
        for row in find_dominant_rows(body, self._table_statistics):
            other_statistics = self._table_statistics.extend(np.delete(body, row, axis=1))
            label_probability = self._weigh_label(row, body.shape[1])
            self._total_candidates.append(
                _TotalCandidate(
                    int(lines[row]), body[:, row].copy(), label_probability, other_statistics
                )
            )

    def _find_totals_before_their_rows(self, body: Float64Array) -> list[int]:
        """Return the totals of a whole table that are above their rows, or in no order."""
        if rows := find_group_totals(body):
            return rows
        if self._is_aggregate(0, body, ColumnStatistics.compute(body[:, 1:]), trial_count=10):
            return [0]
        if not starts_with_subtotal(body):
            return []
        self._group_statistics = ColumnStatistics.compute(body[:, :0])
        self._rejected_subtotal_count = 0
        return self._find_subtotals(body, is_upward=True)

    def _choose_columns(self) -> dict[int, DecimalMark]:
        """Return the decimal mark of each column that starts with numbers, by column index."""
        decimal_marks = {}
        for index, column in enumerate(self._columns):
            strings = column.get_leading_strings(20)
            if column.typed_values is not None:
                is_numeric = column.typed_values.dtype.kind in "biuf"
            else:
                number_count = sum(split_number(string) is not None for string in strings)
                has_typed_numbers = isinstance(column.get_cell(0), NUMBER_TYPES)
                is_numeric = has_typed_numbers or 2 * number_count > len(strings)
            if is_numeric and not column.is_categorical:
                detected_marks = detect_decimal_marks(strings) or ["."]
                decimal_marks[index] = self._declared_decimal_mark or detected_marks[0]
            if len(decimal_marks) == _MAX_COMPARED_COLUMN_COUNT:
                break
        return decimal_marks

    def _weigh_label(self, row_index: int, row_count: int) -> float:
        """Return the probability that an ordinary row looks like this one, numbers aside."""
        labels = [to_label(column.get_cell(row_index)) for column in self._columns]
        nearby_rows = range(max(row_index - 50, 0), min(row_index + 50, row_count))
        probability = 1.0
        for index, (label, column) in enumerate(zip(labels, self._columns, strict=True)):
            nearby_labels = (to_label(column.get_cell(row)) for row in nearby_rows)
            if _AGGREGATE_WORD.search(label) or not label:
                frequency = (sum(nearby == label for nearby in nearby_labels) - 1) / len(
                    nearby_rows
                )
                if frequency < 0.3:
                    probability = min(probability, 1e-5 if label else max(frequency / 10, 1e-3))
            elif label[0].isalpha() and index in self._decimal_marks:
                is_marker = label.lower() in MISSING_NUMBER_MARKERS
                probability = min(probability, 1.0 if is_marker else 1e-2)
        return probability

    def _is_aggregate(
        self,
        row_index: int,
        values: Float64Array,
        statistics: ColumnStatistics,
        trial_count: int = 1,
    ) -> bool:
        other_rows = np.arange(max(row_index - 1000, 0), min(row_index + 1000, values.shape[1]))
        sample = values[:, other_rows[other_rows != row_index]]
        probability = estimate_coincidence(values[:, row_index], statistics, sample)
        if probability > 1 or not sample.size:
            return False
        label_probability = self._weigh_label(row_index, values.shape[1])
        if label_probability == 1 and statistics.count.max() < _MIN_UNLABELED_ROW_COUNT:
            return False
        return probability * label_probability * trial_count <= _MAX_COINCIDENCE_PROBABILITY

    def _find_subtotals(self, values: Float64Array, is_upward: bool = False) -> list[int]:
        """Return the rows that equal the sums of the rows since the previous subtotal.

        With ``is_upward``, the search starts at the last row.
        """
        rows: list[int] = []
        start = 0
        window_length = 64
        row_count = values.shape[1]
        ordered_values = values[:, ::-1] if is_upward else values
        while start < row_count and self._rejected_subtotal_count < _MAX_REJECTED_SUBTOTAL_COUNT:
            window = ordered_values[:, start : start + window_length]
            statistics = self._group_statistics
            for offset in find_running_sums(window, statistics.total):
                group_statistics = statistics.extend(window[:, :offset])
                row = row_count - 1 - start - offset if is_upward else start + offset
                # Every row is a candidate, so the evidence must be stronger than for the last.
                if self._is_aggregate(row, values, group_statistics, 1 if rows else 10):
                    rows.append(row)
                    self._group_statistics = ColumnStatistics.compute(window[:, :0])
                    start += offset + 1
                    window_length = 64
                    break
                self._rejected_subtotal_count += 1
            else:
                self._group_statistics = statistics.extend(window)
                start += window.shape[1]
                window_length = min(2 * window_length, 4096)
        return rows

    def _find_footer(
        self, values: Float64Array, body: Float64Array, subtotal_rows: list[int]
    ) -> list[int]:
        """Return the last rows if all are statistics of the table, and one is a sum or a mean."""
        row_count = values.shape[1]
        first_candidate = max(row_count - _MAX_FOOTER_ROW_COUNT, 0)
        upper_statistics = self._table_statistics.extend(body[:, :first_candidate])
        for start in range(first_candidate, row_count):
            statistics = upper_statistics.extend(body[:, first_candidate:start])
            rows = range(start, row_count)
            if any(self._is_aggregate(row, values, statistics) for row in rows) and all(
                self._is_footer_row(row, values, statistics, body[:, :start]) for row in rows
            ):
                return [row for row in rows if row not in subtotal_rows]
        return []

    def _is_footer_row(
        self, row_index: int, values: Float64Array, statistics: ColumnStatistics, body: Float64Array
    ) -> bool:
        row = values[:, row_index]
        return (
            bool(np.isnan(row).all())
            or self._is_aggregate(row_index, values, statistics)
            or matches_any_statistic(row, statistics, body)
        )


def find_aggregate_rows(frame: FrameAdapter, y: NDArray[Any]) -> list[int]:
    """Return the indices of the aggregate rows of a table in memory, with its target ``y``."""
    if frame.column_names is None:  # an array is computed, and a frame may be a spreadsheet
        return []
    detector = AggregateDetector()
    targets = y.reshape(frame.row_count, -1)[:, 0]
    names = frame.column_names[:MAX_SCANNED_COLUMN_COUNT]
    rows = []
    start = 0
    # Blocks of equal length, so that the last is not too short for a footer.
    for block in frame.iter_blocks(ceil_div(frame.row_count, ceil_div(frame.row_count, 1 << 16))):
        stop = start + block.row_count
        columns = [block.get_column(index, name) for index, name in enumerate(names)]
        block_columns = [ArrayColumn("y", targets[start:stop]), *columns]
        rows += detector.find_lines(block_columns, range(start, stop), stop == frame.row_count)
        start = stop
    return sorted(rows)
