"""Pairing of the rows of Dask collections, without a cluster."""

import numpy as np
import pandas as pd
import pytest

from chainrule import Network
from chainrule.data.out_of_core import collect_rows, open_dataset

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")

from chainrule.data.out_of_core.dask_collections import count_shuffle_tasks  # noqa: E402

ROW_COUNT = 600
LOOKUP = pd.DataFrame({"key": range(20), "w": 1.0})
REORDERINGS = {
    "shuffle": lambda table: table.shuffle("key"),
    "disk_shuffle": lambda table: table.shuffle("key", shuffle_method="disk"),
    "set_index": lambda table: table.set_index("key"),
    "sort": lambda table: table.sort_values("key"),
    "merge": lambda table: table.merge(dd.from_pandas(LOOKUP, 4), on="key"),
}


@pytest.fixture
def table():
    values = np.arange(ROW_COUNT, dtype=float)
    return dd.from_pandas(
        pd.DataFrame({"a": values, "key": values.astype(int) % 20, "y": values}), 4
    )


@pytest.mark.parametrize("method", ["disk", "tasks", "p2p"])
@pytest.mark.parametrize("name", REORDERINGS)
def test_shuffle_tasks_are_recognized(table, name, method):
    with dask.config.set({"dataframe.shuffle.method": method}):
        reordered = REORDERINGS[name](table)
        assert count_shuffle_tasks(reordered)
        assert count_shuffle_tasks(reordered["y"].values)


def test_operations_with_a_fixed_order_are_not_shuffles(table):
    assert not count_shuffle_tasks(table[table.a > 5].repartition(npartitions=2))
    assert not count_shuffle_tasks(table.merge(LOOKUP, on="key"))
    assert not count_shuffle_tasks(table.to_dask_array(lengths=True)[np.arange(ROW_COUNT)[::-1]])
    assert not count_shuffle_tasks(table.shuffle("key").persist())


@pytest.mark.parametrize("name", REORDERINGS)
def test_columns_of_one_frame_stay_paired(table, name):
    table = REORDERINGS[name](table)
    dataset = open_dataset(table[["a"]], table[["y", "a"]], table["y"] + 1)
    first_pass, second_pass = (dataset.sample_rows(ROW_COUNT, 0)[0] for _ in range(2))
    assert list(first_pass.X.columns) == ["a"]
    assert sorted(first_pass.X["a"]) == list(range(ROW_COUNT))
    np.testing.assert_array_equal(first_pass.y, first_pass.X[["a", "a"]])
    np.testing.assert_array_equal(first_pass.sample_weight, first_pass.X["a"] + 1)
    np.testing.assert_array_equal(second_pass.y, first_pass.y)


@pytest.mark.parametrize(
    "select_columns",
    [
        pytest.param(lambda table, ordered: (ordered[["a"]], ordered["y"].values), id="array"),
        pytest.param(lambda table, ordered: (ordered[["a"]], np.zeros(ROW_COUNT)), id="in-memory"),
        pytest.param(lambda table, ordered: (ordered[["a"]], table["y"]), id="only-X"),
        pytest.param(lambda table, ordered: (table[["a"]], ordered["y"]), id="only-y"),
        pytest.param(lambda table, ordered: (ordered.compute(), ordered["y"]), id="computed-X"),
        pytest.param(
            lambda table, ordered: (table.shuffle("a")[["a"]], table.shuffle("key")["y"]),
            id="two-shuffles",
        ),
    ],
)
def test_rows_in_an_unknown_order_are_rejected(table, select_columns):
    with pytest.raises(ValueError, match=r"Cannot pair the rows of X and y.*order"):
        open_dataset(*select_columns(table, table.sort_values("key")))


def test_persisted_frame_is_paired_by_position(table):
    table = table.sort_values("key").persist()
    X, y, _ = collect_rows(table[["a"]].values, table["y"].values)
    np.testing.assert_array_equal(X[:, 0], y)


def test_predictions_in_an_unknown_order_are_rejected(table):
    with pytest.raises(ValueError, match=r"Cannot pair predictions.*persist"):
        Network([3, 2]).predict(table.sort_values("key"))


@pytest.mark.parametrize("column", ["key", "text"])
def test_categoricals_stay_categorical(table, column):
    table = table.assign(key=table.a.astype(int) // 100, text=(table.a // 100).astype(str))
    table = table.astype({column: "category"})  # each partition has other categories
    X, _, _ = collect_rows(table, "y")
    assert isinstance(X[column].dtype, pd.CategoricalDtype)
    assert X[column].tolist() == table[column].compute().tolist()


def test_columns_that_dask_reads_in_different_partitions_stay_paired(table, tmp_path):
    table.assign(**dict.fromkeys("bcdefg", 0.0)).repartition(npartitions=8).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    X, y, _ = collect_rows(table.drop(columns="y"), table["y"])
    np.testing.assert_array_equal(X["a"], y)


@pytest.mark.parametrize("y_chunks", [(600,), (0, 149, 0, 2, 449, 0), (1,) * 3 + (597,)])
def test_partitions_of_any_length_are_paired_by_position(table, y_chunks):
    da = pytest.importorskip("dask.array")
    y = da.from_array(np.arange(ROW_COUNT), chunks=(y_chunks,))
    X = da.from_array(np.arange(ROW_COUNT)[:, None], chunks=((0, 150, 0, 450, 0), 1))
    X, y, sample_weight = collect_rows(X, y, table["a"])
    np.testing.assert_array_equal(X[:, 0], y)
    np.testing.assert_array_equal(X[:, 0], sample_weight)
