"""Application of a schema to the blocks of one table."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainrule.tables.log import ReadLog, TableWarning
from chainrule.tables.options import ReadOptions
from chainrule.tables.parsing.column_parser import ColumnParser, ParseContext, ParsedColumn
from chainrule.tables.parsing.date_parser import DateColumnParser
from chainrule.tables.parsing.errors import ColumnError, combine_errors
from chainrule.tables.parsing.inference import infer_column_schema
from chainrule.tables.parsing.label_parser import CategoryColumnParser, TextColumnParser
from chainrule.tables.parsing.number_parser import BooleanColumnParser, NumberColumnParser
from chainrule.tables.raw_columns import ArrayColumn, RawColumn
from chainrule.tables.schema import ColumnKind, ColumnSchema, TableSchema
from chainrule.utils.array_types import Float64Array

_PARSER_CLASSES: dict[ColumnKind, type[ColumnParser]] = {
    "number": NumberColumnParser,
    "boolean": BooleanColumnParser,
    "date": DateColumnParser,
    "category": CategoryColumnParser,
    "text": TextColumnParser,
}
_DEFAULT_OPTIONS = ReadOptions()


def parse_numbers(values: NDArray[Any], name: str) -> Float64Array:
    """Return a one-dimensional array of any dtype as floats, read as a file's column would be.

    Errors call it the column ``name``, and so does a `TableWarning` about a unit or a multiplier.
    """
    column = ArrayColumn(name, values)
    log = ReadLog()
    schema = infer_column_schema(column, _DEFAULT_OPTIONS, log)
    if schema.kind != "number":  # parsing reports the first cell that is no number
        schema = ColumnSchema(name, "number")
    [(_, numbers)] = TableParser(TableSchema((schema,)), log).parse([column], range(len(values)))
    if log.notes:
        warnings.warn(" ".join(log.notes), TableWarning, stacklevel=2)
    return np.asarray(numbers, np.float64)


class TableParser:
    """Convert the blocks of one table, as a schema prescribes.

    Parameters
    ----------
    schema : TableSchema
        The schema to apply.
    log : ReadLog
        Receives notes, and builds errors.
    options : ReadOptions, optional
        The user's options for this table.
    separator : str, optional
        The field separator, if the table is a delimited text file.
    is_training : bool
        Whether the schema was inferred from this table, so that the user can still change it.

    Attributes
    ----------
    column_indices : list of int
        The indices of the schema's columns that are read: all that are not "unused".
    """

    def __init__(
        self,
        schema: TableSchema,
        log: ReadLog,
        options: ReadOptions = _DEFAULT_OPTIONS,
        separator: str | None = None,
        is_training: bool = False,
    ) -> None:
        self._context = ParseContext(schema, options, log, separator, is_training)
        self._parsers = {
            index: _PARSER_CLASSES[column.kind](column, self._context)
            for index, column in enumerate(schema.columns)
            if column.kind != "unused"
        }
        self.column_indices = list(self._parsers)

    def parse(
        self, columns: Sequence[RawColumn], lines: Sequence[int]
    ) -> Iterator[tuple[int, ParsedColumn]]:
        """Yield the index and the values of each column of one block, one column at a time.

        Parameters
        ----------
        columns : sequence of RawColumn
            One for each of `column_indices`.
        lines : sequence of int
            The line or row number of each row, for messages.

        Raises
        ------
        ValueError
            After the last column, if any had an invalid cell. It lists all such columns.
        """
        context = self._context
        parsers = list(zip(self._parsers.items(), columns, strict=True))
        context.lines = lines
        context.number_columns = [
            column for (_, parser), column in parsers if parser.schema.kind == "number"
        ]
        errors = []
        for (index, parser), column in parsers:
            try:
                values = parser.parse(column)
            except ColumnError as error:
                errors.append(error)
            else:
                yield index, values
        if errors:
            raise combine_errors(errors, lines, context.log, context.is_training)

    def get_schema(self) -> TableSchema:
        """Return the schema, with the decimal marks and date orders that the table has shown."""
        schema = self._context.schema
        columns = list(schema.columns)
        for index, parser in self._parsers.items():
            columns[index] = parser.schema
        return replace(schema, columns=tuple(columns))
