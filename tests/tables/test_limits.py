"""A table beyond a limit is refused with the name of the limit."""

import gzip

import numpy as np
import pytest

from chainrule.tables import fitting
from chainrule.tables.encoder import TableEncoder
from chainrule.tables.files import FileError, arrays, read_table, text_stream, xlsx_inspection
from chainrule.tables.limits import MAX_COLUMN_COUNT


def test_too_many_columns_are_refused(open_file):
    line = "1," * MAX_COLUMN_COUNT + "1\n"
    with pytest.raises(FileError, match="100,001 columns, and the limit is 100,000"):
        open_file(line * 2)
    with pytest.raises(ValueError, match="the limit is 100,000"):
        TableEncoder.fit(np.zeros((2, fitting.MAX_COLUMN_COUNT + 1)))


@pytest.mark.parametrize("row_count", [0, 3000])
def test_too_long_line_is_refused(open_file, monkeypatch, row_count):
    monkeypatch.setattr(text_stream, "MAX_LINE_LENGTH", 1000)
    with pytest.raises(FileError, match="limit of 1,000 characters"):
        open_file("a,b\n" + "1,2\n" * row_count + "3," + "x" * 5_000_000).read()


def test_extreme_compression_is_refused(open_file, monkeypatch):
    monkeypatch.setattr(text_stream, "_UNCHECKED_EXPANDED_SIZE", 1000)
    with pytest.raises(FileError, match="500 times its size"):
        open_file(gzip.compress(b"a,b\n" + b"0,0\n" * 1_000_000), "t.csv.gz").read()


@pytest.mark.parametrize(
    ("limit_name", "message"),
    [("MAX_SHEET_CELL_COUNT", "limit is 30 cells"), ("MAX_WORKBOOK_BYTES", "expands to")],
)
def test_too_large_workbook_is_refused(write_workbook, monkeypatch, limit_name, message):
    monkeypatch.setattr(xlsx_inspection, limit_name, 30)
    with pytest.raises(FileError, match=message):
        read_table(write_workbook(data=[["a", "b"], *[[1, 2]] * 20]))


def test_too_large_arrays_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "MAX_ARRAY_BYTES", 1000)
    np.savez_compressed(tmp_path / "t.npz", X=np.zeros((100, 10)))
    with pytest.raises(FileError, match="the limit is 1,000"):
        read_table(tmp_path / "t.npz")
