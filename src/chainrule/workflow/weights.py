"""Validation of a file's column of row weights."""

import polars as pl

from chainrule.tables.files import ReadLog, quote_value


def validate_weights(weights: pl.Series, lines: pl.Series, log: ReadLog) -> None:
    """Raise a `FileError` that names the first line whose weight is not a number of at least 0."""
    values = weights.cast(pl.Float64, strict=False)
    is_valid = (values.is_finite() & (values >= 0)).fill_null(False)
    if weights.is_empty() or (weights.dtype.is_numeric() and is_valid.all()):
        return
    index = 0 if is_valid.all() else (~is_valid).arg_true()[0]
    value = "missing" if weights[index] is None else quote_value(str(weights[index]))
    message = f"the weight {quote_value(weights.name)} must be a number from 0 up, but is {value}"
    raise log.make_error(message, lines[index])
