"""What each column of a frame is read as, and why a column is left out."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from chainrule.tables import fitting
from chainrule.tables.encoder import TableEncoder
from chainrule.tables.log import TableWarning

pytestmark = pytest.mark.filterwarnings("ignore::chainrule.tables.log.TableWarning")

ROW_COUNT = 200


def summarize_column(values, name="c", targets=None, **options):
    frame = pd.DataFrame({name: values, "other": np.linspace(0.5, 1, len(values))})
    return TableEncoder.fit(frame, targets, **options).columns[0]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (pd.array([1, 2, None, 5] * 5, "Int64"), "number"),
        (pd.array([1.5, 2, None, 5] * 5, "Float32"), "number"),
        (pd.array([True, False, None, True] * 5, "boolean"), "boolean"),
        (pd.array(["a", "b", None, "c"] * 5, "string"), "category"),
        (pd.array(["a", "b", None, "c"] * 5, "string[pyarrow]"), "category"),
        (pd.array([1, 2, None, 5] * 5, "int64[pyarrow]"), "number"),
        (pd.Series([1.5, 2, None, 7] * 5, dtype=object), "number"),
        (pd.Series([1, "a", None, 7] * 5, dtype=object), "category"),
        ([Decimal("1.5"), Decimal(2), None, Decimal(3)] * 5, "number"),
        (pd.to_timedelta([1, 2, None, 9] * 5, "h"), "number"),
        ([datetime.time(1), datetime.time(9), None, datetime.time(13)] * 5, "number"),
        (pd.to_datetime(["2020-01-01", "2021-05-06", None, "2022-02-03"] * 5), "date"),
        (
            pd.array(
                [datetime.date(1500, 1, 1), datetime.date(2021, 2, 3), None] * 5, "date32[pyarrow]"
            ),
            "date",
        ),
        (pd.to_datetime(["1500-01-01", "2021-05-06", None] * 5, utc=True), "date"),
        (
            pd.to_datetime(["2020-01-01", "2021-05-06", None] * 5, utc=True).astype(
                "timestamp[us, tz=UTC][pyarrow]"
            ),
            "date",
        ),
        (pd.PeriodIndex(["2020-01", "2021-05", None, "2022-02"] * 5, freq="M"), "date"),
        ([datetime.date(2020, 1, 1), datetime.date(2021, 2, 3), None] * 5, "date"),
        (["2020-01-01", "2021-05-06 10:30", None, "2022-02-03T01:02:03Z"] * 5, "date"),
        (["1/31/2020", "2/1/2021", "?"] * 5, "date"),
        (["1.5", "2", " ", "1e3"] * 5, "number"),
        (["$1,234", "$5", "N/A"] * 5, "number"),
        (["02134", "10001", "", "94110"] * 5, "category"),
        (pd.Categorical([1, 2, None, 30] * 5), "category"),
        (pd.cut([1, 2, np.nan, 30] * 5, 2), "category"),
    ],
)
def test_every_dtype_is_used_and_its_missing_values_are_counted(values, kind):
    summary = summarize_column(values)
    assert (summary.kind, summary.missing) == (kind, 5)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("c", [7.0] * ROW_COUNT, "constant"),
        ("c", [7.0] * (ROW_COUNT - 1) + [np.nan], "constant"),
        ("c", ["same"] * ROW_COUNT, "constant"),
        ("c", [np.nan] * ROW_COUNT, "empty"),
        ("c", [None] * ROW_COUNT, "empty"),
        ("c", [f"u{index}" for index in range(ROW_COUNT)], "looks like an id"),
        ("PassengerId", np.arange(ROW_COUNT) * 7.0, "looks like an id"),
        ("customer_id", np.arange(ROW_COUNT) * 7, "looks like an id"),
        ("Unnamed: 0", np.arange(ROW_COUNT) % 150, "looks like an id"),
        ("c", [[index] for index in range(ROW_COUNT)], "holds lists or records"),
    ],
)
def test_useless_column_is_left_out_with_a_warning(name, values, reason):
    with pytest.warns(TableWarning, match=f"Left out of training: '{name}': {reason}"):
        summary = summarize_column(values, name)
    assert (summary.kind, summary.detail) == ("left out", reason)


def test_counter_is_kept_only_if_the_target_follows_it(rng):
    day = np.arange(ROW_COUNT)
    noise = rng.normal(size=(ROW_COUNT, 1))
    assert summarize_column(day, "day", noise).kind == "left out"
    assert summarize_column(day, "day", noise + day[:, None] / 50).kind == "number"
    assert summarize_column(day * 7, "paid", noise).kind == "number"


def test_integers_are_also_codes_if_the_target_jumps_between_them(rng):
    codes = rng.integers(100, size=2000)
    noise = rng.normal(size=(2000, 1))
    jumps = rng.normal(size=(100, 1))[codes]
    assert "codes" in summarize_column(codes, targets=noise + jumps).detail
    assert (
        "codes" not in summarize_column(codes, targets=noise + np.sin(codes / 10)[:, None]).detail
    )


def test_column_that_is_only_present_or_missing_is_used(encode):
    frame = pd.DataFrame({"ticked": [1.0, np.nan] * 10})
    assert encode(TableEncoder.fit(frame), frame)[:2].tolist() == [[0], [1]]


@pytest.mark.parametrize(("period_count", "frequency"), [(365, "D"), (52, "W"), (12, "MS")])
def test_full_year_of_dates_has_a_time_of_year(period_count, frequency):
    dates = pd.date_range("2023", periods=period_count, freq=frequency)
    assert summarize_column(dates).detail.endswith("time of year")
    assert "time of year" not in summarize_column(dates[: period_count // 2]).detail


@pytest.mark.parametrize("categorical", [["c"], "c", [0], [True, False], np.array([0])])
def test_column_can_be_declared_categorical(categorical):
    assert summarize_column([1, 2, 3] * 5, categorical=categorical).kind == "category"


def test_stray_word_among_numbers_is_refused_with_a_keyword(rng):
    values = [*rng.normal(size=ROW_COUNT).astype(str), "unknown"]
    with pytest.raises(ValueError, match=r"row 200: 'unknown' in column 'c'.*categorical=\['c'\]"):
        summarize_column(values)
    assert summarize_column(values, categorical="c").kind == "left out"


def test_slots_are_bounded_and_go_to_the_most_frequent_labels(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_SLOT_COUNT", 64)
    labels = [f"v{index}" for index in range(100) for _ in range(3 + index)]
    encoder = TableEncoder.fit(pd.DataFrame({"a": labels, "b": labels[::-1]}))
    assert 32 < encoder.lookup_offsets[-1] <= 64
    assert "v99" in encoder.lookups[0].labels
