import pickle
import tracemalloc

import numpy as np
import pytest
from factories import flatten_weights, make_xor_data
from scipy import sparse

from chainrule import DivergenceError, Network, optimizers, unroll
from chainrule.utils.cores import count_available_cores

X, Y = make_xor_data()
FULL_BATCH_DESCENT = {"batch_size": None, "optimizer": "gradient_descent"}


def make_network(**settings):
    return Network([4, 16, 2], "tanh", dtype="float64", **settings)


def assert_same_weights(actual, expected, atol=0.0):
    np.testing.assert_allclose(flatten_weights(actual), flatten_weights(expected), 0, atol)


def test_mini_batches_minimize_the_full_batch_cost():
    examples = (X, X[:, 0] > 0, np.random.default_rng(1).random(len(X)))
    exact = make_network(l2=30)
    exact.fit(*examples, optimizer="lbfgs", epochs=500)
    stochastic = make_network(l2=30)
    stochastic.fit(*examples, batch_size=50, learning_rate=0.03, epochs=200, schedule="cosine")
    assert stochastic.cost(*examples) == pytest.approx(exact.cost(*examples), rel=5e-3)


def test_integer_sample_weights_equal_repeated_rows(engine):
    network = make_network(l2=1, engine=engine)
    counts = np.arange(len(X)) % 3
    weighted = network.backprop(X, Y, counts)
    repeated = network.backprop(X.repeat(counts, 0), Y.repeat(counts))
    assert weighted.cost == pytest.approx(repeated.cost)
    np.testing.assert_allclose(unroll(weighted.theta_gradients), unroll(repeated.theta_gradients))


@pytest.mark.parametrize(("clip_norm", "is_clipped"), [(1e-3, True), (1e3, False)])
def test_clipping_bounds_the_step(engine, clip_norm, is_clipped):
    network = make_network(engine=engine, l2=1)
    initial_weights = flatten_weights(network)
    gradient = unroll(network.backprop(X, Y).theta_gradients)
    network.fit(X, Y, epochs=1, learning_rate=1, clip_norm=clip_norm, **FULL_BATCH_DESCENT)
    expected = gradient * (clip_norm / np.linalg.norm(gradient) if is_clipped else 1)
    np.testing.assert_allclose(initial_weights - flatten_weights(network), expected, atol=1e-14)


def test_schedule_is_evaluated_at_the_midpoint_of_each_step():
    scheduled = make_network()
    scheduled.fit(X, Y, epochs=2, learning_rate=1, schedule="linear", **FULL_BATCH_DESCENT)
    manual = make_network()
    for learning_rate in 0.75, 0.25:
        manual.fit(X, Y, epochs=1, learning_rate=learning_rate, **FULL_BATCH_DESCENT)
    assert_same_weights(scheduled, manual, atol=1e-12)


def test_early_stopping_restores_the_best_epoch():
    network = make_network()
    validation = (X[40:], Y[40:])
    history = network.fit(
        X[:40], Y[:40], epochs=5000, learning_rate=0.05, validation=validation, patience=5
    )
    assert len(history.cost) == history.best_epoch + 5
    assert network.cost(*validation) == min(history.validation_loss)


def test_callbacks_and_validation_do_not_change_the_result(capsys):
    monitored = make_network(dropout=0.2)
    callbacks = [lambda epoch: epoch.number == 3]
    monitored.fit(X, Y, validation=(X, Y), callbacks=callbacks, progress=True)
    assert "epoch 3" in capsys.readouterr().err
    unmonitored = make_network(dropout=0.2)
    unmonitored.fit(X, Y, epochs=3)
    assert capsys.readouterr().err == ""
    assert_same_weights(monitored, unmonitored)


@pytest.mark.parametrize(("result", "epoch_count"), [(True, 1), (np.True_, 1), (17, 3), (X, 3)])
def test_only_true_stops_training(result, epoch_count):
    history = make_network().fit(X, Y, epochs=3, callbacks=[lambda epoch: result])
    assert len(history.cost) == epoch_count


def test_class_indices_may_be_a_column():
    assert make_network().cost(X, Y[:, None]) == make_network().cost(np.ma.array(X), Y)


def test_state_of_another_network_is_rejected():
    other = Network([4, 17, 2])
    other.fit(X, Y, epochs=1)
    network = make_network()
    network.state = other.state
    with pytest.raises(ValueError, match=r"121 parameters.*114"):
        network.fit(X, Y)


def test_training_resumes_bit_identically_after_pickling():
    uninterrupted = make_network(dropout=0.2)
    uninterrupted.fit(X, Y, epochs=4)
    interrupted = make_network(dropout=0.2)
    interrupted.fit(X, Y, epochs=2)
    resumed = pickle.loads(pickle.dumps(interrupted))
    resumed.fit(X, Y, epochs=2)
    assert_same_weights(resumed, uninterrupted)


def test_cached_trainer_follows_changed_options():
    cached = make_network()
    uncached = make_network()
    option_sequence = [
        {},
        {"learning_rate": 0.1},
        {"batch_size": 7},
        {"train_biases": False},
        {"optimizer": optimizers.Adam(beta_1=0.5)},
        {"clip_norm": 0.1},
        {"clip_norm": 0.01},
    ]
    for options in option_sequence:
        uncached = pickle.loads(pickle.dumps(uncached))
        for network in cached, uncached:
            network.fit(X, Y, epochs=1, **options)
        assert_same_weights(cached, uncached)


def test_writing_or_replacing_weights_takes_effect():
    network = make_network()
    network.predict(X)
    network.weights[1][:] = 0
    assert (network.predict(X) == 0.5).all()
    network.biases[1] = [0, 100]
    assert network.predict(X)[:, 1] == pytest.approx(1)
    network.weights[0] = np.zeros((5, 16))
    with pytest.raises(ValueError, match=r"W1 .* shape \(4, 16\)"):
        network.predict(X)


def test_sparse_input_trains_like_dense_input(engine):
    thresholded = X * (X > 0.5)
    dense_network = make_network(engine=engine)
    dense_network.fit(thresholded, Y, epochs=3)
    sparse_network = make_network(engine=engine)
    sparse_network.fit(sparse.coo_array(thresholded), Y, epochs=3)
    assert_same_weights(sparse_network, dense_network, atol=1e-12)


def test_divergence_names_the_epoch_and_restores_the_weights(engine):
    network = Network([4, 16, 1], loss="squared_error", engine=engine)
    network.fit(X, Y, epochs=1, optimizer="momentum")
    initial_weights = flatten_weights(network)
    initial_step = network.state.step
    with pytest.raises(DivergenceError, match=r"epoch \d+.*learning_rate \(now 1000\)"):
        network.fit(X, Y, optimizer="momentum", learning_rate=1000)
    np.testing.assert_array_equal(flatten_weights(network), initial_weights)
    assert network.state.step == initial_step
    assert np.isfinite(network.state.optimizer_state).all()


def test_overflow_in_the_optimizer_state_is_divergence(engine):
    network = Network([4, 1], loss="absolute_error", engine=engine)
    with pytest.raises(DivergenceError):
        network.fit(X * 1e25, Y, epochs=1, batch_size=None)


@pytest.mark.parametrize("batch_size", [64, None])
def test_memory_does_not_grow_with_the_row_count(batch_size):
    features = np.ones((100_000, 100), np.float32)
    labels = np.zeros(100_000, int)
    network = Network([100, 30, 50])
    network.fit(features[:600], labels[:600], epochs=1, batch_size=batch_size)
    count_available_cores()  # its first call imports joblib, which would be counted
    tracemalloc.start()
    network.fit(features, labels, epochs=1, batch_size=batch_size)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < features.nbytes / 10


@pytest.mark.parametrize("optimizer", ["adam", "lbfgs"])
def test_non_finite_weight_is_named(optimizer):
    network = make_network()
    network.weights[1][3, 1] = np.nan
    with pytest.raises(ValueError, match="W2 contains NaN in row 3, column 1"):
        network.fit(X, Y, optimizer=optimizer)


def test_mutated_option_list_takes_effect():
    network = make_network()
    frozen_layers = [0]
    network.fit(X, Y, epochs=1, frozen_layers=frozen_layers)
    frozen_layers[0] = 1
    expected = network.weights[1].copy()
    network.fit(X, Y, epochs=1, frozen_layers=frozen_layers)
    np.testing.assert_array_equal(network.weights[1], expected)
