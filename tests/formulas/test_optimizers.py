import numpy as np
import pytest
from factories import make_xor_data

from chainrule import Network, optimizers

X, Y = make_xor_data()


@pytest.mark.parametrize(
    ("optimizer", "learning_rate"),
    [
        ("gradient_descent", 0.5),
        ("sgd", 0.5),
        ("momentum", 0.1),
        ("nesterov", 0.1),
        ("rmsprop", 0.02),
        ("adam", 0.02),
        ("adamw", 0.02),
        ("muon", 0.02),
        ("lbfgs", None),
    ],
)
def test_optimizer_learns_xor(optimizer, learning_rate):
    network = Network([4, 16, 2], "tanh", dtype="float64")
    network.fit(X, Y, epochs=60, batch_size=32, optimizer=optimizer, learning_rate=learning_rate)
    assert (network.predict(X).argmax(axis=1) == Y).mean() > 0.93


def test_adamw_follows_its_equations(engine):
    network = Network([4, 16, 2], "tanh", dtype="float64", engine=engine)
    optimizer = optimizers.AdamW(learning_rate=0.1, weight_decay=0.5, epsilon=1e-14)
    mean = square = 0
    for step in 1, 2, 3:
        layer = network.backprop(X, Y).layers[0]
        network.fit(X, Y, epochs=1, batch_size=None, optimizer=optimizer)
        mean = 0.9 * mean + 0.1 * layer.dW
        square = 0.999 * square + 0.001 * layer.dW**2
        direction = mean / (1 - 0.9**step) / np.sqrt(square / (1 - 0.999**step))
        expected = layer.W * (1 - 0.1 * 0.5) - 0.1 * direction
        np.testing.assert_allclose(network.weights[0], expected, rtol=1e-6)
