"""The position of the table in a grid of text, and the rows of the grid that are not data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from chainrule.tables.files.blocks import TableBlock
from chainrule.tables.files.header import (
    NUMERIC_CELL,
    Row,
    find_header,
    get_filled_cells,
    is_blank,
    is_title,
)
from chainrule.tables.files.reader import ReadRequest
from chainrule.tables.log import ReadLog, quote_value
from chainrule.tables.names import make_unique_names

HEAD_ROW_COUNT = 200
"""The number of rows from which the layout is detected."""

_HEAD_CELL_COUNT = 20_000  # a wide table is judged by fewer rows
_FILLED_CELL = r"[^,\s]"


@dataclass(frozen=True)
class Layout:
    """The position of the table.

    Attributes
    ----------
    names : dict
        The column name of each field that belongs to the table, by field index.
    first_line : int
        The first line after the header.
    field_count : int
        The number of fields in a typical row.
    header_field_count : int
        The number of fields in the header. A value beyond them means that a row is shifted.
    min_field_count : int
        The fields from this index on are often empty in the first rows, so a row may omit them.
    index_column_name : str or None
        The name given to a first column that has none in the header.
    """

    names: dict[int, str]
    first_line: int
    field_count: int
    header_field_count: int
    min_field_count: int
    has_header: bool
    index_column_name: str | None

    @classmethod
    def detect(cls, head: Sequence[Row], request: ReadRequest) -> Self:
        """Detect the layout from the first rows of a grid."""
        log = request.log
        widest_field_count = max((len(row.cells) for row in head), default=0)
        max_row_count = max(_HEAD_CELL_COUNT // (widest_field_count + 1), 30)
        rows = [row for row in head if not all(map(is_blank, row.cells))]
        rows = rows[: max_row_count + (request.options.header or 0)]
        if not rows:
            raise log.make_error("it is empty")
        header = _choose_header(rows, request)
        first_row = header or next((row for row in rows if not is_title(row)), rows[0])
        if first_row is not rows[0]:
            title = quote_value(next(iter(get_filled_cells(rows[0]).values())))
            log.add_note(f"Skipped what is above {log.row_noun} {first_row.line}, from {title} on.")
        body = [row for row in rows if row.line >= first_row.line and row is not header]
        field_count = Counter(len(row.cells) for row in body or [first_row]).most_common(1)[0][0]

        if header:
            if _has_row_names(header, body):
                header = Row(header.line, ["", *header.cells])
            header_names = {i: name.rstrip(",") for i, name in get_filled_cells(header).items()}
            unnamed_fields = set(range(len(header.cells))) - header_names.keys()
            fields = sorted(header_names.keys() | _find_filled_fields(body, unnamed_fields))
            first_line = next((row.line for row in head if row.line > header.line), header.line + 1)
        else:
            header_names = {}
            filled_fields = _find_filled_fields(body, set(range(field_count)))
            fields = list(range(min(filled_fields, default=0), max(filled_fields, default=0) + 1))
            first_line = first_row.line
            option = log.format_option("header", 1)
            log.add_note(f"Found no header: columns are numbered from column_0 (or give {option}).")
        request.validate_column_count(len(fields))
        names = [header_names.get(field, f"column_{index}") for index, field in enumerate(fields)]
        names = make_unique_names(names, log)
        return cls(
            dict(zip(fields, names, strict=True)),
            first_line,
            max(field_count, fields[-1] + 1),
            len(header.cells) if header else field_count,
            _find_min_field_count(body, fields[-1] + 1),
            has_header=bool(header),
            index_column_name=names[0] if header and fields[0] not in header_names else None,
        )

    def build_grid(self, rows: Sequence[Row], log: ReadLog) -> TableBlock:
        """Return rows of any length as `field_count` columns. No cell is lost or shifted."""
        column_stop = max(self.names) + 1
        min_field_count = min(self.min_field_count, _find_min_field_count(rows, column_stop))
        short_lines = []
        for line, cells in rows:
            if len(cells) == self.field_count <= self.header_field_count:
                continue
            is_short = len(cells) < column_stop and not all(map(is_blank, cells))
            if (is_short and len(cells) < min_field_count) or not all(
                map(is_blank, cells[column_stop:])
            ):
                raise _make_field_count_error(log, line, len(cells), column_stop)
            if is_short:
                short_lines.append(line)
            del cells[column_stop:]
            cells.extend([""] * (self.field_count - len(cells)))
        log.add_line_note("Read the omitted last fields as empty", short_lines)
        columns = (
            zip(*(row.cells for row in rows), strict=True) if rows else [()] * self.field_count
        )
        frame = pl.DataFrame(
            [pl.Series(str(i), cells, pl.String) for i, cells in enumerate(columns)]
        )
        return TableBlock(frame, pl.Series([row.line for row in rows], dtype=pl.Int64))

    def has_cells_beyond_header(self, grid: pl.DataFrame) -> bool:
        """Return whether a row of ``grid`` has more values than the header has fields."""
        columns = grid[:, self.header_field_count :]
        return any(column.str.contains(_FILLED_CELL).any() for column in columns)

    def extract_table(self, grid: TableBlock, log: ReadLog) -> TableBlock:
        """Return the named columns, with stripped cells, without empty rows or repeated headers."""
        for field in range(grid.frame.width):
            if field not in self.names:
                lines = grid.lines.filter(grid.frame.to_series(field).str.contains(_FILLED_CELL))
                log.add_line_note("Ignored a cell beside the table", lines.to_list())
        block = TableBlock(self._strip_cells(grid.frame), grid.lines)
        frame = block.frame
        if all(column.has_nulls() for column in frame):
            block = _skip_rows(block, _count_filled_cells(block) == 0, "as empty", log)
        if self.has_header and (is_header := _find_repeated_headers(block.frame)).any():
            is_its_title = is_header.shift(-1, fill_value=False) & (_count_filled_cells(block) == 1)
            block = _skip_rows(
                block, is_header | is_its_title, "a repeated header or its title", log
            )
        return block

    def _strip_cells(self, grid: pl.DataFrame) -> pl.DataFrame:
        """Return the named columns with stripped cells, and null for empty ones."""
        # As one series, because each polars expression has a fixed cost that wide tables multiply.
        cells = pl.concat([grid.to_series(field) for field in self.names], rechunk=True)
        cells = cells.str.strip_chars()
        cells = cells.set(cells.eq_missing(""), None)
        columns = enumerate(self.names.values())
        return pl.DataFrame(
            [cells.slice(i * grid.height, grid.height).alias(name) for i, name in columns]
        )

    def count_footnote_rows(self, rows: Sequence[Row], log: ReadLog) -> int:
        """Return how many of the last rows of a text file are words without a separator."""
        row_count = 0
        for line, cells in reversed(rows if len(self.names) > 1 else []):
            if len(cells) > 1 or (cells and NUMERIC_CELL.fullmatch(cells[0])):
                break
            if cells and not is_blank(cells[0]):
                log.add_line_note(f"Skipped {quote_value(cells[0])} below the table", [line])
            row_count += 1
        return row_count


def _choose_header(rows: Sequence[Row], request: ReadRequest) -> Row | None:
    header_line = request.options.header
    if header_line is None:
        return find_header(rows, request.expected_names)
    header = next((row for row in rows if row.line == header_line), None)
    if header_line and not header:
        option = request.log.format_option("header", header_line)
        raise request.log.make_error(f"{option} points at no column names", header_line)
    return header


def _has_row_names(header: Row, body: Sequence[Row]) -> bool:
    """Return whether each row starts with a unique name that the header omits, as R writes it."""
    if len(body) < 2 or any(len(row.cells) != len(header.cells) + 1 for row in body):
        return False
    row_names = {row.cells[0] for row in body}
    has_trailing_separators = all(is_blank(row.cells[-1]) for row in body)
    is_fractional = any(NUMERIC_CELL.fullmatch(name) and not name.isdigit() for name in row_names)
    return len(row_names) == len(body) and not has_trailing_separators and not is_fractional


def _find_filled_fields(rows: Sequence[Row], candidates: set[int]) -> set[int]:
    return {
        field
        for field in candidates
        if any(field < len(row.cells) and not is_blank(row.cells[field]) for row in rows)
    }


def _find_min_field_count(rows: Sequence[Row], field_count: int) -> int:
    """Return the smallest number of fields after which at least a tenth of the rows are empty."""
    lengths = []
    for row in rows:
        length = len(row.cells)
        while length and is_blank(row.cells[length - 1]):
            length -= 1
        if length:
            lengths.append(length)
    rank = max(len(lengths) // 10, 1)
    if rank >= len(lengths):
        return field_count
    return max(sorted(lengths)[rank], field_count // 2 + 1)


def _make_field_count_error(log: ReadLog, line: int, actual: int, expected: int) -> ValueError:
    return log.make_error(
        f"found {actual} {'field' if actual == 1 else 'fields'}, but the table has {expected}"
        f" columns. Correct the line or give {log.format_option('skip_lines', line)} (or see"
        f" {log.format_option('separator')} and {log.format_option('header')})",
        line,
    )


def _skip_rows(block: TableBlock, mask: pl.Series, reason: str, log: ReadLog) -> TableBlock:
    if not mask.any():
        return block
    log.add_line_note(f"Skipped {reason}", block.lines.filter(mask).to_list())
    return block.filter(~mask)


def _count_filled_cells(block: TableBlock) -> pl.Series:
    return block.frame.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()


def _find_repeated_headers(frame: pl.DataFrame) -> pl.Series:
    # Three columns are enough to tell, and much faster than all columns of a wide table.
    last_column = frame.to_series(-1)
    if frame.width == 1 or NUMERIC_CELL.fullmatch(last_column.name):
        return pl.repeat(False, frame.height, eager=True)
    first_column = frame.to_series(0)
    second_column = frame.to_series(1)
    return (
        (first_column.fill_null(first_column.name) == first_column.name)
        & second_column.eq_missing(second_column.name)
        & last_column.eq_missing(last_column.name)
    )
