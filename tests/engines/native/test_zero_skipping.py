"""Every zero-skipping kernel is bit-identical to the dense one, next to guard pages."""

import os

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from native_fixtures import force_variants

from chainrule import Network

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
SIZES = st.sampled_from([24, 31, 64, 65, 100, 129, 200])


def generate_sparse_inputs(row_count, column_count):
    rng = np.random.default_rng(0)
    densities = rng.choice([0, 0.1, 0.5, 1], (row_count, 1))
    is_nonzero = rng.random((row_count, column_count)) < densities
    return rng.normal(size=is_nonzero.shape) * is_nonzero


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@settings(max_examples=2)
@given(st.tuples(SIZES, SIZES, SIZES), SIZES, st.integers(1, 3), st.booleans())
@example((330, 600, 130), 70, 2, True)  # several blocks, and threads that divide the columns
@example((24, 40, 24), 500, 2, False)  # partial gradients
def test_training_is_bit_identical_to_the_dense_kernels(
    each_target, eager_threads, use_guard_pages, dtype, sizes, row_count, n_threads, at_end
):
    copy_to_guarded = use_guard_pages(at_end)
    X = generate_sparse_inputs(row_count + 30, sizes[0])
    labels = np.arange(len(X)) % sizes[-1]

    def train(should_use):
        with pytest.MonkeyPatch.context() as patch:
            force_variants(patch, should_use)
            initial = Network(sizes, dtype=dtype)
            start = [
                [*map(copy_to_guarded, arrays)] for arrays in (initial.weights, initial.biases)
            ]
            network = Network(sizes, dtype=dtype, n_threads=n_threads, start=start)
            costs = network.fit(X, labels, epochs=2, batch_size=row_count).cost
            return costs, network.predict(X).tobytes(), [W.tobytes() for W in network.weights]

    expected = train(lambda variant: False)
    assert train(lambda variant: not variant.transposes_result) == expected
    assert train(lambda variant: variant.transposes_result) == expected


@pytest.mark.parametrize(("density", "is_skipped"), [(0.2, True), (0.98, False)])
def test_kernel_is_chosen_from_the_measured_density(density, is_skipped):
    rng = np.random.default_rng(0)
    X = (rng.random((128, 256)) < density).astype(np.float32)
    X[:, 7] = 0
    network = Network([256, 256], loss="squared_error", engine="native", n_threads=1)
    network.weights[0][7] = np.inf  # only the dense kernel computes 0 · inf
    assert np.isfinite(network.model.predict([X])).all() == is_skipped


def test_nan_is_not_skipped():
    X = np.zeros((128, 256), np.float32)
    X[5, 200] = np.nan
    prediction = Network([256, 256], engine="native").model.predict([X])
    assert np.isnan(prediction).any(axis=1).nonzero()[0].tolist() == [5]


def test_divergence_is_detected_in_a_weight_that_is_always_skipped():
    X = (np.random.default_rng(0).random((128, 256)) < 0.2).astype(np.float32)
    X[:, 7] = 0
    network = Network([256, 256, 2], engine="native", n_threads=1)
    network.weights[0][7] = np.inf
    with pytest.raises((FloatingPointError, ValueError), match=r"diverge|finite|infinit"):
        network.fit(X, np.arange(128) % 2, epochs=1, batch_size=128)
