"""The interface of the reader of a file format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from chainrule.tables.files.blocks import TableBlock, make_line_numbers
from chainrule.tables.limits import MAX_COLUMN_COUNT, MAX_EXPANDED_CELL_COUNT
from chainrule.tables.log import FileError, ReadLog
from chainrule.tables.names import make_unique_names
from chainrule.tables.options import ReadOptions

BLOCK_CELL_COUNT = 1 << 21


@dataclass(frozen=True)
class ReadRequest:
    """The arguments of every reader.

    Attributes
    ----------
    expected_names : sequence of str
        Names that the table should have. They help to find its sheet and its header.
    """

    path: Path
    options: ReadOptions
    expected_names: Sequence[str]
    log: ReadLog

    def validate_column_count(self, column_count: int) -> None:
        """Raise `FileError` if the table has too many columns."""
        if column_count > MAX_COLUMN_COUNT:
            raise self.log.make_error(
                f"it has {column_count:,} columns, and the limit is {MAX_COLUMN_COUNT:,}"
            )

    def validate_cell_count(self, cell_count: int) -> None:
        """Raise `FileError` if a format that omits zeros expands to too many cells."""
        if cell_count > MAX_EXPANDED_CELL_COUNT:
            raise self.log.make_error(
                f"with its zeros it exceeds the limit of {MAX_EXPANDED_CELL_COUNT:,} cells."
                " In Python, the estimators take it as a sparse matrix"
            )

    @contextmanager
    def translate_errors(self, format_name: str) -> Iterator[None]:
        """Turn whatever a library raises on a damaged file into a `FileError`."""
        try:
            yield
        except FileError, MemoryError:
            raise
        except (Exception, pl.exceptions.PanicException) as error:
            reason = str(error).partition("\n")[0]
            raise self.log.make_error(f"it cannot be read as {format_name} ({reason})") from error


class TableReader(ABC):
    """Read the raw cells of one file.

    Attributes
    ----------
    column_names : list of str
        The unique names of the columns.
    has_header : bool
        Whether the file names its columns.
    separator : str or None
        The field separator of a delimited text file.
    index_column_name : str or None
        A first column without a name, in which pandas and R store the row index.
    fraction_read : float
        The progress of the latest block. It is exactly 1 for the last block, and only then.
    """

    column_names: list[str]
    has_header = True
    separator: str | None = None
    index_column_name: str | None = None
    fraction_read = 0.0

    def __init__(self, request: ReadRequest) -> None:
        self._request = request
        self._log = request.log

    @abstractmethod
    def iter_blocks(self) -> Iterator[TableBlock]:
        """Yield the raw cells, in at least one block. Each call starts from the first row."""


class SlicingReader(TableReader):
    """A reader of a format that knows its row count, and can read any range of rows."""

    _row_count: int

    def __init__(self, request: ReadRequest) -> None:
        super().__init__(request)
        request.log.row_noun = "row"

    def _set_column_names(self, names: Sequence[str]) -> None:
        self._request.validate_column_count(len(names))
        self.column_names = make_unique_names(names, self._log)

    @abstractmethod
    def _read_rows(self, start: int, row_count: int) -> pl.DataFrame:
        """Return ``row_count`` rows from the index ``start``."""

    def iter_blocks(self) -> Iterator[TableBlock]:
        block_row_count = max(BLOCK_CELL_COUNT // max(len(self.column_names), 1), 1)
        for start in range(0, max(self._row_count, 1), block_row_count):
            stop = min(start + block_row_count, self._row_count)
            frame = self._read_rows(start, stop - start)
            frame.columns = self.column_names
            self.fraction_read = stop / self._row_count if self._row_count else 1.0
            yield TableBlock(frame, make_line_numbers(start + 1, stop - start))


class FrameReader(SlicingReader):
    """A reader of a format that a library loads whole. A subclass implements `load_frame`.

    Categorical columns are read as labels, and string columns are inferred like those of a CSV.
    """

    format_name: str
    """For the error "it cannot be read as ..."."""

    def __init__(self, request: ReadRequest) -> None:
        super().__init__(request)
        with request.translate_errors(self.format_name):
            self._frame = self.load_frame(request)
        self._row_count = self._frame.height
        self._set_column_names(self._frame.columns)

    @abstractmethod
    def load_frame(self, request: ReadRequest) -> pl.DataFrame:
        """Return the whole table."""

    def _read_rows(self, start: int, row_count: int) -> pl.DataFrame:
        return self._frame.slice(start, row_count)
