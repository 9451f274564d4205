"""A wide sparse matrix, such as a bag of words, as sparse inputs of the networks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from chainrule.data.errors import RowError
from chainrule.tables.columns import ColumnSummary
from chainrule.tables.frames import FrameAdapter
from chainrule.utils.array_types import Float64Array
from chainrule.utils.versioned_pickle import VersionedPickle

_MAX_DENSE_COLUMN_COUNT = 64
_MAX_SPARSE_DENSITY = 0.25
_MIN_NONZERO_COUNT = 2


def is_wide_and_sparse(frame: FrameAdapter) -> bool:
    """Return whether a table should stay sparse. Any other is read column by column."""
    if frame.sparse_matrix is None or frame.column_count <= _MAX_DENSE_COLUMN_COUNT:
        return False
    return bool(
        frame.sparse_matrix.nnz <= _MAX_SPARSE_DENSITY * frame.row_count * frame.column_count
    )


def _get_finite_matrix(frame: FrameAdapter) -> Any:
    """Return a float64 CSR copy of the table, with missing values as zeros."""
    matrix = frame.to_csr()
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported: X has complex numbers.")
    matrix = matrix.astype(np.float64)
    matrix.check_format()
    matrix.sum_duplicates()
    if not np.isfinite(matrix.data).all():
        if len(entries := np.flatnonzero(np.isinf(matrix.data))):
            row_index = frame.first_row_index + matrix.indptr.searchsorted(entries[0], "right") - 1
            raise RowError(f"Column 'x{matrix.indices[entries[0]]}' has infinity in ", row_index)
        matrix.data[np.isnan(matrix.data)] = 0
    matrix.eliminate_zeros()
    return matrix


@dataclass(frozen=True, eq=False)
class SparseMatrixFeature(VersionedPickle):
    """A scaled sparse input for each column of a sparse matrix that has enough nonzero values.

    Attributes
    ----------
    column_count : int
        The width of the matrix.
    column_indices : ndarray of shape (input_count,)
        The sorted source column of each input.
    scales : ndarray of shape (input_count,)
        The factor of each input.
    """

    column_count: int
    column_indices: NDArray[np.int32]
    scales: Float64Array

    @classmethod
    def fit(cls, frame: FrameAdapter, max_input_count: int) -> Self:
        """Select the densest columns, and scale them to a mean squared row norm of 1."""
        matrix = _get_finite_matrix(frame)
        counts = np.bincount(matrix.indices, minlength=frame.column_count)
        candidates = np.flatnonzero(counts >= _MIN_NONZERO_COUNT)
        if not len(candidates):
            raise ValueError("No column of X can be learned from: none has two nonzero values.")
        densest = candidates[np.argsort(-counts[candidates], kind="stable")[:max_input_count]]
        column_indices = np.sort(densest)
        squares = np.bincount(matrix.indices, matrix.data**2, frame.column_count)[column_indices]
        magnitudes = np.sqrt(squares / counts[column_indices])
        # Shrink the columns of large values, but keep relative weights such as TF-IDF's.
        scales = 1 / np.maximum(magnitudes, np.median(magnitudes))
        scales /= np.sqrt(squares @ scales**2 / frame.row_count)
        return cls(frame.column_count, column_indices.astype(np.int32), scales)

    def __len__(self) -> int:
        return len(self.column_indices)

    @cached_property
    def _projection(self) -> Any:
        coordinates = self.column_indices, np.arange(len(self))
        return sparse.csr_matrix((self.scales, coordinates), (self.column_count, len(self)))

    def transform(self, frame: FrameAdapter) -> Any:
        """Return a float32 CSR matrix of shape (row_count, input_count)."""
        matrix = (_get_finite_matrix(frame) @ self._projection).astype(np.float32)
        matrix.sort_indices()
        return matrix

    def summarize_columns(self) -> list[ColumnSummary]:
        """Return a summary of each column of the matrix."""
        used_indices = set(self.column_indices.tolist())
        return [
            ColumnSummary(f"x{index}", "number", 0, "sparse")
            if index in used_indices
            else ColumnSummary(f"x{index}", "left out", 0, "too few nonzero values")
            for index in range(self.column_count)
        ]
