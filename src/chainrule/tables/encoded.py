"""The matrices that the networks read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


class EncodedTable(NamedTuple):
    """Four float32 matrices, with a row for each row of the table. Any may have no columns.

    Attributes
    ----------
    numbers : ndarray
        The scaled numbers and dates, which a network may embed.
    flags : ndarray
        -1 or 1 for each column of two values.
    slots : CSR matrix
        One-hot categories, codes and missing values; n-gram weights; sparse input columns.
    linear : ndarray
        The inputs that only linear models read, such as numbers without rank scaling.
    """

    numbers: NDArray[np.float32]
    flags: NDArray[np.float32]
    slots: Any
    linear: NDArray[np.float32]


def build_one_hot_matrix(slots: NDArray[np.int32], offsets: NDArray[Any], width: int) -> Any:
    """Return a CSR matrix with a 1 at ``offsets[i] + slots[i, row]``, except where that is -1.

    ``slots`` has shape (lookup_count, row_count).
    """
    row_count = slots.shape[1]
    has_slot = slots >= 0
    indices = np.ascontiguousarray((slots + offsets.astype(np.int32)[:, None]).T)
    indices = indices.ravel() if has_slot.all() else indices[has_slot.T]
    row_offsets = np.zeros(row_count + 1, np.int64)
    np.cumsum(has_slot.sum(axis=0), out=row_offsets[1:])
    # The matrix class, unlike the array class, narrows the indices to 32 bits.
    arrays = np.ones(len(indices), np.float32), indices, row_offsets
    return sparse.csr_matrix(arrays, (row_count, width))


def shift_columns(matrix: Any, offset: int, width: int) -> Any:
    """Return a CSR ``matrix`` as the columns from ``offset`` of a matrix of ``width`` columns."""
    arrays = matrix.data, matrix.indices + offset, matrix.indptr
    return sparse.csr_matrix(arrays, (matrix.shape[0], width))


def stack_sparse_blocks(blocks: Sequence[Any]) -> Any:
    """Return the rows of CSR matrices as one matrix."""
    return blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, "csr")
