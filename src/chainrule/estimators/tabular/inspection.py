"""The `FittedModel` views of the tabular estimators."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from chainrule.engines.model import Model
from chainrule.estimators.fitted_model import FittedModel, OutOfFold
from chainrule.estimators.output_namespace import OutputNamespace
from chainrule.estimators.tabular.inputs import BRANCH_FIELDS, encode_branch_inputs
from chainrule.estimators.tabular.intervals import QuantileModel, to_interval_levels
from chainrule.estimators.tabular.targets import (
    NUMPY_OUTPUTS,
    ClassEncoding,
    MultilabelEncoding,
    ValueEncoding,
    decode_labels,
    validate_label_array,
    validate_values,
)
from chainrule.formulas.losses import SigmoidCrossEntropy, SquaredError
from chainrule.formulas.namespace import Array
from chainrule.training.loop import History
from chainrule.utils.array_types import FloatArray


class _InspectedEnsemble(FittedModel):
    """What the views of the classifier and the regressor share."""

    def __init__(self, estimator: Any) -> None:
        check_is_fitted(estimator)
        self.estimator = estimator
        self.members = estimator.members_
        self.encoder = estimator.encoder_
        self.feature_count = estimator.n_features_in_
        self.feature_importances = estimator.feature_importances_
        if hasattr(estimator, "feature_names_in_"):
            self.feature_names = list(estimator.feature_names_in_)
        if estimator.network is not None:
            self.l2 = estimator.network.l2
        self.history_unit = "round" if estimator.network is None else "epoch"
        self.settings = _describe_settings(estimator)
        self.portfolio = getattr(estimator, "portfolio_", ())  # Format 1 did not store one.
        self.histories = [
            History(history["train_loss"], history["validation_loss"], history["best_epoch"])
            for history in estimator.history_
        ]

    def encode_inputs(self, X: Any, member_index: int = 0) -> list[Any]:
        architecture = self.members[member_index].architecture
        return encode_branch_inputs(self.estimator.encoder_, architecture, X)

    @cached_property
    def out_of_fold(self) -> OutOfFold | None:  # type: ignore[override]
        # With many classes oof_prediction_ is large, so it is read only where a pickle stored it.
        if (oof := getattr(self.estimator, "_oof_", None)) is not None:
            row_count = oof["row_count"]
            row_indices = oof["rows"]
            values = oof["values"]
        elif (values := getattr(self.estimator, "oof_prediction_", None)) is not None:
            row_count = len(values)
            row_indices = np.flatnonzero(~np.isnan(values.reshape(row_count, -1)[:, 0]))
            values = values[row_indices]
        else:
            return None
        predictions = values[:, None] if values.ndim == 1 else values
        return OutOfFold(row_count, row_indices, predictions, self.estimator.oof_loss_)

    def get_input_fields(self, member_index: int) -> Sequence[str]:
        member = [*self.members, *self.auxiliary_members][member_index]
        return [BRANCH_FIELDS[name] for name in member.architecture.branch_names]

    def _sum_outputs(self, member_outputs: Sequence[Array]) -> Array:
        """Return the raw output of the ensemble. Those of auxiliary members are ignored."""
        weights = self.estimator.member_weights_.tolist()
        terms = [outputs * weight for outputs, weight in zip(member_outputs, weights, strict=False)]
        return sum(terms[1:], start=terms[0])

    @property
    def weighted_members(self) -> Sequence[Model]:
        return list(compress(self.members, self.estimator.member_weights_))

    def count_trained_parameters(self) -> int:
        if self.estimator.network is None:
            return super().count_trained_parameters()
        # The branches of a plain network pass the columns through unchanged.
        return sum(array.size for array in self.members[0].extract_trunk().parameters)


class InspectedClassifier(_InspectedEnsemble):
    """The view of a fitted `TabularClassifier`."""

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self._loss = self.members[0].architecture.loss
        self._is_multilabel = isinstance(self._loss, SigmoidCrossEntropy)
        self.task = "multilabel" if self._is_multilabel else "classification"
        self.classes = estimator.classes_
        if not self.l2 and not self._is_multilabel:
            self.history_metric = "Log-loss"

    def encode_targets(self, y: Any) -> FloatArray:
        classes = self.estimator.classes_
        encoding = (
            MultilabelEncoding(len(classes)) if self._is_multilabel else ClassEncoding(classes)
        )
        return encoding.encode(validate_label_array(y), None)[0]

    def predict_outputs(self, X: Any) -> FloatArray:
        return np.asarray(self.estimator.predict_proba(X))

    def compute_named_outputs(
        self,
        xp: OutputNamespace,
        member_outputs: Sequence[Array],
        coverage: float,
        quantiles: Sequence[float] = (),
    ) -> dict[str, Array]:
        logits = self._sum_outputs(member_outputs)
        return {
            "label": decode_labels(xp, logits, self.estimator.classes_, self._is_multilabel),
            "probabilities": self._loss.predict(xp, logits),
        }


class InspectedRegressor(_InspectedEnsemble):
    """The view of a fitted `TabularRegressor`."""

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.task = "regression"
        self.auxiliary_members = estimator.scale_members_
        self._encoding: ValueEncoding = estimator._get_target_encoding()
        self._quantile_model: QuantileModel = estimator._get_quantile_model()
        self.target_scale = float(self._encoding.scale.min())
        is_squared_error = isinstance(self._encoding.loss, SquaredError)
        if not is_squared_error:
            self.settings = {**self.settings, "Loss": type(self._encoding.loss).__name__}
        if is_squared_error and not self.l2 and self._encoding.output_count == 1:
            self.history_metric = "RMSE"
            for history in self.histories:
                history.cost = self._convert_to_rmse(history.cost)
                history.validation_loss = self._convert_to_rmse(history.validation_loss)

    def _convert_to_rmse(self, losses: list[float]) -> list[float]:
        """Convert halves of the standardized mean squared error to the units of y."""
        return list(np.sqrt(2 * np.abs(losses)) * self._encoding.scale.item())

    def encode_targets(self, y: Any) -> FloatArray:
        values = validate_values(y)
        values = values.reshape(len(values), *self._encoding.offset.shape)
        return self._encoding.encode(values, None)[0]

    def predict_outputs(self, X: Any) -> FloatArray:
        predictions = np.asarray(self.estimator.predict(X))
        return predictions.reshape(len(predictions), self._encoding.output_count)

    def compute_named_outputs(
        self,
        xp: OutputNamespace,
        member_outputs: Sequence[Array],
        coverage: float,
        quantiles: Sequence[float] = (),
    ) -> dict[str, Array]:
        predictions = self._encoding.decode(xp, self._sum_outputs(member_outputs))
        scales = None
        if log_scales := member_outputs[len(self.members) :]:
            mean_log_scales = sum(log_scales[1:], start=log_scales[0]) / len(log_scales)
            scales = xp.exp(xp.astype(mean_log_scales, np.float64))
        outputs = {"prediction": predictions}
        for name, levels in ("interval", to_interval_levels(coverage)), ("quantiles", quantiles):
            if len(levels):
                outputs[name] = self._quantile_model.compute(xp, predictions, scales, levels)
        if self._encoding.offset.ndim:
            return outputs
        return {name: xp.squeeze(values, axis=1) for name, values in outputs.items()}

    def decode_values(self, values: FloatArray) -> FloatArray:
        return np.asarray(values * self._encoding.scale.ravel() + self._encoding.offset.ravel())

    def predict_with_quantiles(
        self, X: Any, levels: Sequence[float]
    ) -> tuple[FloatArray, FloatArray | None]:
        values = self.estimator._predict_with_quantiles(X, levels)
        return values[:, :, 0], values[:, :, 1:]

    def compute_out_of_fold_intervals(self, coverage: float) -> FloatArray | None:
        oof = getattr(self.estimator, "_oof_", None)
        if oof is None:
            return None
        predictions = oof["values"].reshape(-1, self._encoding.output_count)
        bounds: FloatArray = self._quantile_model.compute(
            NUMPY_OUTPUTS, predictions, self.estimator._oof_scales_, to_interval_levels(coverage)
        )
        return bounds


def _describe_settings(estimator: Any) -> dict[str, str]:
    """Return the hyperparameters that a report lists."""
    settings = {}
    network = estimator.network
    if network is None:
        settings["Effort"] = estimator.effort
    else:
        for name, option in ("Activation", network.activation), ("Optimizer", network.optimizer):
            settings[name] = option if isinstance(option, str) else type(option).__name__
        settings["Penalty λ"] = f"{network.l2:g}"
    if isinstance(estimator.random_state, int):
        settings["Seed"] = str(estimator.random_state)
    return settings
