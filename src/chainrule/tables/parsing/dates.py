"""Dates in text: 2024-01-31, 31/01/2024, 1/31/24, 31 Jan 2024, 2024-01, 2024Q1, with times."""

import datetime
import functools
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from chainrule.tables.parsing.numbers import parse_clock
from chainrule.tables.schema import DateOrder

_MONTH_NAMES = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES, 1)
    for length in range(3, len(name) + 1)
}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d\d:)")
_DATE_AND_TIME = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?(?P<date>[^:]{4,30}?)"
    r"(?:(?:T|,? +(?:at )?)(?P<time>\d\d?:\d\d[\d:.,]*(?: ?[ap]\.?m\.?)?)"
    r" ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?",
    re.I,
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH_NAME = r"(?P<month>[a-z]{3,9})"
_UNAMBIGUOUS_DATES = [
    re.compile(pattern, re.I)
    for pattern in (
        r"(?P<year>\d{4})(?:[-/.]|年)(?P<month>\d\d?|[a-z]{3,9})(?:[-/.]|月)(?P<day>\d\d?)日?",
        rf"{_DAY}[-./ ]*{_MONTH_NAME}[-./, ]*{_YEAR}",
        rf"{_MONTH_NAME}[-./ ]+{_DAY}[-./, ]+{_YEAR}",
        r"(?P<year>(?:1[89]|2[01])\d\d)[-/](?P<month>\d\d)",
        r"(?P<month>\d\d?)/(?P<year>(?:1[89]|2[01])\d\d)",
        rf"{_MONTH_NAME}[-./, ]+(?P<year>\d{{4}})",
        r"(?P<year>\d{4})[- ]?Q(?P<quarter>[1-4])",
        r"Q(?P<quarter>[1-4])[-/ ](?P<year>\d{4})",
    )
]
_AMBIGUOUS_DATE = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
_MIN_YEAR_GAP = 5
_MAX_YEARS_AHEAD = 15


class DateFields(NamedTuple):
    """The numbers of a date, in the order in which they were written."""

    first: int
    second: int
    third: int
    order: DateOrder | None
    """None if the text does not tell, as in 01/02/03."""

    has_short_year: bool
    is_dotted: bool = False
    has_day: bool = True


class DateParts(NamedTuple):
    """A date whose field order and century may not be known yet, with its time and zone."""

    fields: DateFields
    seconds: float
    zone: datetime.tzinfo | None


@functools.lru_cache(maxsize=1 << 14)
def _split_date_fields(text: str) -> DateFields | None:
    if match := _AMBIGUOUS_DATE.fullmatch(text):
        first, separator, second, third = match.groups()
        has_short_year = len(third) == 2
        return DateFields(
            int(first), int(second), int(third), None, has_short_year, separator == "."
        )
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _UNAMBIGUOUS_DATES)), None)
    if match is None:
        return None
    groups = match.groupdict()
    if "quarter" in groups:
        month = 3 * int(groups["quarter"]) - 2
    elif groups["month"].isdigit():
        month = int(groups["month"])
    elif groups["month"].lower() in _MONTH_NUMBERS:
        month = _MONTH_NUMBERS[groups["month"].lower()]
    else:
        return None
    year = groups["year"]
    day = int(groups.get("day", 1))
    return DateFields(int(year), month, day, "year-first", len(year) == 2, has_day="day" in groups)


def split_date(text: str) -> datetime.datetime | DateParts | None:
    """Return a stripped string as a datetime if it is ISO 8601, else as parts, or None."""
    if _ISO_DATE.match(text):
        try:
            return datetime.datetime.fromisoformat(text)
        except ValueError:
            pass  # the time may have another form, such as 6:30 PM
    match = _DATE_AND_TIME.fullmatch(text)
    fields = match and _split_date_fields(match["date"])
    if not match or not fields:
        return None
    seconds = parse_clock(match["time"], "h:mm") if match["time"] else 0.0
    if seconds is None or seconds > 86400:
        return None
    try:
        zone = _parse_zone(match["zone"]) if match["zone"] else None
    except ValueError:
        return None
    return DateParts(fields, seconds, zone)


@functools.lru_cache(maxsize=256)
def _parse_zone(text: str) -> datetime.tzinfo | None:
    return datetime.UTC if text.isalpha() else datetime.time.fromisoformat(f"00:00{text}").tzinfo


def _order_fields(fields: DateFields, order: DateOrder | None) -> tuple[int, int, int]:
    """Return the year, the month and the day."""
    match fields.order or order:
        case "month-first":
            return fields.third, fields.first, fields.second
        case "day-first":
            return fields.third, fields.second, fields.first
    return fields.first, fields.second, fields.third


def build_date(
    fields: DateFields, order: DateOrder | None, max_year: int = 2069
) -> datetime.datetime | None:
    """Return midnight of a date, or None if it is invalid. ``max_year`` sets the century."""
    year, month, day = _order_fields(fields, order)
    if fields.has_short_year:
        year = max_year - (max_year - year) % 100
    try:
        return datetime.datetime(year, month, day)
    except ValueError:
        return None


def build_datetime(
    parts: DateParts, order: DateOrder | None, max_year: int
) -> datetime.datetime | None:
    """Return a date with its time and zone, or None if it is invalid."""
    midnight = build_date(parts.fields, order, max_year)
    if midnight is None or not (parts.seconds or parts.zone):
        return midnight
    return (midnight + datetime.timedelta(seconds=parts.seconds)).replace(tzinfo=parts.zone)


def list_valid_dates(dates: Iterable[DateFields], order: DateOrder) -> list[datetime.datetime]:
    """Return those ``dates`` that are valid in ``order``."""
    return list(filter(None, (build_date(fields, order) for fields in dates)))


def detect_date_orders(dates: Collection[DateFields]) -> list[DateOrder]:
    """Return the orders that fit distinct ``dates`` best: several if that is ambiguous.

    The result is empty if no date needs an order.
    """
    dates = [fields for fields in dates if fields.order is None]
    day_first = list_valid_dates(dates, "day-first")
    month_first = list_valid_dates(dates, "month-first")
    year_first = list_valid_dates(dates, "year-first")
    best = max(day_first, month_first, key=len)
    orders: list[DateOrder]
    if len(year_first) > len(best):
        return ["year-first"]
    if not best:
        return []
    if len(day_first) < len(month_first):
        orders = ["month-first"]
    elif len(day_first) > len(month_first) or all(fields.is_dotted for fields in dates):
        orders = ["day-first"]  # no locale that writes dates with points puts the month first
    else:
        orders = ["day-first", "month-first"]
    # 24-01-15 is valid day-first too, but its days, read as years, then spread over decades.
    is_year_first_valid = len(year_first) >= max(len(best), 10)
    if is_year_first_valid and 3 * (max(year_first) - min(year_first)) < max(best) - min(best):
        orders.append("year-first")
    return orders


def choose_max_year(dates: Iterable[DateFields], order: DateOrder | None) -> int | None:
    """Return the latest year that a two-digit year means, or None if no date has one.

    The century changes in a gap between the years, so that consecutive years stay consecutive,
    and never so late that a date lies decades in the future.
    """
    years = {_order_fields(fields, order)[0] for fields in dates if fields.has_short_year}
    if not years:
        return None
    current_year = datetime.date.today().year

    def is_gap_after(year: int) -> bool:
        return not any((year + step) % 100 in years for step in range(1, _MIN_YEAR_GAP + 1))

    def compute_span(max_year: int) -> int:
        ages = [(max_year - year) % 100 for year in years]
        return max(ages) - min(ages)

    for year in range(current_year, current_year + _MAX_YEARS_AHEAD - _MIN_YEAR_GAP + 1):
        if is_gap_after(year):
            max_year = year + _MIN_YEAR_GAP
            while max_year < current_year + _MAX_YEARS_AHEAD and is_gap_after(max_year):
                max_year += 1  # leave room for the dates of later files
            future_years = [y for y in range(current_year + 1, max_year + 1) if y % 100 in years]
            # Birth years such as 30, 35, 45 and 60 are closer together if none is in the future.
            earlier_max_year = min(future_years, default=max_year + 1) - 1
            return min(max_year, earlier_max_year, key=compute_span)
    past_years = range(current_year, current_year - _MAX_YEARS_AHEAD, -1)
    return next((year + _MIN_YEAR_GAP for year in past_years if is_gap_after(year)), current_year)


def choose_max_year_around(first_year: int, last_year: int) -> int | None:
    """Return the end of a century that contains the years of training, if one does.

    It applies to later tables that abbreviate their years.
    """
    if last_year - first_year >= 100:
        return None
    latest_year = datetime.date.today().year + _MAX_YEARS_AHEAD
    return max(last_year, min(latest_year, first_year + 99 - _MIN_YEAR_GAP))
