"""The reader of Parquet files."""

import polars as pl

from chainrule.data.parquet import scan_parquet_file
from chainrule.tables.files.reader import ReadRequest, SlicingReader


class ParquetReader(SlicingReader):
    """Read a Parquet file one slice at a time, in its own types."""

    def __init__(self, request: ReadRequest) -> None:
        super().__init__(request)
        with request.translate_errors("Parquet"):
            self._scan = scan_parquet_file(request.path.resolve())
            self._set_column_names(self._scan.collect_schema().names())
            self._row_count = self._scan.select(pl.len()).collect().item()

    def _read_rows(self, start: int, row_count: int) -> pl.DataFrame:
        with self._request.translate_errors("Parquet"):
            return self._scan.slice(start, row_count).collect()
