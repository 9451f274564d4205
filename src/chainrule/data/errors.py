"""Errors that name a row of the input."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import SupportsInt

from chainrule.utils.array_types import IndexArray


class RowError(ValueError):
    """An invalid value in one row. The message is ``f"{prefix}row {row_index}{suffix}"``.

    Code that validates a subset of the rows uses `remap_row_errors` to name the original row.
    """

    def __init__(self, prefix: str, row_index: SupportsInt, suffix: str = ".") -> None:
        super().__init__(f"{prefix}row {row_index}{suffix}")
        self.prefix = prefix
        self.row_index = int(row_index)
        self.suffix = suffix

    def __reduce__(self) -> tuple[type[RowError], tuple[str, int, str]]:
        return type(self), (self.prefix, self.row_index, self.suffix)


@contextmanager
def remap_row_errors(row_indices: IndexArray | int) -> Iterator[None]:
    """Make a `RowError` about a subset name the row of the whole input.

    Parameters
    ----------
    row_indices : ndarray or int
        The original index of each row of the subset; for a slice, its start.
    """
    try:
        yield
    except RowError as error:
        if isinstance(row_indices, int):
            row_index = row_indices + error.row_index
        elif error.row_index < len(row_indices):
            row_index = row_indices[error.row_index]
        else:
            raise
        raise RowError(error.prefix, row_index, error.suffix) from None


@contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    """Put ``prefix``, such as a file name, before the message of a ValueError."""
    try:
        yield
    except ValueError as error:
        if not prefix:
            raise
        if isinstance(error, RowError):
            raise RowError(prefix + error.prefix, error.row_index, error.suffix) from None
        raise ValueError(f"{prefix}{error}") from None
