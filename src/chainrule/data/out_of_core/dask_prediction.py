"""Lazy predictions for a Dask collection."""

from collections.abc import Callable
from typing import Any

import cloudpickle
import dask.array
import numpy as np
from dask.delayed import Delayed, delayed
from numpy.typing import NDArray

from chainrule.data.out_of_core.dask_collections import count_shuffle_tasks, list_partitions


def map_dask_partitions(function: Callable[[Any], Any], X: Any) -> dask.array.Array:
    """Return a Dask array of ``function`` on each partition. Later training does not affect it."""
    if count_shuffle_tasks(X):
        raise ValueError(
            "Cannot pair predictions with the rows of X: after a sort, a merge or a shuffle, Dask "
            "may compute them in a different order each time. Call persist() on the frame first, "
            "or assign the predictions inside its map_partitions."
        )
    partitions = list_partitions(X)
    # One real row gives the shape and dtype of the result, and raises any error now.
    empty_result = np.asarray(function(_compute_first_row(partitions)))[:0]
    serialized_function = delayed(cloudpickle.dumps(function), pure=False)
    row_counts = X.chunks[0] if isinstance(X, dask.array.Array) else [np.nan] * len(partitions)
    results = [
        dask.array.from_delayed(
            delayed(_apply_function)(serialized_function, partition, empty_result),
            shape=(row_count, *empty_result.shape[1:]),
            meta=empty_result,
        )
        for partition, row_count in zip(partitions, row_counts, strict=True)
    ]
    return dask.array.concatenate(results)


def _compute_first_row(partitions: list[Delayed]) -> Any:
    for partition in partitions:
        first_row = delayed(_slice_first_row)(partition).compute()
        if first_row.shape[0]:
            return first_row
    raise ValueError("X has no rows.")


def _slice_first_row(X: Any) -> Any:
    return getattr(X, "iloc", X)[:1]


def _apply_function(serialized_function: bytes, X: Any, empty_result: NDArray[Any]) -> Any:
    return cloudpickle.loads(serialized_function)(X) if X.shape[0] else empty_result
