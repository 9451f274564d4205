"""The plots of a regressor. A residual is the actual value minus the predicted value."""

import math

import numpy as np
from numpy.typing import NDArray

from chainrule.report.formatting import format_number, format_percent
from chainrule.report.plots.base import Plot
from chainrule.report.plots.text import truncate_label
from chainrule.report.plots.theme import BLUE, GRAY, ORANGE, TEXT
from chainrule.report.plots.xy import Axis, Series, XYPlot
from chainrule.report.predictions import INTERVAL_COVERAGE, ValuePredictions
from chainrule.utils.array_types import FloatArray

MAX_DOT_COUNT = 2_000
MIN_GROUP_COUNT = 3
MAX_GROUP_COUNT = 20
MIN_GROUP_SIZE = 40
COVERAGE_GROUP_COUNT = 5
RESIDUAL_AXIS = Axis("Actual − predicted")


def plot_regression(predictions: ValuePredictions, target_name: str) -> dict[str, Plot]:
    """Return the plots by name. Dots show a sample of the rows; everything else uses all rows."""
    actual = predictions.actual
    predicted = predictions.predicted
    residuals = actual - predicted
    dot_count = min(len(actual), MAX_DOT_COUNT)
    rows = np.random.default_rng(0).choice(len(actual), dot_count, replace=False)
    opacity = float(np.clip(150 / dot_count, 0.25, 0.7))
    dots = Series("dots", predicted[rows], actual[rows], opacity=opacity)
    name = truncate_label(target_name, 150)
    predicted_axis = Axis(f"Predicted {name}")
    caption = "Each dot is a row; on the dashed line the prediction is exact."
    if dot_count < len(actual):
        caption += f" The dots are a random {dot_count:,} of {len(actual):,} rows."
    limits = [predicted[rows].min(), predicted[rows].max()]
    series = [dots, Series("guide", limits, limits, TEXT, "exact")]
    residual_series = [
        dots._replace(y=residuals[rows], color=GRAY),
        Series("guide", limits, [0, 0], TEXT),
    ]
    plots: dict[str, Plot] = {
        "predictions": XYPlot(
            "Actual and predicted", caption, predicted_axis, Axis(f"Actual {name}"), series
        ),
        "residuals": _plot_residuals(predicted, residuals, residual_series, predicted_axis),
        "errors": _plot_histogram(residuals),
        "tolerance": _plot_tolerance(actual, residuals),
    }
    intervals = predictions.intervals
    has_enough_rows = len(actual) >= MIN_GROUP_SIZE * MIN_GROUP_COUNT
    if intervals is not None and has_enough_rows and np.isfinite(intervals).all():
        plots["coverage"] = _plot_coverage(predictions, intervals, predicted_axis)
        plots["intervals"] = _plot_interval_widths(intervals, np.abs(residuals))
    return plots


def _split_by_rank(values: FloatArray, max_group_count: int) -> list[NDArray[np.intp]]:
    """Return the row indices of equally large groups of similar `values`, in ascending order."""
    group_count = min(len(values) // MIN_GROUP_SIZE, max_group_count)
    return np.array_split(np.argsort(values), group_count)


def _plot_coverage(predictions: ValuePredictions, intervals: FloatArray, x_axis: Axis) -> Plot:
    is_covered = (intervals[:, 0] <= predictions.actual) & (predictions.actual <= intervals[:, 1])
    groups = _split_by_rank(predictions.predicted, COVERAGE_GROUP_COUNT)
    centers = [np.median(predictions.predicted[rows]) for rows in groups]
    coverages = np.array([is_covered[rows].mean() for rows in groups])
    series = [
        Series("guide", [centers[0], centers[-1]], [INTERVAL_COVERAGE] * 2, GRAY, "nominal"),
        Series("line", centers, coverages, BLUE, "observed"),
        Series("dots", centers, coverages),
    ]
    caption = (
        f"The {INTERVAL_COVERAGE:.0%} intervals contain {format_percent(is_covered.mean())} of the"
        f" actual values: from {coverages.min():.0%} to {coverages.max():.0%} in {len(groups)}"
        " equal groups of rows, by prediction."
    )
    y_axis = Axis("Rows inside their interval", "percent", (min(coverages.min() - 0.05, 0.6), 1))
    return XYPlot("Interval coverage", caption, x_axis, y_axis, series)


def _plot_interval_widths(intervals: FloatArray, errors: FloatArray) -> Plot:
    widths = intervals[:, 1] - intervals[:, 0]
    groups = _split_by_rank(widths, MAX_GROUP_COUNT // 2)
    mean_widths = [widths[rows].mean() for rows in groups]
    mean_errors = [errors[rows].mean() for rows in groups]
    series = [Series("line", mean_widths, mean_errors), Series("dots", mean_widths, mean_errors)]
    narrow, wide = map(format_number, np.quantile(widths, [0.1, 0.9]))
    caption = (
        f"Most intervals are from {narrow} to {wide} wide. A rising line means that the model"
        " knows which of its predictions are less certain."
    )
    x_axis = Axis(f"Width of the {INTERVAL_COVERAGE:.0%} interval")
    y_axis = Axis("Mean absolute error", limits=(0, max(mean_errors) * 1.05 or 1))
    return XYPlot("Interval width", caption, x_axis, y_axis, series)


def _plot_residuals(
    predicted: FloatArray, residuals: FloatArray, series: list[Series], x_axis: Axis
) -> Plot:
    """Plot `series`, with the mean and spread of the residuals among similar predictions."""
    caption = "Above zero the prediction is too low."
    if len(predicted) >= MIN_GROUP_SIZE * MIN_GROUP_COUNT:
        groups = _split_by_rank(predicted, MAX_GROUP_COUNT)
        centers = [np.median(predicted[rows]) for rows in groups]
        means = [residuals[rows].mean() for rows in groups]
        low, high = np.transpose([np.quantile(residuals[rows], [0.05, 0.95]) for rows in groups])
        series = [
            *series,
            Series("band", centers, high, BLUE, "90% of rows", 0.25, low),
            Series("line", centers, means, ORANGE, "mean"),
        ]
        caption += " A mean away from zero is a bias; where the band widens, errors are larger."
    return XYPlot("Residuals", caption, x_axis, RESIDUAL_AXIS, series)


def _plot_histogram(residuals: FloatArray) -> Plot:
    limit = float(np.quantile(np.abs(residuals), 0.99, method="higher")) or 1.0
    # An odd number of bins centers one on zero.
    bin_count = int(np.clip(math.sqrt(len(residuals)), 6, 40)) | 1
    counts, edges = np.histogram(residuals, bin_count, (-limit, limit))
    bars = Series("band", edges.repeat(2), np.pad(counts.repeat(2), 1), opacity=0.8)
    bias = residuals.mean()
    direction = "low" if bias > 0 else "high"
    caption = f"On average the predictions are {format_number(abs(bias))} too {direction}."
    if counts.sum() < len(residuals):
        largest = format_number(residuals[np.abs(residuals).argmax()])
        caption += f" The largest 1% of the errors lie outside the plot, as far as {largest}."
    y_axis = Axis("Rows", "integer", (0, float(counts.max())))
    return XYPlot("Distribution of the errors", caption, RESIDUAL_AXIS, y_axis, [bars])


def _plot_tolerance(actual: FloatArray, residuals: FloatArray) -> Plot:
    fractions = np.arange(100) / 100
    errors = np.quantile(np.abs(residuals), fractions)
    baseline_errors = np.quantile(np.abs(actual - actual.mean()), fractions)
    series = [
        Series("line", baseline_errors, fractions, GRAY, "always the mean"),
        Series("line", errors, fractions, BLUE, "this model"),
    ]
    caption = (
        f"Half of the predictions are within {format_number(errors[50])} of the actual value,"
        f" and 90% are within {format_number(errors[90])}."
    )
    x_axis = Axis("Absolute error", limits=(0, max(errors[-1], baseline_errors[90]) or 1))
    y_axis = Axis("Rows within this error", "percent", (0, 1))
    return XYPlot("Error tolerance", caption, x_axis, y_axis, series)
