"""Spellings of one label are merged, and different labels stay different."""

import pytest

from chainrule.tables.files import read_table


@pytest.mark.parametrize(
    "cells",
    [
        ["02134", "90210"],
        [f"{10**17}", f"{10**17 + 1}"],
        ["01234", "1234", "99999"],
        [*map(str, range(30)), "007"],
        ["4th", "5th"],
        ["1", "2", "3+"] * 3,
        ["1", "2", "5"] * 40 + ["U"] * 3,
        ["1.1", "1.2", "1.10"],
        ["3.9", "3.10", "3.11"],
        ["3.10.12", "3.11.10", "2.7.18"],
        ["1.2.3", "1.10", "2.0.1", "2.0"],
        ["192.168.100.200", "172.116.254.101"],
        ["2011-12", "2012-13"],
        ["1B", "2B", "3B"],
        ["non-stop"] * 3 + ["1 stop"] * 90 + ["2 stops"] * 9 + ["3 stops"],
        [*map(str, range(200, 300)), "V57", "V58", "E88", "E90"],
        ["AA", "Aa", "aa"],
        ["AABB", "AaBb", "aabb"],
        ["xYz1", "XyZ1"],
        ["na", "za", "de"],
        ["CO", "Co", "Ni"],
        ["AAA", "Aaa", "BBB"],
        list("aAbBcC"),
        ["NA", "ZA", "BW"],
        ["NA", "EMEA", "APAC"],
        ["Na", "K", "Cl"],
        ["Nat", "Nan", "Bob"],
        ["007", "7", "A1", "B2", "C3", "D4"],
    ],
    ids=lambda cells: " ".join(cells[-3:]),
)
def test_different_labels_stay_different(read_cells, cells):
    assert read_cells(cells) == cells


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Oslo", " oslo", "Oslo", "OSLO."], ["Oslo"] * 4),
        (["Zu\u0308rich", "Zürich"], ["Zürich"] * 2),
        (["y", "Y", "y", "n", "N", "n"], list("yyynnn")),
        (["No", "NO", "No", "no"], ["No"] * 4),
        (["NY", "ny", "NY"], ["NY"] * 3),
        (["None", "a", "NA"], ["None", "a", None]),
        (["YES", "NO", "NA"], ["YES", "NO", None]),
    ],
)
def test_spellings_are_merged(read_cells, cells, expected):
    assert read_cells(cells) == expected


@pytest.mark.parametrize("cells", [["3.9", "3.10", "3.45"], ["4.1", "4.10", "4.100"]])
def test_version_column_may_have_large_minor_versions(read_values, cells):
    assert read_values("app version\n" + "\n".join(cells))["app version"] == cells


def test_codes_that_a_workbook_stores_partly_as_numbers_are_labels(write_workbook):
    rows = [["zip", "os"], [10001, 1.1], ["02134", "1.10"], [90210, 1.9]]
    assert read_table(write_workbook(data=rows)).to_dict(as_series=False) == {
        "zip": ["10001", "02134", "90210"],
        "os": ["1.1", "1.10", "1.9"],
    }


def test_keep_case_separates_spellings(read_cells):
    assert read_cells(["Oslo", "OSLO"], keep_case=True) == ["Oslo", "OSLO"]


@pytest.mark.parametrize(
    ("training_cells", "later_cells", "expected"),
    [
        (["02134", "90210"], ["2134", "90210.0"], ["02134", "90210"]),
        (["Oslo", "Lima"], ["OSLO.", "Rome", "N/A"], ["Oslo", "Rome", None]),
        (["NA", "ZA"], ["NA", "n/a"], ["NA", None]),
        (["AA", "Aa"], ["aa"], ["aa"]),
        (["=1+1", "a"], ["'=1+1"], ["=1+1"]),
    ],
)
def test_later_file_gets_the_labels_of_training(
    read_later_cells, training_cells, later_cells, expected
):
    assert read_later_cells(training_cells, later_cells) == expected
