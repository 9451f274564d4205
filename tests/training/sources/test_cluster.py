"""Training on a local Dask cluster of two workers."""

import os
import signal
import threading
from functools import partial

import numpy as np
import pytest

from chainrule import DivergenceError, Network
from chainrule.data.out_of_core import open_dataset
from chainrule.data.validation import validate_examples
from chainrule.engines.job import Examples
from chainrule.training.sources.factory import create_out_of_core_source

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.usefixtures("cluster")

PARTITION_ROW_COUNTS = 5000, 0, 1, 1006, 0


def create_network(**options):
    return Network([6, 16, 4], l2=0.5, dtype=np.float64, **options)


def create_source(X, y, sample_weight, model):
    encode = partial(validate_examples, architecture=model.architecture, dtype=model.dtype)
    return create_out_of_core_source(open_dataset(X, y, sample_weight), encode)


@pytest.fixture
def dask_rows(sorted_rows):
    X, y = sorted_rows
    return da.from_array(X, chunks=(PARTITION_ROW_COUNTS, 4)), da.from_array(y, chunks=999)


def test_summed_gradient_equals_the_local_gradient(sorted_rows, dask_rows):
    X, y = sorted_rows
    model = create_network().model
    weights = np.linspace(0, 2, len(y))
    source = create_source(*dask_rows, weights, model)
    cost, gradients = source.compute_gradient(model, 1 / source.total_weight, 0.1)
    examples = Examples([X], y.astype(float), weights)
    expected_cost, expected_gradients = model.compute_gradient(examples, 1 / weights.sum(), 0.1)
    assert cost == pytest.approx(expected_cost, abs=1e-12)
    for gradient, expected in zip(gradients, expected_gradients, strict=True):
        np.testing.assert_allclose(gradient, expected, rtol=0, atol=1e-12)


def test_each_worker_holds_an_equal_shard(cluster, dask_rows):
    source = create_source(*dask_rows, None, create_network().model)
    assert len({workers[0] for workers in cluster.who_has(source.shard_futures).values()}) == 2
    assert max(source.shard_sizes) - min(source.shard_sizes) <= len(PARTITION_ROW_COUNTS)


@pytest.mark.parametrize("options", [{"batch_size": None}, {"optimizer": "lbfgs"}], ids=str)
def test_full_batch_training_gives_the_local_result(sorted_rows, parquet_directory, options):
    remote = create_network()
    remote.fit(dd.read_parquet(parquet_directory), "label", epochs=5, **options)
    local = create_network()
    local.fit(*sorted_rows, epochs=5, **options)
    np.testing.assert_allclose(remote.weights[0], local.weights[0], rtol=0, atol=1e-10)


def test_local_steps_on_sorted_rows_train_as_well_as_one_machine(sorted_rows, dask_rows):
    options = {"epochs": 10, "batch_size": 16, "schedule": "cosine", "learning_rate": 0.01}
    remote = create_network()
    history = remote.fit(*dask_rows, **options)
    local = create_network()
    local.fit(*sorted_rows, **options)
    assert remote.cost(*sorted_rows) == pytest.approx(local.cost(*sorted_rows), rel=0.02)
    assert history.cost[-1] == pytest.approx(remote.cost(*sorted_rows), rel=0.005)


def test_fewer_rows_than_workers(sorted_rows):
    X, y = (array[:1] for array in sorted_rows)
    history = create_network().fit(da.from_array(X), y, epochs=2)
    assert history.cost == pytest.approx(create_network().fit(X, y, epochs=2).cost)


def test_prediction_is_lazy_and_ignores_later_changes(sorted_rows, dask_rows, parquet_directory):
    network = create_network()
    expected = network.predict(sorted_rows[0])
    array_result = network.predict(dask_rows[0])
    frame_result = network.predict(dd.read_parquet(parquet_directory).drop(columns="label"))
    network.weights[0][:] = 0
    assert array_result.shape == expected.shape
    np.testing.assert_allclose(array_result.compute(), expected)
    np.testing.assert_allclose(frame_result.compute(), expected)


def test_errors_on_workers_reach_the_caller(sorted_rows, dask_rows):
    X, y = dask_rows
    with pytest.raises(ValueError, match="Y is 7 in row 5003"):
        create_network().fit(X, np.where(np.arange(len(y)) == 5003, 7, sorted_rows[1]))
    with pytest.raises(ValueError, match="X has 6007 rows, but y has 6006"):
        create_network().fit(X, y[1:])
    network = Network([6, 16, 1], loss="squared_error")
    with pytest.raises(DivergenceError):
        network.fit(X, y, optimizer="gradient_descent", learning_rate=1e6)
    assert np.isfinite(network.weights[0]).all()


def test_rows_stay_paired_after_a_shuffle(sorted_frame):
    table = dd.from_pandas(sorted_frame.to_pandas(), npartitions=4).shuffle("label")
    for partition in open_dataset(table[["a", "b"]], table["a"] * 2):
        np.testing.assert_array_equal(partition.X["a"] * 2, partition.y)


def test_result_is_bit_identical_when_a_worker_dies(cluster, dask_rows):
    _, worker_pid = min(cluster.run(os.getpid).items())  # holds half the rows, and the weights
    timer = threading.Timer(0.02, os.kill, [worker_pid, signal.SIGKILL])

    def kill_worker(epoch):
        if epoch.number == 1:
            timer.start()  # fires during the next epoch
        elif epoch.number == 3:
            timer.join()

    expected = create_network(dropout=0.1)
    expected.fit(*dask_rows, epochs=4, batch_size=32)
    network = create_network(dropout=0.1)
    network.fit(*dask_rows, epochs=4, batch_size=32, callbacks=[kill_worker])
    assert np.array_equal(network.weights[0], expected.weights[0])
