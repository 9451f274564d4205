"""Single cells of any Python type: missing values, labels and time zones."""

import datetime
import math
import numbers
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np

NUMBER_TYPES = numbers.Real, Decimal, np.bool_
DURATION_TYPES = datetime.timedelta, datetime.time, np.timedelta64
DATE_TYPES = datetime.date, np.datetime64
BOOLEAN_TYPES = bool, np.bool_

_MAX_FLOAT32 = float(np.finfo(np.float32).max)


def is_missing(value: object) -> bool:
    """Return whether ``value`` is None, NaN, NaT, pandas' NA or a blank string."""
    if isinstance(value, str):
        return not value.strip()
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA has no truth value
        return True


def convert_to_float(value: object) -> float | None:
    """Return a typed cell as a float, or None. Durations and times of day count in seconds."""
    if isinstance(value, datetime.time):
        return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if not isinstance(value, NUMBER_TYPES):
        return None
    return float(value) if not isinstance(value, int) or value.bit_length() < 1024 else math.inf


def resolve_time_zone(name: str) -> datetime.tzinfo:
    """Return the zone for a name such as "Asia/Tokyo", "+09:00" or "UTC+09:00"."""
    offset = name.removeprefix("UTC")
    if offset.startswith(("+", "-")):
        return datetime.datetime.strptime(offset, "%z").tzinfo or datetime.UTC
    return ZoneInfo(name) if offset else datetime.UTC


def to_label(value: object) -> str:
    """Return the label of a cell, whatever its type: 1 and 1.0 give "1", a missing value ""."""
    if isinstance(value, str):
        return value.strip()
    if is_missing(value):
        return ""
    if isinstance(value, float | np.floating | Decimal) and math.isfinite(value):
        return str(int(value)) if value == int(value) else _format_float(float(value))
    if isinstance(value, DATE_TYPES):
        return str(value).replace("T", " ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):  # pandas' subclass prints differently
        return str(datetime.timedelta(value.days, value.seconds, value.microseconds))
    return str(value)


def _format_float(value: float) -> str:
    """Return the shortest decimal, so that 0.1 in float32 and in float64 give the same label."""
    if abs(value) < _MAX_FLOAT32 and float(np.float32(value)) == value:
        return repr(float(str(np.float32(value))))
    return repr(value)
