"""A fitted encoder reads later tables as it read the training table."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from chainrule.tables.encoder import TableEncoder
from chainrule.tables.files import TableFile
from chainrule.tables.log import TableWarning

pytestmark = pytest.mark.filterwarnings("ignore::chainrule.tables.log.TableWarning")

ROW_COUNT = 200


@pytest.mark.parametrize(
    "values",
    [
        pd.Categorical([30, 1, 2], categories=[2, 30, 1, 99]),
        [30, 1, 2],
        np.array([30, 1, 2], np.float32),
        ["30", " 1", "2.0"],
        pd.array([30, 1, 2], "Int8"),
    ],
)
def test_categories_are_matched_by_value(encode, values):
    encoder = TableEncoder.fit(pd.DataFrame({"c": pd.Categorical([1, 2, 30] * 4)}))
    assert encode(encoder, pd.DataFrame({"c": values})).argmax(axis=1).tolist() == [2, 0, 1]


def test_float_labels_match_across_precisions_and_stay_distinct(encode):
    values = np.array([0.1, 1 / 3, 1234567.1, 1234567.2] * 3)
    encoder = TableEncoder.fit(values[:, None], categorical=0)
    assert len(encoder.lookups[0]) == 4
    assert encode(encoder, values[:2, None].astype(np.float32)).argmax(axis=1).tolist() == [0, 1]


def test_label_matches_in_another_spelling_and_an_unseen_one_warns():
    encoder = TableEncoder.fit(pd.DataFrame({"plan": ["no", "yes"] * 5}))
    with warnings.catch_warnings(action="error"):
        [encoded] = encoder.transform_blocks({"plan": "Yes "}, 100)
    assert encoded.slots.toarray().tolist() == [[0, 1]]
    with pytest.warns(TableWarning, match="'plan' has a value that training did not see: row 1"):
        list(encoder.transform_blocks({"plan": ["no", "maybe"]}, 1))


def test_schema_of_a_file_applies_to_a_frame_of_its_raw_cells(open_file, encode):
    file = open_file("size ;day\n1,5;31/01/2024\n-1;01/02/2024\n1.234;03/02/2024\n", missing=["-1"])
    table, schema = TableFile(file.path, file.options).read()
    encoder = TableEncoder.fit(table.frame).with_schema(schema)
    raw_frame = pd.read_csv(file.path, sep=";", dtype=str)
    np.testing.assert_array_equal(encode(encoder, raw_frame[1:]), encode(encoder, table.frame[1:]))


def test_errors_name_the_column():
    frame = pd.DataFrame({"price": [1.5, 2, 3], "age": [1.5, 2, 4]})
    encoder = TableEncoder.fit(frame)
    with pytest.raises(ValueError, match=r"'prize'.*Did you mean 'price'"):
        TableEncoder.fit(frame, categorical=["prize"])
    with pytest.raises(ValueError, match=r"lacks.*'price'.*Did you mean 'Price'"):
        encoder.transform(frame.rename(columns={"price": "Price"}))
    with pytest.raises(ValueError, match="row 1: 'old' in column 'age' is not a number"):
        encoder.transform(frame.assign(age=["1", "old", "3"]))
    with pytest.raises(ValueError, match=r"No column.*'price': constant"):
        TableEncoder.fit(frame * 0)
    with pytest.raises(ValueError, match="more than one column named 'age'"):
        TableEncoder.fit(frame[["age", "age"]])


def test_blocks_do_not_change_results_or_row_numbers(rng, encode):
    frame = pd.DataFrame({"x": rng.normal(size=70_000), "c": rng.choice(["a", "b", None], 70_000)})
    encoder = pickle.loads(pickle.dumps(TableEncoder.fit(frame[:500])))
    np.testing.assert_array_equal(encode(encoder, frame)[-9:], encode(encoder, frame[-9:]))
    frame.loc[69_000, "x"] = np.inf
    with pytest.raises(ValueError, match="'x' contains infinity in row 69000"):
        encoder.transform(frame)


@pytest.mark.parametrize("zone", ["Europe/Oslo", "UTC", "-03:30"])
@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pl.from_pandas,
        pa.table,
        lambda frame: frame.astype(str),
        lambda frame: frame.astype(object),
        pd.DataFrame.to_numpy,
    ],
)
def test_times_are_converted_to_the_zone_of_training(encode, zone, convert):
    frame = pd.DataFrame({"t": pd.date_range("2020", periods=ROW_COUNT, freq="31h", tz=zone)})
    encoder = TableEncoder.fit(frame)
    local_frame = frame["t"].dt.tz_localize(None).to_frame()
    tokyo_frame = frame["t"].dt.tz_convert("Asia/Tokyo").to_frame()
    np.testing.assert_array_equal(
        encode(encoder, convert(tokyo_frame)), encode(encoder, local_frame)
    )


def test_missing_values_of_an_arrow_dictionary_stay_missing(encode):
    labels = pa.array(["a", None, "b"] * 5)
    dictionary_table = pa.table({"c": labels.dictionary_encode()})
    encoder = TableEncoder.fit(dictionary_table)
    expected = encode(encoder, pa.table({"c": labels}))
    assert encoder.columns[0].missing == 5
    np.testing.assert_array_equal(encode(encoder, dictionary_table), expected)
    missing_table = pa.table({"c": labels[1:2].dictionary_encode()})
    np.testing.assert_array_equal(encode(encoder, missing_table), expected[1:2])


def test_long_codes_keep_their_digits_beside_a_missing_value():
    codes = [10**17 + 1, 10**17 + 2, None] * 5
    frame = pd.DataFrame({"c": pd.array(codes, "Int64")})
    for X in frame, frame.astype("category"), pl.DataFrame({"c": codes}):
        assert TableEncoder.fit(X, categorical="c").lookups[0].labels == ["", *map(str, codes[:2])]


@pytest.mark.parametrize("names", [[2020, 2021], ["a", 0], [("a", "min"), ("a", "max")]])
def test_names_that_are_not_strings_are_matched(rng, encode, names):
    X = pd.DataFrame(rng.normal(size=(ROW_COUNT, 2)), columns=names)
    encoder = TableEncoder.fit(X)
    np.testing.assert_array_equal(encode(encoder, X[names[::-1]]), encode(encoder, X))


def test_durations_as_categories_match_with_or_without_missing_values(encode):
    X = pd.DataFrame({"c": pd.Categorical(pd.to_timedelta([1, 2, None] * 5, "D"))})
    encoder = TableEncoder.fit(X)
    np.testing.assert_array_equal(encode(encoder, X[:2]), encode(encoder, X)[:2])


@pytest.mark.parametrize("dtype", [float, int, str])
def test_masked_cells_are_missing(dtype):
    X = np.ma.masked_array(np.array([[1], [2], [999]]).astype(dtype), [[0], [0], [1]])
    assert TableEncoder.fit(X).columns[0][2:] == (1, "1 to 2")


def test_table_without_rows_is_encoded(encode):
    frame = pd.DataFrame({"x": [1.5, 2, 4], "c": list("aab"), "day": ["2024-01-31"] * 2 + [None]})
    encoder = TableEncoder.fit(frame)
    assert encode(encoder, frame[:0]).shape == (0, encode(encoder, frame).shape[1])


def test_single_row_of_a_frame_keeps_long_codes(encode):
    for column_count in 2, 20:
        frame = pd.DataFrame({f"x{index}": [0.5, 1.5] * 3 for index in range(column_count)})
        frame["code"] = [10**17 + 1, 10**17 + 2] * 3
        encoder = TableEncoder.fit(frame)
        np.testing.assert_array_equal(encode(encoder, frame[1:2]), encode(encoder, frame)[1:2])
