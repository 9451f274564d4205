"""The table is located in a text file, and every line that is not data is noted."""

import pytest

from chainrule.tables.files import FileError, delimited


@pytest.mark.parametrize(
    ("content", "names", "row_count"),
    [
        ("1,2,a\n3,4,b\n", ["column_0", "column_1", "column_2"], 2),
        ("?,2,a\n3,4,b\n", ["column_0", "column_1", "column_2"], 2),
        ("a,x\nb,x\na,y\n", ["column_0", "column_1"], 3),
        ("kind,size\nb,x\na,y\n", ["kind", "size"], 2),
        ("country,size,2020\nPeru,1,2\nChad,3,4\n", ["country", "size", "2020"], 2),
        ("0,1,2\n5,6,7\n", ["0", "1", "2"], 1),
        ("a,a,A\n1,2,3\n", ["a", "a_2", "A"], 1),
        ("a\n1\n2\n", ["a"], 2),
        ("city\nNew York\nSan Jose\n", ["city"], 2),
        ("a,b\n1,x;y;z\n2,x;y;z\n", ["a", "b"], 2),
        ('a,b\n1,5" pipe\n2,7" pipe\n', ["a", "b"], 2),
        ("sep=|\na|b\n1|2\n", ["a", "b"], 1),
        ("a,b\n1,2,\n3,4,\n", ["a", "b"], 2),
        ("formula,v\nx^2,1\nx^3,2\ny,3\n", ["formula", "v"], 3),
        pytest.param("\n" * 5000 + "a,b\n1,2\n", ["a", "b"], 1, id="many blank lines"),
    ],
)
def test_header_is_found(open_file, content, names, row_count):
    frame = open_file(content).read()[0].frame
    assert (frame.columns, frame.height) == (names, row_count)


def test_fields_may_be_separated_by_spaces(read_values):
    assert read_values(" 1  2.5\n30  4\n", "t.dat") == {"column_0": [1, 30], "column_1": [2.5, 4]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("pandas.csv", ",a,b\n7,5,x\n2,7,y\n"),
        ("pandas twice.csv", "Unnamed: 0,a,b\n7,5,x\n2,7,y\n"),
        ("write.csv", '"","a","b"\n"1",5,"x"\n"2",7,"y"\n'),
        ("write.table.csv", '"a" "b"\n"1" 5 "x"\n"2" 7 "y"\n'),
        ("write.table.tsv", "a\tb\n1\t5\tx\n2\t7\ty\n"),
    ],
)
def test_stored_row_index_is_left_out(read_values, name, content):
    assert read_values(content, name) == {"a": [5, 7], "b": ["x", "y"]}


def test_unnamed_first_column_of_dates_is_kept(read_values):
    assert list(read_values(",a\n2024-01-01,5\n2024-01-02,7\n")) == ["column_0", "a"]


def test_rows_may_omit_empty_last_fields(read_values):
    content = "a,b,comment\n" + "1,2\n" * 20 + "3,4,late\n" + "5,6\n"
    assert read_values(content)["comment"] == [None] * 20 + ["late", None]


@pytest.mark.parametrize(
    ("content", "message", "line", "expected"),
    [
        ("x,y,z\n1,2,3\n4,5\n6,7,8\n", "line 3: found 2 fields", 3, [1, 6]),
        ("x,y\n1,2\n4,5,6\n7,8\n", "line 3: found 3 fields", 3, [1, 7]),
        ('x,y\n1,a\n2,"b\n3,c\n', "line 3: a quote is never closed", 3, [1, 3]),
        ("x,y\nkg,m\n1,2\n3,4\n", "line 2: 'kg'.*--skip-line 2", 2, [1, 3]),
    ],
)
def test_malformed_line_is_named_and_can_be_skipped(read_values, content, message, line, expected):
    with pytest.raises(FileError, match=message):
        read_values(content)
    assert read_values(content, skip_lines=[line])["x"] == expected


def test_every_skipped_line_is_noted(open_file):
    file = open_file("Sales\na,b,c\nx,1,2\n\nSouth,,\na,b,c\ny,3,4\nTotal,4,6\nSource: us\n")
    table, _ = file.read()
    assert table.frame["a"].to_list() == ["x", "y"]
    assert sorted(file.log.notes) == [
        "Skipped 'Source: us' below the table: line 9.",
        "Skipped a repeated header or its title: lines 5, 6.",
        "Skipped as a total or a mean of other rows: line 8.",
        "Skipped as empty: line 4.",
        "Skipped what is above line 2, from 'Sales' on.",
    ]


@pytest.mark.parametrize("block_length", [7, 40, 1000])
def test_blocks_may_end_anywhere(open_file, monkeypatch, block_length):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTER_COUNT", block_length)
    notes = ['"two\nlines, ""quoted"""' if i % 5 == 0 else f'"a,{i % 3}"' for i in range(30)]
    content = "x,note\n" + "".join(f"{index},{note}\n" for index, note in enumerate(notes))
    table, schema = open_file(content).read()
    assert table.frame["x"].to_list() == list(range(30))
    assert table.frame["note"][25] == 'two\nlines, "quoted"'
    with pytest.raises(FileError, match="line 38: 'oops'"):
        list(open_file(content + "oops,a\n").blocks(schema))


def test_long_quoted_cell_is_read(read_values):
    cell = "word, " * 40_000 + "end"
    assert read_values(f'x,note\n1,"{cell}"\n\n2,b\n')["note"] == [cell, "b"]


def test_header_of_years_is_found(read_values):
    values = read_values("country,2010,2015,2020\nChad,1,5,2\nPeru,4,3,7\n")
    assert list(values) == ["country", "2010", "2015", "2020"]


@pytest.mark.parametrize("name", ["table.feather", "table.csv.bz2", "table.rds"])
def test_unsupported_format_is_not_reported_as_an_encoding(open_file, name):
    with pytest.raises(ValueError, match="a table must be CSV"):
        open_file(b"\xff\x00\x01", name)


def test_row_index_named_by_readr_is_left_out(read_values):
    assert list(read_values("...1,a,b\n1,5,2\n2,3,7\n3,4,4\n")) == ["a", "b"]
