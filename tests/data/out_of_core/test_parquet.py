"""Parquet files, directories and lazy frames as datasets."""

import datetime

import numpy as np
import polars as pl
import pytest

from chainrule import Network
from chainrule.data.out_of_core import collect_rows, open_dataset
from chainrule.engines.job import Examples


def write_files(directory, columns_by_name):
    for name, columns in columns_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame(columns).write_parquet(directory / name)


def read_columns(path):
    X, _, _ = collect_rows(path, None)
    return X.to_dict(as_series=False)


def test_only_data_files_are_read(tmp_path):
    names = "0.parquet", "1.PARQUET", "2.parq", "_temporary/0.parquet", ".0.parquet"
    write_files(tmp_path, {name: {"a": [index]} for index, name in enumerate(names)})
    assert read_columns(tmp_path) == {"a": [0, 1, 2]}


@pytest.mark.parametrize("template", ["part.{}.parquet", "{}/0.parquet", "day={}/0.parquet"])
def test_files_are_read_in_natural_order(tmp_path, template):
    write_files(tmp_path, {template.format(number): {"a": [number]} for number in range(12)})
    assert read_columns(tmp_path)["a"] == list(range(12))
    assert read_columns(f"{tmp_path}/**/*.parquet")["a"] == list(range(12))


@pytest.mark.parametrize("index_name", ["__null_dask_index__", "__index_level_0__"])
def test_stored_index_is_not_a_feature(tmp_path, index_name):
    write_files(tmp_path, {"0.parquet": {"a": [1], index_name: [0]}, "1.parquet": {"a": [2]}})
    assert read_columns(tmp_path) == {"a": [1, 2]}


def test_index_that_pandas_stores_is_not_a_feature(sorted_frame, tmp_path):
    path = tmp_path / "rows.parquet"
    sorted_frame.to_pandas().sample(50, random_state=0).to_parquet(path)
    assert list(read_columns(path)) == sorted_frame.columns


def test_only_directories_below_the_root_are_columns(tmp_path):
    write_files(tmp_path, {f"split=train/key={key}/0.parquet": {"a": [0]} for key in "1x"})
    assert read_columns(tmp_path / "split=train") == {"a": [0, 0], "key": ["1", "x"]}


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["2", "10"], [2, 10]),
        (["01234", "99999"], ["01234", "99999"]),
        (["007", "x"], ["007", "x"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["0.5", "1.5"], [0.5, 1.5]),
        (["1e5", "2e5"], ["1e5", "2e5"]),
        (["False", "True"], [False, True]),
        (["3", "__HIVE_DEFAULT_PARTITION__"], [3, None]),
        (["a%2Fb", "c%20d"], ["a/b", "c d"]),
        (["2024-02-29"], [datetime.date(2024, 2, 29)]),
        (["2024-02-29 10%3A30%3A00"], [datetime.datetime(2024, 2, 29, 10, 30)]),
    ],
)
def test_hive_keys_keep_their_spelling(tmp_path, spellings, expected):
    write_files(tmp_path, {f"key={text}/0.parquet": {"a": [0]} for text in spellings})
    values = read_columns(tmp_path)["key"]
    assert [(type(value), value) for value in values] == [(type(item), item) for item in expected]


def test_directory_partitioned_by_polars_has_that_column(sorted_frame, tmp_path):
    sorted_frame.write_parquet(tmp_path, partition_by="label")
    assert read_columns(tmp_path) == sorted_frame.to_dict(as_series=False)


def test_types_are_widened_to_hold_every_file(tmp_path):
    first_file = {"a": [1], "b": [None], "c": np.float32([1])}
    second_file = {"c": [0.1], "b": ["x"], "a": [0.5]}
    write_files(tmp_path, {"0.parquet": first_file, "1.parquet": second_file})
    assert read_columns(tmp_path) == {"a": [1, 0.5], "b": [None, "x"], "c": [1, 0.1]}


@pytest.mark.parametrize("value", [1, datetime.date(2024, 1, 1)])
def test_text_does_not_mix_with_other_types(tmp_path, value):
    write_files(tmp_path, {"0.parquet": {"a": [value]}, "1.parquet": {"a": ["1"]}})
    with pytest.raises(ValueError, match=r"'a' is String in .*1.parquet, but (Int64|Date)"):
        read_columns(tmp_path)


def test_repeated_strings_are_labels_and_not_column_names(sorted_frame):
    X, y, _ = collect_rows(sorted_frame[:10].lazy(), ["a", "b"] * 5)
    assert X.columns == sorted_frame.columns
    assert y.tolist() == ["a", "b"] * 5


def test_table_with_only_the_target_is_rejected(sorted_frame):
    with pytest.raises(ValueError, match="no column to learn from, only 'label'"):
        collect_rows(sorted_frame.select("label").lazy(), "label")


def test_validation_rows_are_excluded_when_a_query_has_no_fixed_order():
    query = pl.LazyFrame({"id": range(3000), "y": 0.0}).with_columns(pl.col("id").shuffle())
    dataset = open_dataset(query, "y")
    validation, row_indices = dataset.sample_validation_rows(0.1, 0)
    stored = dataset.encode_rows(lambda X, y, _: Examples([X.to_numpy()], y), row_indices)
    training_ids = stored.read_rows(np.arange(stored.row_count)).inputs[0].ravel()
    assert sorted([*validation.X["id"], *training_ids]) == list(range(3000))


@pytest.mark.parametrize(
    "reorder",
    [
        pytest.param(lambda query: query.join(query.select("a"), on="a").sort("b"), id="join"),
        pytest.param(lambda query: query.group_by("a").sum(), id="group_by"),
        pytest.param(lambda query: query.unique(), id="unique"),
    ],
)
def test_query_without_a_fixed_order_is_not_paired_by_position(reorder):
    query = reorder(pl.LazyFrame({"a": [1, 2], "b": [0, 1]}))
    with pytest.raises(ValueError, match=r"Cannot pair the rows of X and y.*order"):
        open_dataset(query, [0, 1])
    with pytest.raises(ValueError, match="Cannot pair the rows of X and the predictions"):
        Network([2, 2]).predict(query)
    assert sorted(collect_rows(query, "b")[1]) == [0, 1]


def test_query_with_a_fixed_order_is_paired_by_position():
    query = pl.LazyFrame({"a": [2, 1, 1, 0]}).unique(maintain_order=True).filter(pl.col("a") > 0)
    X, y, _ = collect_rows(query, [20, 10])
    assert (X["a"] * 10).to_list() == y.tolist()


def test_too_many_classes_are_rejected():
    dataset = open_dataset(pl.LazyFrame({"a": 0, "y": np.arange(100_001)}), "y")
    with pytest.raises(ValueError, match="more than 100,000 distinct values"):
        dataset.count_labels()
