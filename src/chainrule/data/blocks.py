"""Selection, concatenation and checksums of blocks of rows."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainrule.engines.job import CheckedCsrMatrix, Examples, to_host_array
from chainrule.utils.array_types import IndexArray

type Matrix = Any
"""A NumPy array or a SciPy CSR matrix."""


def list_matrices(examples: Examples) -> list[Matrix | None]:
    """Return each input, then the targets and the sample weights, which may be None."""
    return [*examples.inputs, examples.targets, examples.sample_weights]


def take_rows(matrices: Sequence[Matrix | None], row_indices: IndexArray) -> Examples:
    """Return the rows ``row_indices`` of ``matrices``, which are ordered as by `list_matrices`."""
    selected = [None if matrix is None else matrix[row_indices] for matrix in matrices]
    *inputs, targets, sample_weights = selected
    return Examples(inputs, targets, sample_weights)


def stack_matrices(matrices: Sequence[Matrix]) -> Matrix | None:
    """Concatenate the rows of dense or sparse ``matrices``. Return None if they are None."""
    if matrices[0] is None:
        return None
    if isinstance(matrices[0], np.ndarray):
        return np.concatenate(matrices)
    from scipy import sparse

    return sparse.vstack(matrices, format="csr")


def concatenate_examples(*blocks: Examples) -> Examples:
    """Concatenate the rows of ``blocks``."""
    matrices_by_role = zip(*map(list_matrices, blocks), strict=True)
    *inputs, targets, sample_weights = map(stack_matrices, matrices_by_role)
    return Examples(inputs, targets, sample_weights)


def count_bytes(examples: Examples) -> int:
    """Return the size of all arrays of ``examples``."""
    return sum(buffer.nbytes for buffer in _iterate_buffers(examples))


def compute_checksum(examples: Examples) -> int:
    """Return the CRC-32 of all arrays of ``examples``."""
    checksum = 0
    for buffer in _iterate_buffers(examples):
        checksum = zlib.crc32(buffer.data, checksum)
    return checksum


def is_in_sorted(values: IndexArray, sorted_values: IndexArray) -> NDArray[np.bool_]:
    """Return whether each of ``values`` is in ``sorted_values``."""
    return np.less(sorted_values.searchsorted(values), sorted_values.searchsorted(values, "right"))


def _iterate_buffers(examples: Examples) -> Iterator[NDArray[Any]]:
    for matrix in examples.arrays:
        if isinstance(matrix, CheckedCsrMatrix):
            yield from (matrix.row_offsets, matrix.column_indices, matrix.values)
        else:
            yield to_host_array(matrix)
