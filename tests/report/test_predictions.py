"""The numbers in the plots of predictions."""

import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve

from chainrule.report.classification import plot_classification
from chainrule.report.predictions import ClassPredictions, ValuePredictions
from chainrule.report.regression import plot_regression

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def plot_binary(is_positive, probabilities):
    matrix = np.column_stack([1 - probabilities, probabilities])
    return plot_classification(ClassPredictions(is_positive.astype(int), matrix, ["a", "b"]))


def test_calibration_shows_overconfidence(rng):
    probabilities = rng.random(50_000)
    plots = plot_binary(rng.random(50_000) < 0.2 + 0.5 * probabilities, probabilities)
    dots = plots["calibration"].series[-1]
    np.testing.assert_allclose(dots.y, 0.2 + 0.5 * dots.x, atol=0.025)


def test_precision_recall_and_lift_of_rare_class(rng):
    probabilities = rng.random(20_000) ** 30
    is_positive = rng.random(20_000) < probabilities
    plots = plot_binary(is_positive, probabilities)
    precisions, recalls, _ = precision_recall_curve(is_positive, probabilities)
    curve = plots["precision_recall"].series[0]
    expected_points = set(zip(recalls.round(9), precisions.round(9), strict=True))
    assert set(zip(curve.x[1:].round(9), curve.y[1:].round(9), strict=True)) <= expected_points
    assert curve.x[-1] == 1
    lift = plots["lift"].series[0]
    top_rows = np.argsort(-probabilities)[:2_000]
    assert lift.y[9] == pytest.approx(is_positive[top_rows].mean() / is_positive.mean())
    assert lift.y[-1] == pytest.approx(1)


def test_constant_probabilities_have_no_lift():
    plots = plot_binary(np.arange(100) < 10, np.full(100, 0.1))
    np.testing.assert_allclose(plots["lift"].series[0].y, 1)


def test_only_rare_classes_of_many_get_curves(rng):
    probabilities = rng.dirichlet(np.ones(4), 1_000)
    actual = np.repeat(np.arange(4), [480, 30, 480, 10])
    plots = plot_classification(ClassPredictions(actual, probabilities, list("abcd")))
    assert [series.label for series in plots["precision_recall"].series] == ["“d”", "“b”"]
    balanced = ClassPredictions(np.arange(1_000) % 4, probabilities, list("abcd"))
    assert "lift" not in plot_classification(balanced)


def test_merged_classes_keep_every_row_and_error(rng, assert_renders):
    actual = rng.integers(300, size=3_000)
    predicted = np.where(rng.random(3_000) < 0.7, actual, rng.integers(300, size=3_000))
    names = [str(index) for index in range(300)]
    plots = plot_classification(ClassPredictions(actual, np.eye(300)[predicted], names))
    counts = plots["confusion"].counts
    assert counts.shape == (30, 30)
    assert counts.sum() == 3_000
    assert counts.trace() == np.sum(actual == predicted)
    assert plots["confidence"].series[0].y[-1] == np.mean(actual == predicted)
    assert len(plots["mistakes"].labels) == len(plots["classes"].labels) == 12
    assert_renders(plots)


@pytest.mark.parametrize("row_count", [1, 500])
def test_degenerate_predictions_render(row_count, assert_renders):
    zeros = np.zeros(row_count)
    assert_renders(plot_regression(ValuePredictions(zeros, zeros), "y"))
    huge_values = ValuePredictions(1e15 + np.arange(row_count), zeros + 1e15)
    assert_renders(plot_regression(huge_values, "y"))
    assert_renders(plot_binary(zeros + 1, zeros))
    one_class = ClassPredictions(zeros.astype(int), np.ones((row_count, 1)), ["a"])
    assert_renders(plot_classification(one_class))
