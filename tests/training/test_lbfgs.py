"""The stopping conditions of L-BFGS."""

import numpy as np
import pytest

from chainrule import LBFGS, Network

X = np.linspace(-1, 1, 50)[:, None]
Y = np.sin(3 * X)


def create_network(dtype="float64"):
    return Network([1, 8, 1], "tanh", "squared_error", dtype=dtype)


def test_small_cost_does_not_stop_before_the_gradient_tolerance():
    network = Network([2, 1], loss="squared_error", dtype="float64")
    inputs = np.c_[X, X**2] * [1e-3, 1e-4]
    targets = inputs.sum(axis=1)
    history = network.fit(inputs, targets, optimizer=LBFGS(1e-13), epochs=1000)
    assert history.stop_reason == "tolerance"
    np.testing.assert_allclose(network.weights[0], 1, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "stop_reason"),
    [
        ({"epochs": 3}, "max_epochs"),
        ({"optimizer": LBFGS(1e-2)}, "tolerance"),
        ({"optimizer": LBFGS(max_evaluations=4)}, "max_evaluations"),
        ({"callbacks": [lambda epoch: epoch.number == 2]}, "callback"),
        ({"validation": (X, -Y), "patience": 2}, "early_stopping"),
        ({"optimizer": "adam", "epochs": 3}, "max_epochs"),
        ({"optimizer": "adam", "callbacks": [lambda epoch: True]}, "callback"),
    ],
)
def test_history_names_the_stop_reason(options, stop_reason):
    assert create_network().fit(X, Y, **{"optimizer": "lbfgs"} | options).stop_reason == stop_reason


def test_rounding_error_ends_a_run_without_tolerance():
    history = create_network("float32").fit(X, Y, optimizer=LBFGS(0), epochs=100_000)
    assert history.stop_reason in ("no_progress", "line_search_failed")
