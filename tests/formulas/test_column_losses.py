"""Losses that address outputs and targets by index."""

import numpy as np
import pytest
from factories import generate_targets

import chainrule
from chainrule import Network, check_gradients, losses

X = np.random.default_rng(0).normal(size=(19, 4))


class IntervalDistance(losses.ColumnLoss):
    """Half the squared distance from the first output to an interval. The second is unused."""

    output_count = 2
    target_count = 3

    def compute_loss(self, xp, z, y):
        return 0.5 * self.compute_gradient(xp, z, y)[0] ** 2

    def compute_gradient(self, xp, z, y):
        return [z[0] - xp.minimum(xp.maximum(z[0], y[0]), y[2]), 0]


@pytest.mark.parametrize(
    "loss",
    [
        losses.Gaussian(),
        losses.Gaussian(3),
        losses.MultiQuantile([0.5]),
        losses.MultiQuantile(np.arange(1, 20) / 20),
        IntervalDistance(),
    ],
)
def test_gradient_matches_finite_differences(engine, loss):
    network = Network([4, 5, loss.output_count], "tanh", loss, engine=engine)
    Y = np.sort(generate_targets(loss, np.random.default_rng(1), len(X), loss.output_count))
    check = check_gradients(network, X, Y, np.abs(X[:, 0]), entries=10)
    assert check.ok, check
    assert network.backprop(X, Y).losses.mean() == pytest.approx(network.cost(X, Y), rel=1e-5)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [("gaussian", [3, 2]), ("multi_quantile", [3 - 2 * 1.2816, 3, 3 + 2 * 1.2816])],
)
def test_fit_recovers_the_distribution(tmp_path, loss, expected):
    y = np.random.default_rng(0).normal(3, 2, 4000)
    inputs = np.ones((len(y), 1))
    network = Network([1, len(expected)], loss=loss)
    network.fit(inputs, y, epochs=9, learning_rate=0.1, schedule="cosine")
    chainrule.save(network, tmp_path / "network.safetensors")
    predictions = chainrule.load(tmp_path / "network.safetensors").predict(inputs[:1])
    assert predictions[0] == pytest.approx(expected, abs=0.15)


def test_predicted_quantiles_never_cross(engine):
    predictions = Network([4, 3], loss="multi_quantile", engine=engine).predict(X)
    assert (np.diff(predictions) >= 0).all()


def test_mismatched_widths_are_named():
    with pytest.raises(ValueError, match=r"target_count=1\) reads 2 outputs, but .* has 4"):
        Network([4, 4], loss="gaussian")
    with pytest.raises(ValueError, match=r"Y must have shape \(19, 1\)"):
        Network([4, 2], loss="gaussian").fit(X, X[:, :2])


@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize(
    "formula", [lambda xp, z: 1, lambda xp, z: z > 0, lambda xp, z: xp.row_max(z)]
)
def test_row_sum_covers_every_column_on_every_engine(engine, width, formula):
    class RowSum(losses.SquaredError):
        def predict(self, xp, z):
            return xp.row_sum(formula(xp, z))

    network = Network([4, width], loss=RowSum(), dtype="f8", engine=engine)
    z = network.layer_output(X)
    xp = type("Namespace", (), {"row_max": staticmethod(lambda x: x.max(1, keepdims=True))})
    expected = np.broadcast_to(formula(xp, z), z.shape).sum(axis=1)
    np.testing.assert_allclose(network.predict(X)[:, -1], expected)
