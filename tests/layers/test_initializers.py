import numpy as np
import pytest

from chainrule import Network
from chainrule.activations import Sine


@pytest.mark.parametrize(
    ("initializer", "variance"), [("he", 2 / 200), ("glorot", 2 / 500), ("lecun", 1 / 200)]
)
def test_variance(initializer, variance):
    network = Network([200, 300, 2], "tanh", initializer=initializer)
    assert network.weights[0].var() == pytest.approx(variance, rel=0.02)


def test_orthogonal_weights_have_orthonormal_rows_or_columns():
    wide, tall = Network([4, 9, 3], initializer="orthogonal", dtype="float64").weights
    np.testing.assert_allclose(wide @ wide.T, np.eye(4), atol=1e-12)
    np.testing.assert_allclose(tall.T @ tall, np.eye(3), atol=1e-12)


@pytest.mark.parametrize("initializer", ["siren", None])
def test_siren_limits(initializer):
    network = Network([2, 150, 150, 150], Sine(30), "mse", initializer=initializer)
    limits = [abs(W).max() for W in network.weights]
    assert limits == pytest.approx([1 / 2, 0.2 / 30, 0.2 / 30], rel=0.02)
    assert network.biases[0].std() > 0.3


def test_function_receives_the_shape_and_a_seeded_generator():
    networks = [Network([3, 2], initializer=lambda shape, rng: rng.random(shape)) for _ in "ab"]
    assert networks[0].weights[0].min() > 0
    np.testing.assert_array_equal(networks[0].weights[0], networks[1].weights[0])


@pytest.mark.parametrize(
    ("initializer", "message"),
    [("xavier", "must be one of 'he'"), (lambda shape, rng: np.ones(3), r"W1 .* shape \(3, 2\)")],
)
def test_invalid_initializer_raises(initializer, message):
    with pytest.raises(ValueError, match=message):
        Network([3, 2], initializer=initializer)


def test_start_is_copied():
    weights = [np.ones((3, 2), np.float32)]
    biases = [np.zeros(2, np.float32)]
    network = Network([3, 2], start=(weights, biases))
    network.fit(np.eye(3), [0, 0, 1], epochs=1)
    assert network.biases[0].any()
    assert (weights[0] == 1).all()
    assert not biases[0].any()
