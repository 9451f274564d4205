"""The parsers of number and boolean columns."""

import math
import re
from dataclasses import replace

import numpy as np

from chainrule.data.errors import RowError
from chainrule.tables.cells import (
    convert_to_float,
)
from chainrule.tables.parsing.column_parser import ColumnParser, ParseContext
from chainrule.tables.parsing.errors import make_ambiguity_error, make_cell_error
from chainrule.tables.parsing.labels import normalize_label
from chainrule.tables.parsing.number_inference import is_missing_with_unit
from chainrule.tables.parsing.numbers import (
    CLOCK_UNITS,
    InvalidCellError,
    NumberParser,
    detect_decimal_marks,
)
from chainrule.tables.raw_columns import RawColumn
from chainrule.tables.schema import ColumnSchema, DecimalMark
from chainrule.utils.array_types import Float64Array

_BOOLEAN_WORDS = {"true": 1.0, "yes": 1.0, "1": 1.0, "false": 0.0, "no": 0.0, "0": 0.0}
_DECIMAL_FRACTION = re.compile(r".*\.(?:\d\d?|\d{4,})")  # not a group of thousands


def _are_plain_numerals(column: RawColumn) -> bool:
    """Return whether a vectorized cast reads every cell that has a point, and none has a comma."""
    cast = column.cast_numerals(".")
    if cast is None or cast.has_formatted_numerals:
        return False
    return not any("," in cell or "." in cell for cell in cast.remaining_cells.values)


class NumberColumnParser(ColumnParser):
    """Convert numbers, times of day and durations to floats."""

    def __init__(self, schema: ColumnSchema, context: ParseContext) -> None:
        super().__init__(schema, context)
        self._number_parser = NumberParser(schema)
        self._decimal_mark = context.options.decimal

    def parse(self, column: RawColumn) -> Float64Array:
        typed_values = column.typed_values
        values: Float64Array
        if typed_values is None or typed_values.dtype.kind == "M" or self._checks_typed_scale:
            values = self._parse_cells(column)
        elif typed_values.dtype.kind == "m":
            values = typed_values / np.timedelta64(1, "s")
        else:
            values = np.ascontiguousarray(typed_values, np.float64)
        if self._context.sentinels:
            values = np.where(np.isin(values, self._context.sentinels), np.nan, values)
        is_infinite = np.isinf(values)
        if is_infinite.any():
            rows = np.flatnonzero(is_infinite)
            if self._context.log.is_file:
                raise make_cell_error(column, rows, "a finite number")
            raise RowError(
                f"Column {column.name!r} contains infinity in ",
                self._context.lines[int(rows[0])],
                ". Replace it with a number, or with NaN to mark it as missing.",
            )
        return values

    @property
    def _checks_typed_scale(self) -> bool:
        """Whether typed numbers may lack a multiplier. In memory, they are already converted."""
        return self.schema.has_multipliers and self._context.log.is_file

    def _parse_cells(self, column: RawColumn) -> Float64Array:
        is_clock = self.schema.unit in CLOCK_UNITS
        decimal_mark = "." if is_clock else self._decimal_mark or self._detect_decimal_mark(column)
        if self._context.is_training and self._decimal_mark != self.schema.decimal_mark:
            self.schema = replace(self.schema, decimal_mark=self._decimal_mark)

        def convert(cell: object) -> float:
            if isinstance(cell, str):
                return self._convert_string(cell, decimal_mark)
            value = convert_to_float(cell)
            if value is None:
                raise InvalidCellError("a number")
            if self._checks_typed_scale:
                return self._number_parser.validate_bare_value(value)
            return value

        affix = self.schema.unit or self.schema.currency
        accepts_bare_numbers = not (is_clock or self.schema.min_bare_magnitude)
        cast = column.cast_numerals(decimal_mark, affix) if accepts_bare_numbers else None
        if cast is None:
            return self._convert_cells(column, column.factorized, convert)
        if not len(cast.remaining_rows):
            return cast.values
        values = cast.values.copy()
        values[cast.remaining_rows] = self._convert_cells(
            column, cast.remaining_cells, convert, rows=cast.remaining_rows
        )
        return values

    def _convert_string(self, text: str, decimal_mark: DecimalMark) -> float:
        try:
            return self._number_parser.parse(text, decimal_mark)
        except InvalidCellError:
            if is_missing_with_unit(text, self.schema.unit, self._number_parser.currency):
                return math.nan
            if text.lower() in ("true", "false"):
                return _BOOLEAN_WORDS[text.lower()]
            raise

    def _detect_decimal_mark(self, column: RawColumn) -> DecimalMark:
        """Return the decimal mark of this block, and fix it for later blocks if it has one."""
        leading_strings = column.get_leading_strings(50)
        marks: list[DecimalMark]
        if "," in "".join(leading_strings) or not _are_plain_numerals(column):
            marks = detect_decimal_marks(leading_strings)
        elif any(map(_DECIMAL_FRACTION.fullmatch, leading_strings)):
            marks = ["."]
        elif self._may_have_thousands_points():
            marks = []
        else:
            return "."
        if len(marks) != 1:
            strings = column.get_punctuated_strings()
            marks = detect_decimal_marks(strings)
            if len(marks) == 2:
                marks = [self._resolve_ambiguous_mark(column, strings)]
        self._decimal_mark = marks[0] if marks else None
        return self._decimal_mark or "."

    def _may_have_thousands_points(self) -> bool:
        context = self._context
        if context.separator == ";" or self.schema.decimal_mark == ",":
            return True
        return context.has_commas

    def _resolve_ambiguous_mark(self, column: RawColumn, strings: list[str]) -> DecimalMark:
        """Choose the mark for numbers such as 1.234, which are well-formed with either."""
        context = self._context
        training_mark = self.schema.decimal_mark
        is_same_format = context.separator == context.schema.separator or not context.log.is_file
        if len(context.table_decimal_marks) == 1:
            return next(iter(context.table_decimal_marks))
        if training_mark and is_same_format:
            return training_mark
        if self.schema.currency in ("$", "£", "US$", "USD", "GBP"):
            return "."
        may_use_commas = context.separator == ";" or (
            context.separator in ("\t", "|") and training_mark == ","
        )
        if not may_use_commas and not any("," in string for string in strings):
            return "."
        cell = next(string for string in strings if detect_decimal_marks([string]))
        problem = "may have a decimal mark or a thousands mark"
        raise make_ambiguity_error(column, cell, problem, [("decimal", "."), ("decimal", ",")])


class BooleanColumnParser(ColumnParser):
    """Convert booleans to 0 and 1."""

    def parse(self, column: RawColumn) -> Float64Array:
        if column.typed_values is not None and column.typed_values.dtype.kind == "b":
            return column.typed_values.astype(np.float64)
        return self._convert_cells(column, column.factorized, self._convert_cell)

    @staticmethod
    def _convert_cell(cell: object) -> float:
        if isinstance(cell, str):
            value = _BOOLEAN_WORDS.get(normalize_label(cell, keep_case=False))
        else:
            value = convert_to_float(cell)
        if value is None or not 0 <= value <= 1:
            raise InvalidCellError("true or false")
        return value
