"""Skip connections, normalization and input dropout."""

import numpy as np
import pytest
from factories import flatten_weights
from scipy import sparse

import chainrule
from chainrule import Network, check_gradients
from chainrule.network.gradient_check import check_tensor
from chainrule.normalizations import RMSNormalization

X = np.random.default_rng(0).normal(size=(11, 5))
LABELS = np.arange(11) % 3


def make_network(sizes=(5, 5, 37, 37, 3), activation="gelu", **settings):
    network = Network(sizes, activation, dtype="float64", **settings)
    rng = np.random.default_rng(1)
    for array in network.model.parameters:
        array += rng.normal(0, 0.1, array.shape)
    return network


@pytest.mark.parametrize(
    "settings",
    [
        {"residual": True, "activation": "tanh"},
        {"normalization": "layer"},
        {"normalization": "rms", "activation": "relu"},
        {"residual": True, "normalization": "layer", "dropout": 0.2, "input_dropout": 0.2},
        {"sizes": (5, 3, 3), "residual": [False, True], "normalization": [None, "rms"]},
    ],
)
def test_gradients_match_finite_differences(engine, settings):
    network = make_network(engine=engine, l2=0.1, **settings)
    check = check_gradients(network, X, LABELS, entries=8)
    assert check.ok, check


def test_trace_satisfies_the_equations(engine):
    network = make_network(residual=True, normalization="layer", activation="tanh", engine=engine)
    trace = network.backprop(X, LABELS)
    previous, layer = trace.layers[1:3]
    deviation = np.sqrt(layer.Z.var(axis=1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(layer.Z_hat, (layer.Z - layer.Z.mean(1, keepdims=True)) / deviation)
    np.testing.assert_allclose(layer.A, previous.A + np.tanh(layer.N))
    np.testing.assert_allclose(layer.dZ_hat, layer.dA * layer.slope * layer.scale)
    np.testing.assert_allclose(layer.dshift, (layer.dA * layer.slope).sum(axis=0))
    np.testing.assert_allclose(previous.dA, layer.delta @ layer.W.T + layer.dA)
    np.testing.assert_allclose(trace.paths(1, 4).sum(axis=1), previous.dA[:, 4])
    assert check_tensor("X", lambda: network.cost(X, LABELS), X, trace.dX, range(X.size)).ok


def test_skip_connections_surround_only_hidden_layers_of_equal_width():
    assert Network([5, 5, 7, 7, 7], residual=True).residual == (True, False, True, False)
    with pytest.raises(ValueError, match=r"residual\[1\] is True, but that layer has 5 inputs"):
        Network([5, 5, 7, 3], residual=[True, True])


def test_engines_train_alike():
    settings = {"residual": True, "normalization": "layer", "dropout": 0.1, "input_dropout": 0.1}
    native, array = (make_network(engine=engine, **settings) for engine in ("native", "array"))
    for network in native, array:
        network.fit(X, LABELS, epochs=3, batch_size=4, optimizer="momentum")
    np.testing.assert_allclose(flatten_weights(native), flatten_weights(array), atol=1e-12)
    np.testing.assert_allclose(native.scales[2], array.scales[2], atol=1e-12)
    np.testing.assert_allclose(native.predict(X[:1]), array.predict(X)[:1], atol=1e-12)


def test_skip_connection_accepts_sparse_input(engine):
    network = make_network(residual=True, engine=engine)
    thresholded = X * (X > 0)
    expected = network.backprop(thresholded, LABELS)
    actual = network.backprop(sparse.csr_array(thresholded), LABELS)
    np.testing.assert_allclose(actual.layers[0].dW, expected.layers[0].dW)


def test_input_dropout_drops_the_given_fraction_only_in_training(engine):
    width = 2000
    network = Network([width, 1], loss="squared_error", input_dropout=0.25, engine=engine)
    network.weights[0][:] = 0
    ones = np.ones((1, width), np.float32)
    network.fit(ones, [1], epochs=1, optimizer="sgd", learning_rate=0.75)
    assert set(network.weights[0].round(5).flat) == {0, 1}
    assert network.weights[0].mean() == pytest.approx(0.75, abs=0.03)
    assert network.predict(ones) == pytest.approx(network.weights[0].sum() + 0.75, rel=1e-4)
    with pytest.raises(ValueError, match="input_dropout needs a dense X"):
        network.fit(sparse.csr_array(ones), [1])


def test_default_initialization_keeps_a_deep_residual_network_bounded():
    network = Network([5, *[32] * 50, 3], residual=True)
    assert network.layer_output(X, -2).std() < 3 * network.layer_output(X, 0).std()


def test_model_file_keeps_the_structure_and_the_parameters(tmp_path):
    normalization = [RMSNormalization(0.1), None, "layer"]
    network = make_network(residual=True, normalization=normalization, input_dropout=0.1)
    chainrule.save(network, tmp_path / "network.safetensors")
    loaded = chainrule.load(tmp_path / "network.safetensors")
    assert loaded.model.architecture == network.model.architecture
    np.testing.assert_array_equal(loaded.predict(X), network.predict(X))
