"""Frozen layers, learning rate factors, slices, copies and replaced weights."""

import warnings

import numpy as np
import pytest
from factories import flatten_weights, make_xor_data

from chainrule import Network, load, save
from chainrule.engines.array_engine import ArrayEngine
from chainrule.network.constant_check import ConstantPredictionWarning

X, Y = make_xor_data()


def make_network(**settings):
    return Network([4, 8, 8, 2], "tanh", dtype="float64", **settings)


@pytest.mark.parametrize(
    "options",
    [{"optimizer": "adamw"}, {"optimizer": "lbfgs"}, {"optimizer": "muon", "clip_norm": 1}],
)
def test_frozen_layers_stay_unchanged(engine, options):
    network = make_network(l2=1, normalization="layer", residual=True, engine=engine)
    initial = network.copy().model
    network.fit(X, Y, epochs=3, frozen_layers=[1, -1], **options)
    for spec, actual, expected in zip(
        initial.architecture.parameter_specs,
        network.model.parameters,
        initial.parameters,
        strict=True,
    ):
        assert (actual == expected).all() == (spec.layer_index > 0), spec.label


def test_freezing_skips_the_needless_matmuls(monkeypatch):
    monkeypatch.delattr(ArrayEngine, "matmul_transposed")
    gradient_shapes = []
    monkeypatch.setattr(
        ArrayEngine,
        "sum_outer_products",
        lambda self, left, right, *_: gradient_shapes.append((left.width, right.width)),
    )
    make_network(engine="array").train_batch(X, Y, frozen_layers=[0, 1])
    assert gradient_shapes == [(8, 2)]


def test_unfreezing_restarts_the_optimizer():
    network = make_network()
    network.fit(X, Y, epochs=2, batch_size=None, frozen_layers=[0])
    network.fit(X, Y, epochs=1, batch_size=None)
    assert network.state.step == 1


def test_unfreezing_restarts_the_optimizer_of_a_copy_or_a_loaded_network(tmp_path):
    network = make_network()
    network.fit(X, Y, epochs=2, batch_size=None, frozen_layers=[0])
    save(network, tmp_path / "network.safetensors", optimizer=True)
    for duplicate in network.copy(), load(tmp_path / "network.safetensors"):
        duplicate.fit(X, Y, epochs=1, batch_size=None, frozen_layers=[0, 1])
        assert duplicate.state.step == 3
        duplicate.fit(X, Y, epochs=1, batch_size=None)
        assert duplicate.state.step == 1


def test_unfreezing_a_trained_layer_keeps_the_optimizer_state():
    network = make_network()
    for frozen_layers in [], [0], []:
        network.train_batch(X, Y, frozen_layers=frozen_layers)
    assert network.state.step == 3


def test_learning_rate_factors_scale_each_layer(engine):
    network = make_network(engine=engine)
    trace = network.backprop(X, Y)
    factors = [0.1, 0, 3]
    network.train_batch(X, Y, optimizer="sgd", learning_rate=0.5, learning_rate_factors=factors)
    for layer, factor, W, b in zip(
        trace.layers, factors, network.weights, network.biases, strict=True
    ):
        np.testing.assert_allclose(W, layer.W - 0.5 * factor * layer.dW)
        np.testing.assert_allclose(b, layer.b - 0.5 * factor * layer.db, atol=1e-15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frozen_layers": [3]}, "from -3 to 2"),
        ({"frozen_layers": 0}, "must list layer indices"),
        ({"frozen_layers": iter([0])}, "must list layer indices"),
        ({"frozen_layers": [True, False, False]}, "from -3 to 2, not True"),
        ({"frozen_layers": range(3)}, "nothing to train"),
        ({"learning_rate_factors": [1, 1]}, "each of the 3 layers"),
    ],
)
def test_invalid_layer_option_raises(options, message):
    with pytest.raises(ValueError, match=message):
        make_network().fit(X, Y, **options)


def test_slices_compose_to_the_logits():
    network = make_network(residual=True, normalization="layer", dropout=0.1)
    network.fit(X, Y, epochs=1)
    encoder = network.slice_layers(0, 2)
    decoder = network.slice_layers(-1)
    np.testing.assert_allclose(encoder.predict(X), network.layer_output(X, 1))
    np.testing.assert_allclose(decoder.predict(encoder.predict(X)), network.layer_output(X))
    assert not np.shares_memory(encoder.scales[0], network.scales[0])
    assert not np.shares_memory(encoder.weights[0], network.weights[0])


@pytest.mark.parametrize(("start", "stop"), [(2, 2), (0, 4), (0.5, None)])
def test_invalid_slice_raises(start, stop):
    with pytest.raises(ValueError, match=r"start|stop"):
        make_network().slice_layers(start, stop)


def test_copy_is_independent_and_trains_identically():
    original = make_network(dropout=0.1)
    original.train_batch(X, Y, optimizer="momentum")
    duplicate = original.copy()
    original.train_batch(X, Y)
    assert (flatten_weights(duplicate) != flatten_weights(original)).any()
    duplicate.train_batch(X, Y)
    np.testing.assert_array_equal(flatten_weights(duplicate), flatten_weights(original))


def test_weights_replaced_in_a_callback_train_like_weights_written_in_place(engine):
    replaced = make_network(engine=engine)
    written = make_network(engine=engine)

    def replace_weights(epoch):
        replaced.weights = [np.clip(W, -0.3, 0.3) for W in replaced.weights]
        replaced.predict(X)

    def write_weights(epoch):
        for W in written.weights:
            np.clip(W, -0.3, 0.3, out=W)

    replaced.fit(X, Y, epochs=4, callbacks=[replace_weights])
    written.fit(X, Y, epochs=4, callbacks=[write_weights])
    np.testing.assert_array_equal(flatten_weights(replaced), flatten_weights(written))


@pytest.mark.parametrize(("loss", "output_count"), [("cross_entropy", 2), ("mse", 1)])
def test_constant_prediction_warns(loss, output_count):
    network = Network([4, 8, output_count], loss=loss)
    with warnings.catch_warnings(action="error"):
        network.fit(X, Y, epochs=10)
    network.biases[0][:] = -100  # every ReLU is inactive
    with pytest.warns(ConstantPredictionWarning, match="for every row") as caught:
        network.fit(X, Y, epochs=10)
    assert caught[0].filename == __file__
