"""From a fitted table to trained members: the folds, the search, and the refit on all rows."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chainrule.estimators.tabular.architecture import build_architecture
from chainrule.estimators.tabular.inputs import BranchMatrices, select_branch_inputs
from chainrule.estimators.tabular.member_trainer import MemberTrainer
from chainrule.estimators.tabular.plain import PlainNetwork, concatenate_plain_inputs
from chainrule.estimators.tabular.preparation import FitArguments, FittedTable, TargetValidator
from chainrule.estimators.tabular.search import SearchResult, count_search_tasks, run_search
from chainrule.estimators.tabular.time_budget import TimeBudget
from chainrule.estimators.tabular.training_data import make_training_data
from chainrule.estimators.tabular.validation import Validation, make_validation
from chainrule.training.loop import Callback

SCORING_TIME_FRACTION = 0.4
"""Of the remaining time, for the search that only gives the scores before a refit."""


class FitOptions(NamedTuple):
    """The validated settings of one fit, other than its data and its plan."""

    cv: Any
    seed: int
    thread_count: int
    budget: TimeBudget
    callbacks: Sequence[Callback]
    checkpoint_directory: Path | None


class EnsembleFit(NamedTuple):
    """The results of training.

    ``final`` has the members to keep, and ``scoring`` the out-of-fold outputs to report. They are
    the same object unless `Validation.refit_folds` is set.
    """

    table: FittedTable
    validation: Validation
    trainer: MemberTrainer
    scoring: SearchResult
    final: SearchResult


def _make_input_selector(table: FittedTable) -> Callable[[BranchMatrices], list[Any]]:
    """Return the function that picks the inputs from a streamed partition, for every candidate."""
    settings = table.plan.brackets[0].candidates[0].settings
    if isinstance(settings, PlainNetwork):
        return partial(concatenate_plain_inputs, table.encoder)
    architecture = build_architecture(table.encoder, 1, table.target_encoding.loss, settings)
    return partial(select_branch_inputs, architecture=architecture)


def fit_ensemble(
    table: FittedTable, arguments: FitArguments, validate_y: TargetValidator, options: FitOptions
) -> EnsembleFit:
    """Make the folds, and run the search of ``table.plan`` on them."""
    rng = np.random.default_rng(options.seed)
    validation = make_validation(table, arguments, validate_y, options.cv, rng)
    data = make_training_data(table, validation, validate_y, _make_input_selector(table), rng)
    budget = options.budget
    create_trainer = partial(
        MemberTrainer,
        data=data,
        budget=budget,
        thread_count=options.thread_count,
        checkpoint_directory=options.checkpoint_directory,
    )
    final_folds = validation.refit_folds or validation.folds
    budget.task_count = count_search_tasks(table.plan, final_folds)
    scoring = None
    if validation.refit_folds:
        budget.task_count += count_search_tasks(table.plan, validation.folds)
        with budget.restrict(SCORING_TIME_FRACTION):
            scoring_trainer = create_trainer("scoring")
            scoring = run_search(scoring_trainer, table.plan, validation.folds, options.seed)
    trainer = create_trainer("ensemble", first_member_callbacks=options.callbacks)
    final = run_search(trainer, table.plan, final_folds, options.seed)
    return EnsembleFit(table, validation, trainer, scoring or final, final)
