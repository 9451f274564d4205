"""The plots of a classifier, and in particular those of its predicted classes."""

import numpy as np
from numpy.typing import NDArray

from chainrule.report.plots.bar import BarPlot
from chainrule.report.plots.base import Plot
from chainrule.report.plots.confusion import MAX_NARROW_CLASS_COUNT, ConfusionPlot
from chainrule.report.plots.text import quote_label, truncate_label
from chainrule.report.plots.theme import ORANGE
from chainrule.report.predictions import ClassPredictions
from chainrule.report.probabilities import plot_probabilities

MAX_MATRIX_CLASS_COUNT = 30
MAX_BAR_COUNT = 12


def plot_classification(predictions: ClassPredictions) -> dict[str, Plot]:
    """Return the plots that suit the number of classes, by name."""
    class_count = len(predictions.class_names)
    plots: dict[str, Plot] = {"confusion": _plot_confusion(predictions)}
    if class_count != 2:
        plots["classes"] = _plot_error_rates(predictions)
    has_errors = (predictions.predicted != predictions.actual).any()
    if class_count > MAX_NARROW_CLASS_COUNT and has_errors:
        plots["mistakes"] = _plot_frequent_errors(predictions)
    if predictions.has_probabilities:
        plots |= plot_probabilities(predictions)
    return plots


def _count_errors(predictions: ClassPredictions) -> tuple[list[list[str]], NDArray[np.intp]]:
    """Return the most frequent pairs of an actual and a wrong class, and the count of each."""
    names = predictions.class_names
    predicted = predictions.predicted
    pair_codes = (predictions.actual * len(names) + predicted)[predictions.actual != predicted]
    codes, counts = np.unique(pair_codes, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    frequent_codes = codes[order[:MAX_BAR_COUNT]]
    pairs = [[names[index] for index in divmod(code, len(names))] for code in frequent_codes]
    return pairs, counts[order]


def _plot_frequent_errors(predictions: ClassPredictions) -> Plot:
    pairs, counts = _count_errors(predictions)
    labels = [" → ".join(truncate_label(name, 85) for name in pair) for pair in pairs]
    caption = f"Actual → predicted, as a fraction of all {counts.sum():,} errors."
    fractions = counts[: len(pairs)] / counts.sum()
    return BarPlot("Most frequent errors", caption, labels, fractions, ORANGE)


def _plot_confusion(predictions: ClassPredictions) -> Plot:
    caption = "Blue is correct and orange is wrong; a stronger color is more of the actual class."
    pairs, error_counts = _count_errors(predictions)
    if pairs:
        actual_name, predicted_name = map(quote_label, pairs[0])
        caption += (
            f" The most frequent error is {actual_name} predicted as {predicted_name}:"
            f" {error_counts[0]:,} of {error_counts.sum():,}."
        )
    names = predictions.class_names
    actual = predictions.actual
    predicted = predictions.predicted
    if len(names) > MAX_MATRIX_CLASS_COUNT:
        names, actual, predicted = _merge_rare_classes(names, actual, predicted)
        caption += f" The rarest classes share one row, {names[-2]}."
    counts = np.bincount(actual * len(names) + predicted, minlength=len(names) ** 2)
    return ConfusionPlot("Confusion matrix", caption, names, counts.reshape(len(names), -1))


def _merge_rare_classes(
    names: list[str], actual: NDArray[np.intp], predicted: NDArray[np.intp]
) -> tuple[list[str], NDArray[np.intp], NDArray[np.intp]]:
    """Return the arguments with the rarest classes merged, so that the matrix stays readable."""
    class_sizes = np.bincount(actual, minlength=len(names))
    merged_index = MAX_MATRIX_CLASS_COUNT - 2
    frequent_classes = np.sort(np.argsort(-class_sizes, kind="stable")[:merged_index])
    new_indices = np.full(len(names), merged_index)
    new_indices[frequent_classes] = np.arange(merged_index)
    new_actual = new_indices[actual]
    new_predicted = new_indices[predicted]
    # One rare class predicted as another is an error, so it gets a column off the diagonal.
    new_predicted[(actual != predicted) & (new_actual == new_predicted)] = merged_index + 1
    new_names = [names[index] for index in frequent_classes]
    new_names += [f"({len(names) - merged_index:,} others)", "(another)"]
    return new_names, new_actual, new_predicted


def _plot_error_rates(predictions: ClassPredictions) -> Plot:
    class_sizes = np.bincount(predictions.actual)
    error_counts = np.bincount(predictions.actual, predictions.actual != predictions.predicted)
    error_rates = error_counts / np.maximum(class_sizes, 1)
    present_classes = np.flatnonzero(class_sizes)
    order = np.argsort(-error_rates[present_classes], kind="stable")
    worst_classes = present_classes[order[:MAX_BAR_COUNT]]
    labels = [
        f"{truncate_label(predictions.class_names[index], 125)} ({class_sizes[index]:,})"
        for index in worst_classes
    ]
    caption = "The fraction of each class's rows (counted in parentheses) that are misclassified"
    if len(present_classes) > len(worst_classes):
        caption += f", for the worst {len(worst_classes)} of {len(present_classes):,} classes"
    return BarPlot("Hardest classes", caption + ".", labels, error_rates[worst_classes], ORANGE)
