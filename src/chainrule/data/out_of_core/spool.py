"""Unnamed temporary files, which the system deletes when the process ends."""

import math
import os
import tempfile
import threading
import weakref
from collections.abc import Buffer, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import DTypeLike, NDArray

from chainrule.data.blocks import Matrix, list_matrices
from chainrule.engines.job import Examples
from chainrule.utils.array_types import IndexArray


def get_temporary_directory() -> str:
    """Return the directory for large temporary files. /tmp is often memory; /var/tmp is a disk."""
    if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK):
        return "/var/tmp"
    return tempfile.gettempdir()


def find_runs(row_indices: IndexArray, max_gap: int) -> tuple[IndexArray, IndexArray]:
    """Return the first row, and the last row plus one, of each ascending run of ``row_indices``."""
    bounds = find_run_bounds(row_indices, max_gap)
    return row_indices[bounds[:-1]], row_indices[bounds[1:] - 1] + 1


def find_run_bounds(row_indices: IndexArray, max_gap: int) -> IndexArray:
    """Return the positions that cut ``row_indices`` into ascending runs, including both ends."""
    gaps = np.diff(row_indices)
    run_starts = np.flatnonzero((gaps < 1) | (gaps > max_gap)) + 1
    return np.concatenate([[0], run_starts, [len(row_indices)]])


@contextmanager
def _translate_write_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            f"Cannot write a temporary copy of the rows in {get_temporary_directory()}: "
            f"{error.strerror}. Set TMPDIR to a directory with more free space."
        ) from None


class SpoolFile:
    """A temporary file that is appended to and read at any offset, from any thread."""

    def __init__(self) -> None:
        with _translate_write_errors():
            self._file = tempfile.TemporaryFile(buffering=0, dir=get_temporary_directory())  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._size = 0

    def append(self, content: Buffer) -> range:
        """Write the bytes of ``content``, and return the range of offsets that they occupy."""
        remaining = memoryview(content)
        with self._lock, _translate_write_errors():
            start = self._file.seek(self._size)
            while remaining:
                remaining = remaining[self._file.write(remaining) :]
            self._size = self._file.tell()
            return range(start, self._size)

    def request_ranges(self, offset_ranges: Sequence[range]) -> None:
        """Ask the system to start loading ``offset_ranges`` from disk, without waiting for them."""
        if hasattr(os, "posix_fadvise"):
            for offsets in filter(None, offset_ranges):
                os.posix_fadvise(
                    self._file.fileno(), offsets.start, len(offsets), os.POSIX_FADV_WILLNEED
                )

    def read_ranges(self, offset_ranges: Sequence[range]) -> NDArray[np.uint8]:
        """Return the concatenated bytes of ``offset_ranges``."""
        result = np.empty(sum(map(len, offset_ranges)), np.uint8)
        buffer = result.data
        position = 0
        for offsets in offset_ranges:
            stop = position + len(offsets)
            while position < stop:
                byte_count = self._read_into(buffer[position:stop], offsets.stop - stop + position)
                if not byte_count:
                    raise OSError("The temporary copy of the rows was truncated.")
                position += byte_count
        return result

    def _read_into(self, buffer: memoryview, offset: int) -> int:
        if hasattr(os, "preadv"):  # lets several threads read at once
            return os.preadv(self._file.fileno(), [buffer], offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.readinto(buffer)


class _DenseSpool:
    """A dense array on disk that grows by rows. A run is a range of rows ``start:stop``."""

    def __init__(self, row_shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self._file = SpoolFile()
        self._row_shape = row_shape
        self._dtype = np.dtype(dtype)
        self.row_count = 0

    def append(self, array: Matrix) -> None:
        rows = np.ascontiguousarray(array, self._dtype)
        self._file.append(rows.reshape(-1).view(np.uint8).data)
        self.row_count += len(rows)

    def request_runs(self, starts: IndexArray, stops: IndexArray) -> None:
        self._file.request_ranges(self._to_offset_ranges(starts, stops))

    def read_runs(self, starts: IndexArray, stops: IndexArray) -> Matrix:
        content = self._file.read_ranges(self._to_offset_ranges(starts, stops))
        return content.view(self._dtype).reshape((stops - starts).sum(), *self._row_shape)

    def _to_offset_ranges(self, starts: IndexArray, stops: IndexArray) -> list[range]:
        row_bytes = math.prod(self._row_shape) * self._dtype.itemsize
        offsets = (starts * row_bytes).tolist(), (stops * row_bytes).tolist()
        return list(map(range, *offsets, strict=True))


class _SparseSpool:
    """A CSR matrix on disk that grows by rows."""

    def __init__(self, template: Matrix) -> None:
        self._matrix_class = type(template)
        self._column_count = template.shape[1]
        self._row_bounds = _DenseSpool((2,), np.int64)  # the start and stop of each row's entries
        self._column_indices = _DenseSpool((), np.int32)
        self._values = _DenseSpool((), template.dtype)

    def append(self, matrix: Matrix) -> None:
        offsets = matrix.indptr.astype(np.int64)
        bounds = np.column_stack([offsets[:-1], offsets[1:]])
        self._row_bounds.append(bounds + self._values.row_count)
        self._column_indices.append(matrix.indices[: offsets[-1]])
        self._values.append(matrix.data[: offsets[-1]])

    def request_runs(self, starts: IndexArray, stops: IndexArray) -> None:
        entry_runs = _find_entry_runs(self._row_bounds.read_runs(starts, stops), stops - starts)
        self._values.request_runs(*entry_runs)
        self._column_indices.request_runs(*entry_runs)

    def read_runs(self, starts: IndexArray, stops: IndexArray) -> Matrix:
        row_bounds = self._row_bounds.read_runs(starts, stops)
        entry_runs = _find_entry_runs(row_bounds, stops - starts)
        values = self._values.read_runs(*entry_runs)
        column_indices = self._column_indices.read_runs(*entry_runs)
        row_offsets = np.concatenate([[0], np.diff(row_bounds).cumsum()])
        shape = len(row_bounds), self._column_count
        return self._matrix_class((values, column_indices, row_offsets), shape=shape)


def _find_entry_runs(
    row_bounds: IndexArray, run_lengths: IndexArray
) -> tuple[IndexArray, IndexArray]:
    """Return the start and stop of the entries of each run of rows."""
    run_stops = run_lengths.cumsum()
    return row_bounds[run_stops - run_lengths, 0], row_bounds[run_stops - 1, 1]


def _create_matrix_spool(template: Matrix | None) -> _DenseSpool | _SparseSpool | None:
    if template is None:
        return None
    if isinstance(template, np.ndarray):
        return _DenseSpool(template.shape[1:], template.dtype)
    return _SparseSpool(template)


class ExampleSpool:
    """Encoded rows in temporary files."""

    def __init__(self) -> None:
        self._spools: list[_DenseSpool | _SparseSpool | None] = []

    def append(self, examples: Examples) -> None:
        """Add the rows of ``examples``, which has the columns of all earlier ones."""
        matrices = list_matrices(examples)
        self._spools = self._spools or [_create_matrix_spool(matrix) for matrix in matrices]
        for spool, matrix in zip(self._spools, matrices, strict=True):
            if spool is not None:
                spool.append(matrix)

    def request_rows(self, row_indices: IndexArray) -> None:
        """Ask the system to start loading the rows ``row_indices`` from disk."""
        runs = find_runs(row_indices, max_gap=1)
        for spool in filter(None, self._spools):
            spool.request_runs(*runs)

    def read_rows(self, row_indices: IndexArray) -> Examples:
        """Return the rows ``row_indices``, of which there is at least one."""
        runs = find_runs(row_indices, max_gap=1)
        matrices = [None if spool is None else spool.read_runs(*runs) for spool in self._spools]
        *inputs, targets, sample_weights = matrices
        return Examples(inputs, targets, sample_weights)
