"""Selection of the dataset class for a user's X. polars and Dask are imported only when needed."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from chainrule.data.out_of_core.dataset import PartitionedDataset
from chainrule.data.out_of_core.memory_map import MemoryMapDataset, find_memory_map

MIN_STREAMED_BYTES = 1 << 27  # a smaller memory map is used as an ordinary array


def is_lazy(X: object) -> bool:
    """Return whether X is a Parquet path, a polars LazyFrame or a Dask collection."""
    if type(X) is np.ndarray:
        return False
    lazy_frame_class = getattr(sys.modules.get("polars"), "LazyFrame", ())
    return isinstance(X, (str, os.PathLike, lazy_frame_class)) or _is_dask_collection(X)


def open_dataset(X: Any, y: Any = None, sample_weight: Any = None) -> PartitionedDataset | None:
    """Return the dataset of a lazy or memory-mapped X, or None for data in memory.

    ``y`` and ``sample_weight`` are arrays, or names of columns of X.
    """
    if _is_dask_collection(X) or _is_dask_collection(y) or _is_dask_collection(sample_weight):
        from chainrule.data.out_of_core.dask_collections import require_fixed_order
        from chainrule.data.out_of_core.dask_dataset import open_dask_dataset

        if _is_dask_collection(X):
            return open_dask_dataset(X, y, sample_weight)
        require_fixed_order("y", y)
        require_fixed_order("sample_weight", sample_weight)
    if isinstance(X, np.ndarray):
        is_streamed = X.nbytes > MIN_STREAMED_BYTES and find_memory_map(X) is not None
        return MemoryMapDataset(X, y, sample_weight) if is_streamed else None
    if isinstance(X, PartitionedDataset):
        return X
    if not is_lazy(X):
        return None
    from chainrule.data.out_of_core.parquet_dataset import ParquetDataset

    return ParquetDataset(X, y, sample_weight)


def collect_rows(X: Any, y: Any, sample_weight: Any = None) -> tuple[Any, Any, Any]:
    """Return X, y and ``sample_weight``, read into memory if X is lazy."""
    dataset = open_dataset(X, y, sample_weight) if is_lazy(X) else None
    if dataset is None:
        return X, y, sample_weight
    all_rows, _ = dataset.sample_rows(dataset.row_count, seed=0)
    return all_rows.arrays


def map_partitions(function: Callable[[Any], Any], X: Any) -> Any:
    """Apply ``function`` to each partition of a lazy X, and concatenate the results.

    The result is a Dask array for a Dask collection, and otherwise a NumPy array.
    """
    if _is_dask_collection(X):
        from chainrule.data.out_of_core.dask_prediction import map_dask_partitions

        return map_dask_partitions(function, X)
    from chainrule.data.out_of_core.parquet_dataset import ParquetDataset

    dataset = ParquetDataset(X, None, None)
    dataset.require_fixed_order("the predictions")
    return np.concatenate(dataset.map(lambda partition: function(partition.X)))


def accept_lazy_input[Method: Callable[..., Any]](method: Method) -> Method:
    """Decorate a method that returns a result for each row of X, so that X may be lazy."""

    @functools.wraps(method)
    def call_method(self: object, X: Any, *arguments: object, **options: object) -> Any:
        if is_lazy(X):
            return map_partitions(lambda rows: method(self, rows, *arguments, **options), X)
        return method(self, X, *arguments, **options)

    return cast(Method, call_method)


def _is_dask_collection(X: object) -> bool:
    return hasattr(type(X), "__dask_graph__")
