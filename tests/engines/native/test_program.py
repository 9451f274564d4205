"""Validation of jobs, the fast prediction path, and reuse of compiled kernels."""

from unittest.mock import Mock

import numpy as np
import pytest

from chainrule import Network
from chainrule.engines.native.entry_point import EntryPoint
from chainrule.jit import target
from chainrule.jit.compiler import function_cache
from chainrule.jit.target import Target

X = np.random.default_rng(0).normal(size=(600, 9)).astype(np.float32)


@pytest.mark.parametrize(
    "inputs",
    [X[:4, :8].copy(), X[:4].astype(np.float64), np.asfortranarray(X[:4]), X[:8:2]],
    ids=["width", "dtype", "column_major", "strided"],
)
def test_invalid_arrays_never_reach_a_kernel(inputs):
    with pytest.raises(ValueError, match="Expected"):
        Network([9, 3], engine="native").model.compute_activations([inputs])


@pytest.mark.parametrize("row_index", [4, -1])
def test_invalid_row_indices_never_reach_a_kernel(row_index):
    with pytest.raises(ValueError, match="row order"):
        Network([9, 3], engine="native").model.predict([X[:4]], np.array([row_index]))


def test_fast_prediction_is_bit_identical():
    network = Network([9, 20, 3])
    expected = network.predict(X.tolist())
    for rows in slice(1), slice(3, 40, 2), slice(7, 9), slice(None):
        np.testing.assert_array_equal(network.model.predict_fast(X[rows]), expected[rows])


@pytest.mark.parametrize("sizes", [[9, 2203, 75, 3], [9, 300, 300, 25, 10]])
def test_prediction_does_not_depend_on_the_other_rows(sizes):
    network = Network(sizes)
    expected = network.predict(X)
    for rows in slice(5, 6), slice(5, 7), slice(5, 8), slice(5, 9), slice(30, 70):
        np.testing.assert_array_equal(network.predict(X[rows]), expected[rows])


@pytest.mark.parametrize(
    ("row", "column", "value"), [(0, 0, np.nan), (300, 7, np.inf), (599, 8, -np.inf)]
)
def test_fast_prediction_reports_the_non_finite_cell(row, column, value):
    invalid_inputs = X.copy()
    invalid_inputs[row, column] = value
    with pytest.raises(ValueError, match=f"row {row}, column {column}"):
        Network([9, 20, 3]).predict(invalid_inputs)


@pytest.mark.parametrize(("inputs", "message"), [(X[:2, :1], "1 column"), (X[:0], "no rows")])
def test_fast_prediction_reports_a_wrong_shape(inputs, message):
    with pytest.raises(ValueError, match=message):
        Network([9, 20, 3]).predict(inputs)


def test_other_row_counts_seeds_and_hyperparameters_compile_nothing():
    def fit_and_predict(row_count, seed, rate):
        network = Network([9, 64, 64, 5], l2=rate, dropout=rate, seed=seed, n_threads=1)
        inputs = X[:row_count]
        labels = inputs[:, :5].argmax(axis=1)
        network.fit(inputs, labels, epochs=1, learning_rate=rate, batch_size=row_count // 3)
        network.predict(inputs)

    fit_and_predict(600, 0, 0.1)
    compilation_count = function_cache.cache_info().misses
    fit_and_predict(333, 1, 0.003)
    fit_and_predict(60, 2, 0.5)
    assert function_cache.cache_info().misses == compilation_count


def test_small_predictions_do_not_share_memory():
    network = Network([9, 20, 3])
    expected = network.predict(X)
    predictions = [network.predict(X[start : start + 2]) for start in (0, 2)]
    np.testing.assert_array_equal(np.concatenate(predictions), expected[:4])


@pytest.mark.skipif(not target.get_target().is_x86, reason="needs LLVM's x86 backend")
def test_every_matmul_kernel_compiles_for_avx512(monkeypatch):
    skylake = Target("avx512", "skylake-avx512", "", 64, 32, supports_int16=True)
    monkeypatch.setattr(target, "get_target", lambda: skylake)
    monkeypatch.setattr(EntryPoint, "run", Mock(side_effect=NotImplementedError))  # compile only
    network = Network([300, 256, 35, 3], engine="native", n_threads=1)
    with pytest.raises(NotImplementedError):
        network.fit(np.ones((128, 300)), np.zeros(128), batch_size=128)
