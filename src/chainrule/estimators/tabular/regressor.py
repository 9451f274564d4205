"""Regression on a raw table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from chainrule.data.out_of_core import accept_lazy_input
from chainrule.data.out_of_core.dataset import PartitionedDataset
from chainrule.engines.model import Model
from chainrule.estimators.fitted_model import FittedModel
from chainrule.estimators.tabular.base import TabularEstimator
from chainrule.estimators.tabular.calibration import AffineCorrection
from chainrule.estimators.tabular.fitting import EnsembleFit
from chainrule.estimators.tabular.inputs import BranchMatrices, LabeledTable, count_rows, take_rows
from chainrule.estimators.tabular.inspection import InspectedRegressor
from chainrule.estimators.tabular.intervals import (
    QuantileModel,
    bin_residuals,
    to_interval_levels,
    validate_levels,
)
from chainrule.estimators.tabular.plain import PlainNetwork
from chainrule.estimators.tabular.portfolio import Effort
from chainrule.estimators.tabular.scale_model import fit_scale_model
from chainrule.estimators.tabular.targets import (
    NUMPY_OUTPUTS,
    ValueEncoding,
    resolve_regression_loss,
    validate_values,
)
from chainrule.formulas.losses import AbsoluteError, Loss
from chainrule.metrics import score_regression
from chainrule.utils.array_types import Float64Array, FloatArray

MAX_MEAN_CORRECTION_ROWS = 100_000


@dataclass(frozen=True)
class _ValueHandler:
    """The `TargetHandler` of a regressor."""

    loss: Loss

    def validate(self, y: Any) -> FloatArray:
        return validate_values(y)

    def fit_encoding(
        self, table: LabeledTable, dataset: PartitionedDataset | None
    ) -> ValueEncoding:
        return ValueEncoding.fit(table.y, table.sample_weight, self.loss)


class TabularRegressor(RegressorMixin, TabularEstimator):  # type: ignore[misc]
    """Predict one or more numbers from a raw data frame or array, without tuning.

    Parameters
    ----------
    loss : str or Loss, default="squared_error"
        "squared_error", "poisson" for counts and rates, "gamma" for positive amounts and "tweedie"
        for amounts that are often 0 all predict the mean. "absolute_error" predicts the median.
    effort : {"fast", "default", "best"}, default="default"
        The size of the search over networks.
    time_limit : float, optional
        Seconds for `fit`. The search is cut short, or at the default effort extended, to fit.
    categorical : list of str or int, optional
        The names or indices of columns to read as categories, whatever their dtype.
    cv : int, splitter or iterable of (train, test) indices, optional
        The folds. By default they are shuffled.
    network : PlainNetwork, optional
        One plain network of your own design, in place of those that ``effort`` chooses.
    n_threads : int, optional
        By default, every core. The result does not depend on it.
    random_state : int, RandomState or None, default=0
        The seed of the folds, the initial weights and the order of the rows.
    verbose : bool, default=False
        Whether to draw a progress bar.

    Attributes
    ----------
    columns_ : list of ColumnSummary
        How each column was read. `summary` formats it.
    feature_importances_ : ndarray of shape (columns,)
        Each column's fraction of the mean absolute `attributions`.
    oof_prediction_ : ndarray with the shape of y
        Out-of-fold predictions. NaN where no member held a row out.
    oof_score_, oof_loss_ : float
        Their R² and root mean squared error.
    oof_metrics_ : dict
        Their "rmse", "mae" and "r2", and under "baseline" those of always predicting the mean.
    portfolio_ : list of dict
        The name, ensemble weight, member count and validation loss of each candidate.
    history_ : list of dict
        For each member, its losses on the scaled target after each round.
    """

    def __init__(
        self,
        *,
        loss: str | Loss = "squared_error",
        effort: Effort = "default",
        time_limit: float | None = None,
        categorical: Any = None,
        cv: Any = None,
        network: PlainNetwork | None = None,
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
        self.loss = loss

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _create_target_handler(self) -> _ValueHandler:
        return _ValueHandler(resolve_regression_loss(self.loss))

    def _get_target_encoding(self) -> ValueEncoding:
        loss = self.members_[0].architecture.loss
        return ValueEncoding(loss, self.target_mean_, self.target_scale_, self.lower_bound_)

    def _get_quantile_model(self) -> QuantileModel:
        return QuantileModel(self.residual_bin_centers_, self.residuals_, self.lower_bound_.ravel())

    def _finish_fit(self, fit: EnsembleFit) -> None:
        encoding = fit.table.target_encoding
        assert isinstance(encoding, ValueEncoding)
        self.target_mean_ = encoding.offset
        self.target_scale_ = encoding.scale
        self.lower_bound_ = encoding.lower_bound
        outputs = fit.scoring.outputs
        if not isinstance(encoding.loss, AbsoluteError):
            correction = self._fit_mean_correction(fit, encoding)
            correction.apply_to_members(self.members_)
            if fit.scoring is fit.final:
                outputs = correction.apply_to_outputs(outputs)

        rows = fit.scoring.scored_rows
        predictions = encoding.decode(NUMPY_OUTPUTS, outputs)
        y = fit.validation.y[rows].reshape(predictions.shape)
        self._oof_ = {
            "row_count": len(fit.validation.y),
            "rows": rows,
            "values": self._reshape_like_y(predictions),
        }
        self.oof_metrics_: dict[str, Any] = {}
        if len(rows) > 1:
            scores, baseline = score_regression(y, predictions, fit.validation.take_weights(rows))
            self.oof_metrics_ = {**scores, "baseline": baseline}
        self.oof_score_ = self.oof_metrics_.get("r2", math.nan)
        self.oof_loss_ = self.oof_metrics_.get("rmse", math.nan)
        self._fit_intervals(fit, predictions, y - predictions)

    def _fit_mean_correction(self, fit: EnsembleFit, encoding: ValueEncoding) -> AffineCorrection:
        table = fit.table
        rows = table.usable_rows
        if len(rows) > MAX_MEAN_CORRECTION_ROWS:
            rows = np.random.default_rng(0).choice(rows, MAX_MEAN_CORRECTION_ROWS, replace=False)
        outputs = self._compute_raw_outputs(take_rows(table.training.matrices, rows))
        weights = table.table.sample_weight
        return encoding.fit_mean_correction(
            outputs, table.table.y[rows], None if weights is None else weights[rows]
        )

    def _fit_intervals(
        self, fit: EnsembleFit, predictions: Float64Array, residuals: Float64Array
    ) -> None:
        self.scale_members_: list[Model] = []
        self._oof_scales_ = None
        if self.network is None:
            rows = fit.scoring.scored_rows
            if scale_model := fit_scale_model(fit.trainer, fit.validation.folds, rows, residuals):
                self.scale_members_, self._oof_scales_ = scale_model
                residuals = residuals / scale_model.held_out_scales
        # The residuals of other models than the final one show its spread, but not its bias.
        self.residual_bin_centers_, self.residuals_ = bin_residuals(
            predictions, residuals, is_symmetric=fit.scoring is not fit.final
        )

    def _make_attribution_seeds(self, matrices: BranchMatrices) -> list[FloatArray]:
        shape = count_rows(matrices), self.target_mean_.size
        return [np.broadcast_to(row, shape) for row in np.eye(shape[1], dtype=np.float32)]

    def _reshape_like_y(self, values: FloatArray) -> FloatArray:
        """Drop the output axis of (rows, outputs, ...) ``values`` if y had none."""
        return values if self.target_mean_.ndim else values[:, 0]

    def _predict_block(self, matrices: BranchMatrices) -> FloatArray:
        outputs = self._compute_raw_outputs(matrices)
        return np.asarray(self._get_target_encoding().decode(NUMPY_OUTPUTS, outputs))

    def _predict_with_quantiles(self, X: Any, levels: Sequence[float]) -> FloatArray:
        """Return (rows, outputs, 1 + levels): the prediction, then the quantile at each level."""

        def predict_block(matrices: BranchMatrices) -> FloatArray:
            predictions = self._predict_block(matrices)
            scales = None
            if members := self.scale_members_:
                weights = np.full(len(members), 1 / len(members))
                log_scales = self._sum_member_outputs("scale", members, weights, matrices)
                scales = np.exp(log_scales, dtype=np.float64)
            quantiles = self._get_quantile_model().compute(
                NUMPY_OUTPUTS, predictions, scales, levels
            )
            return np.concatenate([predictions[:, :, None], quantiles], axis=2)

        return self._map_encoded_blocks(X, predict_block)

    def as_fitted_model(self) -> FittedModel:
        """Return the view of this fit that export, reports and explanations read."""
        return InspectedRegressor(self)

    @accept_lazy_input
    def predict(self, X: Any) -> FloatArray:
        """Return predictions of shape (rows,), or (rows, outputs) if y had columns."""
        return self._reshape_like_y(self._map_encoded_blocks(X, self._predict_block))

    @accept_lazy_input
    def predict_quantiles(self, X: Any, quantiles: Sequence[float] = (0.1, 0.5, 0.9)) -> FloatArray:
        """Return quantiles of the distribution of y in each row. They never cross.

        Parameters
        ----------
        X : data frame or array-like of shape (rows, columns)
        quantiles : sequence of float
            The levels, each between 0 and 1.

        Returns
        -------
        ndarray of shape (rows, len(quantiles)), or (rows, outputs, len(quantiles))
            A quantile is infinite if too few rows were held out to estimate it.
        """
        values = self._predict_with_quantiles(X, validate_levels(quantiles))
        return self._reshape_like_y(values[:, :, 1:])

    def predict_interval(self, X: Any, coverage: float = 0.9) -> FloatArray:
        """Return bounds that contain y with probability ``coverage``, with equal tails.

        Returns
        -------
        ndarray of shape (rows, 2) or (rows, outputs, 2)
            The bounds are infinite if too few rows were held out: under 9 for 0.9, for example.
        """
        return self.predict_quantiles(X, to_interval_levels(coverage))

    @accept_lazy_input
    def attributions(self, X: Any) -> FloatArray:
        """Return how far each column moves a row's prediction from that of the typical row.

        Returns
        -------
        ndarray of shape (rows, columns), or (rows, columns, outputs) if y had columns
            In the units of y; with the Poisson, gamma and Tweedie losses, of its logarithm.
        """
        attributions = self._compute_attributions(X)
        if not self._get_target_encoding().has_log_link:
            attributions = attributions * self.target_scale_
        return attributions if self.target_mean_.ndim else attributions[:, :, 0]
