"""Compares the native engine with the array engine, with every buffer next to a guard page."""

import os
from itertools import chain

import numpy as np
import pytest
from factories import (
    generate_targets,
    make_branched_architecture,
    make_branched_examples,
    make_random_model,
)
from hypothesis import example, given, settings
from hypothesis import strategies as st

from chainrule import Network
from chainrule.engines.job import Examples
from chainrule.formulas.activations import ACTIVATIONS
from chainrule.formulas.losses import LOSSES
from chainrule.formulas.optimizers import OPTIMIZERS, Nesterov
from chainrule.training.config import TrainingConfig
from chainrule.training.loop import run_epochs
from chainrule.training.sources.in_memory import InMemorySource
from chainrule.training.trainer import Trainer

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
ENGINES = "native", "array"
EDGE_SIZES = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 13, 15, 16, 17, 23, 31, 33, 47, 65, 101])


def run_every_plan(architecture, make_examples, dtype, engine, batch_size, allocate):
    model = make_random_model(architecture, dtype, engine, allocate, n_threads=3)
    examples = make_examples(allocate)
    cost, gradients = model.compute_gradient(examples, 1 / examples.row_count, l2=0.01, noise_key=3)
    results = [np.array(cost), *gradients, model.predict(examples.inputs)]
    layer_signals, gradients, *_ = model.compute_signals(examples, 1.0)
    results += [signal for signal in chain(*layer_signals) if signal is not None]
    trainer = Trainer(model, TrainingConfig(Nesterov(0.01), batch_size, l2=0.1))
    results.append(np.array(run_epochs(trainer, InMemorySource(examples, seed=0), 1).cost))
    return [*results, *model.parameters, *gradients]


def assert_engines_agree(architecture, make_examples, dtype, batch_size, copy_to_guarded):
    arguments = architecture, make_examples, dtype
    expected_results = run_every_plan(*arguments, "array", batch_size, np.copy)
    actual_results = run_every_plan(*arguments, "native", batch_size, copy_to_guarded)
    for actual, expected in zip(actual_results, expected_results, strict=True):
        tolerance = 300 * np.finfo(dtype).eps * max(abs(expected).max(), 0.1)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@settings(max_examples=7)
@given(st.lists(EDGE_SIZES, min_size=2, max_size=4), EDGE_SIZES, EDGE_SIZES, st.booleans())
@example([700, 300, 9], 130, 128, True)  # several column blocks and depth passes
@example([300, 601, 2], 7, 5, True)  # large weights that are not packed
@example([301, 1203, 61], 5, 3, True)  # a few rows that read the weights in order
@example([75, 2203, 5], 1, 1, True)  # a single row in several column blocks
@example([5, 40, 3], 1100, 1030, False)  # several blocks in a batch
@example([401, 25, 1], 70, 64, True)  # dot-product columns, and transposed gradients
@example([3, 900, 10, 21], 37, 37, False)  # several column blocks of a direct gradient
def test_dense_networks(
    each_target, eager_threads, use_guard_pages, dtype, sizes, row_count, batch_size, at_end
):
    # A short epilogue runs in registers, and a long one in its own kernel.
    activation = "leaky_relu" if row_count % 2 else "tanh"
    architecture = Network(sizes, activation, "sigmoid_cross_entropy").model.architecture

    def make_examples(allocate):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(row_count, sizes[0])).astype(dtype)
        Y = rng.random((row_count, sizes[-1])).astype(dtype)
        return Examples([allocate(X)], allocate(Y))

    assert_engines_agree(architecture, make_examples, dtype, batch_size, use_guard_pages(at_end))


@settings(max_examples=4)
@given(
    st.lists(st.sampled_from([1, 2, 3, 4, 7, 9, 17, 33]), min_size=6, max_size=6),
    EDGE_SIZES,
    st.booleans(),
)
@example([2, 101, 3, 3000, 40, 3], 70, True)
@example([3, 9, 17, 7, 33, 2], 1, True)
@example([2, 3, 3, 40, 125, 3], 9, True)  # a sparse layer of several tiles
def test_branches_groups_and_sparse_input(
    each_target, eager_threads, use_guard_pages, sizes, row_count, at_end
):
    architecture = make_branched_architecture(*sizes)

    def make_examples(allocate):
        return make_branched_examples(architecture, row_count, np.float32, allocate)

    assert_engines_agree(architecture, make_examples, np.float32, 32, use_guard_pages(at_end))


def assert_predictions_agree(networks, X):
    native_prediction, array_prediction = (network.predict(X) for network in networks)
    np.testing.assert_allclose(native_prediction, array_prediction, rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize(("index", "activation"), list(enumerate(ACTIVATIONS)))
def test_every_formula_trains_identically(index, activation):
    loss = [*LOSSES][index % len(LOSSES)]
    optimizer = [*OPTIMIZERS][index % len(OPTIMIZERS)]
    options = {"l2": 0.5, "dropout": 0.2 * (index % 2), "dtype": "float64"}
    networks = [Network([5, 11, 3], activation, loss, engine=name, **options) for name in ENGINES]
    rng = np.random.default_rng(index)
    X = rng.normal(size=(50, 5))
    Y = generate_targets(networks[0].loss, rng, 50, 3)
    costs = [
        network.fit(X, Y, epochs=3, batch_size=16, optimizer=optimizer, learning_rate=0.003).cost
        for network in networks
    ]
    np.testing.assert_allclose(*costs, rtol=1e-10)
    assert_predictions_agree(networks, X)


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_on_wide_rows(each_target, loss):
    networks = [Network([3, 67], loss=loss, dtype="float64", engine=name) for name in ENGINES]
    rng = np.random.default_rng(0)
    X = rng.normal(size=(19, 3))
    sample_weights = rng.random(19)
    if "entropy" in loss:
        Y = np.arange(66, 47, -1)
    else:
        Y = generate_targets(networks[0].loss, rng, 19, 67)
    costs = [network.fit(X, Y, sample_weights, epochs=3).cost for network in networks]
    np.testing.assert_allclose(*costs, rtol=1e-10)
    assert_predictions_agree(networks, X)


def test_nan_does_not_spread_to_other_rows(each_target):
    X = np.ones((20, 9), np.float32)
    X[5, 2] = np.nan
    prediction = Network([9, 17, 3]).model.predict([X])
    assert np.isnan(prediction).any(axis=1).nonzero()[0].tolist() == [5]
