"""Scores of predictions, and the scores of the best constant prediction.

The definitions are those of ``sklearn.metrics``. Inputs are not validated, because scikit-learn's
checks take longer than a training epoch on a small table. Every ``sample_weight`` has shape
``(row_count,)``; None weights all rows equally. Sums are accumulated in float64.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chainrule.formulas.losses.base import Loss
from chainrule.formulas.losses.regression import LogLinkLoss
from chainrule.formulas.namespace import NumpyNamespace

type Scores = dict[str, float]

# Lower bound on a probability inside a logarithm, so that one wrong row has a finite loss.
MIN_PROBABILITY = 1e-15


def compute_r2(
    y: ArrayLike, predictions: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Return the coefficient of determination, averaged over the outputs.

    Parameters
    ----------
    y, predictions : array-like of shape (row_count,) or (row_count, output_count)
    sample_weight : array-like of shape (row_count,), optional

    Returns
    -------
    float
        A constant output scores 1 if it is predicted exactly, and 0 otherwise.
    """
    targets = _as_matrix(y)
    weights = _as_weights(sample_weight)
    # The shift makes the variance of a constant output exactly 0, however its mean rounds.
    shifted = targets - targets[0]
    deviations = shifted - np.average(shifted, axis=0, weights=weights)
    variances = np.average(deviations**2, axis=0, weights=weights)
    squared_errors = np.average((targets - _as_matrix(predictions)) ** 2, axis=0, weights=weights)
    scores = (squared_errors == 0).astype(np.float64)
    varies = variances != 0
    scores[varies] = 1 - squared_errors[varies] / variances[varies]
    return float(scores.mean())


def compute_rmse(
    y: ArrayLike, predictions: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Return the root mean squared error. Shapes are those of `compute_r2`."""
    errors = _as_matrix(y) - _as_matrix(predictions)
    return math.sqrt(_average_rows(errors**2, sample_weight))


def compute_mae(
    y: ArrayLike, predictions: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean absolute error. Shapes are those of `compute_r2`."""
    errors = _as_matrix(y) - _as_matrix(predictions)
    return _average_rows(np.abs(errors), sample_weight)


def compute_deviance(
    y: ArrayLike, predictions: ArrayLike, loss: LogLinkLoss, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean Poisson, gamma or Tweedie deviance, or NaN if `loss` does not allow `y`.

    Shapes are those of `compute_r2`.
    """
    targets = _as_matrix(y)
    if targets.min() < loss.target_range[0]:
        return math.nan
    log_predictions = np.log(np.maximum(_as_matrix(predictions), np.finfo(np.float32).tiny))
    xp = NumpyNamespace(targets.dtype)
    return 2 * _average_rows(loss.value(xp, log_predictions, targets), sample_weight)


def compute_accuracy(
    y: ArrayLike, predictions: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Return the weighted fraction of rows that are predicted exactly.

    Parameters
    ----------
    y, predictions : array-like of shape (row_count,) or (row_count, label_count)
        Labels or class indices. A multilabel row is correct if all of its labels are.
    sample_weight : array-like of shape (row_count,), optional
    """
    is_correct = np.asarray(y) == np.asarray(predictions)
    if is_correct.ndim == 2:
        is_correct = is_correct.all(axis=1)
    return _average_rows(is_correct, sample_weight)


def compute_log_loss(
    class_indices: ArrayLike, probabilities: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean negative log-probability of the true class.

    Parameters
    ----------
    class_indices : array-like of shape (row_count,)
    probabilities : array-like of shape (row_count, class_count)
    sample_weight : array-like of shape (row_count,), optional
    """
    indices = np.asarray(class_indices)
    true_probabilities = np.asarray(probabilities)[np.arange(len(indices)), indices]
    return _average_rows(_compute_surprisal(true_probabilities), sample_weight)


def count_positives_by_threshold(
    is_positive: ArrayLike, scores: ArrayLike, sample_weight: ArrayLike | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Count the rows predicted positive at each distinct score, from the highest score down.

    The ROC, precision-recall and lift curves are ratios of these counts.

    Parameters
    ----------
    is_positive : array-like of shape (row_count,)
        True for the rows of the positive class.
    scores : array-like of shape (row_count,)
        Higher for rows that are more likely positive.
    sample_weight : array-like of shape (row_count,), optional

    Returns
    -------
    true_positives, false_positives : ndarray of shape (threshold_count,)
        Cumulative weights. The last elements are the totals of the two classes.
    """
    order = np.argsort(scores)[::-1]
    weights = _as_weights(sample_weight)
    if weights is None:
        weights = np.ones(len(order))
    order = order[weights[order] > 0]
    sorted_scores = np.asarray(scores)[order]
    sorted_positive = np.asarray(is_positive, dtype=bool)[order]
    is_last_of_tie = np.append(sorted_scores[1:] != sorted_scores[:-1], True)
    true_positives = np.cumsum(np.where(sorted_positive, weights[order], 0.0))
    false_positives = np.cumsum(np.where(sorted_positive, 0.0, weights[order]))
    return true_positives[is_last_of_tie], false_positives[is_last_of_tie]


def compute_auc(
    is_positive: ArrayLike, scores: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Return the area under the ROC curve, or NaN if either class is absent.

    The parameters are those of `count_positives_by_threshold`.
    """
    true_positives, false_positives = count_positives_by_threshold(
        is_positive, scores, sample_weight
    )
    pair_weight = true_positives[-1] * false_positives[-1]
    if pair_weight == 0:
        return math.nan
    area = np.trapezoid(np.append(0.0, true_positives), np.append(0.0, false_positives))
    return float(area / pair_weight)


def compute_average_precision(
    is_positive: ArrayLike, scores: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean precision over all recall steps, or NaN if no row is positive.

    The parameters are those of `count_positives_by_threshold`.
    """
    true_positives, false_positives = count_positives_by_threshold(
        is_positive, scores, sample_weight
    )
    if true_positives[-1] == 0:
        return math.nan
    precisions = true_positives / (true_positives + false_positives)
    recall_steps = np.diff(true_positives, prepend=0.0) / true_positives[-1]
    return float(precisions @ recall_steps)


def score_regression(
    y: ArrayLike,
    predictions: ArrayLike,
    sample_weight: ArrayLike | None = None,
    loss: Loss | None = None,
) -> tuple[Scores, Scores]:
    """Score a regressor and the baseline that always predicts the mean of `y`.

    Shapes are those of `compute_r2`.

    Returns
    -------
    scores, baseline : dict
        Both have the keys ``rmse``, ``mae`` and ``r2``, and ``deviance`` if the training
        `loss` is the Poisson, gamma or Tweedie loss.
    """
    targets = _as_matrix(y)
    means = np.average(targets, axis=0, weights=_as_weights(sample_weight), keepdims=True)
    scores = {
        "rmse": compute_rmse(targets, predictions, sample_weight),
        "mae": compute_mae(targets, predictions, sample_weight),
        "r2": compute_r2(targets, predictions, sample_weight),
    }
    baseline = {
        "rmse": compute_rmse(targets, means, sample_weight),
        "mae": compute_mae(targets, means, sample_weight),
        "r2": 0.0,
    }
    if isinstance(loss, LogLinkLoss):
        scores["deviance"] = compute_deviance(targets, predictions, loss, sample_weight)
        baseline["deviance"] = compute_deviance(targets, means, loss, sample_weight)
    return scores, baseline


def score_classification(
    class_indices: ArrayLike,
    probabilities: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    include_ranking: bool = True,
) -> tuple[Scores, Scores]:
    """Score a classifier and the baseline that always predicts the class frequencies.

    Parameters
    ----------
    class_indices : array-like of shape (row_count,)
    probabilities : array-like of shape (row_count, class_count)
    sample_weight : array-like of shape (row_count,), optional
    include_ranking : bool, default=True
        Add ``auc`` and ``average_precision``, which cost one sort per class. With two classes
        the rarer one is positive. With more, they are unweighted means of the one-vs-rest scores
        of the classes that occur.

    Returns
    -------
    scores, baseline : dict
        Both have the keys ``accuracy`` and ``log_loss``, and the ranking scores if at least two
        classes occur.
    """
    indices = np.asarray(class_indices)
    matrix = np.asarray(probabilities)
    class_weights = np.bincount(indices, _as_weights(sample_weight), minlength=matrix.shape[1])
    frequencies = class_weights / class_weights.sum()
    scores = {
        "accuracy": compute_accuracy(indices, matrix.argmax(axis=1), sample_weight),
        "log_loss": compute_log_loss(indices, matrix, sample_weight),
    }
    baseline = score_class_frequencies(frequencies)
    present_classes = np.flatnonzero(frequencies)
    if include_ranking and len(present_classes) > 1:
        positive_classes = present_classes
        if matrix.shape[1] == 2:
            positive_classes = np.array([select_positive_class(frequencies)])
        problems = [(indices == index, matrix[:, index]) for index in positive_classes]
        scores |= _average_ranking_scores(problems, sample_weight)
        baseline |= {"auc": 0.5, "average_precision": float(frequencies[positive_classes].mean())}
    return scores, baseline


def score_class_frequencies(frequencies: NDArray[np.floating]) -> Scores:
    """Return the accuracy and log-loss of always predicting the class `frequencies`."""
    return {
        "accuracy": float(frequencies.max()),
        "log_loss": float(frequencies @ _compute_surprisal(frequencies)),
    }


def score_multilabel(
    y: ArrayLike, probabilities: ArrayLike, sample_weight: ArrayLike | None = None
) -> tuple[Scores, Scores]:
    """Score a multilabel classifier and the baseline that always predicts the label frequencies.

    Parameters
    ----------
    y : array-like of shape (row_count, label_count)
        0 or 1.
    probabilities : array-like of shape (row_count, label_count)
    sample_weight : array-like of shape (row_count,), optional

    Returns
    -------
    scores, baseline : dict
        ``accuracy`` is the fraction of rows with every label correct. ``log_loss``, ``auc`` and
        ``average_precision`` are means over the labels; the last two omit constant labels.
    """
    is_positive = np.asarray(y, dtype=bool)
    matrix = np.asarray(probabilities)
    frequencies = np.average(is_positive, axis=0, weights=_as_weights(sample_weight))

    def score_probabilities(predicted: NDArray[np.float64]) -> Scores:
        true_probabilities = np.where(is_positive, predicted, 1 - predicted)
        return {
            "accuracy": compute_accuracy(is_positive, predicted > 0.5, sample_weight),
            "log_loss": _average_rows(_compute_surprisal(true_probabilities), sample_weight),
        }

    scores = score_probabilities(matrix)
    baseline = score_probabilities(frequencies)
    varying_labels = np.flatnonzero((frequencies > 0) & (frequencies < 1))
    if len(varying_labels):
        problems = [(is_positive[:, index], matrix[:, index]) for index in varying_labels]
        scores |= _average_ranking_scores(problems, sample_weight)
        baseline |= {"auc": 0.5, "average_precision": float(frequencies[varying_labels].mean())}
    return scores, baseline


def select_positive_class(frequencies: NDArray[np.floating]) -> int:
    """Return the index of the rarer of two classes, or 1 if their frequencies are equal."""
    return 0 if frequencies[0] < frequencies[1] else 1


def _average_ranking_scores(
    problems: Sequence[tuple[ArrayLike, ArrayLike]], sample_weight: ArrayLike | None
) -> Scores:
    """Average AUC and average precision over binary problems, each ``(is_positive, scores)``."""
    aucs = [compute_auc(*problem, sample_weight) for problem in problems]
    precisions = [compute_average_precision(*problem, sample_weight) for problem in problems]
    return {"auc": float(np.mean(aucs)), "average_precision": float(np.mean(precisions))}


def _compute_surprisal(probabilities: ArrayLike) -> NDArray[np.float64]:
    """Return ``-log(probabilities)``, finite at 0 and without a negative zero at 1."""
    clipped = np.maximum(np.asarray(probabilities, dtype=np.float64), MIN_PROBABILITY)
    return 0.0 - np.log(clipped)


def _average_rows(values: ArrayLike, sample_weight: ArrayLike | None) -> float:
    return float(np.average(_as_matrix(values), axis=0, weights=_as_weights(sample_weight)).mean())


def _as_matrix(values: ArrayLike) -> NDArray[np.float64]:
    array = np.asarray(values, dtype=np.float64)
    return array.reshape(len(array), -1)


def _as_weights(sample_weight: ArrayLike | None) -> NDArray[np.float64] | None:
    return None if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
