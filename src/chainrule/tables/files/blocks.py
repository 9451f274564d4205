"""Blocks of rows of a file, and the parser that converts their raw cells to a typed frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from chainrule.tables.cells import to_label
from chainrule.tables.parsing.column_parser import ParsedColumn
from chainrule.tables.parsing.parser import TableParser
from chainrule.tables.polars_columns import adapt_polars_series
from chainrule.tables.raw_columns import Factorized, RawColumn
from chainrule.tables.schema import ColumnSchema, TableSchema


@dataclass(frozen=True)
class TableBlock:
    """Rows of a file.

    Attributes
    ----------
    frame : polars.DataFrame
        The cells. A workbook column with cells of several types has the dtype `polars.Object`.
    lines : polars.Series
        The line or row number of each row in the file, counted from 1.
    """

    frame: pl.DataFrame
    lines: pl.Series

    def filter(self, mask: pl.Series) -> Self:
        """Return the rows where ``mask`` is true."""
        return type(self)(self.frame.filter(mask), self.lines.filter(mask))

    @classmethod
    def concat(cls, blocks: Sequence[Self]) -> Self:
        """Return consecutive blocks of one file as one block."""
        if len(blocks) == 1:
            return blocks[0]
        frame = pl.concat(block.frame for block in blocks)
        return cls(frame, pl.concat(block.lines for block in blocks))

    def get_raw_columns(self, names: Sequence[str]) -> list[RawColumn]:
        """Return the named columns, ready for inference and parsing."""
        return [adapt_polars_series(name, self.frame.get_column(name)) for name in names]

    def with_mixed_as_text(self) -> Self:
        """Return the block with its `polars.Object` columns as strings, which can be written."""
        columns = [
            pl.Series(series.name, [to_label(cell) or None for cell in series], pl.String)
            for series in self.frame
            if series.dtype == pl.Object
        ]
        return type(self)(self.frame.with_columns(columns), self.lines) if columns else self


def make_line_numbers(first_line: int, line_count: int) -> pl.Series:
    """Return the numbers of consecutive lines."""
    return pl.Series(np.arange(first_line, first_line + line_count, dtype=np.int64))


def _convert_to_series(schema: ColumnSchema, values: ParsedColumn, source: pl.Series) -> pl.Series:
    if isinstance(values, Factorized):
        strings = pl.Series(schema.name, [string or None for string in values.values], pl.String)
        return strings.gather(values.codes)
    if schema.kind == "date":
        return pl.Series(schema.name, values.astype("M8[us]"))
    series = pl.Series(schema.name, values, nan_to_null=True)
    if schema.kind == "boolean":
        return series.cast(pl.Boolean)
    dtype = source.dtype
    if dtype.is_integer() or dtype == pl.Float32:  # keep the type, and the digits of long integers
        if series.null_count() > source.null_count():
            source = source.set(series.is_null(), None)
        return source.alias(schema.name)
    return series


class BlockParser:
    """Convert the raw blocks of one file to typed frames. `TableFile.create_parser` creates it."""

    def __init__(self, parser: TableParser, schema: TableSchema) -> None:
        self._parser = parser
        self._schemas = [schema.columns[index] for index in parser.column_indices]

    def parse(
        self,
        block: TableBlock,
        column_names: Sequence[str],
        raw_columns: Sequence[RawColumn] | None = None,
    ) -> TableBlock:
        """Return the values of the schema's columns, except "unused" ones, under its names.

        Parameters
        ----------
        block : TableBlock
            A block of `TableFile.iter_raw_blocks`.
        column_names : sequence of str
            The name in ``block`` of each column of the schema that is not "unused".
        raw_columns : sequence of RawColumn, optional
            Those columns, if inference has already processed them.
        """
        lines: Any = block.lines.to_numpy()
        parsed_columns = self._parser.parse(
            raw_columns or block.get_raw_columns(column_names), lines
        )
        values = [column_values for _, column_values in parsed_columns]
        series = [
            _convert_to_series(schema, column_values, block.frame.get_column(name))
            for schema, column_values, name in zip(self._schemas, values, column_names, strict=True)
        ]
        return TableBlock(pl.DataFrame(series), block.lines)

    def get_schema(self) -> TableSchema:
        """Return the schema, with the decimal marks and date orders that the file has shown."""
        return self._parser.get_schema()
