"""Dates in text get the right field order, century and zone."""

from datetime import date, datetime

import pytest

from chainrule.tables.files import FileError


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-01-31", "2024-09-03 18:30:00"),
        ("2024/1/31", "2024-09-03T20:00:00+01:30"),
        ("2024-01-31T00:00Z", "2024-09-03 17:00-0130"),
        ("31/01/2024", "03/09/2024 18:30"),
        ("1/31/24", "9/3/24 6:30 PM"),
        ("31.01.2024", "3.9.2024 18:30:00.000"),
        ("31 Jan 2024", "3-Sep-24 18:30"),
        ("31JAN2024", "3 Sept 2024 18:30"),
        ("January 31, 2024", "Sept. 3, 2024 6:30pm"),
        ("Wed, 31st January 2024", "Tue, 03 Sep 2024 20:30:00 +0200"),
        ("2024年1月31日", "2024-09-03 6:30 PM"),
    ],
)
def test_notations_are_read(read_cells, cells):
    assert read_cells(cells) == [datetime(2024, 1, 31), datetime(2024, 9, 3, 18, 30)]


@pytest.mark.parametrize("cell", ["2024-04", "04/2024", "Apr 2024", "2024Q2", "Q2 2024"])
def test_period_is_its_first_day(read_cells, cell):
    assert read_cells([cell]) == [datetime(2024, 4, 1)]


def test_ambiguous_order_needs_an_option(read_cells):
    with pytest.raises(FileError, match=r"line 2.*--dates day-first or --dates month-first"):
        read_cells(["01/02/2024"])
    assert read_cells(["01/02/2024"], dates="day-first") == [datetime(2024, 2, 1)]


def test_leading_two_digit_year_is_not_taken_for_a_day(read_cells, read_later_cells):
    days = [datetime(2024, 1 + index % 12, 1 + 2 * index) for index in range(14)]
    year_first_cells = [f"{day:%y-%m-%d}" for day in days]
    with pytest.raises(FileError, match="--dates day-first or --dates year-first"):
        read_cells(year_first_cells)
    assert read_cells([f"{day:%d-%m-%y}" for day in days]) == days
    later_days = read_later_cells(year_first_cells, ["24-03-15"], dates="year-first")
    assert later_days == [datetime(2024, 3, 15)]


@pytest.mark.parametrize(
    ("first_offset", "last_offset"), [(-87, -28), (-99, 0), (-96, -18), (-10, 8), (-3, -3)]
)
def test_two_digit_years_stay_consecutive_and_near_the_past(read_cells, first_offset, last_offset):
    years = [date.today().year + offset for offset in range(first_offset, last_offset + 1)]
    times = read_cells([f"13/06/{year % 100:02}" for year in years])
    assert [time.year for time in times] == years


def test_sparse_birth_years_are_in_the_past(read_cells):
    years = [date.today().year - age for age in (97, 92, 82, 72, 40)]
    times = read_cells([f"13/06/{year % 100:02}" for year in years])
    assert [time.year for time in times] == years


def test_later_file_keeps_the_century_of_training(read_later_cells):
    years = range(date.today().year - 95, date.today().year - 20)
    training_cells = [f"13/06/{year % 100:02}" for year in years]
    assert read_later_cells(training_cells, training_cells[:1])[0].year == years[0]


def test_later_two_digit_years_fall_among_the_years_of_training(read_later_cells):
    times = read_later_cells(["13/06/1925", "13/06/1999"], ["13/06/30", "13/06/05"])
    assert [time.year for time in times] == [1930, 2005]


def test_later_file_may_have_another_unambiguous_notation(read_later_values):
    values = read_later_values("size;day\n1,5;31/01/2024\n", "size,day\n1.250,01/30/2024\n")
    assert values == {"size": [1.25], "day": [datetime(2024, 1, 30)]}


def test_invalid_date_is_refused(read_cells):
    with pytest.raises(FileError, match=r"line 12: '2024-02-30'.*not a date"):
        read_cells([*(f"2024-02-{day}" for day in range(10, 20)), "2024-02-30"])
