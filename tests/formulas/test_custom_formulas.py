"""User-defined activations and losses, which every engine runs or compiles."""

import math

import numpy as np
import pytest

import chainrule
from chainrule import Network, check_gradients

X = np.random.default_rng(0).normal(size=(7, 4))


class Mish(chainrule.Activation):
    def value(self, xp, z):
        return z * xp.tanh(xp.log1p(xp.exp(z)))

    def slope(self, xp, z, a):
        gate = xp.tanh(xp.log1p(xp.exp(z)))
        return gate + z * (1 - gate**2) / (np.float64(1) + xp.exp(-z))


class CosineLoss(chainrule.Loss):
    """Negative cosine similarity, whose gradient has nested row sums."""

    def value(self, xp, z, y):
        return -y * z / xp.sqrt(xp.row_sum(z * z))

    def gradient(self, xp, z, y):
        norm = xp.sqrt(xp.row_sum(z * z))
        return (z * xp.row_sum(y * z / norm) / norm - y) / norm


def test_custom_activation_and_loss_train(engine):
    network = Network([4, 5, 3], Mish(), CosineLoss(), engine=engine)
    assert check_gradients(network, X, X[:, :3]).ok
    costs = network.fit(X, X[:, :3], epochs=50).cost
    assert costs[-1] < costs[0]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda z: z if z > 0 else 0, r"xp\.where"),
        (lambda z: max(z, 0), r"xp\.maximum"),
        (lambda z: np.exp(z), r"Write xp\.exp"),
        (lambda z: np.where(z > 0, z, 0), r"Write xp\.where"),
        (lambda z: math.exp(z), r"xp\.exp"),
        (lambda z: z**0.3, "whole number|integer"),
        (lambda z: z**math.inf, "whole number|integer"),
        (lambda z: 2**z, r"xp\.exp"),
        (lambda z: z * np.ones(5), "single numbers"),
        (lambda z: np.ones(5) * z, "single numbers"),
        (lambda z: np.any(z > 0), "Build it"),
        (lambda z: (z > 0) - (z < 0), r"xp\.where"),
    ],
)
def test_unsupported_expression_raises_with_a_replacement(formula, message):
    class CustomActivation(Mish):
        def value(self, xp, z):
            return formula(z)

    with pytest.raises(TypeError, match=message):
        Network([4, 5, 3], CustomActivation(), engine="native").predict(X)


@pytest.mark.parametrize(
    "formula",
    [
        lambda xp, z: 1.5,
        lambda xp, z: z > 0,
        lambda xp, z: +z * (1 - (z < 0)) + ((z > 0) - 0.5) / 2 + (0.5 + (z > 1)) * ((z > 0) / 2),
        lambda xp, z: xp.where(True & (z > 0) | False, z, xp.where(False, 1, xp.where(z, 2, 3))),
        lambda xp, z: z * (np.float64(0) != z),
        lambda xp, z: z * ((z > 0) == (z > 0.5)) + ((z > 0) != (z < 1)) - ((z > 0) == 0),
        lambda xp, z: xp.to_float(z > 0) * xp.to_float(z),
    ],
)
@pytest.mark.parametrize("loss", [lambda xp, z, y: 1, lambda xp, z, y: xp.row_sum(z * y)])
def test_engines_agree_on_constants_and_conditions(formula, loss):
    class CustomActivation(chainrule.Activation):
        def value(self, xp, z):
            return formula(xp, z)

        def slope(self, xp, z, a):
            return formula(xp, z)

    class CustomLoss(chainrule.Loss):
        value = gradient = staticmethod(loss)

    native, array = (
        Network(
            [4, 5, 3], CustomActivation(), CustomLoss(), dtype="float64", engine=engine
        ).backprop(X, X[:, :3])
        for engine in ("native", "array")
    )
    assert native.cost == pytest.approx(array.cost) == array.losses.mean()
    for actual, expected in zip(native.theta_gradients, array.theta_gradients, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-12)
