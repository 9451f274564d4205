"""`Report` on each kind of model."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.exceptions import NotFittedError

import chainrule
from chainrule import MLPClassifier, MLPRegressor, Network, PlainNetwork, Report, TabularClassifier

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)

BINARY_PLOTS = ["confusion", "calibration", "roc", "thresholds", "precision_recall", "lift"]
COMMON_PLOTS = ["importances", "learning_curves", "deltas", "gradients"]


def test_binary_classifier_is_scored_out_of_fold(classifier, data, get_series, assert_renders):
    model, recorder = classifier
    report = Report(model, data.X, data.labels, recorder=recorder)
    assert report.out_of_fold
    assert list(report.plots) == [*BINARY_PLOTS, *COMMON_PLOTS, "portfolio"]
    is_held_out = ~np.isnan(model.oof_prediction_[:, 0])
    y = data.labels[is_held_out]
    probabilities = model.oof_prediction_[is_held_out]
    expected = {
        "accuracy": model.oof_score_,
        "log_loss": model.oof_loss_,
        "auc": metrics.roc_auc_score(y, probabilities[:, 1]),
        "average_precision": metrics.average_precision_score(y == "high", probabilities[:, 0]),
    }
    assert report.scores == pytest.approx(expected, rel=1e-4)
    matrix = metrics.confusion_matrix(y, model.classes_[probabilities.argmax(axis=1)])
    assert report.plots["confusion"].counts.tolist() == matrix.tolist()
    curve = report.plots["roc"].series[-1]
    assert np.trapezoid(curve.y, curve.x) == pytest.approx(expected["auc"], abs=1e-3)
    rare_class_recall = get_series(report.plots["thresholds"], "recall").y[50]
    assert rare_class_recall == pytest.approx(matrix[0, 0] / matrix[0].sum())
    assert report.plots["importances"].labels[0] == "x2"
    assert_renders(report.plots)


def test_reordered_rows_are_not_scored_out_of_fold(classifier, regressor, data):
    for (model, _), y in (classifier, data.labels), (regressor, data.values):
        report = Report(model, data.X[::-1], y[::-1])
        assert not report.out_of_fold
        score = report.scores.get("accuracy") or report.scores["r2"]
        assert score == pytest.approx(model.score(data.X, y))
        assert not Report(model, data.X, y, out_of_fold=False).out_of_fold
    assert "If the model trained on them" in report.to_html()


def test_regression_uses_units_of_target(regressor, data, get_series, assert_renders):
    model, recorder = regressor
    report = Report(model, data.X, pl.Series("price", data.values), recorder=recorder)
    assert list(report.plots)[:4] == ["predictions", "residuals", "errors", "tolerance"]
    assert report.scores["rmse"] == pytest.approx(model.oof_loss_)
    assert report.plots["predictions"].y.label == "Actual price"
    final_loss = get_series(report.plots["learning_curves"], "held-out rows").y[-1]
    assert final_loss == pytest.approx(model.oof_loss_, rel=0.3)
    assert_renders(report.plots)


def test_coverage_is_that_of_intervals(regressor, data):
    model = regressor[0]
    plots = Report(model, data.X, data.values, out_of_fold=False).plots
    low, high = model.predict_interval(data.X).T
    coverage = np.mean((low <= data.values) & (data.values <= high))
    assert plots["coverage"].series[1].y.mean() == pytest.approx(coverage)
    assert np.mean(plots["intervals"].series[0].x) == pytest.approx(np.mean(high - low))


def test_every_output_is_scored_by_name(data):
    noise = np.random.default_rng(1).random(240) < 0.5
    y = pd.DataFrame({"signal": data.values > 0, "noise": noise})
    model = TabularClassifier(network=PlainNetwork((), learning_rate=0.05)).fit(data.X, y)
    report = Report(model, data.X, y, output=1)
    assert report.out_of_fold
    plot = report.plots["outputs"]
    assert plot.labels == ["noise", "signal"]
    assert plot.shares[0] == report.scores["auc"]
    assert plot.shares[1] > 0.9
    assert "<b>noise</b>" in report.to_html()


def test_sample_weights_identify_and_score_training_rows(data):
    weights = np.arange(240) % 3 + 1.0
    model = TabularClassifier(network=PlainNetwork((4,), epochs=3))
    model.fit(data.X, data.labels, weights)
    report = Report(model, data.X, data.labels, sample_weight=weights)
    assert report.out_of_fold
    assert report.scores["log_loss"] == pytest.approx(model.oof_loss_, rel=1e-4)


def test_loaded_model_on_rows_with_unseen_label(classifier, data, tmp_path):
    chainrule.save(classifier[0], tmp_path / "model.safetensors")
    model = chainrule.load(tmp_path / "model.safetensors")
    y = np.append("odd", data.labels[1:50])
    report = Report(model, data.X[:50], y, recorder=pickle.loads(pickle.dumps(classifier[1])))
    assert report.plots["confusion"].labels == ["high", "low", "(new labels)"]
    assert report.scores["accuracy"] == pytest.approx(np.mean(model.predict(data.X[:50]) == y))


@pytest.mark.parametrize("case", ["frame", "sparse", "multilabel", "two outputs"])
def test_mlp_estimators(case, data, fit_with_recorder):
    model, X, y, output = {
        "frame": (
            MLPClassifier((8,), solver="lbfgs"),
            pd.DataFrame(data.X, columns=list("abcd")),
            data.labels,
            0,
        ),
        "sparse": (
            MLPClassifier((8,), loss="squared_error"),
            sparse.csr_matrix(data.X),
            data.classes,
            0,
        ),
        "multilabel": (MLPClassifier((8,)), data.X.tolist(), data.X[:, 1:3] > 0, 1),
        "two outputs": (MLPRegressor(hidden_layer_sizes=(8,)), data.X, data.X[:, 1:3], 1),
    }[case]
    model.set_params(max_iter=40, learning_rate_init=0.03, random_state=0)
    model, recorder = fit_with_recorder(model, X, y)
    report = Report(model, X, y, recorder=recorder, output=output)
    assert list(report.plots)[-4:] == COMMON_PLOTS
    assert report.plots["importances"].labels[0] == ("c" if case == "frame" else "x2")
    predicted = model.predict(X).reshape(len(y), -1)[:, output]
    actual = y.reshape(len(y), -1)[:, output]
    if case == "two outputs":
        assert report.scores["r2"] == pytest.approx(metrics.r2_score(actual, predicted))
    else:
        assert report.scores["accuracy"] == pytest.approx(np.mean(actual == predicted))
        assert ("calibration" in report.plots) == (case != "sparse")
    curve = Report(model, X, y).plots["learning_curves"].series[0].y
    assert curve.tolist() == model.loss_curve_


@pytest.mark.parametrize("loss", ["softmax_cross_entropy", "sigmoid_cross_entropy"])
def test_network_takes_class_indices_or_one_hot_rows(loss, data):
    network = Network([4, 3], loss=loss, engine="array")
    accuracy = np.mean(network.predict(data.X).argmax(axis=1) == data.classes)
    for y in data.classes, np.eye(3)[data.classes]:
        report = Report(network, data.X, y)
        assert report.plots["confusion"].labels == ["0", "1", "2"]
        assert report.scores["accuracy"] == pytest.approx(accuracy)


def test_invalid_arguments_are_named(classifier, regressor, data):
    model = classifier[0]
    X = data.X
    with pytest.raises(ValueError, match="X has 240 rows, but y has shape"):
        Report(model, X, data.labels[:5])
    with pytest.raises(ValueError, match="none of the model's classes"):
        Report(model, X, data.classes)
    with pytest.raises(ValueError, match="out_of_fold needs the rows"):
        Report(model, X[:5], data.labels[:5], out_of_fold=True)
    with pytest.raises(ValueError, match="another model"):
        Report(model, X, data.labels, recorder=regressor[1])
    with pytest.raises(ValueError, match="output must be from 0 to 0"):
        Report(regressor[0], X, data.values, output=1)
    with pytest.raises(ValueError, match="in memory"):
        Report(model, pl.DataFrame(X).lazy(), "y")
    with pytest.raises(NotFittedError):
        Report(TabularClassifier(), X, data.labels)
    with pytest.raises(TypeError, match=r"not builtins\.str"):
        Report("model", X, data.labels)
