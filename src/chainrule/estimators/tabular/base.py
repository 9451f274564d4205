"""The parameters and the ``fit`` method that both tabular estimators share."""

import copy
import math
import os
import re
import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Tags, TransformerTags, check_random_state

from chainrule.estimators.tabular.attribution import compute_typical_row
from chainrule.estimators.tabular.ensemble import FittedEnsemble
from chainrule.estimators.tabular.fitting import EnsembleFit, FitOptions, fit_ensemble
from chainrule.estimators.tabular.inputs import (
    BranchMatrices,
    count_rows,
    take_rows,
    warn_about_table,
)
from chainrule.estimators.tabular.plain import PlainNetwork
from chainrule.estimators.tabular.portfolio import (
    EFFORTS,
    MANY_OUTPUTS,
    Effort,
    SearchPlan,
    TableShape,
    plan_plain_network,
    plan_search,
)
from chainrule.estimators.tabular.predictor import EnsemblePredictor
from chainrule.estimators.tabular.preparation import (
    FitArguments,
    FittedTable,
    TargetHandler,
    fit_table,
)
from chainrule.estimators.tabular.time_budget import ProgressCallback, TimeBudget, report_progress
from chainrule.estimators.tabular.trend import fit_trend_member
from chainrule.tables.leaks import find_leaks
from chainrule.training.callbacks import validate_callbacks
from chainrule.training.lbfgs import limit_blas_threads
from chainrule.training.loop import Callback
from chainrule.utils.arithmetic import ceil_div
from chainrule.utils.cores import count_available_cores
from chainrule.utils.validation import validate_float

TRAINING_TIME_FRACTION = 0.92
"""Of ``time_limit``. The rest is reserved for calibration and importances."""

IMPORTANCE_ROW_COUNT = 256
MAX_IMPORTANCE_OUTPUTS = 8
"""Of a target with more columns, importances are computed on an evenly spaced subset."""


def _prepare_checkpoint_directory(directory: Path) -> None:
    directory.mkdir(exist_ok=True)
    for path in sorted(directory.iterdir()):
        if re.fullmatch(r"member-\d+\.safetensors", path.name):
            raise ValueError(
                f"The checkpoint directory {directory} holds {path.name} from an earlier version "
                "of chainrule, which trained other networks. It is unchanged. Finish that run "
                "with that version, or choose another directory."
            )


def _warn_of_leaks(table: FittedTable, is_classification: bool) -> None:
    frame = table.table.frame
    rows = table.usable_rows
    if len(rows) < frame.row_count:
        frame = frame.select_rows(rows)
    leaks = find_leaks(
        table.encoder, frame, table.table.y[rows], is_classification=is_classification
    )
    if leaks and len(table.encoder.columns) > 1:
        warn_about_table(
            f"Possible leak: {', '.join(map(repr, leaks))} alone nearly determines y. Remove a "
            "column from X if it is not known at prediction time, or the scores will be too high."
        )


class TabularEstimator(FittedEnsemble):
    """Fit an ensemble to a raw table. A subclass encodes, calibrates and scores y."""

    def __init__(
        self,
        *,
        effort: Effort = "default",
        time_limit: float | None = None,
        categorical: Any = None,
        cv: Any = None,
        network: PlainNetwork | None = None,
        n_threads: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.effort = effort
        self.time_limit = time_limit
        self.categorical = categorical
        self.cv = cv
        self.network = network
        self.n_threads = n_threads
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        tags.transformer_tags = TransformerTags(preserves_dtype=["float32"])
        return tags

    @abstractmethod
    def _create_target_handler(self) -> TargetHandler:
        """Return the object that validates y and fits its encoding."""

    @abstractmethod
    def _finish_fit(self, fit: EnsembleFit) -> None:
        """Store the encoding of y, calibrate the members, and score the out-of-fold outputs."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        progress: ProgressCallback | None = None,
        callbacks: Sequence[Callback] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Fit the ensemble to a raw table. If the fit fails, the estimator is unchanged.

        Parameters
        ----------
        X : data frame or array-like of shape (rows, columns)
            It may be larger than memory: a memory map, the path of Parquet files, a polars
            LazyFrame, or a Dask array or frame.
        y : array-like of shape (rows,) or (rows, outputs), or column names
            The columns that ``y``, ``sample_weight`` or ``groups`` name are not features.
        sample_weight : array-like of shape (rows,), or a column name, optional
            Rows with weight 0 are neither trained on nor scored.
        groups : array-like of shape (rows,), or a column name, optional
            Rows with the same group are held out together. Also passed to the ``cv`` splitter.
        X_val, y_val : optional
            A validation set. Every member then trains on all of X.
        progress : callable, optional
            Called with the completed fraction of the fit, possibly from another thread.
        callbacks : list of callable, optional
            Called with an `Epoch` after each round of the first member.
        checkpoint : path, optional
            A directory for the members' progress. Repeating the call resumes from it.

        Returns
        -------
        self
        """
        start_time = time.time()
        self._validate_parameters()
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        arguments = FitArguments(X, y, sample_weight, groups, X_val, y_val)
        checkpoint_directory = None if checkpoint is None else Path(checkpoint)
        if checkpoint_directory:
            _prepare_checkpoint_directory(checkpoint_directory)
        fitted = self._copy_unfitted()
        # BLAS threads would spin on the cores that the members need.
        with report_progress(progress, self.verbose) as report, limit_blas_threads():
            time_limit = math.inf if self.time_limit is None else self.time_limit
            budget = TimeBudget(start_time, time_limit * TRAINING_TIME_FRACTION, report)
            # A fit with a checkpoint must be repeatable.
            seed = 0 if checkpoint_directory and self.random_state is None else self.random_state
            options = FitOptions(
                cv=self.cv,
                seed=check_random_state(seed).randint(2**31),
                thread_count=self._get_thread_limit() or count_available_cores(),
                budget=budget,
                callbacks=validate_callbacks(callbacks),
                checkpoint_directory=checkpoint_directory,
            )
            try:
                fitted._fit_in_place(arguments, options)
            finally:
                budget.is_cancelled = True  # stops the other threads after an error or Ctrl-C
            if report is not None:
                report(1.0)
        self.__dict__ = fitted.__dict__
        return self

    def _validate_parameters(self) -> None:
        if not isinstance(self.effort, str) or self.effort not in EFFORTS:
            raise ValueError(f"effort must be 'fast', 'default' or 'best', not {self.effort!r}.")
        if not isinstance(self.network, PlainNetwork | None):
            raise ValueError(f"network must be a PlainNetwork or None, not {self.network!r}.")
        if self.time_limit is not None:
            validate_float("time_limit", self.time_limit, above=0)

    def _copy_unfitted(self) -> Self:
        unfitted = copy.copy(self)
        unfitted.__dict__ = {
            name: value for name, value in vars(self).items() if not name.endswith("_")
        }
        return unfitted

    def _plan_search(self, shape: TableShape) -> SearchPlan:
        if self.network is not None:
            return plan_plain_network(self.network)
        return plan_search(shape, self.effort, has_time_limit=self.time_limit is not None)

    def _fit_in_place(self, arguments: FitArguments, options: FitOptions) -> None:
        handler = self._create_target_handler()
        table = fit_table(arguments, handler, self.categorical, self._plan_search)
        _warn_of_leaks(table, is_classifier(self))
        fit = fit_ensemble(table, arguments, handler.validate, options)

        frame = table.table.frame
        self.encoder_ = table.encoder
        self.n_features_in_ = frame.column_count
        if frame.column_names:
            self.feature_names_in_ = np.array(frame.column_names, object)
        if fit.validation.streamed_row_indices is not None:
            self.oof_rows_ = fit.validation.streamed_row_indices
        self.members_ = fit.final.members
        self.member_weights_ = fit.final.member_weights
        self.portfolio_ = fit.final.portfolio
        self.history_ = [
            {
                "train_loss": history.cost,
                "validation_loss": history.validation_loss,
                "best_epoch": history.best_epoch,
            }
            for history in fit.final.histories
        ]
        self._predictors_: dict[str, EnsemblePredictor] = {}
        self._finish_fit(fit)
        sample = fit.trainer.data.sample
        if table.target_encoding.output_count <= MANY_OUTPUTS:
            self._add_trend_member(sample)
        self._store_importances(sample)
        if not any("linear" in member.architecture.branch_names for member in self.members_):
            self.encoder_ = replace(self.encoder_, linear_features=[])  # which speeds up prediction

    def _add_trend_member(self, sample: BranchMatrices) -> None:
        loss = self.members_[0].architecture.loss
        if member := fit_trend_member(self.encoder_, sample, self._compute_raw_outputs, loss):
            self.members_ = [*self.members_, member]
            self.member_weights_ = np.append(self.member_weights_, 1.0)
            self.history_.append({"train_loss": [], "validation_loss": [], "best_epoch": None})

    def _store_importances(self, sample: BranchMatrices) -> None:
        self.typical_row_ = compute_typical_row(self.members_, sample)
        sample = take_rows(sample, np.arange(min(count_rows(sample), IMPORTANCE_ROW_COUNT)))
        all_seeds = self._make_attribution_seeds(sample)
        all_seeds = all_seeds[:: ceil_div(len(all_seeds), MAX_IMPORTANCE_OUTPUTS)]
        attributions = self._attribute_block(sample, all_seeds, point_count=2)
        magnitudes = np.abs(attributions).mean(axis=(0, 2))
        self.feature_importances_ = magnitudes / (magnitudes.sum() or 1)
