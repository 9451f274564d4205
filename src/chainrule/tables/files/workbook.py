"""The reader of Excel and OpenDocument workbooks. A typed cell keeps its type."""

import datetime
import itertools
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from chainrule.tables.cells import to_label
from chainrule.tables.files.blocks import TableBlock
from chainrule.tables.files.header import Row
from chainrule.tables.files.layout import HEAD_ROW_COUNT, Layout
from chainrule.tables.files.ods_inspection import CellRange, inspect_ods
from chainrule.tables.files.reader import ReadRequest, TableReader
from chainrule.tables.files.xlsx_inspection import (
    XlsxInspector,
    validate_cell_count,
    validate_expanded_size,
)
from chainrule.tables.log import quote_value
from chainrule.tables.names import fold_name

type Grid = list[list[Any]]
"""The cells of a sheet from A1 on, by row. An empty cell is ""."""

_UNIFORM_DTYPES: dict[type, pl.DataType] = {
    str: pl.String(),
    bool: pl.Boolean(),
    datetime.date: pl.Date(),
    datetime.datetime: pl.Datetime("us"),
    datetime.time: pl.Time(),
    datetime.timedelta: pl.Duration("us"),
}


class _Sheet(NamedTuple):
    grid: Grid
    merged_ranges: list[CellRange]


class WorkbookReader(TableReader):
    """Read one sheet, which is loaded whole and yielded as one block."""

    def __init__(self, request: ReadRequest) -> None:
        super().__init__(request)
        log = request.log
        log.row_noun = "row"
        inspector = XlsxInspector(request.path, log)
        with request.translate_errors("a workbook"):
            sheets, sheet_count = _load_sheets(request, inspector)
        sheet_name = _choose_sheet({name: sheet.grid for name, sheet in sheets.items()}, request)
        if sheet_count > 1:
            log.location += f", sheet {quote_value(sheet_name)}"
            option = log.format_option("sheet")
            log.add_note(f"Read the sheet {quote_value(sheet_name)} (or give {option}).")
        if reference := inspector.uncalculated_cells.get(sheet_name):
            raise log.make_error(
                f"the formula in cell {reference} has no stored result. Open the workbook in a"
                " spreadsheet program, recalculate it and save it"
            )
        self._stray_rows = inspector.stray_rows.get(sheet_name, [])
        self._grid = sheets[sheet_name].grid
        filled_rows = (
            Row(line, list(map(to_label, cells)))
            for line, cells in self._iter_rows(1)
            if cells.count("") < len(cells)
        )
        head = list(itertools.islice(filled_rows, HEAD_ROW_COUNT + (request.options.header or 0)))
        self._layout = Layout.detect(head, request)
        _repeat_merged_cells_across(sheets[sheet_name], self._layout.first_line)
        self.column_names = list(self._layout.names.values())
        self.has_header = self._layout.has_header
        self.index_column_name = self._layout.index_column_name

    def _iter_rows(self, first_line: int) -> Iterator[tuple[int, list[Any]]]:
        skipped_lines = frozenset(self._request.options.skip_lines)
        for line, cells in enumerate(self._grid[first_line - 1 :], first_line):
            if line not in skipped_lines:
                yield line, cells

    def iter_blocks(self) -> Iterator[TableBlock]:
        layout = self._layout
        self._log.add_line_note("Ignored a cell beside the table", self._stray_rows)
        lines = [line for line, _ in self._iter_rows(layout.first_line)]
        # The layout selects rows by their words, so any other cell is a placeholder to it.
        placeholder_columns = [
            pl.Series(str(field), list(map(_replace_typed_cell, cells)), pl.String)
            for field, cells in enumerate(self._iter_columns(lines))
        ]
        grid = TableBlock(pl.DataFrame(placeholder_columns), pl.Series(lines, dtype=pl.Int64))
        data_lines = layout.extract_table(grid, self._log).lines
        columns = [
            _build_series(layout.names[field], cells)
            for field, cells in enumerate(self._iter_columns(data_lines.to_list()))
            if field in layout.names
        ]
        self.fraction_read = 1.0
        yield TableBlock(pl.DataFrame(columns), data_lines)

    def _iter_columns(self, lines: Sequence[int]) -> Iterator[Sequence[Any]]:
        if not lines:
            return itertools.repeat((), self._layout.field_count)
        return zip(*(self._grid[line - 1] for line in lines), strict=True)


def _replace_typed_cell(cell: object) -> str:
    return cell if isinstance(cell, str) else "0"


def _build_series(name: str, cells: Sequence[Any]) -> pl.Series:
    """Return ``cells`` in their common dtype, or as objects if they have none."""
    values = [(cell.strip() or None) if isinstance(cell, str) else cell for cell in cells]
    types = set(map(type, values)) - {type(None)}
    if types <= {int, float}:
        numbers = pl.Series(name, values, pl.Float64, strict=False)
        are_integers = ((numbers == numbers.round()) & (numbers.abs() < 2.0**53)).all()
        return numbers.cast(pl.Int64) if are_integers else numbers  # a sheet has only floats
    if types == {datetime.date, datetime.datetime}:
        return pl.Series(name, values, pl.Datetime("us"), strict=False)
    if len(types) == 1:
        return pl.Series(name, values, _UNIFORM_DTYPES[types.pop()])
    return pl.Series(name, values, pl.Object)


def _load_sheets(request: ReadRequest, inspector: XlsxInspector) -> tuple[dict[str, _Sheet], int]:
    """Return the sheets that may have the table, by name, and the number of all sheets."""
    path = request.path
    if zipfile.is_zipfile(path):
        validate_expanded_size(path, request.log)
    with CalamineWorkbook.from_path(path) as workbook:
        sheet_count = len(workbook.sheet_names)
        names = _list_candidate_sheets(workbook, request)
    suffix = path.suffix.lower()
    source = inspector.prepare_source(names) if suffix in (".xlsx", ".xlsm") else path
    is_ods = suffix == ".ods"
    ods_merged_ranges = inspect_ods(path, names, request.log) if is_ods else {}
    sheets = {}
    with CalamineWorkbook.from_object(source) as workbook:
        for name in names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)
            merged_ranges = ods_merged_ranges[name] if is_ods else sheet.merged_cell_ranges
            sheets[name] = _read_sheet(sheet, merged_ranges, request)
    return sheets, sheet_count


def _list_candidate_sheets(workbook: CalamineWorkbook, request: ReadRequest) -> list[str]:
    """Return the requested sheet, or else all visible worksheets."""
    if requested_name := request.options.sheet:
        names = [
            name for name in workbook.sheet_names if fold_name(name) == fold_name(requested_name)
        ]
        if not names:
            listing = ", ".join(map(quote_value, workbook.sheet_names))
            raise request.log.make_error(f"it has no sheet {requested_name!r}, only {listing}")
        return names
    return [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ] or workbook.sheet_names


def _read_sheet(
    sheet: CalamineSheet, merged_ranges: list[CellRange], request: ReadRequest
) -> _Sheet:
    """Return the cells, with each merged cell repeated down the first column of its range."""
    if sheet.end:
        validate_cell_count(sheet.end[0] + 1, sheet.end[1] + 1, request.log)
    grid: Grid = sheet.to_python(skip_empty_area=False)
    merged_ranges = [
        (start, end)
        for start, end in merged_ranges
        if start[0] < len(grid) and start[1] < len(grid[0])
    ]
    for (top, left), (bottom, _) in merged_ranges:
        for row in grid[top : bottom + 1]:
            row[left] = grid[top][left]
    return _Sheet(grid, merged_ranges)


def _repeat_merged_cells_across(sheet: _Sheet, first_line: int) -> None:
    """Fill the ranges below the header. A title or a group name that spans columns stays single."""
    for (top, left), (bottom, right) in sheet.merged_ranges:
        for row in sheet.grid[max(top, first_line - 1) : bottom + 1]:
            if len(row) - row.count("") > 1:
                row[left : right + 1] = [row[left]] * len(row[left : right + 1])


def _choose_sheet(grids: dict[str, Grid], request: ReadRequest) -> str:
    """Return the sheet with the most expected names in one row, or else by far the largest."""
    keys = {fold_name(name) for name in request.expected_names}

    def count_expected_names(grid: Grid) -> int:
        rows = ({fold_name(to_label(cell)) for cell in row} for row in grid[:50])
        return max((len(keys & row) for row in rows), default=0)

    name_counts = {name: count_expected_names(grid) for name, grid in grids.items()}
    cell_counts = {
        name: sum(len(row) - row.count("") for row in grid)
        for name, grid in grids.items()
        if name_counts[name] == max(name_counts.values())
    }
    # A sheet that describes the columns has their names too, but is small beside the data.
    names = [name for name, count in cell_counts.items() if 10 * count >= max(cell_counts.values())]
    if len(names) > 1 and any(cell_counts.values()):
        listing = ", ".join(map(quote_value, names))
        raise request.log.make_error(
            f"choose one of {listing} with {request.log.format_option('sheet')}"
        )
    return names[0]
