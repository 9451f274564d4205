"""Conversion between the user's y and the targets that members train on."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from chainrule.data.errors import RowError
from chainrule.data.validation import require_finite
from chainrule.estimators.labels import (
    compute_balanced_weights,
    resolve_class_weights,
    to_class_indices,
    to_indicator_matrix,
    validate_labels,
)
from chainrule.estimators.output_namespace import NumpyOutputNamespace, OutputNamespace
from chainrule.estimators.tabular.calibration import AffineCorrection
from chainrule.formulas.losses import (
    AbsoluteError,
    Gamma,
    Loss,
    Poisson,
    SigmoidCrossEntropy,
    SoftmaxCrossEntropy,
    SquaredError,
    Tweedie,
)
from chainrule.formulas.losses.regression import LogLinkLoss
from chainrule.formulas.namespace import Array
from chainrule.tables.parsing.parser import parse_numbers
from chainrule.utils.array_types import FloatArray

type EncodedTargets = tuple[FloatArray, FloatArray | None]
"""The float32 targets of some rows, and their weights if they have any."""

NUMPY_OUTPUTS = NumpyOutputNamespace(np.dtype(np.float64))
REGRESSION_LOSSES: dict[str, type[Loss]] = {
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "poisson": Poisson,
    "gamma": Gamma,
    "tweedie": Tweedie,
}


class TargetEncoding(ABC):
    """The loss of a fit, and the encoding of y for that loss."""

    @property
    @abstractmethod
    def output_count(self) -> int:
        """The number of raw outputs of a member."""

    @property
    @abstractmethod
    def loss(self) -> Loss:
        """The loss that members minimize."""

    @abstractmethod
    def encode(self, y: NDArray[Any], sample_weight: FloatArray | None) -> EncodedTargets:
        """Return the targets and weights for a validated ``y``."""

    @abstractmethod
    def compute_prior(self, targets: FloatArray, sample_weights: FloatArray | None) -> FloatArray:
        """Return the constant raw output with the lowest loss, of shape (outputs,)."""

    def encode_normalized(
        self, y: NDArray[Any], sample_weight: FloatArray | None
    ) -> EncodedTargets:
        """Return `encode` with weights of mean 1, so that their scale does not affect training."""
        targets, weights = self.encode(y, sample_weight)
        if weights is None:
            return targets, None
        return targets, (weights / (weights.mean() or 1)).astype(np.float32)


@dataclass(frozen=True)
class ClassEncoding(TargetEncoding):
    """Labels as class indices.

    Attributes
    ----------
    classes : ndarray of shape (classes,)
        The sorted labels.
    class_weights : ndarray of shape (classes,), or None
        A factor on the weight of the rows of each class.
    """

    classes: NDArray[Any]
    class_weights: FloatArray | None = None

    @classmethod
    def fit(cls, y: NDArray[Any], sample_weight: FloatArray | None, class_weight: Any) -> Self:
        """Find the classes of ``y``, and resolve the estimator's ``class_weight`` parameter."""
        classes = np.unique(y)
        if class_weight is None:
            return cls(classes)
        if isinstance(class_weight, str) and class_weight == "balanced":
            class_indices = to_class_indices(y, classes)
            return cls(classes, compute_balanced_weights(class_indices, classes, sample_weight))
        return cls(classes, resolve_class_weights(class_weight, classes))

    @property
    def output_count(self) -> int:
        return len(self.classes)

    @property
    def loss(self) -> Loss:
        return SoftmaxCrossEntropy()

    def encode(self, y: NDArray[Any], sample_weight: FloatArray | None) -> EncodedTargets:
        class_indices = to_class_indices(y, self.classes)
        if self.class_weights is not None:
            factors = self.class_weights[class_indices]
            sample_weight = factors if sample_weight is None else factors * sample_weight
        return class_indices.astype(np.float32), sample_weight

    def compute_prior(self, targets: FloatArray, sample_weights: FloatArray | None) -> FloatArray:
        totals = np.bincount(targets.astype(np.intp), sample_weights, len(self.classes))
        # A tenth of a row keeps the logit of an absent class finite.
        return np.asarray(np.log(totals / totals.sum() + 0.1 / len(targets)))


@dataclass(frozen=True)
class MultilabelEncoding(TargetEncoding):
    """An indicator matrix, with an independent sigmoid output for each label."""

    label_count: int

    @property
    def output_count(self) -> int:
        return self.label_count

    @property
    def loss(self) -> Loss:
        return SigmoidCrossEntropy()

    def encode(self, y: NDArray[Any], sample_weight: FloatArray | None) -> EncodedTargets:
        return to_indicator_matrix(y, self.label_count).astype(np.float32), sample_weight

    def compute_prior(self, targets: FloatArray, sample_weights: FloatArray | None) -> FloatArray:
        frequencies = np.average(targets, axis=0, weights=sample_weights)
        smoothing = 0.1 / len(targets)
        return np.asarray(np.log((frequencies + smoothing) / (1 - frequencies + smoothing)))


@dataclass(frozen=True)
class ValueEncoding(TargetEncoding):
    """Numbers as (y - offset) / scale.

    Attributes
    ----------
    value_loss : Loss
    offset, scale : ndarray with the shape of one row of y
        The mean and the standard deviation; under a log link, 0 and the mean.
    lower_bound : ndarray with the shape of one row of y
        0 for an output that is never negative, and otherwise -inf.
    """

    value_loss: Loss
    offset: FloatArray
    scale: FloatArray
    lower_bound: FloatArray

    @classmethod
    def fit(cls, y: FloatArray, sample_weight: FloatArray | None, loss: Loss) -> Self:
        """Fit the scaling of each output of ``y``."""
        used_y = y if sample_weight is None else y[sample_weight > 0]
        lower_bound = np.where(used_y.min(axis=0) >= 0, 0.0, -np.inf)
        mean = np.asarray(np.average(y, axis=0, weights=sample_weight))
        if isinstance(loss, LogLinkLoss):
            return cls(loss, np.zeros_like(mean), mean, lower_bound)
        variance = np.average((y - mean) ** 2, axis=0, weights=sample_weight)
        return cls(loss, mean, np.asarray(np.sqrt(variance)), lower_bound)

    @property
    def output_count(self) -> int:
        return self.offset.size

    @property
    def loss(self) -> Loss:
        return self.value_loss

    @property
    def has_log_link(self) -> bool:
        return isinstance(self.loss, LogLinkLoss)

    def encode(self, y: NDArray[Any], sample_weight: FloatArray | None) -> EncodedTargets:
        if y.shape[1:] != self.offset.shape:
            raise ValueError(f"each row of y must have shape {self.offset.shape}.")
        if self.has_log_link:
            _validate_log_link_targets(y, self.loss)
        scaled = (y - self.offset) / np.where(self.scale, self.scale, 1)
        scaled = np.maximum(scaled, self.loss.target_range[0])  # float32 must not round to 0
        return scaled.astype(np.float32).reshape(len(y), -1), sample_weight

    def compute_prior(self, targets: FloatArray, sample_weights: FloatArray | None) -> FloatArray:
        if isinstance(self.loss, AbsoluteError):
            return np.asarray(np.median(targets, axis=0), np.float64)
        return np.zeros(targets.shape[1])

    def decode(self, xp: OutputNamespace, outputs: Array) -> Array:
        """Convert raw (rows, outputs) to float64 predictions of that shape, in the units of y."""
        values = self.loss.predict(xp, xp.astype(outputs, np.float64))
        values = values * self.scale.ravel() + self.offset.ravel()
        return xp.maximum(values, self.lower_bound.ravel())

    def fit_mean_correction(
        self, outputs: FloatArray, y: FloatArray, sample_weight: FloatArray | None
    ) -> AffineCorrection:
        """Return the correction of raw ``outputs`` that makes the mean prediction that of ``y``.

        Adam and early stopping both underweight rare large values, as of insurance claims. The
        correction is a factor on an output that is never negative, and otherwise a shift.
        """
        scale = np.where(self.scale, self.scale, 1).ravel()
        actual = np.average(self.decode(NUMPY_OUTPUTS, outputs), axis=0, weights=sample_weight)
        expected = np.average(y.reshape(len(y), -1), axis=0, weights=sample_weight)
        is_scaled = (self.lower_bound.ravel() == 0) & (actual > 0) & (expected > 0)
        factors = np.divide(expected, actual, out=np.ones_like(actual), where=is_scaled)
        if self.has_log_link:
            return AffineCorrection(np.ones_like(factors), np.log(factors))
        shifts = np.where(is_scaled, (factors - 1) * self.offset.ravel(), expected - actual)
        return AffineCorrection(factors, shifts / scale)


def validate_label_array(y: Any) -> NDArray[Any]:
    """Return labels of shape (rows,), or multilabel indicators of shape (rows, labels)."""
    matrix = y if sparse.issparse(y) else np.asarray(y)
    if sparse.issparse(y) or (matrix.ndim == 2 and matrix.shape[1] > 1):
        return to_indicator_matrix(matrix, matrix.shape[1])
    labels = validate_labels(y)
    if labels.dtype.kind == "U" and (is_blank := np.strings.strip(labels) == "").any():
        raise RowError("y is missing in ", is_blank.argmax(), ": it is blank.")
    return labels


def decode_labels(
    xp: OutputNamespace, logits: Array, classes: NDArray[Any], is_multilabel: bool
) -> Array:
    """Return the most probable class of each row, or its 0 or 1 for each label."""
    if is_multilabel:
        return xp.astype(logits > 0, np.int64)
    return xp.take(classes, xp.argmax(logits, axis=1), axis=0)


def resolve_regression_loss(loss: str | Loss) -> Loss:
    """Return the loss that the ``loss`` parameter of a regressor is or names."""
    if isinstance(loss, Loss) and type(loss) in REGRESSION_LOSSES.values():
        return loss
    if isinstance(loss, str) and loss in REGRESSION_LOSSES:
        return REGRESSION_LOSSES[loss]()
    names = ", ".join(map(repr, REGRESSION_LOSSES))
    raise ValueError(f"loss must be one of {names}, or an instance of one of these, not {loss!r}.")


def _validate_log_link_targets(y: FloatArray, loss: Loss) -> None:
    is_gamma = isinstance(loss, Gamma)
    is_invalid = (y <= 0 if is_gamma else y < 0).reshape(len(y), -1).any(axis=1)
    if is_invalid.any():
        row_index = is_invalid.argmax()
        requirement = "above 0. For zeros, use loss='tweedie'" if is_gamma else "of at least 0"
        suffix = f", but the {type(loss).__name__} loss needs values {requirement}."
        raise RowError(f"y is {y[row_index]} in ", row_index, suffix)


def validate_values(y: Any) -> FloatArray:
    """Return regression targets as finite float64 values of shape (rows,) or (rows, outputs)."""
    values = np.asarray(y)
    if values.ndim not in (1, 2) or values.shape[1:] == (0,):
        raise ValueError(f"y must have shape (rows,) or (rows, outputs), not {values.shape}.")
    if values.dtype.kind not in "fiub":
        try:
            columns = [parse_numbers(column, "y") for column in np.atleast_2d(values.T)]
        except ValueError as error:
            advice = ". To predict a class, use TabularClassifier."
            if isinstance(error, RowError):
                raise RowError(
                    error.prefix, error.row_index, error.suffix.rstrip(".") + advice
                ) from None
            raise
        values = np.column_stack(columns).reshape(values.shape)
    values = np.ascontiguousarray(values, np.float64)
    require_finite("y", values)
    return values
