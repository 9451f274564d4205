"""A table that is too large for memory, parsed once into a temporary file."""

import logging
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl

from chainrule.data.out_of_core.dataset import PartitionedDataset
from chainrule.data.out_of_core.frame_spool import FrameSpool
from chainrule.data.out_of_core.partition import Partition, make_partition
from chainrule.tables.files import TableBlock, TableFile
from chainrule.tables.limits import MAX_CLASS_COUNT
from chainrule.utils.array_types import IndexArray
from chainrule.workflow.progress import ProgressCallback
from chainrule.workflow.targets import to_class_labels

logger = logging.getLogger(__name__)

MAX_SAMPLE_CELL_COUNT = 1 << 21
MIN_SAMPLE_ROW_COUNT = 5_000
PEAK_COPY_COUNT = 6  # copies of the cells at the peak of reading and training, with a margin
MAX_SMALL_FILE_BYTES = 1 << 23  # Such a file fits in memory however well it is compressed.
STRING_OVERHEAD_BYTES = 16
_CGROUP_LIMIT_PATHS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def get_memory_limit() -> int:
    """Return the memory of the machine or its container. Free memory would vary between runs."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for path in _CGROUP_LIMIT_PATHS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return int(min(limits))


def fits_in_memory(file: TableFile) -> bool:
    """Estimate from the first block whether the whole table can be trained on in memory."""
    if file.path.stat().st_size < MAX_SMALL_FILE_BYTES:
        return True
    with closing(cast(Generator[TableBlock], file.iter_raw_blocks())) as blocks:
        frame = next(blocks).frame
        string_count = frame.height * frame.dtypes.count(pl.String())
        block_bytes = frame.estimated_size() + STRING_OVERHEAD_BYTES * string_count
        available_bytes = get_memory_limit() * file.fraction_read
    logger.debug("The first block takes %d bytes, of %d available", block_bytes, available_bytes)
    return PEAK_COPY_COUNT * block_bytes < available_bytes


def sample_raw_rows(file: TableFile, report_progress: ProgressCallback) -> TableBlock:
    """Return a uniform sample of the unparsed rows, in one pass over `file`."""
    rng = np.random.default_rng(0)
    max_row_count = max(MAX_SAMPLE_CELL_COUNT // len(file.column_names), MIN_SAMPLE_ROW_COUNT)
    probability = 1.0
    samples: list[TableBlock] = []
    for block in file.iter_raw_blocks():
        samples.append(block.filter(pl.Series(rng.random(len(block.frame)) < probability)))
        while sum(len(sample.frame) for sample in samples) > max_row_count:
            merged = TableBlock.concat(samples)
            samples = [merged.filter(pl.Series(rng.random(len(merged.frame)) < 0.5))]
            probability /= 2
        report_progress(file.fraction_read)
    return TableBlock.concat(samples)


class SpooledDataset(PartitionedDataset):
    """Parsed rows in an anonymous temporary file, which an estimator reads block by block.

    Attributes
    ----------
    distinct_targets : DataFrame
        The distinct rows of the target columns. It is incomplete past `MAX_CLASS_COUNT` rows.
    """

    def __init__(self, target_names: list[str], weight_name: str | None) -> None:
        self.row_count = 0
        self.distinct_targets = pl.DataFrame()
        self._target_names = target_names
        self._weight_name = weight_name
        self._frames = FrameSpool()
        self._class_labels: pl.Series | None = None

    def append(self, frame: pl.DataFrame) -> None:
        """Add rows that have the features, the targets and any weights."""
        self._frames.append(frame)
        self.row_count += len(frame)
        if len(self.distinct_targets) <= MAX_CLASS_COUNT:
            targets = pl.concat([self.distinct_targets, frame[self._target_names]], how="diagonal")
            self.distinct_targets = targets.unique(maintain_order=True)

    def convert_target_to_labels(self) -> None:
        """Apply `to_class_labels` to the target from now on, with one result type in all blocks."""
        self._class_labels = to_class_labels(self.distinct_targets.to_series())

    def __iter__(self) -> Iterator[Partition]:
        y = self._target_names if len(self._target_names) > 1 else self._target_names[0]
        start = 0
        for frame in self._iter_frames():
            yield make_partition(frame, y, self._weight_name, start)
            start += len(frame)

    def read_rows(self, row_indices: IndexArray) -> pl.DataFrame:
        """Return every column of the rows at the sorted `row_indices`."""
        selections = []
        start = 0
        for frame in self._iter_frames():
            first, last = row_indices.searchsorted([start, start + len(frame)])
            selections.append(frame[row_indices[first:last] - start])
            start += len(frame)
        return pl.concat(selections)

    def _iter_frames(self) -> Iterator[pl.DataFrame]:
        for frame in self._frames:
            y = frame[self._target_names[0]]
            if self._class_labels is not None and y.dtype.is_float():
                labels = y.replace_strict(self.distinct_targets.to_series(), self._class_labels)
                frame = frame.with_columns(labels)
            yield frame
