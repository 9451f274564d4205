"""Cells that cannot be parsed, and the one error that reports all columns with such cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from chainrule.tables.log import ReadLog, quote_value
from chainrule.tables.raw_columns import RawColumn
from chainrule.utils.array_types import IndexArray

_MAX_LISTED_COLUMN_COUNT = 20
_MAX_QUOTED_MARKER_LENGTH = 60


@dataclass
class ColumnError(Exception):
    """The first cell of a column that cannot be parsed.

    Attributes
    ----------
    column_name : str
        The column.
    row_index : int
        The index of the cell in its block.
    cell : object
        The cell.
    problem : str
        The predicate of a sentence about the cell, such as "is not a number".
    choices : sequence of (str, str)
        For an ambiguous cell, each option and value that would resolve it.
    """

    column_name: str
    row_index: int
    cell: object
    problem: str
    choices: Sequence[tuple[str, str]] = ()

    def describe(self, log: ReadLog, line: int, is_training: bool) -> str:
        """Return the problem and its remedies."""
        subject = f"{quote_value(self.cell)} in column {quote_value(self.column_name)}"
        return f"{subject} {self.problem}. {self._format_remedies(log, line, is_training)}"

    def _format_remedies(self, log: ReadLog, line: int, is_training: bool) -> str:
        if self.choices and not log.is_file:
            return "Convert the column to numbers or dates first"
        if self.choices:
            return "Give " + " or ".join(log.format_option(*choice) for choice in self.choices)
        if log.is_file:
            options = [log.format_option("skip_lines", line)]
            if len(str(self.cell)) < _MAX_QUOTED_MARKER_LENGTH:
                options.insert(0, log.format_option("missing", str(self.cell)))
            remedies = f"Correct it, or give {' or '.join(options)}"
        else:
            remedies = "Correct it, or replace it with NaN to mark it as missing"
        if is_training:
            option = log.format_option("categories", self.column_name)
            remedies += f", or {'' if log.is_file else 'pass '}{option} if the column has labels"
        return remedies


def make_cell_error(column: RawColumn, invalid_rows: IndexArray, expected: str) -> ColumnError:
    """Return the error for ``invalid_rows``, whose cells are not what is ``expected``."""
    problem = f"is not {expected}"
    if len(invalid_rows) > 1:
        problem += f" (the first of {len(invalid_rows):,} such cells)"
    row_index = int(invalid_rows[0])
    return ColumnError(column.name, row_index, column.get_cell(row_index), problem)


def make_ambiguity_error(
    column: RawColumn, cell: str, problem: str, choices: Sequence[tuple[str, str]]
) -> ColumnError:
    """Return the error for the first row of ``cell``, which one of the ``choices`` resolves."""
    cells = column.factorized
    row_index = int(np.argmax(cells.codes == cells.values.index(cell)))
    return ColumnError(column.name, row_index, cell, problem, choices)


def combine_errors(
    errors: Sequence[ColumnError], lines: Sequence[int], log: ReadLog, is_training: bool
) -> ValueError:
    """Return one error for all columns. ``lines`` has the line or row number of each row."""
    first_line = int(lines[errors[0].row_index])
    sentences = [errors[0].describe(log, first_line, is_training)]
    for error in errors[1:_MAX_LISTED_COLUMN_COUNT]:
        line = int(lines[error.row_index])
        # An error in memory has one row index, which callers translate for blocks and samples.
        position = f"{log.row_noun.capitalize()} {line}:" if log.is_file else "Also,"
        sentences.append(f"{position} {error.describe(log, line, is_training)}")
    if len(errors) > _MAX_LISTED_COLUMN_COUNT:
        sentences.append(f"{len(errors) - _MAX_LISTED_COLUMN_COUNT:,} more columns have errors")
    if is_training and log.is_file:
        names = [error.column_name for error in errors[:_MAX_LISTED_COLUMN_COUNT]]
        noun = "the column" if len(names) == 1 else "these columns"
        sentences.append(f"To leave {noun} out, give {log.format_option('drop', *names)}")
    return log.make_error((".\n" if len(errors) > 1 else ". ").join(sentences), first_line)
