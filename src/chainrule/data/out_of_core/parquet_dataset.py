"""Parquet files, or a polars LazyFrame, as a dataset."""

import copy
import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chainrule.data.out_of_core.dataset import PartitionedDataset, compute_block_row_count
from chainrule.data.out_of_core.frame_spool import FrameSpool
from chainrule.data.out_of_core.parquet_files import scan_parquet_dataset
from chainrule.data.out_of_core.partition import Partition, get_column_names, make_partition
from chainrule.data.out_of_core.prefetch import prefetch_items
from chainrule.data.parquet import STORED_INDEX_COLUMNS, translate_read_errors
from chainrule.utils.array_types import FloatArray, IndexArray

_QUERY_NAME = "X"
_BYTES_PER_CELL = 8
# Plan nodes whose output order varies between runs. A plan does not show a join's maintain_order.
_UNORDERED_NODE_PATTERN = re.compile(
    r"^ *((?!ASOF)\w+ JOIN:|(UNIQUE|AGGREGATE|UNION)\[maintain_order: false)", re.MULTILINE
)


class ParquetDataset(PartitionedDataset):
    """X is a LazyFrame or names Parquet files. y and ``sample_weight`` are columns or arrays."""

    def __init__(
        self, X: pl.LazyFrame | str | os.PathLike[str], y: Any, sample_weight: Any
    ) -> None:
        self._is_query = isinstance(X, pl.LazyFrame)
        if isinstance(X, pl.LazyFrame):
            self._scans = {_QUERY_NAME: X.drop(STORED_INDEX_COLUMNS)}
        else:
            self._scans = scan_parquet_dataset(X)
        self._query_result: FrameSpool | None = None
        with translate_read_errors(_QUERY_NAME):
            self._column_names = next(iter(self._scans.values())).collect_schema().names()
        self._y = self._validate_values("y", y)
        self._sample_weight = self._validate_values("sample_weight", sample_weight)

    @cached_property
    def row_count(self) -> int:
        return sum(self._file_row_counts.values())

    def __iter__(self) -> Iterator[Partition]:
        start_row = 0
        for name in self._scans:
            file_name = "" if self._is_query else name
            file_start_row = start_row
            for frame in prefetch_items(self._iterate_frames(name)):
                rows = slice(start_row, start_row + len(frame))
                y, sample_weight = (
                    values[rows] if isinstance(values, np.ndarray) else values
                    for values in (self._y, self._sample_weight)
                )
                partition = make_partition(frame, y, sample_weight, start_row)
                yield partition._replace(file_name=file_name, file_start_row=file_start_row)
                start_row = rows.stop

    def sample_rows(self, row_count: int, seed: int) -> tuple[Partition, IndexArray]:
        if self._is_query and self._query_result is None and row_count < self.row_count:
            # The order of a join differs between runs, so the indices need one stored result.
            query_result = FrameSpool()
            for frame in self._iterate_frames(_QUERY_NAME):
                query_result.append(frame)
            self._query_result = query_result
        return super().sample_rows(row_count, seed)

    def count_labels(self) -> tuple[NDArray[Any], FloatArray]:
        named_columns = get_column_names(self._y) + get_column_names(self._sample_weight)
        first_feature = next(name for name in self._column_names if name not in named_columns)
        projection = copy.copy(self)  # the reader skips the other columns
        projection._column_names = [*named_columns, first_feature]
        return PartitionedDataset.count_labels(projection)

    def require_fixed_order(self, paired_values: str) -> None:
        """Raise ValueError if the rows cannot be paired with ``paired_values`` by position."""
        if not self._is_query:
            return
        if _UNORDERED_NODE_PATTERN.search(self._scans[_QUERY_NAME].explain(optimized=False)):
            raise ValueError(
                f"Cannot pair the rows of X and {paired_values}: after a join, group_by or unique, "
                "polars may return them in a different order each time. Call collect() or "
                "sink_parquet() first or, in fit, pass the name of a column of X."
            )

    def _validate_values(self, parameter: str, values: Any) -> Any:
        """Return None or column names unchanged, and anything else as an array of all rows."""
        if values is None or get_column_names(values):
            return values
        self.require_fixed_order(parameter)
        array = np.asanyarray(values)
        if array.shape[:1] != (self.row_count,):
            raise ValueError(
                f"X has {self.row_count} rows, but {parameter} has shape {array.shape}."
            )
        return array

    @cached_property
    def _file_row_counts(self) -> dict[str, int]:
        row_counts = {}
        for name, scan in self._scans.items():
            with translate_read_errors(name):
                row_counts[name] = scan.select(pl.len()).collect(engine="streaming").item()
        return row_counts

    def _iterate_frames(self, name: str) -> Iterator[pl.DataFrame]:
        scan = self._scans[name].select(pl.selectors.by_name(self._column_names))
        step = compute_block_row_count(_BYTES_PER_CELL * len(self._column_names))
        with translate_read_errors(name):
            if self._query_result is not None:
                yield from (frame[self._column_names] for frame in self._query_result)
            elif self._is_query:
                yield from scan.collect_batches(chunk_size=step)
            else:  # collect_batches would decode several whole row groups ahead
                for start in range(0, self._file_row_counts[name], step):
                    yield scan.slice(start, step).collect()
