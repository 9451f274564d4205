"""Tables are written whole and in order, with every value preserved."""

import datetime as dt
import decimal
import io
import json
import zipfile

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from python_calamine import CalamineWorkbook

from chainrule.tables.files import FileError, read_table, workbook_writer, write_table

FORMULAS = pl.DataFrame({"=name": ["=1+1", "@SUM(A1)", "-2+3", "{=1}", "-2.5", "<=50K", "-"]})
DURATIONS = [dt.timedelta(hours=49, seconds=5), -dt.timedelta(minutes=1, milliseconds=50), None]
TIMES = [dt.datetime(2024, 5, 6, 7, 8, 9), dt.datetime(1850, 1, 2, 3, 4, 5, 6), None]
# Each case has a column, its text, and its workbook cells.
VALUE_CASES = {
    "integer": (
        pl.Series([10**14 + 1, 10**18 + 1, None]),
        ["100000000000001", "1000000000000000001"],
        [10**14 + 1, "1000000000000000001"],
    ),
    "decimal": (
        pl.Series([decimal.Decimal("1.25"), decimal.Decimal("12345678901234567.89"), None]),
        ["1.25", "12345678901234567.89"],
        [1.25, "12345678901234567.89"],
    ),
    "date": (
        pl.Series([dt.date(1999, 12, 31), dt.date(1815, 6, 18), None]),
        ["1999-12-31", "1815-06-18"],
        [dt.date(1999, 12, 31), "1815-06-18"],
    ),
    "datetime": (
        pl.Series(TIMES),
        ["2024-05-06T07:08:09", "1850-01-02T03:04:05.000006"],
        [TIMES[0], "1850-01-02T03:04:05.000006"],
    ),
    "zoned": (
        pl.Series([TIMES[0], TIMES[0], None]).dt.replace_time_zone("Asia/Tokyo"),
        ["2024-05-06T07:08:09+09:00"] * 2,
        ["2024-05-06T07:08:09+09:00"] * 2,
    ),
    "time": (
        pl.Series([dt.time(23, 5), dt.time(1, 2, 3, 4), None]),
        ["23:05:00", "01:02:03.000004"],
        [dt.time(23, 5), "01:02:03.000004"],
    ),
    "duration": (pl.Series(DURATIONS), ["49:00:05", "-0:01:00.05"], [DURATIONS[0], "-0:01:00.05"]),
    "list": (pl.Series([[1, 2], [], None]), ["[1,2]", "[]"], ["[1,2]", "[]"]),
    "binary": (pl.Series([b"\xff\x00", b"z", None]), ["ff00", "7a"], ["ff00", "7a"]),
    "float": (pl.Series([0.1, float("inf"), None], dtype=pl.Float32), ["0.1", "inf"], [0.1, "inf"]),
}


def write_bytes(blocks, name):
    file = io.BytesIO()
    write_table(blocks, file, name)
    return file.getvalue()


def read_cells(frame, tmp_path):
    """Return the first column of `frame` as a workbook stores it, with its header."""
    (tmp_path / "t.xlsx").write_bytes(write_bytes([frame], "t.xlsx"))
    workbook = CalamineWorkbook.from_path(tmp_path / "t.xlsx")
    return [row[0] for row in workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()]


@pytest.mark.parametrize("name", ["t.csv", "t.TSV", "t.csv.gz", "t.parquet", "t.xlsx"])
def test_blocks_are_written_in_order(tmp_path, name):
    frame = pl.DataFrame({"x": [1.5, None, -3e-9], "label": ["é, b", 'say "hi"', "<script>"]})
    (tmp_path / name).write_bytes(write_bytes([frame[:0], frame[:2], frame[2:]], name))
    assert_frame_equal(read_table(tmp_path / name), frame)


@pytest.mark.parametrize("case", VALUE_CASES)
def test_values_are_preserved_in_every_format(tmp_path, case):
    column, texts, cells = VALUE_CASES[case]
    frame = pl.DataFrame({"value": column, "row": [1, 2, 3]})
    csv = pl.read_csv(write_bytes([frame], "t.csv"), infer_schema=False)
    assert csv["value"].to_list() == [*texts, None]
    assert read_cells(frame, tmp_path) == ["value", *cells, ""]
    assert_frame_equal(pl.read_parquet(write_bytes([frame], "t.parquet")), frame)
    values = [json.loads(line)["value"] for line in write_bytes([frame], "t.jsonl").splitlines()]
    assert values[2] is None
    if case in ("integer", "date", "time", "duration", "binary"):
        assert list(map(str, values[:2])) == texts


def test_csv_escapes_formulas():
    lines = write_bytes([FORMULAS], "t.csv").decode().splitlines()
    assert lines == ["'=name", "'=1+1", "'@SUM(A1)", "'-2+3", "{=1}", "-2.5", "<=50K", "-"]


def test_workbook_has_no_formula():
    archive = zipfile.ZipFile(io.BytesIO(write_bytes([FORMULAS], "t.xlsx")))
    sheet = archive.read("xl/worksheets/sheet1.xml")
    assert b"<t>=1+1</t>" in sheet
    assert b"<f" not in sheet


def test_workbook_converts_text_to_numbers_only_if_no_character_changes(tmp_path):
    texts = ["007", "1.10", "1e5", "-0", "1234567890123456789"]
    frame = pl.DataFrame({"2024": ["71.5", "-3", "0", *texts]})
    assert read_cells(frame, tmp_path) == ["2024", 71.5, -3, 0, *texts]


def test_workbook_limits_are_refused(monkeypatch):
    with pytest.raises(FileError, match="row 3 of column 'note'"):
        write_bytes([pl.DataFrame({"note": ["a", "a" * 40_000]})], "t.xlsx")
    monkeypatch.setattr(workbook_writer, "MAX_ROW_COUNT", 7)
    with pytest.raises(FileError, match="at most 7 rows"):
        write_bytes([FORMULAS], "t.xlsx")


def test_unknown_suffix_is_refused():
    with pytest.raises(FileError, match="must end in"):
        write_bytes([FORMULAS], "t.doc")
