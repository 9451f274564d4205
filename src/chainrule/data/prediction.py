"""Block-wise prediction, which bounds the memory that is needed beyond the result."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from chainrule.data.blocks import Matrix
from chainrule.data.errors import remap_row_errors
from chainrule.data.out_of_core.dispatch import is_lazy, map_partitions
from chainrule.data.validation import is_sparse, validate_features, validate_tensor_features
from chainrule.engines.job import is_tensor, to_host_array
from chainrule.engines.model import Model
from chainrule.utils.array_types import FloatArray

MAX_BLOCK_VALUES = 1 << 20  # of X or of the result
MIN_BLOCK_ROWS = 512
_DEVICE_BLOCK_FACTOR = 16  # each block uploads the model to the device


def map_row_blocks(
    compute: Callable[[slice], NDArray[Any]], row_count: int, block_row_count: int
) -> NDArray[Any]:
    """Call ``compute`` on consecutive slices of ``row_count`` rows, and concatenate the results.

    A `RowError` from ``compute`` is made to name the row of the whole input.
    """
    first_block = compute(slice(0, min(block_row_count, row_count)))
    if row_count <= block_row_count:
        return first_block
    result = np.empty((row_count, *first_block.shape[1:]), first_block.dtype)
    result[:block_row_count] = first_block
    for start in range(block_row_count, row_count, block_row_count):
        rows = slice(start, min(start + block_row_count, row_count))
        with remap_row_errors(start):
            result[rows] = compute(rows)
    return result


def compute_in_blocks(
    X: Any, model: Model, compute: Callable[[list[Matrix]], FloatArray], width: int = 0
) -> FloatArray:
    """Validate X for ``model`` and apply ``compute``, one block of rows at a time.

    Parameters
    ----------
    X : array-like, sparse matrix, tensor or lazy dataset of shape (rows, inputs)
    model : Model
    compute : callable
        Takes the list of input matrices of a block, and returns an array with as many rows.
    width : int
        The number of values per row in that array, if it exceeds the model's output count.

    Returns
    -------
    ndarray
        For a tensor, a tensor on the same device. For a Dask collection, a Dask array.
    """
    if is_lazy(X):
        compute_partition = partial(compute_in_blocks, model=model, compute=compute, width=width)
        return cast(FloatArray, map_partitions(compute_partition, X))
    column_count = model.architecture.trunk[0].input_count
    if type(X) is not np.ndarray and is_tensor(X):
        if model.uses_torch:
            return compute([validate_tensor_features(X, column_count, model.dtype)])
        host_result = compute_in_blocks(to_host_array(X), model, compute, width)
        return cast(FloatArray, sys.modules["torch"].from_numpy(host_result).to(X.device))
    row_count = X.shape[0] if len(getattr(X, "shape", ())) == 2 else 0
    if row_count <= MIN_BLOCK_ROWS or X.shape[1] != column_count:
        return compute([validate_features(X, column_count, model.dtype)])
    input_width = X.nnz // row_count if is_sparse(X) else column_count
    max_values = MAX_BLOCK_VALUES * (_DEVICE_BLOCK_FACTOR if model.uses_torch else 1)
    max_width = max(input_width, model.architecture.output_count, width)
    block_row_count = max(max_values // max_width, MIN_BLOCK_ROWS)
    if row_count <= block_row_count:
        return compute([validate_features(X, column_count, model.dtype)])
    row_indexer = X.tocsr() if is_sparse(X) else getattr(X, "iloc", X)

    def compute_block(rows: slice) -> FloatArray:
        return compute([validate_features(row_indexer[rows], column_count, model.dtype)])

    return map_row_blocks(compute_block, row_count, block_row_count)
