"""Dask arrays and frames as datasets."""

import logging
import pickle
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import dask
from dask.delayed import Delayed, delayed

from chainrule.data.out_of_core.dask_collections import (
    align_partitions,
    count_partition_rows,
    count_shuffle_tasks,
    join_columns,
    list_partitions,
)
from chainrule.data.out_of_core.dataset import DistributedExamples, PartitionedDataset
from chainrule.data.out_of_core.partition import (
    EncodeFunction,
    Partition,
    apply_to_partition,
    encode_partition,
    make_partition,
    select_first_row,
)
from chainrule.data.out_of_core.spool import SpoolFile
from chainrule.utils.array_types import IndexArray

if TYPE_CHECKING:
    from distributed import Client, Future

_logger = logging.getLogger(__name__)


def open_dask_dataset(X: Any, y: Any, sample_weight: Any) -> PartitionedDataset:
    """Return the dataset: on the cluster of the current Client or, without one, on this machine."""
    client = _get_current_client()
    if any(map(count_shuffle_tasks, (X, y, sample_weight))):
        _logger.info("The row order is not reproducible, so X and y are computed together, once.")
        X, y = join_columns(X, "y", y)
        X, sample_weight = join_columns(X, "sample_weight", sample_weight)
        partitions = [
            delayed(make_partition)(rows, y, sample_weight) for rows in list_partitions(X)
        ]
        return ClusterDataset(partitions, client) if client else SpooledDaskDataset(partitions)
    row_counts = count_partition_rows(X)
    arguments = zip(
        list_partitions(X),
        align_partitions("y", y, row_counts),
        align_partitions("sample_weight", sample_weight, row_counts),
        strict=True,
    )
    partitions = [
        delayed(make_partition)(*arrays)
        for arrays, row_count in zip(arguments, row_counts, strict=True)
        if row_count
    ]
    if client:
        return ClusterDataset(partitions, client)
    return DaskDataset(partitions, sum(row_counts))


class DaskDataset(PartitionedDataset):
    """Delayed partitions, which are computed one at a time in each pass."""

    def __init__(self, partitions: list[Delayed], row_count: int) -> None:
        self._partitions = partitions
        self.row_count = row_count

    def __iter__(self) -> Iterator[Partition]:
        return _number_rows(partition.compute() for partition in self._partitions)


class SpooledDaskDataset(PartitionedDataset):
    """Partitions that are computed once, into a temporary file, which fixes their row order."""

    def __init__(self, partitions: list[Delayed]) -> None:
        self._file = SpoolFile()

        def store_partition(partition: Partition) -> tuple[range, int]:
            content = pickle.dumps(partition, pickle.HIGHEST_PROTOCOL)
            return self._file.append(content), partition.row_count

        store = delayed(store_partition, name=f"store-partition-{id(self)}", pure=False)
        results = dask.compute(*map(store, partitions), scheduler="threads")
        self._offset_ranges = [offsets for offsets, _ in results]
        self.row_count = sum(row_count for _, row_count in results)

    def __iter__(self) -> Iterator[Partition]:
        contents = (self._file.read_ranges([offsets]) for offsets in self._offset_ranges)
        return _number_rows(pickle.loads(content.data) for content in contents)


class ClusterDataset(PartitionedDataset):
    """Partitions that stay on the workers. Functions are sent to them, and results come back."""

    is_distributed = True

    def __init__(self, partitions: list[Delayed], client: Client) -> None:
        self._partitions = partitions
        self._client = client

    def __iter__(self) -> Iterator[Partition]:
        return (future.result() for future in self._futures)

    def map[T](self, function: Callable[[Partition], T]) -> list[T]:
        return list(self._client.gather(self._submit_tasks(function)))

    def read_first_row(self) -> Partition:
        first_row: Partition = self._client.submit(select_first_row, self._futures[0]).result()
        return first_row

    def encode_rows(self, encode: EncodeFunction, excluded_rows: IndexArray) -> DistributedExamples:
        futures = self._submit_tasks(partial(encode_partition, encode, excluded_rows))
        del self._futures  # the workers may free the raw rows
        return DistributedExamples(self._client, futures)

    @cached_property
    def _futures(self) -> list[Future]:
        """The partitions that have rows, computed in one graph and numbered."""
        client = self._client
        futures = client.compute(self._partitions)
        row_counts = client.gather(client.map(_count_rows, futures, pure=False))
        if not any(row_counts):
            raise ValueError("X has no rows.")
        start_rows = accumulate(row_counts, initial=0)
        return [
            client.submit(_set_start_row, future, start_row, pure=False)
            for future, row_count, start_row in zip(futures, row_counts, start_rows, strict=False)
            if row_count
        ]

    def _submit_tasks(self, function: Callable[[Partition], object]) -> list[Future]:
        task = partial(apply_to_partition, function)
        return list(self._client.map(task, self._futures, pure=False))


def _get_current_client() -> Client | None:
    try:
        from distributed import get_client

        return get_client()
    except ImportError, ValueError:
        return None


def _count_rows(partition: Partition) -> int:
    return partition.row_count


def _set_start_row(partition: Partition, start_row: int) -> Partition:
    return partition._replace(start_row=start_row)


def _number_rows(partitions: Iterator[Partition]) -> Iterator[Partition]:
    start_row = 0
    for partition in partitions:
        yield _set_start_row(partition, start_row)
        start_row += partition.row_count
