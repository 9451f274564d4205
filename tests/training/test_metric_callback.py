"""Metrics in the history, and its plot."""

import numpy as np
import pytest
from matplotlib import pyplot
from sklearn import metrics

from chainrule import Network

X = np.random.default_rng(0).normal(size=(80, 3))
LABELS = X.argmax(axis=1)
WEIGHTS = np.arange(80.0)


@pytest.mark.parametrize(
    ("loss", "Y", "decide"),
    [
        ("softmax_cross_entropy", LABELS, lambda outputs: outputs.argmax(axis=1)),
        ("softmax_cross_entropy", np.eye(3)[LABELS], lambda outputs: np.eye(3)[outputs.argmax(1)]),
        ("sigmoid_cross_entropy", X > 0, lambda outputs: outputs > 0.5),
    ],
)
def test_accuracy_is_recorded_for_training_and_validation_rows(loss, Y, decide):
    network = Network([3, 8, 3], loss=loss, dropout=0.5)
    history = network.fit(
        X, Y, WEIGHTS, epochs=4, validation=(X[:30], Y[:30]), metrics=["accuracy"]
    )
    predictions = decide(network.predict(X))
    expected = metrics.accuracy_score(Y, predictions, sample_weight=WEIGHTS)
    assert len(history.metrics["accuracy"]) == 4
    assert history.metrics["accuracy"][-1] == pytest.approx(expected)
    expected = metrics.accuracy_score(Y[:30], predictions[:30])
    assert history.validation_metrics["accuracy"][-1] == pytest.approx(expected)


@pytest.mark.parametrize("optimizer", ["adam", "lbfgs"])
def test_function_is_a_metric(optimizer):
    network = Network([3, 2], loss="squared_error", dtype="float64")
    requested = ["r2", metrics.r2_score]
    history = network.fit(X, X[:, :2], WEIGHTS, epochs=2, optimizer=optimizer, metrics=requested)
    assert history.metrics["r2"] == pytest.approx(history.metrics["r2_score"])


def test_metrics_survive_a_checkpoint(tmp_path):
    options = {"metrics": "accuracy", "checkpoint": tmp_path / "run"}
    Network([3, 3]).fit(X, LABELS, epochs=2, **options)
    history = Network([3, 3]).fit(X, LABELS, epochs=4, **options)
    assert history == Network([3, 3]).fit(X, LABELS, epochs=4, metrics="accuracy")


@pytest.mark.parametrize(
    ("requested", "message"),
    [
        ("acuracy", "must be 'accuracy'.*not 'acuracy'"),
        ([lambda Y, outputs: 0, lambda Y, outputs: 1], "same name"),
        ("rmse", "one target for each output"),
    ],
)
def test_invalid_metric_is_rejected_before_training(requested, message):
    network = Network([3, 3])
    with pytest.raises(ValueError, match=message):
        network.fit(X, LABELS, metrics=requested)
    assert np.array_equal(network.weights[0], Network([3, 3]).weights[0])


def test_plot_shows_every_curve():
    history = Network([3, 3]).fit(
        X, LABELS, epochs=5, validation=(X, LABELS), patience=9, metrics="accuracy"
    )
    figure = history.plot()
    pyplot.close(figure)
    cost_axes, accuracy_axes = figure.axes
    assert accuracy_axes.get_ylabel() == "accuracy"
    assert [list(line.get_ydata()) for line in cost_axes.lines[:2]] == [
        history.cost,
        history.validation_loss,
    ]
    assert list(accuracy_axes.lines[1].get_ydata()) == history.validation_metrics["accuracy"]
    assert cost_axes.lines[2].get_xdata()[0] == history.best_epoch
