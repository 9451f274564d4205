"""Small networks to explain, each chosen to show one phenomenon."""

from collections.abc import Callable
from functools import partial

import numpy as np

from chainrule.explain.walkthrough.document import Walkthrough
from chainrule.network.network import Network

_XOR_INPUTS = [[0, 0], [0, 1], [1, 0], [1, 1]]
_XOR_TARGETS = [[1, 0], [0, 1], [0, 1], [1, 0]]

# The array engine has nothing to compile.
_create_network = partial(Network, dtype=np.float64, engine="array")


def _explain_on_xor(
    network: Network, title: str, learning_rate: float, false_value: int = 0
) -> Walkthrough:
    trace = network.backprop(np.where(_XOR_INPUTS, 1, false_value), _XOR_TARGETS)
    return Walkthrough(trace, "batch", learning_rate, title, output_names=["same", "differ"])


def make_xor_example() -> Walkthrough:
    """Return the course's sigmoid network, partly trained on exclusive or."""
    thetas = [
        [[-1.0, 2.5, 2.0], [2.0, -1.5, -2.0], [0.5, -1.0, 1.5]],
        [[1.0, -2.0, -1.5, 0.5], [-1.5, 1.5, 2.0, -1.0]],
    ]
    network = Network.from_thetas(thetas, l2=0.01, engine="array")
    return _explain_on_xor(network, "Backpropagation on XOR", 1)


def make_mazur_example() -> Walkthrough:
    """Return the numbers of M. Mazur's "A Step by Step Backpropagation Example" (2015)."""
    thetas = [[[0.35, 0.15, 0.2], [0.35, 0.25, 0.3]], [[0.6, 0.4, 0.45], [0.6, 0.5, 0.55]]]
    network = Network.from_thetas(thetas, loss="squared_error", engine="array")
    trace = network.backprop([[0.05, 0.1]], [[0.01, 0.99]])
    return Walkthrough(trace, learning_rate=0.5, title="Mazur's worked example")


def make_digits_example() -> Walkthrough:
    """Return a briefly trained network whose layers are too wide to draw completely."""
    from sklearn.datasets import load_digits  # slow to import

    pixels, labels = load_digits(return_X_y=True)
    X = pixels / 16
    network = _create_network([64, 25, 10], "sigmoid", "sigmoid_cross_entropy", l2=1)
    network.fit(X, labels, optimizer="lbfgs", epochs=15, progress=False)
    names = [f"digit {digit}" for digit in range(10)]
    title = "Backpropagation on handwritten digits"
    return Walkthrough(network.backprop(X, labels), "theta", 0.5, title, output_names=names)


def make_vanishing_example() -> Walkthrough:
    """Return six sigmoid layers, each of which shrinks δ."""
    network = _create_network([2, *[3] * 6, 2], "sigmoid")
    return _explain_on_xor(network, "A vanishing error signal", 1)


def make_exploding_example() -> Walkthrough:
    """Return a network whose weights are so large that each layer magnifies δ."""
    network = _create_network([2, *[4] * 5, 2], "leaky_relu", "squared_error")
    network.weights = [4 * W for W in network.weights]
    return _explain_on_xor(network, "An exploding error signal", 1e-6, false_value=-1)


def make_dead_example() -> Walkthrough:
    """Return a network with a ReLU that is never active and a saturated tanh unit."""
    network = _create_network([2, 4, 3, 2], ["relu", "tanh"])
    network.biases = [np.array([0.5, -4, 1.5, 2]), np.array([0, 0, 8.0]), np.zeros(2)]
    return _explain_on_xor(network, "Dead and saturated units", 0.1)


def make_residual_example() -> Walkthrough:
    """Return a network with layer normalization and one skip connection."""
    network = _create_network([2, 3, 3, 2], "tanh", residual=True, normalization="layer")
    network.biases = [np.array([0.5, -0.3, 0.1]), np.array([-0.2, 0.4, 0.3]), np.zeros(2)]
    return _explain_on_xor(network, "A skip connection and layer normalization", 0.1)


EXAMPLES: dict[str, Callable[[], Walkthrough]] = {
    "xor": make_xor_example,
    "mazur": make_mazur_example,
    "digits": make_digits_example,
    "vanishing": make_vanishing_example,
    "exploding": make_exploding_example,
    "dead": make_dead_example,
    "residual": make_residual_example,
}
