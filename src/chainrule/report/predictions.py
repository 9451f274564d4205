"""The true and predicted values of one output, which the scores and plots are computed from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainrule.formulas.losses import Loss
from chainrule.metrics import Scores, score_classification, score_regression
from chainrule.utils.array_types import FloatArray

UNSEEN_CLASS_NAME = "(new labels)"
INTERVAL_COVERAGE = 0.9


@dataclass(frozen=True)
class ValuePredictions:
    """The output of a regressor.

    Attributes
    ----------
    actual, predicted : ndarray of shape (row_count,)
    loss : Loss or None
        The loss that the model was trained with.
    intervals : ndarray of shape (row_count, 2) or None
        The bounds for `INTERVAL_COVERAGE`.
    """

    actual: FloatArray
    predicted: FloatArray
    sample_weight: FloatArray | None = None
    loss: Loss | None = None
    intervals: FloatArray | None = None

    def compute_scores(self) -> tuple[Scores, Scores]:
        """Return the scores and their baselines."""
        return score_regression(self.actual, self.predicted, self.sample_weight, self.loss)


@dataclass(frozen=True)
class ClassPredictions:
    """The output of a classifier.

    Attributes
    ----------
    actual : ndarray of shape (row_count,)
        Class indices.
    probabilities : ndarray of shape (row_count, class_count)
        One-hot rows if not `has_probabilities`.
    class_names : list of str
    """

    actual: NDArray[np.intp]
    probabilities: FloatArray
    class_names: list[str]
    has_probabilities: bool = True
    sample_weight: FloatArray | None = None

    @property
    def predicted(self) -> NDArray[np.intp]:
        """The index of the most probable class of each row."""
        return np.asarray(self.probabilities.argmax(axis=1))

    def compute_scores(self) -> tuple[Scores, Scores]:
        """Return the scores and their baselines."""
        scores, baseline = score_classification(
            self.actual,
            self.probabilities,
            self.sample_weight,
            include_ranking=len(self.class_names) == 2,
        )
        if not self.has_probabilities:
            scores = {"accuracy": scores["accuracy"]}
        return scores, baseline


type Predictions = ClassPredictions | ValuePredictions


def find_class_indices(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.intp]:
    """Return the index in `classes` of each label, and ``len(classes)`` for an unseen label."""
    index_by_label = {label: index for index, label in enumerate(classes.tolist())}
    indices = (index_by_label.get(label, len(classes)) for label in labels.tolist())
    return np.fromiter(indices, np.intp, len(labels))
