"""Classification of the rows of a raw table."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from chainrule.data.out_of_core import accept_lazy_input
from chainrule.data.out_of_core.dataset import PartitionedDataset
from chainrule.estimators.fitted_model import FittedModel
from chainrule.estimators.tabular.base import TabularEstimator
from chainrule.estimators.tabular.calibration import fit_temperature
from chainrule.estimators.tabular.fitting import EnsembleFit
from chainrule.estimators.tabular.inputs import BranchMatrices, LabeledTable, count_rows
from chainrule.estimators.tabular.inspection import InspectedClassifier
from chainrule.estimators.tabular.plain import PlainNetwork
from chainrule.estimators.tabular.portfolio import Effort
from chainrule.estimators.tabular.targets import (
    NUMPY_OUTPUTS,
    ClassEncoding,
    MultilabelEncoding,
    TargetEncoding,
    decode_labels,
    validate_label_array,
)
from chainrule.formulas.activations import softplus
from chainrule.formulas.losses import SigmoidCrossEntropy
from chainrule.formulas.namespace import NumpyNamespace
from chainrule.metrics import score_classification, score_multilabel
from chainrule.tables.limits import MAX_CLASS_COUNT
from chainrule.utils.array_types import FloatArray


def _validate_class_count(class_count: int) -> None:
    if class_count > MAX_CLASS_COUNT:
        raise ValueError(
            f"y has {class_count:,} classes or labels, but the limit is {MAX_CLASS_COUNT:,}. "
            "Merge the rare ones or, to predict a number, use TabularRegressor."
        )


@dataclass(frozen=True)
class _LabelHandler:
    """The `TargetHandler` of a classifier."""

    class_weight: Any

    def validate(self, y: Any) -> NDArray[Any]:
        return validate_label_array(y)

    def fit_encoding(
        self, table: LabeledTable, dataset: PartitionedDataset | None
    ) -> TargetEncoding:
        if table.y.ndim == 2:
            if self.class_weight is not None:
                raise ValueError("class_weight must be None for multilabel y. Use sample_weight.")
            _validate_class_count(table.y.shape[1])
            return MultilabelEncoding(table.y.shape[1])
        class_count = len(np.unique(table.y))
        if class_count > max(100, len(table.y) / 2):
            raise ValueError(
                f"y has {class_count} values in {len(table.y)} rows, but a classifier needs "
                "classes. To predict a number, use TabularRegressor."
            )
        labels = table.y
        weights = table.sample_weight
        if dataset is not None:  # the sample may lack a rare class
            labels, weights = dataset.count_labels()
        encoding = ClassEncoding.fit(self.validate(labels), weights, self.class_weight)
        _validate_class_count(encoding.output_count)
        return encoding


class TabularClassifier(ClassifierMixin, TabularEstimator):  # type: ignore[misc]
    """Predict calibrated class probabilities from a raw data frame or array, without tuning.

    y is one column of labels or, for multilabel classification, a matrix of 0 and 1.

    Parameters
    ----------
    effort : {"fast", "default", "best"}, default="default"
        The size of the search over networks.
    time_limit : float, optional
        Seconds for `fit`. The search is cut short, or at the default effort extended, to fit.
    categorical : list of str or int, optional
        The names or indices of columns to read as categories, whatever their dtype.
    cv : int, splitter or iterable of (train, test) indices, optional
        The folds. By default they are shuffled and stratified.
    network : PlainNetwork, optional
        One plain network of your own design, in place of those that ``effort`` chooses.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's rows. The probabilities shift with it.
    n_threads : int, optional
        By default, every core. The result does not depend on it.
    random_state : int, RandomState or None, default=0
        The seed of the folds, the initial weights and the order of the rows.
    verbose : bool, default=False
        Whether to draw a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The sorted labels; for multilabel y, its column indices.
    columns_ : list of ColumnSummary
        How each column was read. `summary` formats it.
    feature_importances_ : ndarray of shape (columns,)
        Each column's fraction of the mean absolute `attributions`.
    oof_prediction_ : ndarray of shape (rows, classes)
        Out-of-fold probabilities. NaN where no member held a row out.
    oof_score_, oof_loss_ : float
        Their accuracy and log-loss.
    oof_metrics_ : dict
        Their "accuracy", "log_loss", "auc" and "average_precision", and under "baseline" those of
        always predicting the class frequencies.
    portfolio_ : list of dict
        The name, ensemble weight, member count and validation loss of each candidate.
    history_ : list of dict
        For each member, its losses after each round.
    """

    def __init__(
        self,
        *,
        effort: Effort = "default",
        time_limit: float | None = None,
        categorical: Any = None,
        cv: Any = None,
        network: PlainNetwork | None = None,
        class_weight: Any = None,
        n_threads: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            effort=effort,
            time_limit=time_limit,
            categorical=categorical,
            cv=cv,
            network=network,
            n_threads=n_threads,
            random_state=random_state,
            verbose=verbose,
        )
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _create_target_handler(self) -> _LabelHandler:
        return _LabelHandler(self.class_weight)

    def _is_multilabel(self) -> bool:
        return isinstance(self.members_[0].architecture.loss, SigmoidCrossEntropy)

    def _finish_fit(self, fit: EnsembleFit) -> None:
        encoding = fit.table.target_encoding
        self.classes_ = np.arange(encoding.output_count)
        if isinstance(encoding, ClassEncoding):
            self.classes_ = encoding.classes
        logits = fit.scoring.outputs
        if len(fit.final.scored_rows):
            targets, weights = fit.validation.dataset.take_targets(fit.final.scored_rows)
            correction = fit_temperature(fit.final.outputs, targets, weights, encoding.loss)
            correction.apply_to_members(self.members_)
            if fit.scoring is fit.final:
                logits = correction.apply_to_outputs(logits)

        rows = fit.scoring.scored_rows
        with np.errstate(over="ignore"):
            probabilities = encoding.loss.predict(NumpyNamespace(logits.dtype), logits)
        self._oof_ = {"row_count": len(fit.validation.y), "rows": rows, "values": probabilities}
        self.oof_metrics_: dict[str, Any] = {}
        if len(rows):
            targets = fit.validation.dataset.targets[rows].astype(np.intp)
            score = score_multilabel if self._is_multilabel() else score_classification
            scores, baseline = score(targets, probabilities, fit.validation.take_weights(rows))
            self.oof_metrics_ = {**scores, "baseline": baseline}
        self.oof_score_ = self.oof_metrics_.get("accuracy", math.nan)
        self.oof_loss_ = self.oof_metrics_.get("log_loss", math.nan)

    def _make_attribution_seeds(self, matrices: BranchMatrices) -> list[FloatArray]:
        class_count = len(self.classes_)
        shape = count_rows(matrices), class_count
        if self._is_multilabel():
            return [np.broadcast_to(row, shape) for row in np.eye(class_count, dtype=np.float32)]
        if class_count == 2:
            return [np.broadcast_to(np.array([-1, 1], np.float32), shape)]
        predicted_indices = self._compute_raw_outputs(matrices).argmax(axis=1)
        is_predicted = predicted_indices[:, None] == np.arange(class_count)
        return [(is_predicted - 1 / class_count).astype(np.float32)]

    def as_fitted_model(self) -> FittedModel:
        """Return the view of this fit that export, reports and explanations read."""
        return InspectedClassifier(self)

    @accept_lazy_input
    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable classes, (rows,); for multilabel y, 0 or 1, (rows, labels)."""

        def predict_block(matrices: BranchMatrices) -> NDArray[Any]:
            logits = self._compute_raw_outputs(matrices)
            return np.asarray(
                decode_labels(NUMPY_OUTPUTS, logits, self.classes_, self._is_multilabel())
            )

        return self._map_encoded_blocks(X, predict_block)

    @accept_lazy_input
    def predict_proba(self, X: Any) -> FloatArray:
        """Return probabilities of shape (rows, classes), in the order of ``classes_``."""
        return self._map_encoded_blocks(
            X, lambda matrices: np.exp(self._compute_log_proba(matrices))
        )

    @accept_lazy_input
    def predict_log_proba(self, X: Any) -> FloatArray:
        """Return the logarithm of `predict_proba`, finite even where that rounds to 0."""
        return self._map_encoded_blocks(X, self._compute_log_proba)

    def _compute_log_proba(self, matrices: BranchMatrices) -> FloatArray:
        logits = self._compute_raw_outputs(matrices).astype(np.float64)
        if self._is_multilabel():
            return np.asarray(-softplus(NUMPY_OUTPUTS, -logits))
        logits -= logits.max(axis=1, keepdims=True)
        return np.asarray(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))

    @accept_lazy_input
    def attributions(self, X: Any) -> FloatArray:
        """Return how far each column moves a row's prediction from that of the typical row.

        Returns
        -------
        ndarray of shape (rows, columns), or (rows, columns, labels) for multilabel y
            With two classes, the unit is the log-odds of ``classes_[1]``, and for a label, its
            log-odds. With more classes, it is the predicted class's logit minus the mean logit.
        """
        attributions = self._compute_attributions(X)
        return attributions if self._is_multilabel() else attributions[:, :, 0]
