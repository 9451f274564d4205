"""A memory-mapped array as a dataset."""

import mmap
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from chainrule.data.out_of_core.dataset import (
    NO_ROWS,
    PartitionedDataset,
    StoredExamples,
    compute_block_row_count,
)
from chainrule.data.out_of_core.partition import (
    EncodeFunction,
    Partition,
    encode_partition,
    make_partition,
)
from chainrule.data.out_of_core.spool import find_run_bounds, find_runs
from chainrule.engines.job import Examples
from chainrule.utils.array_types import FloatArray, IndexArray

_HUGE_PAGE_BYTES = 1 << 21  # an access to one byte may map this much
_MAX_RUN_GAP = 8  # rows this close together are prefetched and released as one range


def find_memory_map(array: object) -> mmap.mmap | None:
    """Return the memory map that ``array`` is a view of, or None."""
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, mmap.mmap) else None


def request_mapped_rows(array: NDArray[Any], row_indices: IndexArray) -> None:
    """Ask the system to start loading these rows, so that page faults read no others."""
    if mapping := _find_advisable_map(array):
        for start, stop in _list_byte_ranges(array, mapping, row_indices):
            page_start = start - start % mmap.PAGESIZE
            mapping.madvise(mmap.MADV_WILLNEED, page_start, stop - page_start)


def gather_rows(array: NDArray[Any], row_indices: IndexArray) -> NDArray[Any]:
    """Return ``array[row_indices]``, and leave no page of a memory map mapped."""
    mapping = _find_advisable_map(array)
    # The pages of a copy-on-write map may hold the only copy of the user's changes.
    if mapping is None or getattr(array, "mode", "c") == "c":
        return cast(NDArray[Any], array[row_indices])
    source = np.asarray(array)
    result = np.empty((len(row_indices), *array.shape[1:]), array.dtype)
    run_bounds = pairwise(find_run_bounds(row_indices, _MAX_RUN_GAP).tolist())
    byte_ranges = _list_byte_ranges(array, mapping, row_indices)
    for (first, last), (start, stop) in zip(run_bounds, byte_ranges, strict=True):
        source.take(row_indices[first:last], 0, result[first:last], mode="clip")
        page_start = start - start % _HUGE_PAGE_BYTES
        mapping.madvise(mmap.MADV_DONTNEED, page_start, stop - page_start + _HUGE_PAGE_BYTES)
    return result


def _find_advisable_map(array: NDArray[Any]) -> mmap.mmap | None:
    mapping = find_memory_map(array)
    return mapping if array.flags.c_contiguous and hasattr(mapping, "madvise") else None


def _list_byte_ranges(
    array: NDArray[Any], mapping: mmap.mmap, row_indices: IndexArray
) -> list[tuple[int, int]]:
    """Return the start and stop, within ``mapping``, of each run of ``row_indices``."""
    array_offset = array.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data
    starts, stops = array_offset + np.array(find_runs(row_indices, _MAX_RUN_GAP)) * array.strides[0]
    return list(zip(starts.tolist(), stops.tolist(), strict=True))


class MemoryMapDataset(PartitionedDataset):
    """A memory-mapped X. It needs no temporary copy, and is encoded again in each epoch."""

    def __init__(self, X: NDArray[Any], y: Any, sample_weight: Any) -> None:
        self._all_rows = make_partition(X, y, sample_weight)
        self.row_count = len(X)

    def __iter__(self) -> Iterator[Partition]:
        X = self._all_rows.X
        # The rows may be converted to float64.
        step = compute_block_row_count(X[0].size * max(X.itemsize, np.float64().itemsize))
        for start in range(0, self.row_count, step):
            row_indices = np.arange(start, min(start + step, self.row_count))
            self._request_rows(row_indices)
            yield self._read_partition(row_indices)

    def count_labels(self) -> tuple[NDArray[Any], FloatArray]:
        _, y, sample_weight = self._all_rows.arrays
        placeholder = np.empty((self.row_count, 1), np.uint8)  # avoids reading X
        return PartitionedDataset.count_labels(MemoryMapDataset(placeholder, y, sample_weight))

    def encode_rows(self, encode: EncodeFunction, excluded_rows: IndexArray) -> StoredExamples:
        def read_rows(row_indices: IndexArray) -> Examples:
            return encode_partition(encode, NO_ROWS, self._read_partition(row_indices))

        totals = self._encode_partitions(encode, excluded_rows, lambda examples: None)
        row_bytes = max(totals.byte_count / totals.row_count, self._all_rows.X[0].nbytes)
        block_row_count = compute_block_row_count(row_bytes)
        return StoredExamples(
            self._request_rows,
            read_rows,
            self.row_count,
            block_row_count,
            totals.total_weight,
            excluded_rows,
        )

    def _request_rows(self, row_indices: IndexArray) -> None:
        for array in self._all_rows.arrays:
            if array is not None:
                request_mapped_rows(array, row_indices)

    def _read_partition(self, row_indices: IndexArray) -> Partition:
        X, y, sample_weight = (
            None if array is None else gather_rows(array, row_indices)
            for array in self._all_rows.arrays
        )
        return Partition(X, y, sample_weight, int(row_indices[0]))
