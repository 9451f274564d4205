"""Writing a table as an .xlsx workbook. A value that no cell type can hold is written as text."""

import datetime
import io
import tempfile
from collections.abc import Iterable
from typing import IO, Any

import polars as pl

from chainrule.tables.files.value_formatting import format_values
from chainrule.tables.log import FileError

MAX_ROW_COUNT = 1_048_576
MAX_COLUMN_COUNT = 16_384
MAX_CELL_LENGTH = 32_767
MAX_DIGIT_COUNT = 15  # A spreadsheet rounds a number with more significant digits.
MAX_NUMERIC_TEXT_LENGTH = 11  # A longer number is displayed as 1.23E+11.
COLUMN_WIDTH = 20
# Spreadsheets have no earlier dates than 1900, and disagree on those before its false leap day.
MIN_DATE = datetime.date(1900, 3, 1)
MAX_DATE = datetime.date(9999, 12, 31)
_CANONICAL_NUMBER = r"^(0|-?[1-9][0-9]*|-?(0|[1-9][0-9]*)\.[0-9]*[1-9])$"
_NUMBER_FORMATS = {
    pl.Date: "yyyy-mm-dd",
    pl.Datetime: "yyyy-mm-dd hh:mm:ss",
    pl.Time: "hh:mm:ss",
    pl.Duration: "[h]:mm:ss",
}


def write_workbook(blocks: Iterable[pl.DataFrame], file: IO[bytes], name: str) -> None:
    """Write `blocks` to one sheet. Errors call the file `name`."""
    import xlsxwriter

    # XlsxWriter leaves its archive open when a write to it fails, so the archive is in memory.
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        options = {"constant_memory": True, "tmpdir": directory}
        try:
            with xlsxwriter.Workbook(archive, options) as workbook:
                _write_sheet(workbook, blocks, name)
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # It wraps the OSError of a temporary file.
    file.write(archive.getbuffer())


def _write_sheet(workbook: Any, blocks: Iterable[pl.DataFrame], name: str) -> None:
    sheet = workbook.add_worksheet()
    # The default handler would turn text into formulas and links.
    sheet.add_write_handler(str, type(sheet).write_string)
    row_index = 0
    for block in blocks:
        if max(row_index, 1) + block.height > MAX_ROW_COUNT or block.width > MAX_COLUMN_COUNT:
            raise FileError(
                f"{name}: a sheet holds at most {MAX_ROW_COUNT:,} rows and {MAX_COLUMN_COUNT:,}"
                " columns. Write .csv or .parquet"
            )
        if row_index == 0:
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, block.width - 1, COLUMN_WIDTH)
            sheet.write_row(0, 0, block.columns, workbook.add_format({"bold": True}))
            row_index = 1
        formats = [_add_cell_format(workbook, dtype) for dtype in block.dtypes]
        for row in zip(*map(_to_cell_values, block), strict=True):
            for column_index, value in enumerate(row):
                if value is not None and sheet.write(
                    row_index, column_index, value, formats[column_index]
                ):
                    raise FileError(
                        f"{name}: a cell holds at most {MAX_CELL_LENGTH:,} characters, and row"
                        f" {row_index + 1} of column {block.columns[column_index]!r} has more."
                        " Write .csv or .parquet"
                    )
            row_index += 1


def _add_cell_format(workbook: Any, dtype: pl.DataType) -> Any:
    number_format = "0" if dtype.is_integer() else _NUMBER_FORMATS.get(dtype.base_type())
    return workbook.add_format({"num_format": number_format}) if number_format else None


def _to_cell_values(column: pl.Series) -> list[object]:
    """Return each value as a typed cell's value where that is lossless, and as text otherwise."""
    texts = format_values(column)
    values, is_lossless = _convert_to_cell_type(column, texts)
    is_lossless = is_lossless.fill_null(False)
    typed_values = pl.select(pl.when(is_lossless).then(values)).to_series().to_list()
    if is_lossless.all():
        return typed_values
    pairs = zip(typed_values, texts.to_list(), strict=True)
    return [text if value is None else value for value, text in pairs]


def _convert_to_cell_type(column: pl.Series, texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return `column` in a type that cells have, and the mask of the values that this preserves."""
    dtype = column.dtype
    if dtype == pl.Boolean:
        return column, column.is_not_null()
    if dtype.is_temporal():
        # A cell has no time zone, and is read back to the millisecond.
        is_lossless = ~texts.str.contains(r"\.\d{4}|T.*[-+]|^-")
        if dtype in (pl.Date, pl.Datetime):
            is_lossless &= column.cast(pl.Date).is_between(MIN_DATE, MAX_DATE)
        return column, is_lossless
    # Through text, 0.1 in float32 stays 0.1 and does not become 0.10000000149.
    numbers = texts.cast(pl.Float64, strict=False)
    if dtype.is_float():
        return numbers, numbers.is_finite()
    if dtype.is_numeric():
        return numbers, texts.str.count_matches(r"\d") <= MAX_DIGIT_COUNT
    # Text becomes a number only if the sheet displays the same characters, unlike 007 or 1.10.
    is_short = texts.str.len_bytes() <= MAX_NUMERIC_TEXT_LENGTH
    return numbers, is_short & texts.str.contains(_CANONICAL_NUMBER)
