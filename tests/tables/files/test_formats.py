"""ARFF, LIBSVM, JSON, Stata, SPSS and SAS files."""

import datetime as dt
import gzip
import sys

import polars as pl
import pytest

from chainrule.tables.files import FileError, TableFile, read_table

ARFF = """% A comment, with a comma
@RELATION sales
@ATTRIBUTE 'floor area'\tREAL
@attribute rooms integer
@attribute\tversion {1.1, 1.10, 'Zürich, Nord'}
@attribute sold DATE "yyyy-MM-dd"
@attribute note string
@data
1.234,2.5,1.10,2024-02-03,'a, b'
?,3,'Zürich, Nord',2024-02-04,c
{0 7, 3 2024-02-05, 4 d}
"""


@pytest.fixture
def write_file(tmp_path):
    def write(name, text, encoding="utf-8"):
        data = text.encode(encoding)
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", ["t.arff", "t.ARFF.gz"])
def test_arff_keeps_declared_types(write_file, name):
    assert read_table(write_file(name, ARFF)).to_dict(as_series=False) == {
        "floor area": [1.234, None, 7],
        "rooms": [2.5, 3, 0],
        "version": ["1.10", "Zürich, Nord", "1.1"],
        "sold": [dt.datetime(2024, 2, day) for day in (3, 4, 5)],
        "note": ["a, b", "c", "d"],
    }


def test_arff_errors_name_their_cause(write_file):
    with pytest.raises(FileError, match=r"t\.arff: it cannot be read as ARFF.*1\.3"):
        read_table(write_file("t.arff", ARFF + "1,2,1.3,2024-02-03,e\n"))
    path = write_file("t.arff", ARFF, "cp1252")
    with pytest.raises(FileError, match="encoding="):
        read_table(path)
    assert "Zürich, Nord" in read_table(path, encoding="cp1252")["version"]


@pytest.mark.parametrize("name", ["t.libsvm", "t.svm.gz", "a1a", "a1a.t", "t.txt"])
def test_libsvm_names_features_by_index(write_file, name):
    frame = read_table(write_file(name, "+1 1:0.5 3:2 \n-1 2:1.234 # comment\n"))
    assert frame.columns == ["label", "feature_1", "feature_2", "feature_3"]
    assert frame.rows() == [(1, 0.5, 0, 2), (-1, 0, 1.234, 0)]


def test_libsvm_adds_expected_features_that_file_omits(write_file):
    file = TableFile(write_file("t.svm", "1 qid:7 1:5\n"), None, ["feature_0", "feature_2"])
    assert file.column_names == ["label", "qid", "feature_0", "feature_1", "feature_2"]
    assert next(file.iter_raw_blocks()).frame.rows() == [(1, 7, 0, 5, 0)]


def test_sparse_files_that_expand_past_limit_are_refused(write_file, monkeypatch):
    with pytest.raises(FileError, match="columns, and the limit is"):
        read_table(write_file("t.svm", "1 2000000000:1\n"))
    monkeypatch.setattr("chainrule.tables.files.reader.MAX_EXPANDED_CELL_COUNT", 10)
    for path in write_file("t.svm", "1 9:1\n0 1:1\n"), write_file("t.arff", ARFF):
        with pytest.raises(FileError, match="limit of 10 cells"):
            read_table(path)


RECORDS = [
    '{"id": 9007199254740993, "x": 1, "user": {"town": "Bern"}}',
    '{"x": 1.234, "id": 2, "user": {"town": "Genève"}, "late": true}',
]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.jsonl", "\n".join(RECORDS)),
        ("t.ndjson.gz", "\ufeff" + "\r\n\r\n".join(RECORDS) + "\r\n"),
        ("t.json", f" [{','.join(RECORDS)}]"),
    ],
)
def test_json_records_are_matched_by_key(write_file, name, text):
    assert read_table(write_file(name, text)).to_dict(as_series=False) == {
        "id": [9007199254740993, 2],
        "x": [1, 1.234],
        "user.town": ["Bern", "Genève"],
        "late": [None, True],
    }


def test_json_columns_merge_types_across_batches(write_file, monkeypatch):
    monkeypatch.setattr("chainrule.tables.files.json_records._BATCH_RECORD_COUNT", 2)
    values = ["1", "2", "null", "null", "NaN", "2.5", '"n/a"', "4"]
    path = write_file("t.jsonl", "".join(f'{{"x": {value}, "y": 1}}\n' for value in values))
    assert read_table(path)["x"].to_list() == [1, 2, None, None, None, 2.5, None, 4]


def test_json_that_is_not_records_is_refused(write_file):
    with pytest.raises(FileError, match="an object for each row"):
        read_table(write_file("t.json", '{"x": {"0": 1, "1": 2}, "y": [3, 4]}'))
    with pytest.raises(FileError, match=r"cannot be read as JSON records \(line 2, character 6"):
        read_table(write_file("t.jsonl", '{"x": 1}\n{"x": '))


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels_replace_codes(tmp_path, suffix):
    pyreadstat = pytest.importorskip("pyreadstat")
    frame = pl.DataFrame({"sex": [1, 2, None] * 20, "age": [1.234, 40, 99] * 20})
    labels = {"sex": {1: "female", 2: "male"}, "age": {99: "refused"}}
    path = tmp_path / f"t.{suffix}"
    getattr(pyreadstat, f"write_{suffix}")(frame, str(path), variable_value_labels=labels)
    rows = read_table(path, missing=["refused"]).rows()
    assert rows[:3] == [("female", 1.234), ("male", 40), (None, None)]


def test_sas_transport_file_is_read(tmp_path):
    frame = pl.DataFrame({"x": [0.5, None, 3], "town": ["Bern", "Sion", "Bern"]})
    pytest.importorskip("pyreadstat").write_xport(frame, str(tmp_path / "t.xpt"))
    assert read_table(tmp_path / "t.xpt").rows() == frame.rows()


@pytest.mark.parametrize(("name", "program"), [("t.dta", "Stata"), ("t.sas7bdat", "SAS")])
def test_format_is_named_without_pyreadstat(write_file, monkeypatch, name, program):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(FileError, match=f"{program} file needs pyreadstat"):
        read_table(write_file(name, "x"))
