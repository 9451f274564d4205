"""The parser of date columns."""

import datetime
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from chainrule.tables.cells import (
    DATE_TYPES,
    resolve_time_zone,
)
from chainrule.tables.log import quote_value
from chainrule.tables.parsing import dates
from chainrule.tables.parsing.column_parser import ColumnParser, ParseContext
from chainrule.tables.parsing.errors import make_ambiguity_error
from chainrule.tables.parsing.numbers import (
    InvalidCellError,
)
from chainrule.tables.raw_columns import RawColumn
from chainrule.tables.schema import ColumnSchema, DateOrder

_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)
_NOT_A_TIME = np.iinfo(np.int64).min


def count_microseconds(time: datetime.date | np.datetime64, time_zone: str | None) -> int:
    """Return the microseconds from 1970 to the local time in ``time_zone``, or in its own."""
    if isinstance(time, np.datetime64):
        return int(time.astype("M8[us]").astype(np.int64))
    if not isinstance(time, datetime.datetime):
        time = datetime.datetime(time.year, time.month, time.day)
    elif time.tzinfo is not None:
        time = time.astimezone(resolve_time_zone(time_zone)) if time_zone else time
        time = time.replace(tzinfo=None)
    # The base class's method, because pandas' subclass subtracts ten times slower.
    return datetime.datetime.__sub__(time, _EPOCH) // _MICROSECOND


class DateColumnParser(ColumnParser):
    """Convert dates to local times without a zone."""

    def __init__(self, schema: ColumnSchema, context: ParseContext) -> None:
        super().__init__(schema, context)
        self._order = context.options.dates

    def parse(self, column: RawColumn) -> NDArray[np.datetime64]:
        times = self._convert_to_local_times(column)
        if self._context.is_training and self.schema.max_year is None and not np.isnat(times).all():
            limits = np.array([np.nanmin(times), np.nanmax(times)])
            first_year, last_year = (limits.astype("M8[Y]").astype(int) + 1970).tolist()
            max_year = dates.choose_max_year_around(first_year, last_year)
            self.schema = replace(self.schema, max_year=max_year)
        return times

    def _convert_to_local_times(self, column: RawColumn) -> NDArray[np.datetime64]:
        times = column.typed_values
        if times is None or times.dtype.kind != "M":
            date_column, times_of_day = column.split_times_of_day(self.schema.time_zone == "UTC")
            return np.asarray(self._parse_cells(date_column).view("M8[us]") + times_of_day)
        if column.time_zone is None:
            return times
        time_zone = self.schema.time_zone or column.time_zone
        offset = resolve_time_zone(time_zone).utcoffset(None)
        if offset is not None:
            return np.asarray(times + np.timedelta64(offset))
        from chainrule.tables.polars_columns import convert_from_utc

        return convert_from_utc(times, time_zone)

    def _parse_cells(self, column: RawColumn) -> NDArray[np.int64]:
        cells = column.factorized
        parts = {
            cell.strip(): dates.split_date(cell.strip())
            for cell in cells.values
            if isinstance(cell, str)
        }
        fields = {part.fields for part in parts.values() if isinstance(part, dates.DateParts)}
        self._order = order = self._order or self._detect_order(column, fields)
        max_year = self.schema.max_year or dates.choose_max_year(fields, order)
        self.schema = replace(
            self.schema, date_order=order or self.schema.date_order, max_year=max_year
        )
        short_dates = (date for date in fields if date.has_short_year)
        self._note_short_years(
            column.name, [dates.build_date(date, order, max_year or 0) for date in short_dates]
        )

        def convert(cell: object) -> int:
            time = parts[cell] if isinstance(cell, str) else cell
            if isinstance(time, dates.DateParts):
                time = dates.build_datetime(time, order, max_year or 0)
            if not isinstance(time, DATE_TYPES):
                raise InvalidCellError(f"a {order} date" if order else "a date")
            return count_microseconds(time, self.schema.time_zone)

        return self._convert_cells(column, cells, convert, _NOT_A_TIME)

    def _detect_order(self, column: RawColumn, fields: set[dates.DateFields]) -> DateOrder | None:
        orders = dates.detect_date_orders(fields)
        if not orders:
            return None
        training_order = self.schema.date_order
        if training_order:
            valid_count = len(dates.list_valid_dates(fields, training_order))
            if valid_count >= len(dates.list_valid_dates(fields, orders[0])):
                return training_order
        if len(orders) == 1:
            return orders[0]
        cell = next(cell for cell in column.factorized.values if _has_ambiguous_order(cell))
        candidates = " or the ".join(order.removesuffix("-first") for order in orders)
        choices = [("dates", order) for order in orders]
        raise make_ambiguity_error(column, cell, f"may have the {candidates} first", choices)

    def _note_short_years(self, name: str, times: list[datetime.datetime | None]) -> None:
        years = [time.year for time in times if time]
        if self._context.is_training and years and min(years) < 1970:
            self._context.log.add_note(
                f"In column {quote_value(name)}, two-digit years are read as {min(years)} to"
                f" {max(years)}."
            )


def _has_ambiguous_order(cell: object) -> bool:
    parts = dates.split_date(cell.strip()) if isinstance(cell, str) else None
    return isinstance(parts, dates.DateParts) and parts.fields.order is None
