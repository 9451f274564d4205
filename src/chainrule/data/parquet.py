"""The Parquet reader."""

import base64
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

STORED_INDEX_COLUMNS = pl.selectors.starts_with("__index_level_", "__null_dask_index__")
"""pandas and Dask store an unnamed index as a column. It is not a feature, and may reveal y."""

_FRACTIONAL_HOUR_OFFSET = re.compile(rb"[-+]\d\d:(?!00)\d\d")
_PERIOD_FREQUENCY = re.compile(r"\d*([A-Za-z]+)(?:-([A-Z]{3}))?")
_PERIOD_MONTH_COUNTS = {"M": 1, "Q": 3, "Y": 12, "A": 12}
_PERIOD_MICROSECOND_COUNTS = {"D": 86400e6, "h": 3600e6, "min": 60e6, "s": 1e6, "ms": 1e3, "us": 1}
_RENAMED_FREQUENCIES = {"H": "h", "T": "min", "S": "s", "L": "ms", "U": "us"}  # before pandas 2.2


def allow_fixed_offsets() -> None:
    """Let polars load a time zone such as "+05:30", on which it would otherwise panic."""
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def _convert_periods(ordinals: pl.Expr, frequency: str) -> pl.Expr:
    """Return the start of each pandas period. Ordinals count the periods since 1970."""
    match = _PERIOD_FREQUENCY.fullmatch(frequency)
    unit, anchor = match.groups("") if match else ("", "")
    unit = _RENAMED_FREQUENCIES.get(unit, unit)
    if unit in _PERIOD_MONTH_COUNTS:
        last_month = "JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC".index(anchor or "DEC") // 3 + 1
        months = ordinals * _PERIOD_MONTH_COUNTS[unit] + last_month - 12
        return pl.datetime(1970 + months // 12, months % 12 + 1, 1)
    if unit == "W":
        ordinals = 7 * ordinals - 10 + "SUNMONTUEWEDTHUFRISAT".index(anchor or "SUN") // 3
        unit = "D"
    if unit not in _PERIOD_MICROSECOND_COUNTS:
        return ordinals  # they are in the order of time
    return (ordinals * int(_PERIOD_MICROSECOND_COUNTS[unit])).cast(pl.Datetime("us"))


def _convert_extension_type(name: str, dtype: pl.BaseExtension) -> pl.Expr:
    """Return periods as dates, intervals as labels, and any other type as its storage."""
    storage = pl.selectors.by_name(name).as_expr().ext.storage()
    if dtype.ext_name() == "pandas.period":
        return _convert_periods(storage, json.loads(dtype.ext_metadata() or "")["freq"]).alias(name)
    if dtype.ext_name() == "pandas.interval":
        closed_side = json.loads(dtype.ext_metadata() or "")["closed"]
        opening = "[" if closed_side in ("left", "both") else "("
        closing = "]" if closed_side in ("right", "both") else ")"
        bounds = storage.struct.field("left"), storage.struct.field("right")
        return pl.format(f"{opening}{{}}, {{}}{closing}", *bounds).cast(pl.Categorical).alias(name)
    return storage


def scan_parquet_file(path: str | os.PathLike[str]) -> pl.LazyFrame:
    """Return the columns of one file in polars' own types, without a stored row index."""
    path = os.fspath(path)
    with open(path, "rb") as file:
        arrow_schema = base64.b64decode(pl.read_parquet_metadata(file).get("ARROW:schema", ""))
    if _FRACTIONAL_HOUR_OFFSET.search(arrow_schema):
        allow_fixed_offsets()
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False).drop(STORED_INDEX_COLUMNS)
    return scan.with_columns(
        _convert_extension_type(name, dtype)
        for name, dtype in scan.collect_schema().items()
        if isinstance(dtype, pl.BaseExtension)
    )


@contextmanager
def translate_read_errors(source_name: object) -> Iterator[None]:
    """Convert an error of polars to a one-line ValueError that names ``source_name``."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"Cannot read {source_name}: {str(error).splitlines()[0]}") from None
