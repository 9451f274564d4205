"""Pairing of the rows of Dask collections."""

import re
from bisect import bisect_left, bisect_right
from itertools import accumulate, pairwise
from typing import Any

import dask.array
import numpy as np
from dask.delayed import Delayed, delayed
from dask.utils import key_split

from chainrule.data.out_of_core.partition import get_column_names

# The names of the tasks that move rows between the partitions of a frame: on disk, peer to peer
# and as tasks. Dask has no query for this, so a test checks the names against the library.
_SHUFFLE_TASK_PATTERN = re.compile(r"shuffle-partition|(shuffle|join)-transfer|group-\w*shuffle")


def count_shuffle_tasks(values: Any) -> int:
    """Return the number of tasks that reorder rows, in a sort, a merge or a shuffle of a frame.

    If there are any, each computation of ``values`` may give its rows in a different order.
    """
    if not dask.is_dask_collection(values):
        return 0
    task_names = map(key_split, values.__dask_graph__())
    return sum(1 for name in task_names if _SHUFFLE_TASK_PATTERN.search(name))


def list_partitions(collection: Any) -> list[Delayed]:
    """Return one delayed value for each partition of whole rows."""
    if isinstance(collection, dask.array.Array) and collection.ndim > 1:
        collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    partitions = collection.to_delayed()
    return list(partitions.ravel() if isinstance(partitions, np.ndarray) else partitions)


def count_partition_rows(collection: Any) -> tuple[int, ...]:
    """Return the row count of each partition. For a frame, this computes it."""
    if isinstance(collection, dask.array.Array) and not np.isnan(collection.shape[0]):
        return tuple(collection.chunks[0])
    return tuple(dask.compute(*(partition.shape[0] for partition in list_partitions(collection))))


def align_partitions(parameter: str, values: Any, row_counts: tuple[int, ...]) -> list[Any]:
    """Cut y or the sample weights, by position, into partitions of ``row_counts`` rows."""
    if values is None or get_column_names(values):
        return [values] * len(row_counts)
    if not dask.is_dask_collection(values):
        array = np.asanyarray(values)
        if array.shape[:1] != (sum(row_counts),):
            raise ValueError(
                f"X has {sum(row_counts)} rows, but {parameter} has shape {array.shape}."
            )
        return np.split(array, np.cumsum(row_counts)[:-1])
    actual_counts = count_partition_rows(values)
    if actual_counts == row_counts:
        return list_partitions(values)
    if sum(actual_counts) != sum(row_counts):
        raise ValueError(f"X has {sum(row_counts)} rows, but {parameter} has {sum(actual_counts)}.")
    # Dask's own conversions assume the partitions before optimization, which may merge them.
    arrays = [delayed(np.asanyarray)(partition) for partition in list_partitions(values)]
    array_bounds = np.cumsum([0, *actual_counts]).tolist()
    return [
        delayed(np.concatenate)(_slice_arrays(arrays, array_bounds, start, stop))
        for start, stop in pairwise(accumulate(row_counts, initial=0))
    ]


def _slice_arrays(arrays: list[Delayed], bounds: list[int], start: int, stop: int) -> list[Delayed]:
    """Return the pieces of rows ``start:stop``. Array i begins at row ``bounds[i]``."""
    return [
        arrays[index][max(start - bounds[index], 0) : stop - bounds[index]]
        for index in range(bisect_right(bounds, start) - 1, bisect_left(bounds, stop))
        if bounds[index] < bounds[index + 1]
    ]


def join_columns(X: Any, parameter: str, values: Any) -> tuple[Any, Any]:
    """Add y or the sample weights to the frame X, so that one computation yields both.

    Returns
    -------
    frame
        X with the new columns.
    str, list of str or None
        Their names.

    Raises
    ------
    ValueError
        X and ``values`` are not columns of the same shuffled frame.
    """
    if values is None or get_column_names(values):
        return X, values
    task_count = count_shuffle_tasks(X)
    if _is_frame(X) and _is_frame(values) and count_shuffle_tasks(values) == task_count:
        is_series = values.ndim == 1
        columns = [values] if is_series else [values[name] for name in values.columns]
        named_columns = {f"__{parameter}_{index}__": item for index, item in enumerate(columns)}
        joined = X.assign(**named_columns)
        if count_shuffle_tasks(joined) == task_count:  # X and the values share their shuffles
            names = list(named_columns)
            return joined, names[0] if is_series else names
    raise _create_order_error(parameter)


def require_fixed_order(parameter: str, values: Any) -> None:
    """Raise ValueError if ``values`` cannot be paired by position with the rows of X."""
    if count_shuffle_tasks(values):
        raise _create_order_error(parameter)


def _create_order_error(parameter: str) -> ValueError:
    return ValueError(
        f"Cannot pair the rows of X and {parameter}: after a sort, a merge or a shuffle, Dask may "
        f"compute them in a different order. Pass the whole frame as X and the name of the column "
        f"as {parameter}, or call persist() on the frame before selecting them."
    )


def _is_frame(values: object) -> bool:
    """Return whether ``values`` is a Dask DataFrame or Series."""
    return dask.is_dask_collection(values) and not isinstance(values, dask.array.Array)
