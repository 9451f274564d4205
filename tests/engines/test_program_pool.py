import numpy as np

from chainrule import Network
from chainrule.engines.model import Model

X = np.random.default_rng(0).normal(size=(5, 300))


def test_later_calls_do_not_overwrite_leased_gradients(engine):
    network = Network([300, 300, 5], engine=engine)
    views = []
    copies = []
    for label in range(5):
        views.append(network.backprop(X, [label] * 5).layers[1].dW[1:].T)
        copies.append(views[-1].copy())
    np.testing.assert_array_equal(views, copies)


def test_released_programs_are_reused(monkeypatch):
    network = Network([300, 300, 5])
    traces = [network.backprop(X, range(5)) for _ in range(2)]
    expected_cost = traces.pop().cost
    monkeypatch.delattr(Model, "compile_plan")
    for _ in range(5):
        traces[0] = network.backprop(X, range(5))
    assert traces[0].cost == expected_cost
