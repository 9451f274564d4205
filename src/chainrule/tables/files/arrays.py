"""The reader of NumPy's .npz and MATLAB's .mat files."""

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chainrule.tables.files.reader import ReadRequest, SlicingReader
from chainrule.tables.limits import MAX_ARRAY_BYTES
from chainrule.tables.log import ReadLog, quote_value


def _validate_expanded_size(byte_count: int, log: ReadLog) -> None:
    if byte_count > MAX_ARRAY_BYTES:
        raise log.make_error(
            f"its arrays expand to {byte_count:,} bytes, and the limit is {MAX_ARRAY_BYTES:,}."
            " Save the table as Parquet, which is read in blocks"
        )


def _load_npz(path: Path, log: ReadLog) -> dict[str, NDArray[Any]]:
    with zipfile.ZipFile(path) as archive:
        _validate_expanded_size(sum(member.file_size for member in archive.infolist()), log)
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def _load_mat(path: Path, log: ReadLog) -> dict[str, NDArray[Any]]:
    from scipy.io import loadmat, matlab, whosmat
    from scipy.sparse import issparse

    if matlab.matfile_version(str(path))[0] == 2:
        raise ValueError("save it from MATLAB with -v7, not -v7.3")
    _validate_expanded_size(sum(8 * math.prod(shape) for _, shape, _ in whosmat(str(path))), log)
    return {
        name: array.toarray() if issparse(array) else array
        for name, array in loadmat(str(path)).items()
        if not name.startswith("__")
    }


class ArrayReader(SlicingReader):
    """Read arrays side by side: a matrix X gives the columns X_0, X_1, ..., a vector y gives y."""

    def __init__(self, request: ReadRequest) -> None:
        super().__init__(request)
        load_arrays = _load_npz if request.path.suffix.lower() == ".npz" else _load_mat
        with request.translate_errors("arrays"):
            all_arrays = load_arrays(request.path, self._log)
        arrays = {
            name: array
            for name, array in all_arrays.items()
            if array.ndim and array.size and array.dtype.kind in "biufSUMm"
        }
        if not arrays:
            raise self._log.make_error("it has no arrays of numbers or text")
        self._row_count = len(max(arrays.values(), key=lambda array: (array.size, len(array))))
        self._matrices = []
        names = []
        for name, array in all_arrays.items():
            if name not in arrays or self._row_count not in (len(array), array.size):
                self._log.add_note(
                    f"Left out {quote_value(name)}: it is not {self._row_count:,} rows of values."
                )
                continue
            matrix = array.reshape(self._row_count, -1)
            width = matrix.shape[1]
            request.validate_column_count(width)
            self._matrices.append(np.char.decode(matrix) if array.dtype.kind == "S" else matrix)
            names += [name] if width == 1 else [f"{name}_{index}" for index in range(width)]
        self._set_column_names(names)

    def _read_rows(self, start: int, row_count: int) -> pl.DataFrame:
        rows = slice(start, start + row_count)
        columns = (column for matrix in self._matrices for column in matrix[rows].T)
        return pl.DataFrame(dict(zip(self.column_names, columns, strict=True)))
