"""Columns before parsing, behind one interface for every frame library and file format."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainrule.tables.schema import DecimalMark
from chainrule.utils.array_types import Float64Array, IndexArray

type CodeArray = NDArray[np.signedinteger[Any]]


class Factorized[T](NamedTuple):
    """A column as a list of values, and the index of each row's value in that list."""

    values: list[T]
    codes: CodeArray

    def count_rows(self) -> IndexArray:
        """Return the number of rows that have each of the ``values``."""
        return np.bincount(self.codes, minlength=len(self.values))


@dataclass(frozen=True)
class NestedCell:
    """A hashable substitute for a cell that is a list, a record or another container."""

    type_name: str

    def __str__(self) -> str:
        return f"a {self.type_name}"


class CastResult(NamedTuple):
    """The result of a vectorized cast of plain numerals, such as "-1.5e3", to floats."""

    values: Float64Array
    """One for each row; NaN where the cell is null or is not a plain numeral."""

    remaining_rows: IndexArray
    """The rows whose cell is neither null nor a plain numeral."""

    remaining_cells: Factorized[Any]
    """The cells of ``remaining_rows``."""

    has_formatted_numerals: bool = False
    """Whether numerals with thousands marks or an affix are among the ``values``."""


def factorize_cells(cells: Sequence[Any]) -> Factorized[Any]:
    """Return the distinct ``cells`` in order of appearance, and each cell's index among them."""
    try:
        indices = {cell: index for index, cell in enumerate(dict.fromkeys(cells))}
    except TypeError:
        return factorize_cells([_make_hashable(cell) for cell in cells])
    return Factorized(list(indices), np.fromiter(map(indices.get, cells), np.int32, len(cells)))


def _make_hashable(cell: object) -> object:
    try:
        hash(cell)
    except TypeError:
        return NestedCell(type(cell).__name__)
    return cell


class RawColumn(ABC):
    """The cells of one column, as the source stores them.

    Parsing converts each distinct cell once, so `factorized` is all that a subclass must provide.
    The other members let a subclass offer vectorized shortcuts.

    Attributes
    ----------
    name : str
        The column name, for messages.
    is_categorical : bool
        Whether the source declares the cells to be labels.
    typed_values : ndarray or None
        The cells, if they have a numeric, boolean, timedelta64 or datetime64 dtype.
    time_zone : str or None
        The zone of the source's dtype. If it is set, ``typed_values`` are in UTC.
    """

    name: str
    is_categorical = False
    typed_values: NDArray[Any] | None = None
    time_zone: str | None = None

    @cached_property
    def factorized(self) -> Factorized[Any]:
        """The distinct cells as Python objects, in order of appearance."""
        return self._factorize()

    @abstractmethod
    def _factorize(self) -> Factorized[Any]: ...

    def cast_numerals(self, decimal_mark: DecimalMark, affix: str = "") -> CastResult | None:
        """Cast the cells that are plain numerals, or return None if the source cannot.

        A source may also cast numerals with thousands marks or ``affix``, a currency or unit.
        """
        return None

    def split_times_of_day(self, is_utc: bool) -> tuple[RawColumn, NDArray[np.timedelta64]]:
        """Return the cells without their times of day, so that they repeat more, and the times.

        A source may leave any cell whole. ``is_utc`` allows it to remove an offset of zero.
        """
        return self, np.zeros(1, "m8[us]")

    def sample_rows(self) -> RawColumn:
        """Return evenly spaced rows if that saves factorizing a long column, else the column."""
        return self

    def get_cell(self, row_index: int) -> object:
        """Return the cell of one row."""
        return self.factorized.values[self.factorized.codes[row_index]]

    def get_leading_strings(self, max_count: int) -> list[str]:
        """Return some of the first string cells, at most ``max_count``."""
        if self.typed_values is not None:
            return []
        return [cell for cell in self.factorized.values[:max_count] if isinstance(cell, str)]

    def get_punctuated_strings(self) -> list[str]:
        """Return the distinct string cells that contain a point or a comma."""
        if self.typed_values is not None:
            return []
        strings = (cell for cell in self.factorized.values if isinstance(cell, str))
        return [string for string in strings if "." in string or "," in string]


class ArrayColumn(RawColumn):
    """A column in a one-dimensional NumPy array of any dtype."""

    def __init__(self, name: str, values: NDArray[Any], time_zone: str | None = None) -> None:
        if values.dtype.kind == "c":
            raise ValueError(f"Complex data not supported: column {name!r} has complex numbers.")
        self.name = name
        self.time_zone = time_zone
        self._values = values
        if values.dtype.kind in "biufmM":
            self.typed_values = values

    def _factorize(self) -> Factorized[Any]:
        values = self._values
        kind = values.dtype.kind
        if self.typed_values is None:
            return factorize_cells((np.char.decode(values) if kind == "S" else values).tolist())
        if kind in "mM":
            values = values.astype(f"{kind}8[us]")  # tolist would give finer units as integers
        distinct_values, codes = np.unique(values, return_inverse=True)
        return Factorized(distinct_values.tolist(), codes)

    def get_cell(self, row_index: int) -> object:
        if self.typed_values is None:
            return super().get_cell(row_index)
        return self.typed_values[row_index]


class DictionaryColumn(RawColumn):
    """A column that its source has already factorized. A negative code is a missing value."""

    def __init__(
        self, name: str, values: list[Any], codes: CodeArray, is_categorical: bool = False
    ) -> None:
        self.name = name
        self.is_categorical = is_categorical
        self._values = values
        self._codes = codes

    def _factorize(self) -> Factorized[Any]:
        is_missing = self._codes < 0
        if not is_missing.any():
            return Factorized(self._values, self._codes)
        codes = np.where(is_missing, len(self._values), self._codes)
        return Factorized([*self._values, math.nan], codes)
