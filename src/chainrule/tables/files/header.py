"""Detection of the header among the first rows of a text file or a sheet."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median_high
from typing import NamedTuple

from chainrule.tables.names import fold_name
from chainrule.tables.parsing.missing import MISSING_MARKERS

NUMERIC_CELL = re.compile(r"[-+−($€£¥ ]*[.,]?\d[\d.,:/'\s+eET-]*[%)$€£Z]?")
"""Matches the shape of a number, a date or a time."""

_YEAR = re.compile(r"(?:19|20)\d\d")
_MAX_INSPECTED_FIELD_COUNT = 500


class Row(NamedTuple):
    """The cells of one row as text, and the number of the line on which it starts."""

    line: int
    cells: list[str]


def is_blank(cell: str) -> bool:
    """Return whether a cell is empty. Saving again with another separator pads with commas."""
    return not cell.replace(",", "").strip()


def get_filled_cells(row: Row, max_field_count: int | None = None) -> dict[int, str]:
    """Return the stripped cells that are not blank, by field index."""
    cells = enumerate(row.cells[:max_field_count])
    return {index: cell.strip() for index, cell in cells if cell and not is_blank(cell)}


def is_title(row: Row) -> bool:
    """Return whether a row has a single cell, of words."""
    cells = list(get_filled_cells(row, _MAX_INSPECTED_FIELD_COUNT).values())
    return len(cells) == 1 and not NUMERIC_CELL.fullmatch(cells[0])


def find_header(rows: Sequence[Row], expected_names: Sequence[str]) -> Row | None:
    """Return the header among the first ``rows`` that are not blank, or None if there is none."""
    filled_cells = {row.line: get_filled_cells(row, _MAX_INSPECTED_FIELD_COUNT) for row in rows}
    typical_cell_count = median_high(map(len, filled_cells.values()))
    # A header may leave the first column, a row index, without a name.
    has_first_column = 0 in filled_cells[rows[-1].line]
    full_rows = [
        row
        for row in rows
        if 2 * len(filled_cells[row.line].keys() | ({0} if has_first_column else set()))
        > typical_cell_count
    ]
    if not full_rows:
        return None

    def choose_row_with_most_words(candidates: Iterable[Row]) -> Row | None:
        def count_words(row: Row) -> int:
            return sum(not NUMERIC_CELL.fullmatch(cell) for cell in filled_cells[row.line].values())

        return max(candidates, key=count_words, default=None)

    keys = {fold_name(name) for name in expected_names if not NUMERIC_CELL.fullmatch(name)} - {""}
    rows_with_names = (row for row in full_rows[:50] if keys and _has_name(row, keys))
    if header := choose_row_with_most_words(rows_with_names):
        return header

    values = [
        {
            i: cell
            for i, cell in filled_cells[row.line].items()
            if cell.lower() not in MISSING_MARKERS
        }
        for row in full_rows
    ]
    first_values = list(values[0].values())
    if len(first_values) > 2 and first_values == list(map(str, range(len(first_values)))):
        return full_rows[0]  # pandas names the columns of an array so
    if _has_consecutive_years(first_values) and not any(
        _has_consecutive_years(list(cells.values())) for cells in values[1:]
    ):
        return full_rows[0]  # a table with a column for each year
    numeric_fields = _find_numeric_fields(values[len(values) // 2 :])
    if not numeric_fields:
        return full_rows[0] if _is_header_of_labels(values) else None
    rows_above_numbers = []
    for row, cells in zip(full_rows, values, strict=True):
        if all(NUMERIC_CELL.fullmatch(cells[index]) for index in numeric_fields & cells.keys()):
            break
        rows_above_numbers.append(row)
    return choose_row_with_most_words(rows_above_numbers)


def _has_consecutive_years(cells: list[str]) -> bool:
    """Return whether the numbers among ``cells`` are three or more evenly spaced years."""
    numerals = list(filter(NUMERIC_CELL.fullmatch, cells))
    if len(numerals) < 3 or not all(map(_YEAR.fullmatch, numerals)):
        return False
    steps = {int(later) - int(earlier) for earlier, later in itertools.pairwise(numerals)}
    return len(steps) == 1 and steps != {0}


def _has_name(row: Row, keys: set[str]) -> bool:
    cells = (cell for cell in set(row.cells) if not NUMERIC_CELL.fullmatch(cell))
    return any(fold_name(cell) in keys for cell in cells)


def _find_numeric_fields(rows: Iterable[dict[int, str]]) -> set[int]:
    votes: Counter[int] = Counter()
    for cells in rows:
        votes.update({i: 1 if NUMERIC_CELL.fullmatch(cell) else -1 for i, cell in cells.items()})
    return {index for index, vote in votes.items() if vote > 0}


def _is_header_of_labels(rows: list[dict[int, str]]) -> bool:
    """Return whether the first row is a header: unlike names, labels recur in their column."""
    first_row, *other_rows = rows
    recurring_count = sum(
        any(row.get(index) == cell for row in other_rows) for index, cell in first_row.items()
    )
    is_repeated_header = first_row in other_rows and len(set(first_row.values())) == len(first_row)
    return 2 * recurring_count <= len(first_row) or is_repeated_header
