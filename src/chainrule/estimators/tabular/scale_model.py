"""Small networks that predict the size of a row's error, which sets the width of its interval."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from chainrule.engines.model import Model
from chainrule.estimators.tabular.folds import Fold
from chainrule.estimators.tabular.hyperparameters import Hyperparameters
from chainrule.estimators.tabular.inputs import EncodedDataset
from chainrule.estimators.tabular.member_trainer import MemberTask, MemberTrainer
from chainrule.estimators.tabular.time_budget import TimeBudget
from chainrule.formulas.losses import Gamma
from chainrule.utils.array_types import Float64Array, IndexArray

MIN_ROW_COUNT = 200
MAX_OVERRUN = 0.03
MIN_RELATIVE_ERROR = 0.02
"""The floor of an absolute error, relative to the mean. It keeps the scales away from zero."""


class ScaleModel(NamedTuple):
    """Members whose mean raw output is the log-scale, and (rows, outputs) held-out scales."""

    members: list[Model]
    held_out_scales: Float64Array


def _make_settings(row_count: int) -> Hyperparameters:
    return Hyperparameters(
        hidden_sizes=(48, 48),
        batch_size=128,
        epochs=10,
        min_step_count=240,
        dropout=0.1,
        weight_decay=min(max(200 / row_count, 0.05), 0.3),
        learning_rate=0.04,
        frequency_scale=0.3,
        tolerance=0.0,
    )


def _split_in_halves(rows: IndexArray, folds: Sequence[Fold]) -> tuple[IndexArray, IndexArray]:
    """Split the sorted ``rows`` between alternate folds if possible, which keeps groups whole."""
    is_first = np.isin(rows, np.concatenate([fold.held_out for fold in folds[::2]]))
    if not 0.2 < is_first.mean() < 0.8:
        is_first = np.random.default_rng(0).random(len(rows)) < 0.5
    return rows[is_first], rows[~is_first]


def fit_scale_model(
    trainer: MemberTrainer, folds: Sequence[Fold], rows: IndexArray, residuals: Float64Array
) -> ScaleModel | None:
    """Train a network on each half of the held-out ``rows``, and predict the other half.

    ``trainer`` is that of the ensemble, and ``residuals`` has shape (rows, outputs). Return None
    if there are too few rows, or if the time limit is already overrun.
    """
    # The search may use up its whole budget. These networks fit in the time that is kept beyond it.
    budget = trainer.budget
    if len(rows) < MIN_ROW_COUNT or budget.remaining_seconds < -MAX_OVERRUN * budget.limit_seconds:
        return None
    errors = np.abs(residuals)
    relative_errors = errors / np.maximum(errors.mean(axis=0), np.finfo(float).tiny)
    validation = trainer.data.validation
    targets = np.ones((validation.row_count, residuals.shape[1]), np.float32)
    targets[rows] = np.maximum(relative_errors, MIN_RELATIVE_ERROR)
    dataset = EncodedDataset(validation.matrices, targets, None)
    data = replace(
        trainer.data,
        loss=Gamma(),
        prior=np.zeros(residuals.shape[1]),
        training=dataset,
        validation=dataset,
        streamed_source=None,
        is_distributed=False,
    )
    first_half, second_half = _split_in_halves(rows, folds)
    settings = _make_settings(len(rows))
    tasks = [
        MemberTask(str(index), settings, fold, seed=index)
        for index, fold in enumerate([Fold(first_half, second_half), Fold(second_half, first_half)])
    ]
    scale_trainer = MemberTrainer(
        "scale", data, TimeBudget(budget.start_time), trainer.thread_count
    )
    members = []
    log_scales = np.empty(residuals.shape)
    for task, member in zip(tasks, scale_trainer.train_in_parallel(tasks), strict=True):
        assert member is not None
        members.append(member.model)
        log_scales[rows.searchsorted(task.fold.held_out)] = member.held_out_outputs
    return ScaleModel(members, np.exp(log_scales))
