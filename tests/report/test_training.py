"""The recorder, and the plots of δ and the gradients."""

import numpy as np
import pytest

from chainrule import Network, Report


@pytest.mark.parametrize("options", [{}, {"residual": [False, True], "normalization": "layer"}])
def test_norms_match_trace(options, data, fit_with_recorder, get_series):
    X = data.X
    y = data.classes
    network = Network([4, 6, 6, 3], "tanh", dtype=np.float64, engine="array", **options)
    _, recorder = fit_with_recorder(network, X, y, epochs=100, validation=(X[:9], y[:9]))
    plots = Report(network, X, y, recorder=recorder).plots
    epochs = plots["deltas"].series[0].x
    assert epochs[0] == 1
    assert epochs[-1] == 100
    assert 16 <= len(epochs) <= 32
    layers = network.backprop(X, y).layers
    # A trace's δ is that of the mean loss, so it includes the factor 1 / row_count.
    delta_norms = [np.linalg.norm(layer.delta) * len(X) ** 0.5 for layer in layers]
    assert [series.y[-1] for series in plots["deltas"].series] == pytest.approx(delta_norms)
    gradient_norms = [np.linalg.norm(layer.dW) for layer in layers]
    assert [series.y[-1] for series in plots["gradients"].series] == pytest.approx(gradient_norms)
    assert len(get_series(plots["learning_curves"], "held-out rows").y) == 100

    network.fit(X, y, epochs=2, callbacks=[recorder])
    assert Report(network, X, y, recorder=recorder).plots["deltas"].series[0].x == [1, 2]


def test_caption_reports_vanishing_delta(data, fit_with_recorder, assert_renders):
    network = Network([4, *[4] * 12, 1], "sigmoid", "sigmoid_cross_entropy", engine="array")
    _, recorder = fit_with_recorder(network, data.X, data.classes > 0, epochs=1)
    plot = Report(network, data.X, data.classes > 0, recorder=recorder).plots["deltas"]
    assert "In hidden layer 1" in plot.caption
    assert "δ vanishes" in plot.caption
    assert_renders({"deltas": plot})


def test_large_network_keeps_few_snapshots(data, fit_with_recorder, monkeypatch):
    monkeypatch.setattr("chainrule.report.recorder.MAX_SNAPSHOT_BYTES", 1)
    network = Network([4, 3], engine="array")
    _, recorder = fit_with_recorder(network, data.X, data.classes, epochs=50)
    plots = Report(network, data.X, data.classes, recorder=recorder).plots
    assert plots["deltas"].series[0].x == [1, 17, 33, 49, 50]
