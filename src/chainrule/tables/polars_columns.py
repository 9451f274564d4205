"""polars series as raw columns. Tables of other libraries are read without importing polars."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chainrule.tables.raw_columns import (
    ArrayColumn,
    CastResult,
    DictionaryColumn,
    Factorized,
    NestedCell,
    RawColumn,
    factorize_cells,
)
from chainrule.tables.schema import DecimalMark

# Below this length, Python is faster than the fixed cost of polars expressions.
_MIN_VECTORIZED_LENGTH = 2_000
_NO_ROWS = np.zeros(0, np.intp)
_SAMPLE_ROW_COUNT = 10_000
_TIMESTAMP = (
    r"^(?<date>[0-9/.-]{6,10})[ T](?<h>[01]?[0-9]|2[0-3]):(?<m>[0-5][0-9])"
    r"(?::(?<s>[0-5][0-9](?:\.[0-9]{1,6})?))?"
)
_GROUPED_DIGITS = r"(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?"


def _cast_formatted_numerals(strings: pl.Series, affix: str) -> pl.Series:
    """Cast strings such as "-$1,234.5" or "12 kg", whose decimal mark is a point."""
    escaped_affix = pl.escape_regex(affix)
    prefix = f"(?:{escaped_affix})?" if affix in ("$", "€", "£", "¥", "₹") else ""
    is_match = strings.str.contains(f"^-?{prefix}{_GROUPED_DIGITS}(?: ?{escaped_affix})?$")
    numerals = strings.str.replace_many(dict.fromkeys([",", " ", affix or ","], ""))
    return numerals.cast(pl.Float64, strict=False).set(~is_match.fill_null(False), None)


def _factorize_strings(strings: pl.Series) -> Factorized[Any]:
    if len(strings) < _MIN_VECTORIZED_LENGTH:
        return factorize_cells(strings.to_list())
    distinct_strings = strings.drop_nulls().unique(maintain_order=True)
    values = distinct_strings.to_list()
    codes = strings.cast(pl.Enum(distinct_strings)).to_physical().cast(pl.Int32)
    if strings.has_nulls():
        codes = codes.fill_null(len(values))
        values.append(None)
    return Factorized(values, codes.to_numpy())


class StringSeriesColumn(RawColumn):
    """A column of polars strings, such as a field of a CSV file."""

    def __init__(self, name: str, strings: pl.Series, is_categorical: bool = False) -> None:
        self.name = name
        self.is_categorical = is_categorical
        self._strings = strings
        self._cast_results: dict[tuple[DecimalMark, str], CastResult] = {}

    def _factorize(self) -> Factorized[Any]:
        return _factorize_strings(self._strings)

    def cast_numerals(self, decimal_mark: DecimalMark, affix: str = "") -> CastResult:
        if (decimal_mark, affix) not in self._cast_results:
            self._cast_results[decimal_mark, affix] = self._cast(decimal_mark, affix)
        return self._cast_results[decimal_mark, affix]

    def _cast(self, decimal_mark: DecimalMark, affix: str) -> CastResult:
        strings = self._strings
        if decimal_mark == ",":
            strings = strings.str.replace_many({",": ".", ".": ","})
        numbers = strings.cast(pl.Float64, strict=False)
        null_count = numbers.null_count()
        if null_count - strings.null_count() >= max(_MIN_VECTORIZED_LENGTH, len(strings) // 4):
            numbers = numbers.fill_null(_cast_formatted_numerals(strings, affix))
        has_formatted_numerals = numbers.null_count() < null_count
        values = numbers.to_numpy()
        if numbers.null_count() == strings.null_count():
            return CastResult(values, _NO_ROWS, Factorized([], _NO_ROWS), has_formatted_numerals)
        if len(strings) >= _MIN_VECTORIZED_LENGTH:
            rows = (numbers.is_null() & strings.is_not_null()).arg_true()
            cells = _factorize_strings(self._strings.gather(rows))
            return CastResult(
                values, rows.to_numpy().astype(np.intp), cells, has_formatted_numerals
            )
        all_cells = self._strings.to_list()
        row_indices = [row for row in np.flatnonzero(np.isnan(values)).tolist() if all_cells[row]]
        cells = factorize_cells([all_cells[row] for row in row_indices])
        return CastResult(values, np.array(row_indices, np.intp), cells)

    def split_times_of_day(self, is_utc: bool) -> tuple[RawColumn, NDArray[np.timedelta64]]:
        strings = self._strings
        if len(strings) < _MIN_VECTORIZED_LENGTH or ":" not in "".join(
            self.get_leading_strings(20)
        ):
            return super().split_times_of_day(is_utc)
        pattern = _TIMESTAMP + (r"(?:Z|\+00:?00)?$" if is_utc else "$")
        parts = strings.str.extract_groups(pattern).struct.unnest()
        hours, minutes, seconds = (pl.col(name).cast(pl.Float64).fill_null(0) for name in "hms")
        microseconds = parts.select(((60 * hours + minutes) * 60 + seconds) * 1e6).to_series()
        dates = StringSeriesColumn(self.name, parts["date"].fill_null(strings))
        return dates, microseconds.round().cast(pl.Int64).to_numpy().view("m8[us]")

    def sample_rows(self) -> RawColumn:
        if len(self._strings) < 2 * _SAMPLE_ROW_COUNT:
            return self
        strings = self._strings.drop_nulls()
        stride = max(len(strings) // _SAMPLE_ROW_COUNT, 1)
        return StringSeriesColumn(self.name, strings.gather_every(stride))

    def get_cell(self, row_index: int) -> object:
        return self._strings[row_index]

    def get_leading_strings(self, max_count: int) -> list[str]:
        strings = list(filter(None, self._strings.head(max_count).to_list()))
        return strings or self._strings.drop_nulls().head(max_count).to_list()

    def get_punctuated_strings(self) -> list[str]:
        strings = self._strings
        if strings.cast(pl.Int64, strict=False).null_count() == strings.null_count():
            return []
        return strings.filter(strings.str.contains("[.,]")).unique(maintain_order=True).to_list()


def adapt_strings(name: str, strings: list[str | None]) -> RawColumn:
    """Return a list of strings as a column with the vectorized shortcuts."""
    return StringSeriesColumn(name, pl.Series(strings, dtype=pl.String))


def adapt_polars_series(name: str, series: pl.Series) -> RawColumn:
    """Return ``series`` as a raw column. Numeric data without nulls is not copied."""
    dtype = series.dtype
    if dtype == pl.String:
        return StringSeriesColumn(name, series)
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return StringSeriesColumn(name, series.cast(pl.String), is_categorical=True)
    if isinstance(dtype, pl.Datetime | pl.Date | pl.Duration):
        return ArrayColumn(name, series.to_numpy(), getattr(dtype, "time_zone", None))
    if dtype.is_nested() or dtype == pl.Binary:
        cell = NestedCell(dtype.base_type().__name__.lower())
        return DictionaryColumn(name, [cell], np.zeros(len(series), np.int32))
    if dtype.is_float() or (dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128)):
        values = series.to_numpy()
        # Nulls turn integers into floats, which round those above 2**53.
        if dtype.is_float() or not series.has_nulls() or not (np.abs(values) >= 2**53).any():
            return ArrayColumn(name, values)
    if dtype == pl.Boolean and not series.has_nulls():
        return ArrayColumn(name, series.to_numpy())
    return ArrayColumn(name, np.fromiter(series.to_list(), object, len(series)))


def convert_from_utc(times: NDArray[np.datetime64], time_zone: str) -> NDArray[np.datetime64]:
    """Return UTC ``times`` as local times in a zone of the time zone database."""
    utc_times = pl.Series(times.astype("M8[us]")).dt.replace_time_zone("UTC")
    return utc_times.dt.convert_time_zone(time_zone).dt.replace_time_zone(None).to_numpy()
