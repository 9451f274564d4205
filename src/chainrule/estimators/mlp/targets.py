"""Conversion between a user's y and the values that the network trains on and outputs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import column_or_1d

from chainrule.data.blocks import Matrix
from chainrule.data.validation import validate_features, validate_sample_weights, validate_targets
from chainrule.engines.job import Examples
from chainrule.estimators.labels import (
    LabelArray,
    compute_balanced_weights,
    resolve_class_weights,
    to_class_indices,
    to_indicator_matrix,
)
from chainrule.layers.architecture import Architecture
from chainrule.metrics import compute_accuracy, compute_r2
from chainrule.utils.array_types import FloatArray


def flatten_single_column(y: Matrix) -> Matrix:
    """Return a y of shape (rows, 1) as a vector, with scikit-learn's warning."""
    return column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y


def is_balanced(class_weight: object) -> bool:
    """Return whether ``class_weight`` is ``"balanced"``."""
    return isinstance(class_weight, str) and class_weight == "balanced"


def decide_classes(outputs: FloatArray, class_count: int, is_multilabel: bool) -> NDArray[np.intp]:
    """Return the predicted class indices; for multilabel targets, a matrix of 0 and 1."""
    if is_multilabel:
        return (outputs > 0.5).astype(np.intp)
    if outputs.shape[1] > 1:
        return np.asarray(outputs.argmax(axis=1))
    return (outputs[:, 0] > 0.5) * (class_count - 1)


@dataclass
class ExampleEncoder(ABC):
    """Convert rows that scikit-learn's validation has passed to a network's examples."""

    architecture: Architecture
    dtype: np.dtype[Any]

    def encode_examples(self, X: Matrix, y: Matrix, sample_weight: Any) -> Examples:
        """Validate the values of the rows, and return them as the engines take them."""
        row_count = X.shape[0]
        if sample_weight is not None and np.isscalar(sample_weight):
            sample_weight = np.full(row_count, sample_weight)
        X = validate_features(X, self.architecture.trunk[0].input_count, self.dtype)
        weights = validate_sample_weights(sample_weight, row_count, self.dtype)
        return Examples([X], *self.encode_targets(y, weights))

    @abstractmethod
    def encode_targets(
        self, y: Matrix, sample_weight: FloatArray | None
    ) -> tuple[FloatArray, FloatArray | None]:
        """Return the targets and the sample weights that the network trains on."""

    @abstractmethod
    def compute_score(
        self, targets: FloatArray, outputs: FloatArray, sample_weight: FloatArray | None
    ) -> float:
        """Return the estimator's ``score``, from encoded targets and the network's outputs."""

    def get_strata(self, y: Matrix) -> Matrix | None:
        """Return the groups that the validation split keeps in proportion, if any."""
        return None


class RegressionEncoder(ExampleEncoder):
    """The encoder of `MLPRegressor`."""

    def encode_targets(
        self, y: Matrix, sample_weight: FloatArray | None
    ) -> tuple[FloatArray, FloatArray | None]:
        matrix = y[:, None] if y.ndim == 1 else y
        targets = validate_targets(matrix, y.shape[0], self.architecture, self.dtype, "y")
        return targets, sample_weight

    def compute_score(
        self, targets: FloatArray, outputs: FloatArray, sample_weight: FloatArray | None
    ) -> float:
        return compute_r2(targets, outputs, sample_weight)


@dataclass
class ClassificationEncoder(ExampleEncoder):
    """The encoder of `MLPClassifier`. It multiplies the sample weights by the class weights."""

    classes: LabelArray
    is_multilabel: bool
    class_weight: Any

    def encode_targets(
        self, y: Matrix, sample_weight: FloatArray | None
    ) -> tuple[FloatArray, FloatArray | None]:
        if self.is_multilabel:
            targets: NDArray[Any] = to_indicator_matrix(y, len(self.classes))
        elif y.ndim == 1:
            targets = to_class_indices(y, self.classes)
        else:
            raise ValueError(f"y must be one column of labels, as in the first fit, not {y.shape}.")
        if self.class_weight is not None:
            factors = self._compute_row_factors(targets, sample_weight)
            products = factors if sample_weight is None else factors * sample_weight
            sample_weight = validate_sample_weights(products, len(targets), self.dtype)
        if targets.ndim == 1 and len(self.classes) <= 2:
            targets = targets[:, None]
        return np.ascontiguousarray(targets, self.dtype), sample_weight

    def compute_score(
        self, targets: FloatArray, outputs: FloatArray, sample_weight: FloatArray | None
    ) -> float:
        predictions = decide_classes(outputs, len(self.classes), self.is_multilabel)
        return compute_accuracy(targets, predictions.reshape(targets.shape), sample_weight)

    def get_strata(self, y: Matrix) -> Matrix | None:
        return y if self.architecture.output_count == 1 else None  # as in scikit-learn

    def _compute_row_factors(
        self, targets: NDArray[Any], sample_weight: FloatArray | None
    ) -> FloatArray:
        if self.is_multilabel:
            return np.asarray(compute_sample_weight(self.class_weight, targets.astype(int)))
        if is_balanced(self.class_weight):
            class_weights = compute_balanced_weights(targets, self.classes, sample_weight)
        else:
            class_weights = resolve_class_weights(self.class_weight, self.classes)
        return np.asarray(class_weights[targets])
