"""Lossless text for the values that an output format has no type for."""

import polars as pl

_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


def format_values(column: pl.Series) -> pl.Series:
    """Return `column` as text: ISO 8601 dates, H:MM:SS durations, JSON lists and hex bytes."""
    dtype = column.dtype
    if isinstance(dtype, pl.Duration):
        return _format_durations(column, dtype.time_unit)
    if isinstance(dtype, pl.Datetime):
        return column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if dtype.time_zone else ""))
    if dtype == pl.Time:
        return column.dt.to_string("%H:%M:%S%.f")
    if dtype == pl.Binary:
        return column.bin.encode("hex")
    if dtype.is_nested():
        objects = column.alias("v").to_frame().to_struct().struct.json_encode()
        texts = objects.str.strip_prefix('{"v":').str.strip_suffix("}")
        return texts.set(column.is_null(), None).alias(column.name)
    return column.cast(pl.String)


def _format_durations(column: pl.Series, time_unit: str) -> pl.Series:
    ticks_per_second = _TICKS_PER_SECOND[time_unit]
    ticks = pl.lit(column.to_physical())
    seconds = ticks.abs() // ticks_per_second
    # The leading 1 preserves the zeros that follow the decimal point.
    fraction_digits = (
        (ticks.abs() % ticks_per_second + ticks_per_second).cast(pl.String).str.slice(1)
    )
    text = pl.format(
        "{}{}:{}:{}.{}",
        pl.when(ticks < 0).then(pl.lit("-")).otherwise(pl.lit("")),
        seconds // 3600,
        (seconds // 60 % 60).cast(pl.String).str.zfill(2),
        (seconds % 60).cast(pl.String).str.zfill(2),
        fraction_digits.str.strip_chars_end("0"),
    )
    return pl.select(text.str.strip_suffix(".").alias(column.name)).to_series()
