"""The base class of the parser of each kind of column.

A parser lives as long as one table is read, so that all blocks of the table get one decimal mark
and one date order. They are the table's own if its cells are unambiguous, else the schema's.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainrule.tables.cells import (
    is_missing,
)
from chainrule.tables.log import ReadLog
from chainrule.tables.options import ReadOptions
from chainrule.tables.parsing.errors import make_cell_error
from chainrule.tables.parsing.missing import (
    MISSING_NUMBER_MARKERS,
    normalize_markers,
)
from chainrule.tables.parsing.numbers import (
    PLAIN_NUMERAL,
    InvalidCellError,
    detect_decimal_marks,
)
from chainrule.tables.raw_columns import Factorized, RawColumn
from chainrule.tables.schema import ColumnSchema, DecimalMark, TableSchema
from chainrule.utils.array_types import Float64Array, IndexArray

type ParsedColumn = Float64Array | NDArray[np.datetime64] | Factorized[str]
"""Floats for numbers and booleans, local times for dates, and strings for categories and text.

A missing value is NaN, NaT or "".
"""


@dataclass
class ParseContext:
    """What the parsers of one table share.

    Attributes
    ----------
    schema : TableSchema
        The schema to apply.
    separator : str or None
        The field separator of the table being read, if it is a delimited text file.
    is_training : bool
        Whether the schema was inferred from this table.
    lines : sequence of int
        The line or row number of each row in the current block.
    number_columns : list of RawColumn
        The number columns of the current block.
    """

    schema: TableSchema
    options: ReadOptions
    log: ReadLog
    separator: str | None
    is_training: bool
    lines: Sequence[int] = ()
    number_columns: list[RawColumn] = field(default_factory=list)

    @cached_property
    def declared_markers(self) -> frozenset[str]:
        """The missing markers that the user declared, for training or for this table."""
        return normalize_markers([*self.schema.missing, *self.options.missing])

    @cached_property
    def number_markers(self) -> frozenset[str]:
        """All strings that are missing among numbers, booleans and dates."""
        return MISSING_NUMBER_MARKERS | self.declared_markers

    @cached_property
    def sentinels(self) -> list[float]:
        """The declared markers that are numbers, such as -999."""
        return [float(text) for text in self.declared_markers if PLAIN_NUMERAL.fullmatch(text)]

    def _iter_leading_strings(self) -> Iterator[list[str]]:
        row_count = min(max(200_000 // len(self.number_columns), 20), 2_000)
        return (column.get_leading_strings(row_count) for column in self.number_columns)

    @cached_property
    def has_commas(self) -> bool:
        """Whether a number column has a comma in its first rows."""
        return any("," in "".join(strings) for strings in self._iter_leading_strings())

    @cached_property
    def table_decimal_marks(self) -> set[DecimalMark]:
        """The decimal marks that the number columns show unambiguously in their first rows."""
        candidates = map(detect_decimal_marks, self._iter_leading_strings())
        return {marks[0] for marks in candidates if len(marks) == 1}


class ColumnParser(ABC):
    """Convert the blocks of one column.

    Attributes
    ----------
    schema : ColumnSchema
        The column's schema, updated with the notation that the blocks so far have shown.
    """

    def __init__(self, schema: ColumnSchema, context: ParseContext) -> None:
        self.schema = schema
        self._context = context

    @abstractmethod
    def parse(self, column: RawColumn) -> ParsedColumn:
        """Return the values of one block, or raise `ColumnError`."""

    def _convert_cells(
        self,
        column: RawColumn,
        cells: Factorized[Any],
        convert: Callable[[Any], float],
        missing_value: float = math.nan,
        rows: IndexArray | None = None,
    ) -> NDArray[Any]:
        """Apply ``convert`` to each distinct cell that is not missing, and return it by row.

        ``cells`` are those of ``column``, or of its ``rows``.
        """
        markers = self._context.number_markers
        values = []
        problems = {}
        for index, cell in enumerate(cells.values):
            if isinstance(cell, str):
                cell = cell.strip()
                is_marker = cell.lower() in markers
            else:
                is_marker = is_missing(cell)
            try:
                values.append(missing_value if is_marker else convert(cell))
            except InvalidCellError as error:
                values.append(missing_value)
                problems[index] = str(error)
        if problems:
            invalid_rows = np.flatnonzero(np.isin(cells.codes, list(problems)))
            expected = problems[cells.codes[invalid_rows[0]]]
            raise make_cell_error(
                column, invalid_rows if rows is None else rows[invalid_rows], expected
            )
        return np.asarray(np.array(values, type(missing_value))[cells.codes])
