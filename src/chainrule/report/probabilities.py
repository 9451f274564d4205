"""The plots of a classifier's probabilities: calibration, and the ranking of rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainrule.metrics import count_positives_by_threshold, select_positive_class
from chainrule.report.formatting import format_number, format_percent
from chainrule.report.plots.base import Plot
from chainrule.report.plots.text import quote_label
from chainrule.report.plots.theme import BLUE, GRAY, LAYER_COLORS, ORANGE
from chainrule.report.plots.xy import Axis, Series, XYPlot
from chainrule.report.predictions import UNSEEN_CLASS_NAME, ClassPredictions
from chainrule.utils.array_types import FloatArray

BIN_COUNT = 10
MIN_BIN_SIZE = 5
MAX_CURVE_POINT_COUNT = 400
# Among more than two classes, one is rare if it has under this fraction of the mean class size.
RARE_CLASS_RATIO = 0.4
_RARE_CLASS_COLORS = BLUE, ORANGE, LAYER_COLORS[4]


class BinaryProblem(NamedTuple):
    """One class against the rest. The arrays have shape ``(row_count,)``."""

    name: str
    is_positive: NDArray[np.bool_]
    probabilities: FloatArray


def plot_probabilities(predictions: ClassPredictions) -> dict[str, Plot]:
    """Return the plots by name. With two classes they describe the rarer one."""
    class_sizes = np.bincount(predictions.actual, minlength=len(predictions.class_names))
    plots: dict[str, Plot] = {}
    if len(class_sizes) == 2:
        problem = _isolate_class(
            predictions, select_positive_class(class_sizes / class_sizes.sum())
        )
        plots["calibration"] = _plot_calibration(problem)
        rare_problems = [problem] if problem.is_positive.any() else []
        if rare_problems:
            plots["roc"] = _plot_roc(problem)
            plots["thresholds"] = _plot_thresholds(problem)
    else:
        is_correct = predictions.predicted == predictions.actual
        problem = BinaryProblem("", is_correct, predictions.probabilities.max(axis=1))
        plots["calibration"] = _plot_calibration(problem)
        plots["confidence"] = _plot_confidence(problem)
        rare_problems = [
            _isolate_class(predictions, int(index))
            for index in np.argsort(class_sizes, kind="stable")
            if MIN_BIN_SIZE <= class_sizes[index] < RARE_CLASS_RATIO * class_sizes.mean()
            and predictions.class_names[index] != UNSEEN_CLASS_NAME
        ][: len(_RARE_CLASS_COLORS)]
    if rare_problems:
        plots["precision_recall"] = _plot_precision_recall(rare_problems)
        plots["lift"] = _plot_lift(rare_problems)
    return plots


def _isolate_class(predictions: ClassPredictions, class_index: int) -> BinaryProblem:
    return BinaryProblem(
        quote_label(predictions.class_names[class_index]),
        predictions.actual == class_index,
        predictions.probabilities[:, class_index],
    )


def _make_percent_axis(label: str) -> Axis:
    return Axis(label, "percent", (0, 1))


def _plot_confidence(problem: BinaryProblem) -> Plot:
    fractions = np.arange(5, 101) / 100
    row_counts = np.ceil(fractions * len(problem.probabilities)).astype(int)
    correct_counts = problem.is_positive[np.argsort(-problem.probabilities, kind="stable")].cumsum()
    accuracies = correct_counts[row_counts - 1] / row_counts
    caption = (
        "The gain from leaving the uncertain rows to a person. The accuracy is"
        f" {format_percent(np.interp(0.5, fractions, accuracies))} on the most confident half,"
        f" and {format_percent(accuracies[-1])} on all rows."
    )
    x = _make_percent_axis("Rows kept, most confident first")
    y = Axis("Accuracy", "percent", (min(np.floor(accuracies.min() * 20) / 20, 0.95), 1))
    return XYPlot("Accuracy by confidence", caption, x, y, [Series("line", fractions, accuracies)])


def _plot_calibration(problem: BinaryProblem) -> Plot:
    """Plot one class or, if `problem` has no name, the predicted class of each row."""
    bins = np.minimum((problem.probabilities * BIN_COUNT).astype(int), BIN_COUNT - 1)
    bin_sizes = np.bincount(bins, minlength=BIN_COUNT)
    expected_counts = np.bincount(bins, problem.probabilities, BIN_COUNT)
    observed_counts = np.bincount(bins, problem.is_positive, BIN_COUNT)
    calibration_error = np.abs(expected_counts - observed_counts).sum() / len(bins)
    is_shown = bin_sizes >= min(MIN_BIN_SIZE, int(bin_sizes.max()))
    sizes = bin_sizes[is_shown]
    expected = expected_counts[is_shown] / sizes
    observed = observed_counts[is_shown] / sizes
    # Wilson's score interval at two standard errors.
    centers = (sizes * observed + 2) / (sizes + 4)
    radii = 2 * np.sqrt(sizes * observed * (1 - observed) + 1) / (sizes + 4)
    series = [
        Series("band", expected, centers + radii, BLUE, "95% interval", 0.18, centers - radii),
        Series("guide", [0, 1], [0, 1], GRAY, "ideal"),
        Series("line", expected, observed),
        Series("dots", expected, observed),
    ]
    caption = (
        "On the dashed line the probabilities are accurate: of the rows given 70%, 70% are"
        f" positive. Here they are off by {calibration_error * 100:.1f} percentage points on"
        " average."
    )
    x = _make_percent_axis(f"Probability of {problem.name or 'the predicted class'}")
    y = _make_percent_axis(f"Actually {problem.name or 'correct'}")
    return XYPlot("Calibration", caption, x, y, series)


def _count_positives(problem: BinaryProblem) -> tuple[FloatArray, FloatArray]:
    """Return the true and false positives at a subset of thresholds that keeps a curve's shape."""
    true_positives, false_positives = count_positives_by_threshold(
        problem.is_positive, problem.probabilities
    )
    steps = np.linspace(0, 1, MAX_CURVE_POINT_COUNT // 2)
    indices = np.union1d(
        true_positives.searchsorted(steps * true_positives[-1]),
        false_positives.searchsorted(steps * false_positives[-1]),
    )
    return true_positives[indices], false_positives[indices]


def _plot_roc(problem: BinaryProblem) -> Plot:
    true_positives, false_positives = _count_positives(problem)
    recalls = np.append(0, true_positives / true_positives[-1])
    false_positive_rates = np.append(0, false_positives / false_positives[-1])
    series = [
        Series("band", false_positive_rates, recalls, opacity=0.1),
        Series("guide", [0, 1], [0, 1], GRAY, "random order"),
        Series("line", false_positive_rates, recalls),
    ]
    caption = (
        "The nearer the top left corner, the better the model ranks the rows. It finds"
        f" {format_percent(recalls[false_positive_rates <= 0.1].max())} of the {problem.name} rows"
        " while flagging at most 10% of the others."
    )
    x = _make_percent_axis("Other rows flagged by mistake")
    y = _make_percent_axis(f"{problem.name} rows found")
    return XYPlot("ROC curve", caption, x, y, series)


def _plot_precision_recall(problems: Sequence[BinaryProblem]) -> Plot:
    series = []
    for problem, color in zip(problems, _RARE_CLASS_COLORS, strict=False):
        true_positives, false_positives = _count_positives(problem)
        precisions = true_positives / (true_positives + false_positives)
        recalls = true_positives / true_positives[-1]
        # The first precision holds for every smaller recall.
        points = np.append(0, recalls), np.append(precisions[0], precisions)
        series.append(Series("line", *points, color, problem.name))
    recalls = np.asarray(series[0].x)
    half_precision = np.asarray(series[0].y)[recalls >= 0.5].max()
    frequency = problems[0].is_positive.mean()
    if len(problems) == 1:
        series.append(Series("guide", [0, 1], [frequency, frequency], GRAY, "random order"))
    caption = (
        f"{problems[0].name} is {format_percent(frequency)} of the rows. When the model has found"
        f" half of them, {format_percent(half_precision)} of the flagged rows are correct."
    )
    x = _make_percent_axis("Rows of the class found (recall)")
    y = _make_percent_axis("Correct if flagged (precision)")
    return XYPlot("Precision and recall", caption, x, y, series)


def _plot_lift(problems: Sequence[BinaryProblem]) -> Plot:
    fractions = np.arange(1, 101) / 100
    series = []
    for problem, color in zip(problems, _RARE_CLASS_COLORS, strict=False):
        lifts = _compute_recalls(problem, fractions) / fractions
        series.append(Series("line", fractions, lifts, color, problem.name))
    series.append(Series("guide", [0, 1], [1, 1], GRAY, "random order"))
    top_recall = float(_compute_recalls(problems[0], np.array(0.1)))
    caption = (
        f"The 10% of rows with the highest probability hold {format_percent(top_recall)} of the"
        f" {problems[0].name} rows: {format_number(top_recall / 0.1, 2)} times as many as a random"
        " 10%."
    )
    x = _make_percent_axis("Rows flagged, most probable first")
    return XYPlot("Lift", caption, x, Axis("Times the base rate"), series)


def _compute_recalls(problem: BinaryProblem, flagged_fractions: FloatArray) -> FloatArray:
    """Return the recall when each fraction of the rows is flagged, interpolating within ties."""
    true_positives, false_positives = count_positives_by_threshold(
        problem.is_positive, problem.probabilities
    )
    fractions = np.append(0, true_positives + false_positives) / len(problem.is_positive)
    recalls = np.append(0, true_positives) / true_positives[-1]
    return np.asarray(np.interp(flagged_fractions, fractions, recalls))


def _count_at_least(values: FloatArray, thresholds: FloatArray) -> NDArray[np.intp]:
    return np.asarray(len(values) - np.sort(values).searchsorted(thresholds))


def _plot_thresholds(problem: BinaryProblem) -> Plot:
    thresholds = np.arange(101) / 100
    flagged_counts = _count_at_least(problem.probabilities, thresholds)
    correct_counts = _count_at_least(problem.probabilities[problem.is_positive], thresholds)
    precisions = correct_counts / np.maximum(flagged_counts, 1)
    is_reliable = flagged_counts >= min(MIN_BIN_SIZE, len(problem.probabilities))
    recalls = correct_counts / problem.is_positive.sum()
    series = [
        Series("line", thresholds, recalls, BLUE, "recall"),
        Series("line", thresholds, np.where(is_reliable, precisions, np.nan), ORANGE, "precision"),
    ]
    caption = f"A threshold of 50% finds {format_percent(recalls[50])} of the {problem.name} rows"
    caption += " (recall)"
    if flagged_counts[50]:
        caption += (
            f", and {format_percent(precisions[50])} of those flagged are correct (precision)"
        )
    caption += ". A lower threshold finds more, with more false alarms."
    x = _make_percent_axis(f"Threshold for {problem.name}")
    return XYPlot(
        "Choosing a threshold", caption, x, _make_percent_axis("Fraction of rows"), series
    )
