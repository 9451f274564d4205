"""Worked examples of backpropagation that others have published."""

import json

import numpy as np
import pytest
from scipy.io import loadmat

from chainrule import Network, roll, unroll


@pytest.fixture(scope="module")
def published(shared):
    return json.loads((shared / "data/course/published.json").read_text())


def test_course_exercise_4(shared, published, engine):
    digits = loadmat(shared / "data/course/ex4data1_rebuilt.mat")
    weights = loadmat(shared / "data/course/ex4weights.mat")
    expected = published["ex4"]
    X = digits["X"]
    y = digits["y"].ravel() - 1
    for l2, cost in expected["cost"].items():
        network = Network.from_thetas(
            [weights["Theta1"], weights["Theta2"]], int(l2), engine=engine
        )
        trace = network.backprop(X, y)
        gradient = unroll(trace.theta_gradients)
        assert trace.cost == pytest.approx(cost, abs=1e-13)
        assert round(trace.cost, 6) == expected["course_cost"][l2]
        if l2 in expected["grad_sum"]:
            assert gradient.sum() == pytest.approx(expected["grad_sum"][l2], abs=1e-12)
        if l2 == "1":
            end_values = expected["grad_lambda1_first"], expected["grad_lambda1_last"]
            assert gradient[[0, -1]] == pytest.approx(end_values, rel=1e-8)
    assert (network.predict(X).argmax(axis=1) == y).mean() == pytest.approx(
        expected["accuracy"], abs=5e-4
    )


@pytest.mark.parametrize(
    "name", ["debug_network", "coursera_forum", "umass_cs589_1", "umass_cs589_2"]
)
def test_costs_and_gradients(published, engine, name):
    expected = published[name]
    Y = expected["Y"] if "Y" in expected else np.array(expected["y"]) - 1
    for case in expected["cases"]:
        trace = Network.from_thetas(expected["Theta"], case["lam"], engine=engine).backprop(
            expected["X"], Y
        )
        assert unroll(trace.theta_gradients) == pytest.approx(case["grad"], abs=case["tol"])
        if "cost" in case:
            assert trace.cost == pytest.approx(case["cost"], abs=case["cost_tol"])


@pytest.mark.parametrize("name", ["mazur", "han_kamber"])
def test_updates(published, engine, name):
    expected = published[name]
    X = expected["X"]
    Y = expected["Y"]
    tolerance = expected["tol"]
    network = Network.from_thetas(expected["Theta"], loss="squared_error", engine=engine)
    options = {
        "learning_rate": expected["learning_rate"],
        "train_biases": expected["update_biases"],
    }
    assert network.predict(X)[0] == pytest.approx(expected["output"], abs=tolerance)
    (cost,) = network.fit(X, Y, epochs=1, optimizer="gradient_descent", **options).cost
    assert unroll(network.thetas) == pytest.approx(unroll(expected["Theta_after"]), abs=tolerance)
    if name == "mazur":
        assert cost == pytest.approx(expected["cost"], abs=tolerance)
        assert network.cost(X, Y) == pytest.approx(
            expected["cost_after_1"], abs=expected["cost_after_1_tol"]
        )
        network.fit(X, Y, epochs=9999, optimizer="gradient_descent", **options)
        assert network.cost(X, Y) == pytest.approx(
            expected["cost_after_10000"], abs=expected["cost_after_10000_tol"]
        )
        outputs = pytest.approx(
            expected["output_after_10000"], abs=expected["output_after_10000_tol"]
        )
        assert network.predict(X)[0] == outputs


def test_coursera_forum_case_without_data_files(engine):
    """The Coursera forum's test case for nnCostFunction, at λ = 4."""
    thetas = roll(np.arange(1, 19) / 10, [2, 2, 4])
    trace = Network.from_thetas(thetas, 4, engine=engine).backprop(
        np.cos([[1, 2], [3, 4], [5, 6]]), [3, 1, 2]
    )
    assert trace.cost == pytest.approx(19.4736, abs=5e-5)
    assert unroll(trace.theta_gradients)[[0, 2, -1]] == pytest.approx(
        [0.76614, 0.37246, 2.72233], abs=1e-5
    )
