import pickle

import numpy as np
import pytest
from factories import flatten_weights, make_xor_data

from chainrule import DivergenceError, Network, optimizers, schedules, unroll
from chainrule.engines.model import Model

X, Y = make_xor_data()
BATCHES = [(X[start : start + 70], Y[start : start + 70]) for start in range(0, len(X), 70)]


def make_network(**settings):
    return Network([4, 8, 2], "tanh", dtype="float64", **settings)


def assert_same_weights(actual, expected):
    np.testing.assert_allclose(flatten_weights(actual), flatten_weights(expected), 0, 1e-12)


def test_loop_equals_one_fit_with_penalty_schedule_and_dropout(engine):
    options = {"optimizer": optimizers.AdamW(0.01), "schedule": schedules.Cosine(warmup=0.2)}
    fitted = make_network(l2=5, dropout=0.2, engine=engine)
    fitted.fit(X, Y, epochs=3, batch_size=70, shuffle=False, **options)
    looped = make_network(l2=5, dropout=0.2, engine=engine)
    looped.train_batch(*BATCHES[0], total_steps=15, dataset_size=len(X), **options)
    for batch in (BATCHES * 3)[1:]:
        looped.train_batch(*batch)
    assert_same_weights(looped, fitted)


def test_repeating_the_settings_or_pickling_does_not_restart_the_schedule():
    settings = {"optimizer": "sgd", "schedule": "linear", "total_steps": 5, "frozen_layers": [0]}
    repeated = make_network()
    for batch in BATCHES:
        repeated.train_batch(*batch, **settings)
    pickled = make_network()
    pickled.train_batch(*BATCHES[0], **settings)
    for batch in BATCHES[1:]:
        pickled = pickle.loads(pickle.dumps(pickled))
        pickled.train_batch(*batch)
    assert_same_weights(repeated, pickled)
    assert repeated.state.step == 5


@pytest.mark.parametrize("change", [{"frozen_layers": []}, {"optimizer": "rmsprop"}])
def test_optimizer_restart_keeps_the_schedule_position(change):
    network = make_network()
    for batch in BATCHES:
        network.train_batch(*batch, schedule="linear", total_steps=len(BATCHES), frozen_layers=[0])
    expected = network.copy()
    network.train_batch(X, Y, **change)
    assert network.state.step == 1
    assert_same_weights(network, expected)  # the schedule has ended at a rate of 0


def test_changing_total_steps_or_clearing_the_state_restarts_the_schedule():
    network = make_network()
    network.train_batch(X, Y, optimizer="sgd", schedule="linear", total_steps=1)
    expected = network.copy()
    network.train_batch(X, Y, total_steps=2)
    network.state = None
    network.train_batch(X, Y)
    for _ in range(2):
        expected.train_batch(X, Y, schedule="constant", learning_rate=0.1 * 0.75)
    assert_same_weights(network, expected)


def test_adam_does_not_continue_from_the_state_of_muon():
    network = make_network()
    for batch in BATCHES:
        network.train_batch(*batch, optimizer="muon")
    expected = network.copy()
    expected.state = None
    network.train_batch(X, Y, optimizer="adam")
    expected.train_batch(X, Y, optimizer="adam")
    assert_same_weights(network, expected)


def test_modified_set_of_frozen_layers_takes_effect():
    network = make_network()
    frozen_layers = set()
    network.train_batch(X, Y, frozen_layers=frozen_layers)
    expected = network.weights[0].copy()
    frozen_layers.add(0)
    network.train_batch(X, Y, frozen_layers=frozen_layers)
    np.testing.assert_array_equal(network.weights[0], expected)


def test_fit_on_a_list_of_batches_equals_fit_on_arrays():
    from_arrays = make_network(l2=5)
    from_arrays.fit(X, Y, epochs=2, batch_size=70, shuffle=False, schedule="linear")
    from_batches = make_network(l2=5)
    from_batches.fit(BATCHES, epochs=2, schedule="linear")
    assert_same_weights(from_batches, from_arrays)


@pytest.mark.parametrize("row_count", [1, 33, 300])
def test_result_is_the_cost_before_the_update(row_count):
    network = make_network(l2=2)
    batch = (X[:row_count], Y[:row_count], np.arange(row_count) + 1.0)
    expected = network.cost(*batch)
    assert network.train_batch(*batch, dataset_size=batch[2].sum()) == pytest.approx(expected)


def test_varying_row_counts_and_rates_share_programs(monkeypatch):
    network = make_network()
    network.train_batch(X[:64], Y[:64])
    monkeypatch.delattr(Model, "compile_plan")
    for row_count in range(33, 64):
        network.train_batch(X[:row_count], Y[:row_count], learning_rate=1 / row_count)
        network.fit(X[:row_count], Y[:row_count], epochs=1)
    assert network.state.step == 63


def test_output_gradient_reproduces_the_loss(engine):
    from_targets = make_network(engine=engine)
    from_gradient = make_network(engine=engine)
    for X_batch, Y_batch in BATCHES:
        gradient = (from_gradient.predict(X_batch) - np.eye(2)[Y_batch]) / len(X_batch)
        np.testing.assert_allclose(
            unroll(from_gradient.backprop(X_batch, output_gradient=gradient).theta_gradients),
            unroll(from_targets.backprop(X_batch, Y_batch).theta_gradients),
        )
        from_gradient.train_batch(X_batch, output_gradient=gradient)
        from_targets.train_batch(X_batch, Y_batch)
    assert_same_weights(from_gradient, from_targets)


def test_mask_trains_only_the_selected_outputs(engine):
    network = make_network(loss="squared_error", engine=engine)
    mask = np.eye(2)[Y]
    errors = (network.predict(X) - X[:, :2]) * mask
    expected = network.backprop(X, output_gradient=errors / len(X))
    actual = network.backprop(X, X[:, :2], mask)
    assert actual.cost == pytest.approx(0.5 * np.square(errors).sum() / len(X))
    np.testing.assert_allclose(unroll(actual.theta_gradients), unroll(expected.theta_gradients))


def test_equal_output_weights_equal_row_weights():
    network = make_network(loss="sigmoid_cross_entropy", l2=1)
    weights = np.abs(X[:, 3])
    assert network.cost(X, Y, np.column_stack([weights, weights])) == pytest.approx(
        network.cost(X, Y, weights)
    )


def test_input_gradients_match_the_trace(engine):
    network = make_network(engine=engine)
    jacobian = network.input_gradients(X)
    expected = network.backprop(X, output_gradient=np.tile([0.0, 1.0], (len(X), 1))).dX
    np.testing.assert_allclose(jacobian[:, 1], expected)
    np.testing.assert_allclose(network.input_gradients(X, 1), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"schedule": "cosine"}, "needs total_steps"),
        ({"optimizer": "lbfgs"}, "full data set"),
        ({"learning_rate": -1}, "learning_rate"),
        ({"output_gradient": np.ones((300, 2))}, "either Y or output_gradient"),
        ({"Y": None, "output_gradient": np.ones((300, 3))}, r"output_gradient must .*\(300, 2\)"),
        ({"sample_weight": np.ones((300, 2))}, "cannot have separate weights"),
    ],
)
def test_invalid_argument_raises_and_is_not_kept(arguments, message):
    network = make_network()
    with pytest.raises(ValueError, match=message):
        network.train_batch(**{"X": X, "Y": Y} | arguments)
    assert_same_weights(network, make_network())
    network.train_batch(X, Y)


def test_penalty_needs_the_dataset_size():
    with pytest.raises(ValueError, match="Pass dataset_size"):
        make_network(l2=1).train_batch(X, Y)


def test_unknown_keyword_raises():
    with pytest.raises(TypeError, match="'lr'"):
        make_network().train_batch(X, Y, lr=0.1)


def test_divergence_raises():
    network = Network([4, 8, 1], loss="squared_error")
    network.train_batch(X, Y, optimizer="sgd", learning_rate=1e15)
    with pytest.raises(DivergenceError, match="diverged in step"):
        network.train_batch(X, Y)
