import numpy as np
import pytest

from chainrule import Network, roll, unroll
from chainrule.network.gradient_check import check_tensor

X = np.random.default_rng(0).normal(size=(6, 4))
Y = np.array([0, 1, 2, 2, 1, 0])


@pytest.fixture
def network(engine):
    return Network(
        [4, 5, 7, 3], "sigmoid", "sigmoid_cross_entropy", l2=2, dtype="float64", engine=engine
    )


def test_trace_satisfies_the_equations(network):
    trace = network.backprop(X, Y)
    layer_inputs = X
    for layer in trace.layers:
        np.testing.assert_allclose(layer.Z, layer_inputs @ layer.W + layer.b)
        np.testing.assert_allclose(layer.A, 1 / (1 + np.exp(-layer.Z)))
        np.testing.assert_allclose(layer.delta, layer.dA * layer.A * (1 - layer.A))
        np.testing.assert_allclose(layer.dW, layer_inputs.T @ layer.delta + 2 / 6 * layer.W)
        np.testing.assert_allclose(layer.db, layer.delta.sum(axis=0))
        layer_inputs = layer.A
    assert trace.cost == pytest.approx(network.cost(X, Y))
    assert check_tensor("X", lambda: network.cost(X, Y), X, trace.dX, range(X.size)).ok


def test_paths_of_a_unit_sum_to_its_derivative(network):
    trace = network.backprop(X, Y)
    assert trace.paths(0, 3).shape == (6, 7)
    np.testing.assert_allclose(trace.paths(0, 3).sum(axis=1), trace.layers[0].dA[:, 3])
    with pytest.raises(ValueError, match="hidden"):
        trace.paths(2, 0)


def test_loop_over_examples_reaches_the_batch_gradient(network):
    trace = network.backprop(X, Y)
    steps = list(trace.examples())
    first_step = steps[0]
    assert sorted(first_step.delta) == [2, 3, 4]
    np.testing.assert_allclose(first_step.delta[4], first_step.a[4] - [1, 0, 0])
    a = first_step.a[3][1:]
    np.testing.assert_allclose(
        first_step.delta[3], network.thetas[2][:, 1:].T @ first_step.delta[4] * a * (1 - a)
    )
    np.testing.assert_allclose(first_step.Delta[1], np.outer(first_step.delta[2], [1, *X[0]]))
    np.testing.assert_allclose(unroll(steps[-1].D.values()), unroll(trace.theta_gradients))


def test_unrolling_is_column_major_and_reversible(network):
    assert unroll([[[1, 2], [3, 4]]]).tolist() == [1, 3, 2, 4]
    rebuilt = Network.from_thetas(roll(unroll(network.thetas), network.sizes))
    np.testing.assert_allclose(rebuilt.predict(X), network.predict(X))


def test_later_training_does_not_change_a_trace(network):
    trace = network.backprop(X, Y)
    initial_thetas = network.thetas
    network.fit(X, Y, epochs=2)
    np.testing.assert_array_equal(unroll(trace.thetas), unroll(initial_thetas))
