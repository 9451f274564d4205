"""polars frames in a temporary file."""

from collections.abc import Iterator

import polars as pl

from chainrule.data.out_of_core.spool import SpoolFile


class FrameSpool:
    """A list of frames on disk, which can be iterated any number of times."""

    def __init__(self) -> None:
        self._file = SpoolFile()
        self._offset_ranges: list[range] = []

    def append(self, frame: pl.DataFrame) -> None:
        """Add ``frame`` at the end."""
        content = frame.write_ipc(None, compression="lz4").getbuffer()
        self._offset_ranges.append(self._file.append(content))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for offsets in self._offset_ranges:
            yield pl.read_ipc(self._file.read_ranges([offsets]).tobytes())
