"""Fitting a tabular estimator to a `TrainingTable`, and saving it with its report."""

import shlex
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

import chainrule
from chainrule.estimators.fitted_model import inspect_model
from chainrule.tables.files import quote_value
from chainrule.tables.leaks import find_leaks
from chainrule.workflow.model_file import METADATA_KEY, iter_row_slices
from chainrule.workflow.progress import ProgressCallback
from chainrule.workflow.scores import ScoreAccumulator, ScoreSummary
from chainrule.workflow.spooling import SpooledDataset
from chainrule.workflow.training_table import TrainingTable
from chainrule.workflow.validation_splits import describe_validation, make_validation_arguments

# The default number of epochs of a plain network shows it about this many rows in total.
PLAIN_ROW_BUDGET = 500_000
MIN_PLAIN_EPOCH_COUNT = 20
MAX_PLAIN_EPOCH_COUNT = 2_000
LBFGS_ITERATION_COUNT = 200


@dataclass(frozen=True)
class TrainingOptions:
    """The options of ``chainrule train`` that concern the fit.

    Attributes
    ----------
    plain_network : dict or None
        Arguments of `PlainNetwork`, to train one in place of the default networks.
    record_training : bool
        Whether to attach a `TrainingRecorder`, for a report.
    """

    loss: str | None = None
    effort: Literal["fast", "default", "best"] = "default"
    time_limit: float | None = None
    seed: int = 0
    thread_count: int | None = None
    plain_network: dict[str, Any] | None = None
    checkpoint_directory: Path | None = None
    record_training: bool = False


class TrainingRun:
    """An estimator fitted to `table`, with its out-of-fold scores.

    Attributes
    ----------
    fitted : FittedModel
    fit_seconds : float
    scores : ScoreSummary or None
        None if no row was held out.
    leaks : dict of str to float
        The result of `find_leaks`.
    """

    def __init__(
        self, table: TrainingTable, options: TrainingOptions, report_progress: ProgressCallback
    ) -> None:
        self.table = table
        self._recorder = chainrule.TrainingRecorder() if options.record_training else None
        estimator = _create_estimator(table, options)
        fit_arguments = self._get_fit_arguments(estimator)
        start_time = time.perf_counter()
        estimator.fit(
            **fit_arguments,
            progress=report_progress,
            callbacks=[self._recorder] if self._recorder else None,
            checkpoint=options.checkpoint_directory,
        )
        self.fit_seconds = time.perf_counter() - start_time
        estimator.encoder_ = estimator.encoder_.with_schema(table.schema)
        self.fitted = inspect_model(estimator)
        self._scored_rows = _read_scored_rows(table, estimator)
        self.scores = self._score_out_of_fold()
        X, y, _ = self._split_columns(self._scored_rows)
        is_classification = table.task != "regression"
        self.leaks = find_leaks(
            estimator.encoder_, X, y.to_numpy(), is_classification=is_classification
        )

    def _get_fit_arguments(self, estimator: Any) -> dict[str, Any]:
        rows = self.table.rows
        if isinstance(rows, SpooledDataset):
            return {"X": rows, "y": self.table.roles.targets}
        X, y, weights = self._split_columns(rows)
        splitter, groups = make_validation_arguments(rows, self.table.roles, self.table.file.log)
        estimator.set_params(cv=splitter)
        return {"X": X, "y": y, "sample_weight": weights, "groups": groups}

    def _split_columns(
        self, rows: pl.DataFrame
    ) -> tuple[pl.DataFrame, pl.DataFrame | pl.Series, pl.Series | None]:
        """Return X, y and the weights, as an estimator takes them."""
        roles = self.table.roles
        y = (
            rows[roles.targets[0]]
            if len(roles.targets) == 1
            else rows[roles.targets].cast(pl.Float64)
        )
        return rows[roles.features], y, rows[roles.weight] if roles.weight else None

    def _score_out_of_fold(self) -> ScoreSummary | None:
        out_of_fold = self.fitted.out_of_fold
        assert out_of_fold is not None
        roles = self.table.roles
        targets = self._scored_rows[roles.targets]
        accumulator = ScoreAccumulator(self.fitted)
        for rows in iter_row_slices(len(out_of_fold.row_indices), self.fitted):
            indices = out_of_fold.row_indices[rows]
            weights = self._scored_rows[roles.weight][indices] if roles.weight else None
            accumulator.add(targets[indices], out_of_fold.predictions[rows], weights)
        return accumulator.summarize()

    @property
    def warnings(self) -> list[str]:
        """A sentence about each likely leak."""
        return [
            f"{quote_value(name)} alone nearly determines the target ({fraction:.0%}), so it may"
            f" be a leak. If it is not known at prediction time, give --drop {shlex.quote(name)}."
            for name, fraction in self.leaks.items()
        ]

    def summarize(self) -> dict[str, Any]:
        """Return what both the model file and ``--json`` record of the run."""
        roles = self.table.roles
        return {
            "task": self.table.task,
            "target": roles.targets[0] if len(roles.targets) == 1 else roles.targets,
            "rows": self.table.row_count,
            "weight_column": roles.weight,
            "time_column": roles.time,
            "group_column": roles.group,
            "out_of_fold": self.scores,
            "leaks": list(self.leaks),
        }

    def save_model(self, path: Path) -> None:
        """Save the estimator, with what `ModelFile` needs to read later files."""
        table = self.table
        # The encoder has the schema of the features.
        label_names = [*table.roles.targets, *filter(None, [table.roles.weight])]
        metadata = self.summarize() | {
            "file": table.file.path.name,
            "names": table.file.column_names,
            "has_header": table.file.has_header,
            "schema": table.schema.select(label_names).to_dict(),
        }
        chainrule.save(self.fitted.estimator, path, metadata={METADATA_KEY: metadata})

    def save_report(self, path: Path) -> None:
        """Write the HTML report. Of several targets, most plots describe the first."""
        X, y, weights = self._split_columns(self._scored_rows)
        report = chainrule.Report(
            self.fitted.estimator,
            X,
            y,
            sample_weight=weights,
            recorder=self._recorder,
            out_of_fold=True,
            title=self.table.file.path.name,
            notes=[*self.table.file.log.notes, *describe_validation(self.table.roles)],
            warnings=self.warnings,
        )
        report.save(path)


def _create_estimator(table: TrainingTable, options: TrainingOptions) -> Any:
    network = None
    if options.plain_network is not None:
        epoch_count = LBFGS_ITERATION_COUNT
        if options.plain_network.get("optimizer") != "lbfgs":
            epoch_count = max(PLAIN_ROW_BUDGET // table.row_count, MIN_PLAIN_EPOCH_COUNT)
            epoch_count = min(epoch_count, MAX_PLAIN_EPOCH_COUNT)
        arguments: dict[str, Any] = {"epochs": epoch_count, **options.plain_network}
        network = chainrule.PlainNetwork(**arguments)
    label_names = {column.name for column in table.schema.columns if column.kind == "category"}
    is_regression = table.task == "regression"
    estimator_class = chainrule.TabularRegressor if is_regression else chainrule.TabularClassifier
    loss_argument: dict[str, Any] = {"loss": options.loss} if options.loss else {}
    return estimator_class(
        **loss_argument,
        effort=options.effort,
        time_limit=options.time_limit,
        categorical=[name for name in table.roles.features if name in label_names],
        network=network,
        n_threads=options.thread_count,
        random_state=options.seed,
    )


def _read_scored_rows(table: TrainingTable, estimator: Any) -> pl.DataFrame:
    """Return the rows that the estimator's out-of-fold predictions correspond to."""
    if not isinstance(table.rows, SpooledDataset):
        return table.rows
    # An estimator loads a small dataset whole, and then has a prediction for every row.
    row_indices = getattr(estimator, "oof_rows_", None)
    return table.rows.read_rows(np.arange(table.row_count) if row_indices is None else row_indices)
