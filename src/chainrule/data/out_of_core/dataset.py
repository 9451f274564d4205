"""The interface of a dataset that is read one partition at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainrule.data.blocks import count_bytes
from chainrule.data.out_of_core.partition import (
    EncodeFunction,
    Partition,
    apply_to_partition,
    concatenate_partitions,
    count_partition_labels,
    encode_partition,
    require_class_count,
    select_first_row,
    select_rows,
)
from chainrule.data.out_of_core.spool import ExampleSpool
from chainrule.engines.job import Examples, sum_sample_weights
from chainrule.utils.array_types import FloatArray, IndexArray

if TYPE_CHECKING:
    from distributed import Client, Future

NO_ROWS = np.arange(0)
BLOCK_BYTES = 1 << 25  # a constant, so that results do not depend on the machine
MAX_VALIDATION_ROWS = 100_000

_INDEX_BYTES_PER_ROW = 32
_MIN_VALIDATION_ROW_LIMIT = 1000


def compute_block_row_count(row_bytes: float) -> int:
    """Return the number of rows of ``row_bytes`` each that fill a block."""
    return max(int(BLOCK_BYTES / (row_bytes + _INDEX_BYTES_PER_ROW)), 1)


class StoredExamples(NamedTuple):
    """Encoded rows on disk, with random access."""

    request_rows: Callable[[IndexArray], None]  # starts loading them, and does not wait
    read_rows: Callable[[IndexArray], Examples]
    row_count: int  # including the excluded rows
    block_row_count: int
    total_weight: float  # without the excluded rows
    excluded_rows: IndexArray = NO_ROWS  # sorted


class DistributedExamples(NamedTuple):
    """Encoded rows on the workers of a Dask cluster."""

    client: Client
    partitions: list[Future]  # of Examples


class EncodingTotals(NamedTuple):
    """The size of the encoded rows."""

    row_count: int
    total_weight: float
    byte_count: int


class PartitionedDataset(ABC):
    """Rows that can be iterated in the same order any number of times."""

    is_distributed = False

    @abstractmethod
    def __iter__(self) -> Iterator[Partition]: ...

    def map[T](self, function: Callable[[Partition], T]) -> list[T]:
        """Return ``function`` of each partition that has rows."""
        results = [
            apply_to_partition(function, partition) for partition in self if partition.row_count
        ]
        if not results:
            raise ValueError("X has no rows.")
        return results

    @cached_property
    def row_count(self) -> int:
        return sum(self.map(lambda partition: partition.row_count))

    def read_first_row(self) -> Partition:
        """Return the first row, which shows the columns and their types."""
        for partition in self:
            if partition.row_count:
                return select_first_row(partition)
        raise ValueError("X has no rows.")

    def count_labels(self) -> tuple[NDArray[Any], FloatArray]:
        """Return the sorted distinct values of a one-column y, and the total weight of each."""
        labels, totals = zip(*self.map(count_partition_labels), strict=True)
        classes, class_indices = np.unique(np.concatenate(labels), return_inverse=True)
        require_class_count(classes)
        return classes, np.bincount(class_indices, np.concatenate(totals))

    def sample_rows(self, row_count: int, seed: int) -> tuple[Partition, IndexArray]:
        """Return up to ``row_count`` uniformly drawn rows, in stored order, and their indices."""
        rng = np.random.default_rng(seed)
        sample_size = min(row_count, self.row_count)
        row_indices = np.sort(rng.choice(self.row_count, sample_size, replace=False))
        return concatenate_partitions(self.map(partial(select_rows, row_indices))), row_indices

    def sample_validation_rows(self, fraction: float, seed: int) -> tuple[Partition, IndexArray]:
        """Return `sample_rows` of ``fraction`` of the rows, limited to about one block."""
        row_bytes = np.float32().itemsize * self.read_first_row().X.shape[1]
        memory_limit = max(compute_block_row_count(row_bytes), _MIN_VALIDATION_ROW_LIMIT)
        requested_count = math.ceil(fraction * self.row_count)
        row_count = min(requested_count, memory_limit, MAX_VALIDATION_ROWS, self.row_count - 1)
        return self.sample_rows(row_count, seed)

    def encode_rows(
        self, encode: EncodeFunction, excluded_rows: IndexArray
    ) -> StoredExamples | DistributedExamples:
        """Validate and ``encode`` every row, and return all but the sorted ``excluded_rows``.

        Files decode slowly and have no random access, so the result goes to temporary files.
        """
        spool = ExampleSpool()
        totals = self._encode_partitions(encode, excluded_rows, spool.append)
        block_row_count = compute_block_row_count(totals.byte_count / totals.row_count)
        return StoredExamples(
            spool.request_rows,
            spool.read_rows,
            totals.row_count,
            block_row_count,
            totals.total_weight,
        )

    def _encode_partitions(
        self, encode: EncodeFunction, excluded_rows: IndexArray, store: Callable[[Examples], None]
    ) -> EncodingTotals:
        def process_partition(partition: Partition) -> EncodingTotals:
            examples = encode_partition(encode, excluded_rows, partition)
            store(examples)
            total_weight = sum_sample_weights(examples)
            return EncodingTotals(examples.row_count, total_weight, count_bytes(examples))

        row_counts, weights, byte_counts = zip(*self.map(process_partition), strict=True)
        return EncodingTotals(sum(row_counts), sum(weights), sum(byte_counts))
