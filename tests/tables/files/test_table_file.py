"""Opening a file, naming its columns, and reading a later file by a schema."""

import gzip
import json
from datetime import datetime

import pytest

from chainrule.tables.files import FileError, ReadOptions, TableFile, read_table
from chainrule.tables.log import TableWarning


def test_later_file_is_matched_by_name_and_read_by_the_schema(open_file):
    training_content = "zip;size;day;city\n02134;1,5;31/01/2024;Oslo\n90210;-1;01/02/2024;Lima\n"
    _, schema = open_file(training_content, missing=["-1"]).read()
    file = open_file("CITY ;day;Size;zip\nOSLO;03/04/2024;1,250;2134\nRome;;-1;90210.0\n")
    [block] = file.blocks(schema)
    assert block.frame.to_dict(as_series=False) == {
        "zip": ["02134", "90210"],
        "size": [1.25, None],
        "day": [datetime(2024, 4, 3), None],
        "city": ["Oslo", "Rome"],
    }
    assert file.log.notes == ["Column 'CITY' has a value that training did not see: line 3."]


def test_mistyped_name_gets_a_suggestion(open_file):
    with pytest.raises(FileError, match="Did you mean 'price'"):
        open_file("size,price\n1,2\n").require_column("prcie")


def test_read_table_warns_of_skipped_lines(open_file):
    with pytest.warns(TableWarning, match="line 3"):
        assert read_table(open_file("a,b\n1,2\n\n3,4\n").path).height == 2


def test_read_table_names_keywords_and_accepts_them(open_file):
    path = open_file("a,b\n1,2\nten,3\n4,5\n").path
    with pytest.raises(
        FileError, match=r"missing=\['ten'\].*categories=\['a'\].*drop=\['a'\]"
    ) as info:
        read_table(path)
    assert "--" not in str(info.value).removeprefix(str(path))
    assert read_table(path, missing="ten")["a"].to_list() == [1, None, 4]
    assert read_table(path, categories=["a"])["a"].to_list() == ["1", "ten", "4"]
    assert read_table(path, drop=["a"]).columns == ["b"]


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16"])
def test_other_encoding_must_be_named_and_is_remembered(open_file, encoding):
    content = "город,x\nОмск,1\n".encode(encoding)
    with pytest.raises(FileError, match="--encoding"):
        open_file(content)
    file = open_file(content, encoding=encoding)
    _, schema = file.read()
    [block] = TableFile(file.path, schema=schema).blocks(schema)
    assert block.frame["город"].to_list() == ["Омск"]


def test_byte_order_mark_is_not_part_of_a_name(read_values):
    assert list(read_values("a,b\n1,2\n".encode("utf-8-sig"), encoding="utf8")) == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "empty"),
        ("t.csv", b"\n \n", "empty"),
        ("t.csv", b"a,b\n", "no rows"),
        ("t.csv", bytes(range(256)), "not utf-8 text"),
        ("t.csv", "a,b\n1,2\n".encode("utf-16-le"), "--encoding"),
        ("t.csv.gz", gzip.compress(b"a,b\n" + b"1,2\n" * 999, mtime=0)[:-12], "damaged"),
        ("t.xlsx", b"a,b\n1,2\n", "cannot be read as a workbook"),
        ("t.parquet", b"a,b\n1,2\n", "cannot be read as Parquet"),
        ("t.mat", b"a,b\n1,2\n", "cannot be read as arrays"),
        ("t.pdf", b"%PDF", "must be CSV"),
    ],
    ids=range(10),
)
def test_damaged_file_is_refused(open_file, name, content, message):
    with pytest.raises(FileError, match=message):
        open_file(content, name).read()


def test_public_files_have_their_true_shapes(shared):
    directory = shared / "data" / "as-saved"
    for entry in json.loads((directory / "index.json").read_text()):
        target = str(entry["target"])
        encoding = "latin-1" if "Latin-1" in entry["quirks"] else None
        # One row of the forest fires has two cells run together.
        options = ReadOptions(encoding=encoding, missing=["14.6 9"])
        file = TableFile(directory / entry["file"], options, [target])
        frame = file.read()[0].frame
        assert frame.shape == (entry["rows"], entry["columns"]), entry["file"]
        if entry["task"] == "binary":
            assert frame[file.require_column(target)].n_unique() == 2
