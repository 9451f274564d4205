"""A fitted model applied to the rows of a report."""

import logging
import math
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike, NDArray

from chainrule.data.out_of_core import is_lazy
from chainrule.data.validation import (
    is_sparse,
    require_finite,
    to_float_array,
    validate_sample_weights,
)
from chainrule.engines.job import Examples, to_host_array
from chainrule.estimators.fitted_model import FittedModel
from chainrule.report.predictions import (
    INTERVAL_COVERAGE,
    UNSEEN_CLASS_NAME,
    ClassPredictions,
    Predictions,
    ValuePredictions,
    find_class_indices,
)
from chainrule.utils.array_types import FloatArray, IndexArray

logger = logging.getLogger(__name__)

# The size of the sample that error signals and importances are measured on.
MAX_SAMPLE_ROW_COUNT = 256
MIN_SAMPLE_ROW_COUNT = 8
MAX_SAMPLE_VALUE_COUNT = 1 << 22


class ModelEvaluation:
    """The predictions of `model` for `X`, paired with `y`. The parameters are those of `Report`.

    Attributes
    ----------
    all_predictions : list of ClassPredictions or of ValuePredictions
        One for each output.
    predictions : ClassPredictions or ValuePredictions
        Those of the output `output_index`.
    output_count : int
        The number of outputs that `output_index` selects from. Exclusive classes are one output.
    is_out_of_fold : bool
        Whether `predictions` are the out-of-fold predictions of the fit.
    """

    def __init__(
        self,
        model: FittedModel,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None,
        out_of_fold: bool | None,
        output_index: int,
    ) -> None:
        if is_lazy(X):
            raise ValueError("Report needs X and y in memory. Pass a sample of the rows.")
        self.model = model
        self.output_index = output_index
        self._X = to_host_array(X)
        self.row_count: int = self._X.shape[0] if hasattr(self._X, "shape") else len(self._X)
        self._y = _validate_y(y, self.row_count)
        self._sample_weight = validate_sample_weights(sample_weight, self.row_count, np.float64)
        self._has_exclusive_classes = self._detect_exclusive_classes()
        self.output_count = 1 if self._has_exclusive_classes else self._y[0].size
        if output_index not in range(self.output_count):
            raise ValueError(
                f"output must be from 0 to {self.output_count - 1}, not {output_index!r}."
            )
        all_predictions = None
        if out_of_fold is not False:
            all_predictions = self._find_out_of_fold_predictions(is_required=bool(out_of_fold))
        self.is_out_of_fold = all_predictions is not None
        logger.debug("Scoring %d rows; out_of_fold=%s", self.row_count, self.is_out_of_fold)
        self.all_predictions = all_predictions or self._pair_outputs(
            *model.predict_with_intervals(self._X, INTERVAL_COVERAGE)
        )
        self.predictions = self.all_predictions[output_index]

    def _detect_exclusive_classes(self) -> bool:
        """Return whether each row has one class, as it may have under sigmoid outputs too."""
        if self.model.task != "multilabel":
            return self.model.task == "classification"
        if self.model.members[0].architecture.output_count == 1 or self.output_index != 0:
            return False
        return self._y.ndim == 1 or bool(np.allclose(self._y.sum(axis=1), 1))

    def _find_out_of_fold_predictions(self, is_required: bool) -> list[Predictions] | None:
        """Return the fit's out-of-fold predictions, if required or if `y` reproduces their loss."""
        out_of_fold = self.model.out_of_fold
        stored_row_count = 0 if out_of_fold is None else out_of_fold.row_count
        if out_of_fold is None or stored_row_count != self.row_count:
            if not is_required:
                return None
            raise ValueError(
                "out_of_fold needs the rows of the model's oof_prediction_. It has "
                f"{stored_row_count:,} (saving drops them), and X has {self.row_count:,}."
            )
        if not len(out_of_fold.row_indices):
            return None
        intervals = self.model.compute_out_of_fold_intervals(INTERVAL_COVERAGE)
        all_predictions = self._pair_outputs(
            out_of_fold.predictions, intervals, out_of_fold.row_indices
        )
        if is_required:
            return all_predictions
        all_scores = [predictions.compute_scores()[0] for predictions in all_predictions]
        if self.model.task == "regression":
            loss = math.sqrt(np.mean([scores["rmse"] ** 2 for scores in all_scores]))
            tolerance = 0.0
        else:
            loss = float(np.mean([scores["log_loss"] for scores in all_scores]))
            tolerance = 1e-7
        is_same_loss = math.isclose(loss, out_of_fold.loss, rel_tol=1e-4, abs_tol=tolerance)
        return all_predictions if is_same_loss else None

    def _pair_outputs(
        self,
        outputs: FloatArray,
        intervals: FloatArray | None,
        rows: IndexArray | slice = slice(None),
    ) -> list[Predictions]:
        """Pair each output, and its `intervals` if it has any, with ``y[rows]``."""
        y = self._y[rows]
        weights = None if self._sample_weight is None else self._sample_weight[rows]
        if self._has_exclusive_classes:
            return [self._pair_classes(y, outputs, weights)]
        targets = to_float_array("y", y, np.float64).reshape(len(y), -1)
        require_finite("y", targets)
        if targets.shape != outputs.shape:
            raise ValueError(f"y must have {outputs.shape[1]} column(s), not shape {y.shape}.")
        loss = self.model.members[0].architecture.loss
        has_probabilities = self.model.has_probabilities
        all_predictions: list[Predictions] = []
        for index in range(self.output_count):
            actual = targets[:, index]
            predicted = outputs[:, index].astype(np.float64)
            if self.model.task == "regression":
                bounds = None if intervals is None else intervals[:, index]
                all_predictions.append(ValuePredictions(actual, predicted, weights, loss, bounds))
            else:
                classes = (actual > 0.5).astype(np.intp)
                probabilities = np.column_stack([1 - predicted, predicted])
                all_predictions.append(
                    ClassPredictions(classes, probabilities, ["0", "1"], has_probabilities, weights)
                )
        return all_predictions

    def _pair_classes(
        self, y: NDArray[Any], probabilities: FloatArray, weights: FloatArray | None
    ) -> ClassPredictions:
        classes = self.model.classes
        assert classes is not None
        if y.ndim == 2 and y.shape[1] != len(classes):
            raise ValueError(f"y must have 1 or {len(classes)} columns, not shape {y.shape}.")
        actual = find_class_indices(y, classes) if y.ndim == 1 else y.argmax(axis=1)
        if self.model.task == "multilabel":
            row_sums = probabilities.sum(axis=1, keepdims=True)
            probabilities = probabilities / np.maximum(row_sums, 1e-30)
        class_names = [str(label) for label in classes]
        is_unseen = actual == len(classes)
        if is_unseen.all():
            raise ValueError(f"y has none of the model's classes, {classes}: it has {y[:3]}.")
        if is_unseen.any():
            class_names.append(UNSEEN_CLASS_NAME)
            probabilities = np.pad(probabilities, ((0, 0), (0, 1)))
        has_probabilities = self.model.has_probabilities
        return ClassPredictions(actual, probabilities, class_names, has_probabilities, weights)

    def encode_sample(self, member_index: int = 0) -> Examples:
        """Return a fixed random sample of the rows, encoded for one member of the model."""
        rows = self._sample_row_indices
        inputs = self.model.encode_inputs(_select_rows(self._X, rows), member_index)
        return Examples(inputs, self.model.encode_targets(self._y[rows]))

    @cached_property
    def _sample_row_indices(self) -> NDArray[np.intp]:
        candidates = np.arange(self.row_count)
        classes = self.model.classes
        if self._has_exclusive_classes and classes is not None and self._y.ndim == 1:
            candidates = np.flatnonzero(find_class_indices(self._y, classes) < len(classes))
        input_count = self.model.members[0].architecture.trunk[0].input_count
        row_count = min(MAX_SAMPLE_VALUE_COUNT // input_count, MAX_SAMPLE_ROW_COUNT)
        row_count = min(max(row_count, MIN_SAMPLE_ROW_COUNT), len(candidates))
        return np.random.default_rng(0).choice(candidates, row_count, replace=False)


def _validate_y(y: Any, row_count: int) -> NDArray[Any]:
    """Return `y` with shape ``(row_count,)``, or with at least two columns."""
    array = np.asarray(to_host_array(y.toarray() if is_sparse(y) else y))
    if array.ndim not in (1, 2) or len(array) != row_count or not row_count:
        raise ValueError(f"X has {row_count} rows, but y has shape {array.shape}.")
    return array[:, 0] if array.shape[1:] == (1,) else array


def _select_rows(X: Any, row_indices: NDArray[np.intp]) -> Any:
    """Return some rows of a sparse matrix, a list, a data frame or an array, in its own type."""
    if is_sparse(X):
        return X.tocsr()[row_indices]
    if isinstance(X, list | tuple):
        return [X[index] for index in row_indices]
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame[row_indices].to_native()
    return np.asanyarray(X)[row_indices]
