"""One interface to a table in memory: a data frame of any library, records or an array."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from chainrule.tables.raw_columns import ArrayColumn, DictionaryColumn, RawColumn
from chainrule.utils.array_types import IndexArray

type SourceKind = Literal["pandas", "polars", "array", "sparse"]

_MAX_EXACT_INTEGER = 2**53
_MIN_POLARS_ROW_COUNT = 5_000
_MAX_SCALAR_READ_COUNT = 16  # up to here, reading cells one by one beats building a Series


def replace_masked_values(values: Any) -> Any:
    """Return a masked array with NaN or None in its masked cells, and anything else unchanged."""
    if not isinstance(values, np.ma.MaskedArray) or not values.mask.any():
        return values
    missing_value: Any = np.nan if values.dtype.kind in "biuf" else None
    return np.where(values.mask, missing_value, values.data)


def _is_frame_of(X: object, module_name: str) -> bool:
    module = sys.modules.get(module_name)
    return module is not None and isinstance(X, module.DataFrame)


def _convert_to_matrix(X: Any) -> NDArray[Any]:
    # NumPy would turn the numbers in rows of mixed types into strings, and pad all strings to
    # the length of the longest.
    has_strings = isinstance(X, list | tuple) and any(
        isinstance(cell, str) for row in X if isinstance(row, list | tuple) for cell in row
    )
    matrix = np.asarray(replace_masked_values(X), object if has_strings else None)
    if matrix.ndim != 2:
        raise ValueError(
            f"X must be a data frame or a 2D array, not of shape {matrix.shape}. Reshape your data "
            "with X.reshape(1, -1) for one row, or X.reshape(-1, 1) for one column."
        )
    return matrix


def _convert_records(records: Sequence[Mapping[Any, Any]]) -> tuple[list[Any], NDArray[Any]]:
    """Return the keys of ``records`` and an object matrix. An absent key is a missing value."""
    keys = list(dict.fromkeys(key for record in records for key in record))
    cells = (record.get(key) for record in records for key in keys)
    matrix = np.fromiter(cells, object, len(records) * len(keys))
    return keys, matrix.reshape(len(records), len(keys))


def _convert_mapping(mapping: Mapping[Any, Any]) -> tuple[list[Any], NDArray[Any]]:
    """Convert a mapping of names to columns, or to the cells of one record."""
    columns = list(mapping.values())
    is_columnar = bool(columns) and all(
        hasattr(column, "__len__") and not isinstance(column, str | bytes | Mapping)
        for column in columns
    )
    if not is_columnar:
        return _convert_records([mapping])
    lengths = {key: len(column) for key, column in mapping.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The columns of X have different lengths: {lengths}.")
    return list(mapping), np.column_stack([np.fromiter(column, object) for column in columns])


def _convert_to_polars(frame: nw.DataFrame[Any]) -> Any:
    if not frame.implementation.is_polars():
        from chainrule.data.parquet import allow_fixed_offsets

        if any(":" in (getattr(dtype, "time_zone", None) or "") for dtype in frame.schema.values()):
            allow_fixed_offsets()
    return frame.to_polars()


def _may_be_many_values(strings: Any) -> bool:
    """Return whether pandas ``strings`` look like numbers or dates that polars parses faster."""
    if len(strings) < _MIN_POLARS_ROW_COUNT:
        return False
    sample = set(strings.array[:: len(strings) // 50].dropna().tolist())
    return len(sample) > 25 and all(any(map(str.isdigit, string[:3])) for string in sample)


def _adapt_pandas_series(name: str, series: Any) -> RawColumn:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return ArrayColumn(name, series.to_numpy())
    if dtype.name.startswith("period"):
        return ArrayColumn(name, series.dt.to_timestamp().to_numpy())
    if dtype.kind == "M":  # with a time zone, or in Arrow
        time_zone = getattr(nw.from_native(series, series_only=True).dtype, "time_zone", None)
        times = series.dt.tz_convert(None) if time_zone else series
        return ArrayColumn(name, times.astype("datetime64[us]").to_numpy(), time_zone)
    if dtype.kind in "iuf":
        values = series.to_numpy(np.float64, na_value=np.nan)
        if dtype.kind == "f" or not (np.abs(values) >= _MAX_EXACT_INTEGER).any():
            return ArrayColumn(name, values)
    if dtype.name in ("str", "string") and _may_be_many_values(series):
        from chainrule.tables.polars_columns import adapt_strings

        return adapt_strings(name, series.to_numpy(object, na_value=None).tolist())
    try:
        codes, distinct_values = series.array.factorize()
    except TypeError, NotImplementedError:  # nested Arrow types
        return ArrayColumn(name, np.fromiter(series, object, len(series)))
    is_categorical = dtype.name.startswith(("category", "dictionary", "interval"))
    return DictionaryColumn(name, distinct_values.tolist(), codes, is_categorical)


class FrameAdapter:
    """A table in memory, as raw columns.

    Parameters
    ----------
    X : data frame, array-like, sparse matrix, mapping or sequence of mappings
        A mapping is one record, or has a column for each key.

    Attributes
    ----------
    row_count, column_count : int
        The shape of the table.
    column_names : list of str or None
        None if the columns are only numbered.
    first_row_index : int
        For messages: the index of the first row, if this is a block of a larger table.
    """

    def __init__(self, X: Any) -> None:
        if isinstance(X, FrameAdapter):
            vars(self).update(vars(X))
            return
        self._kind: SourceKind = "array"
        self._keys: list[Any] = []
        if _is_frame_of(X, "pandas"):
            self._kind = "pandas"
            self._keys = X.columns.tolist()
        elif isinstance(X, Mapping):
            self._keys, X = _convert_mapping(X)
        elif isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
            self._keys, X = _convert_records(X)
        elif sparse.issparse(X) and X.ndim == 2:
            self._kind = "sparse"
            X = sparse.csr_matrix(X)
        elif isinstance(X, np.ndarray):
            X = _convert_to_matrix(X)
        elif isinstance(
            frame := nw.from_native(X, eager_only=True, pass_through=True), nw.DataFrame
        ):
            self._kind = "polars"
            X = _convert_to_polars(frame)
            self._keys = X.columns
        else:
            X = _convert_to_matrix(X)
        self._source: Any = X
        self._csc_matrix: Any = None
        self.first_row_index = 0
        self.row_count: int = X.shape[0]
        self.column_count: int = X.shape[1]
        self.column_names = self._find_column_names()

    def _find_column_names(self) -> list[str] | None:
        names = list(map(str, self._keys))
        if not names or self._keys == list(range(self.column_count)):
            return None
        if len(set(names)) < len(names):
            duplicate = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"X has more than one column named {duplicate!r}. Rename them.")
        return names

    @property
    def sparse_matrix(self) -> Any:
        """The table as a CSR matrix if it is sparse, else None."""
        return self._source if self._kind == "sparse" else None

    def to_csr(self) -> Any:
        """Return a numeric table as a CSR matrix."""
        is_frame = self._kind in ("pandas", "polars")
        if self._kind == "sparse":
            return self._source
        return sparse.csr_matrix(
            np.asarray(self._source.to_numpy() if is_frame else self._source, float)
        )

    def get_column_name(self, column_index: int) -> str:
        """Return the name of a column; "x0", "x1" and so on if the columns are only numbered."""
        return self.column_names[column_index] if self.column_names else f"x{column_index}"

    def get_column(self, column_index: int, name: str) -> RawColumn:
        """Return one column, which messages call ``name``."""
        match self._kind:
            case "pandas":
                return _adapt_pandas_series(name, self._source[self._keys[column_index]])
            case "polars":
                from chainrule.tables.polars_columns import adapt_polars_series

                return adapt_polars_series(name, self._source.to_series(column_index))
            case "sparse":
                if self._csc_matrix is None:
                    self._csc_matrix = self._source.tocsc()
                return ArrayColumn(name, self._csc_matrix[:, column_index].toarray().ravel())
            case "array":
                return ArrayColumn(name, self._source[:, column_index])

    def get_rows(self) -> list[list[Any]] | None:
        """Return the cells of a few rows as Python objects, or None if that would change them."""
        match self._kind:
            case "pandas" if self.row_count == 1 and self.column_count <= _MAX_SCALAR_READ_COUNT:
                accessor = self._source.iat
                return [[accessor[0, index] for index in range(self.column_count)]]
            case "pandas" if self.row_count == 1:
                cells = self._source.iloc[0].to_numpy()[None]
            case "pandas":
                cells = self._source.to_numpy(object)
            case "polars":
                return list(map(list, self._source.rows()))
            case "sparse":
                return None
            case "array":
                cells = self._source
        # pandas converts integers beside floats to floats, which rounds long codes.
        may_be_rounded = self._kind == "pandas" and cells.dtype.kind == "f"
        if may_be_rounded and (np.abs(cells) >= _MAX_EXACT_INTEGER).any():
            return None
        return None if cells.dtype.kind in "mMSc" else list(cells.tolist())

    def select_rows(self, rows: slice | Sequence[int] | IndexArray) -> FrameAdapter:
        """Return the table of the selected ``rows``."""
        selection = FrameAdapter(self)
        selection._source = (self._source.iloc if self._kind == "pandas" else self._source)[rows]
        selection._csc_matrix = None
        selection.row_count = selection._source.shape[0]
        return selection

    def iter_blocks(self, block_row_count: int) -> Iterator[FrameAdapter]:
        """Yield consecutive blocks of rows. A table without rows is one block."""
        if self.row_count <= block_row_count:
            yield self
            return
        for start in range(0, self.row_count, block_row_count):
            block = self.select_rows(slice(start, start + block_row_count))
            block.first_row_index = self.first_row_index + start
            yield block
