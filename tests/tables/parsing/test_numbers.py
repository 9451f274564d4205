"""Numbers in text keep their value, or are refused with the line and a remedy."""

import numpy as np
import pytest

from chainrule.tables.files import FileError
from chainrule.tables.log import TableWarning
from chainrule.tables.parsing.parser import parse_numbers


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "2e3", "-.5", "+4"], [1.5, 2000, -0.5, 4]),
        (["1,5", "1.234,5", "1.234", "7"], [1.5, 1234.5, 1234, 7]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1\u00a0234,5", "1'000", "0,125"], [1234.5, 1000, 0.125]),
        (["(12.5)", "3-", "−4", "１２"], [-12.5, -3, -4, 12]),
        (["$1,200.50", "-$3", "4", "$-5", "$(6)"], [1200.5, -3, 4, -5, -6]),
        (["$1,200", "$75"], [1200, 75]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["R$ 12,50", "R$ 3"], [12.5, 3]),
        (["USD 5.5", "7 USD"], [5.5, 7]),
        (["12.5%", "3 %", "0"], [0.125, 0.03, 0]),
        (["12 kg", "3.5kg", "4"], [12, 3.5, 4]),
        (["1 year", "2 years"], [1, 2]),
        (["72 m²", "55 m²"], [72, 55]),
        (["1", "?", "NA", "n/a", "NaN", "#DIV/0!", "-", " "], [1] + [None] * 7),
        (["50 kW", "null kW", "51 kW"], [50, None, 51]),
        ([f"{10**17}", f"{2 * 10**17}"], [1e17, 2e17]),
        (["1.5", "1.50", "2.75"], [1.5, 1.5, 2.75]),
        (["TRUE", "false", "?"], [True, False, None]),
    ],
)
def test_notations_are_read(read_cells, cells, expected):
    assert read_cells(cells) == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5 million", "2 Million", "750000"], [1.5e6, 2e6, 750_000]),
        (["120k", "95K", "85000"], [120_000, 95_000, 85_000]),
        (["1.2k", "950", "1.1M"], [1200, 950, 1.1e6]),
        (["$1.5m", "$2bn", "$3B"], [1.5e6, 2e9, 3e9]),
        (["1.5b", "2.3b", "800m"], [1.5e9, 2.3e9, 8e8]),
        (["$1.2T", "$800B"], [1.2e12, 8e11]),
        (["1.5 T", "3 T"], [1.5, 3]),
        (["1.5m", "2m"], [1.5e6, 2e6]),
        (["1,5 Mio. €", "800 Tsd. €"], [1.5e6, 800_000]),
        (["4.5 Lakh", "1.2 Cr"], [450_000, 1.2e7]),
        (["1.80 m", "1.65 m"], [1.8, 1.65]),
        (["300 K", "273 K"], [300, 273]),
    ],
)
def test_multipliers_multiply_and_units_do_not(read_cells, cells, expected):
    assert read_cells(cells) == expected


@pytest.mark.parametrize(
    ("cells", "note"), [(["1.80 m", "1.65 m"], "in 'm'"), (["2k", "1.5k"], "by 1,000")]
)
def test_suffix_is_noted(open_file, cells, note):
    file = open_file("size\n" + "\n".join(cells), header=1)
    file.read()
    assert note in file.log.notes[0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["09:30", "6:15 PM", "12:00 am", "23:59:59.5"], [34200, 65700, 0, 86399.5]),
        (["18.00.00", "00.30.00"], [64800, 1800]),
        (["59:30", "1:02:03"], [3570, 3723]),
        (["3:45", "12:01", "1:02:03"], [225, 721, 3723]),
        (["1:24", "1:23.5"], [84, 83.5]),
        (["9:30", "10:15:30"], [34200, 36930]),
        (["9am", "12 AM", "1 PM", "1:30 PM"], [32400, 0, 46800, 48600]),
        (["1:23.5", "0:59.25"], [83.5, 59.25]),
        (["0 days 01:00:00", "1 day, 2:00:00", "-1 days +23:00:00"], [3600, 93600, -3600]),
    ],
)
def test_times_and_durations_are_seconds(read_cells, cells, expected):
    assert read_cells(cells) == expected


@pytest.mark.parametrize(
    ("cells", "message", "options", "expected"),
    [
        (["1,234", "7"], "line 2.*'1,234'.*--decimal", {"decimal": ","}, [1.234, 7]),
        (["7", "1.234"], "line 3.*'1.234'.*--decimal", {"decimal": ","}, [7, 1234]),
        ([1, "ten", 3], "line 3: 'ten'.*--missing ten", {"missing": ["ten"]}, [1, None, 3]),
        ([1, "5k", 3], "line 2: '1'.*multiplier", {"skip_lines": [3]}, [1, 3]),
        (["1%", 5, "3%"], "line 3: '5'.*percentage", {"missing": ["5"]}, [0.01, None, 0.03]),
        ([1, "inf"], "line 3: 'inf'.*finite", {"missing": ["inf"]}, [1, None]),
        (["2.5", "1,5", "3.5"], "line 3: '1,5'", {"skip_lines": [3]}, [2.5, 3.5]),
        (["$5", "7", "€6"], r"line 4: '€6'.* not in \$", {"skip_lines": [4]}, [5, 7]),
        (["2 kg", "3 lb", "4 kg"], "line 3: '3 lb'.*in kg", {"skip_lines": [3]}, [2, 4]),
        (["2km", "800m", "4km"], "line 3: '800m'.*in km", {"skip_lines": [3]}, [2, 4]),
        (["2 miljoen", "3 miljoen", 750000], "line 4.*with miljoen", {"skip_lines": [4]}, [2, 3]),
    ],
)
def test_error_names_the_line_and_an_option_that_resolves_it(
    read_cells, cells, message, options, expected
):
    with pytest.raises(FileError, match=message):
        read_cells(cells)
    assert read_cells(cells, **options) == expected


def test_target_strings_are_read_as_a_column_of_a_file():
    assert parse_numbers(np.array(["$12,769", "$950"]), "y").tolist() == [12_769, 950]
    with pytest.warns(TableWarning, match="by 1,000"):
        assert parse_numbers(np.array(["128k", "95k"]), "y").tolist() == [128_000, 95_000]


def test_frequent_word_among_many_numbers_is_refused(read_cells):
    with pytest.raises(FileError, match="'unknown'"):
        read_cells([*range(30), *["unknown"] * 70])


def test_error_lists_all_invalid_columns_and_offers_to_drop_them(read_values):
    content = "a,b,c\n1,2,3\nten,3,4\n3,4,few\n5,6,7\n"
    with pytest.raises(FileError, match=r"(?s)line 3: 'ten'.*Line 4: 'few'.*--drop a --drop c"):
        read_values(content)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x;y\n1.234;0,5\n7;1\n", [1234, 7]),
        ("x;y\n1.234;0.5\n7;1\n", [1.234, 7]),
        ('y,x\n"1,5",1.234\n"2,5",2.500\n', [1234, 2500]),
        ("y|x\n1,5|1.234\n2,5|2.500\n", [1234, 2500]),
    ],
)
def test_other_columns_resolve_the_decimal_mark(read_values, content, expected):
    assert read_values(content)["x"] == expected


def test_declared_missing_number_matches_in_any_notation(read_cells):
    assert read_cells(["-200", "-200,0", "1,5"], missing=["-200"]) == [None, None, 1.5]


def test_possible_sentinel_is_noted(open_file):
    file = open_file("x\n-999\n1\n-999\n2\n-999\n3\n")
    table, _ = file.read()
    assert table.frame["x"][0] == -999
    assert file.log.notes == ["If -999 stands for a missing value, give --missing -999."]


def test_later_file_keeps_the_thousands_point_of_training(read_later_values):
    training_content = 'a,b\n"1.234,5",1\n"2,5",2\n'
    assert read_later_values(training_content, "a,b\n1.234,1\n")["a"] == [1234]
    assert read_later_values(training_content, "a,b\n1.25,1\n")["a"] == [1.25]
    with pytest.raises(FileError, match="--decimal"):
        read_later_values(training_content, "a\tb\n1.234\t1\n")


@pytest.mark.parametrize(
    ("training_cells", "later_cell", "message"),
    [
        (["$5", "$6"], "€5", r"not in \$"),
        (["120k", "95k"], "110", "multiplier"),
        (["120", "95"], "110k", "no multiplier"),
        (["5%", "6%"], "7", "percentage"),
        (["5", "6"], "7%", "not a number"),
        (["5 kg", "6 kg"], "7 lb", "in kg"),
    ],
)
def test_later_file_on_another_scale_is_refused(
    read_later_cells, training_cells, later_cell, message
):
    with pytest.raises(FileError, match=message):
        read_later_cells(training_cells, [later_cell])


def test_later_file_may_write_a_multiplied_number_in_full(read_later_cells):
    assert read_later_cells(["120k", "95k"], ["110000", "0.2M"]) == [110_000, 200_000]
