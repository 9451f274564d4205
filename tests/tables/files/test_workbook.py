"""Workbook cells keep their types and values."""

import datetime
import zipfile

import openpyxl
import pytest
import xlsxwriter

from chainrule.tables.files import FileError, ReadOptions, TableFile, read_table

pytestmark = pytest.mark.filterwarnings("ignore::chainrule.tables.log.TableWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.xlsx"


def build_workbook(rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


def test_numbers_keep_every_digit_and_errors_name_rows(write_workbook):
    rows = [[], ["", "x", "y"], ["", 1.25e-12, 1], ["", 1.234, 2], ["", 0.1234567890123, "few"]]
    path = write_workbook(data=rows)
    assert read_table(path, drop=["y"])["x"].to_list() == [1.25e-12, 1.234, 0.1234567890123]
    with pytest.raises(FileError, match="row 5: 'few'"):
        read_table(path)


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_typed_number_is_not_parsed_like_the_text_beside_it(write_workbook, options):
    path = write_workbook(data=[["a", "b"], [1.234, 1.234], ["3,5", 2.125], ["1.000,5", "n/a"]])
    values = read_table(path, **options).to_dict(as_series=False)
    assert values == {"a": [1.234, 3.5, 1000.5], "b": [1.234, 2.125, None]}


def test_times_durations_and_dates_keep_their_meaning(path):
    rows = [
        ["took", "at", "day"],
        [datetime.timedelta(minutes=20), datetime.time(9, 30), datetime.date(2024, 2, 1)],
        [datetime.timedelta(hours=30), "10:15", datetime.datetime(2024, 2, 1, 6)],
        [None, datetime.time(0, 1), "01/13/2024"],
    ]
    build_workbook(rows).save(path)
    assert read_table(path).rows() == [
        (1200, 34200, datetime.datetime(2024, 2, 1)),
        (108000, 36900, datetime.datetime(2024, 2, 1, 6)),
        (None, 60, datetime.datetime(2024, 1, 13)),
    ]


def test_merged_cells_repeat_their_value_but_a_title_does_not(path):
    workbook = build_workbook(
        [["Sales"], ["region", "n"], ["N", 1], [None, 5], ["S", 3], [None, 4]]
    )
    for cell_range in "A1:B1", "A3:A4", "A5:A6":
        workbook.active.merge_cells(cell_range)
    workbook.save(path)
    assert read_table(path)["region"].to_list() == list("NNSS")


def test_merged_group_names_are_not_the_header(path):
    rows = [["shop", "sales", None], [None, "old", "new"], ["a", 1, 2], ["b", 3, None], ["c", 8, 5]]
    workbook = build_workbook(rows)
    for cell_range in "A1:A2", "B1:C1", "B4:C4":
        workbook.active.merge_cells(cell_range)
    workbook.save(path)
    values = read_table(path).to_dict(as_series=False)
    assert values == {"shop": ["a", "b", "c"], "old": [1, 3, 8], "new": [2, 3, 5]}


def test_merged_cells_of_an_opendocument_sheet_repeat_their_value(tmp_path):
    def format_cell(text, attributes=""):
        start_tag = f'<table:table-cell office:value-type="string" {attributes}>'
        return f"{start_tag}<text:p>{text}</text:p></table:table-cell>"

    rows = [
        format_cell("region") + format_cell("n"),
        format_cell("N", 'table:number-rows-spanned="2"') + format_cell(1),
        "<table:covered-table-cell/>" + format_cell(5),
    ]
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    content = (
        f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
        '<table:table table:name="data">'
        + "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
        + "</table:table></office:spreadsheet></office:body></office:document-content>"
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", content)
    assert read_table(tmp_path / "t.ods").rows() == [("N", 1), ("N", 5)]


def test_hidden_sheet_is_skipped_unless_requested(path):
    workbook = build_workbook([["x"], [1], [2]])
    hidden_sheet = workbook.create_sheet("old")
    hidden_sheet.sheet_state = "hidden"
    for row in [["x"], *([value] for value in range(50))]:
        hidden_sheet.append(row)
    workbook.save(path)
    assert read_table(path).height == 2
    assert read_table(path, sheet="old").height == 50


def test_two_possible_sheets_need_a_choice(write_workbook):
    path = write_workbook(old=[["x", "y"], [1, 2]], new=[["x", "y"], [3, 4]])
    with pytest.raises(FileError, match="'old', 'new' with --sheet"):
        TableFile(path, expected_names=["y"], option_syntax="flag")
    assert TableFile(path, ReadOptions(sheet="New")).read()[0].frame["x"].to_list() == [3]


def test_formula_needs_a_stored_result(path, write_workbook):
    rows = [["a", "twice"], [1, "=A2*2"], [5, "=A3*2"]]
    build_workbook(rows).save(path)
    with pytest.raises(FileError, match="formula in cell B2"):
        read_table(path)
    with pytest.raises(FileError, match="formula in cell B2"):
        read_table(write_workbook(data=rows))  # XlsxWriter stores zeros
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["twice"])
        sheet.write_formula(1, 0, "=1*2", None, 2)
    assert read_table(path)["twice"].to_list() == [2]


@pytest.mark.parametrize("reference", ["XFD5000", "XFD1048576"])
def test_far_outlying_cell_is_ignored_with_a_note(path, reference):
    workbook = build_workbook([["a", "b"], *([index, index % 7] for index in range(30))])
    workbook.active[reference] = "stray"
    workbook.save(path)
    file = TableFile(path)
    assert file.read()[0].frame.shape == (30, 2)
    assert file.log.notes == [f"Ignored a cell beside the table: row {reference[3:]}."]


def test_mixed_column_can_be_copied_as_text(write_workbook):
    [block] = TableFile(write_workbook(data=[["id", "x"], [7, 1], ["A1", 2]])).iter_raw_blocks()
    assert block.with_mixed_as_text().frame["id"].to_list() == ["7", "A1"]
