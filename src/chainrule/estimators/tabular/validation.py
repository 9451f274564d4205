"""The folds of a fit, and the rows on which its members are validated."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainrule.data.errors import prefix_errors
from chainrule.data.out_of_core import collect_rows
from chainrule.estimators.tabular.folds import (
    Fold,
    get_max_held_out_rows,
    make_random_folds,
    resolve_user_folds,
)
from chainrule.estimators.tabular.inputs import (
    EncodedDataset,
    LabeledTable,
    encode_table,
)
from chainrule.estimators.tabular.preparation import (
    FitArguments,
    FittedTable,
    TargetValidator,
    extract_named_columns,
    validate_table,
)
from chainrule.utils.array_types import FloatArray, IndexArray
from chainrule.utils.validation import validate_integer


@dataclass(frozen=True)
class Validation:
    """The folds of a fit, and the rows that their ``held_out`` indices refer to.

    Attributes
    ----------
    y, sample_weight : ndarray
        As the user gave them, for scoring. The weights may be None.
    streamed_row_indices : ndarray of int or None
        The indices of these rows in a streamed table, if they were drawn from one.
    refit_folds : list of Fold or None
        If some rows are in no training set of ``folds``, as with time-ordered ones, then ``folds``
        only give the scores, and the model is trained on these folds of all rows.
    """

    folds: list[Fold]
    dataset: EncodedDataset
    y: NDArray[Any]
    sample_weight: FloatArray | None
    streamed_row_indices: IndexArray | None = None
    refit_folds: list[Fold] | None = None

    def take_weights(self, rows: IndexArray) -> FloatArray | None:
        """Return the user's weights of some rows."""
        return None if self.sample_weight is None else self.sample_weight[rows]


def make_validation(
    fitted: FittedTable,
    arguments: FitArguments,
    validate_y: TargetValidator,
    cv: Any,
    rng: np.random.Generator,
) -> Validation:
    """Choose the rows that each member holds out."""
    stream = fitted.stream
    if stream and (cv is not None or fitted.groups is not None):
        raise ValueError("cv and groups need the table in memory. Give X_val and y_val instead.")
    if arguments.X_val is not None or arguments.y_val is not None:
        with prefix_errors("In X_val and y_val: "):
            if arguments.X_val is None or arguments.y_val is None or cv is not None:
                raise ValueError("give both, and leave cv as None.")
            rows = extract_named_columns(*collect_rows(arguments.X_val, arguments.y_val))
            return _make_fixed_validation(fitted, validate_table(*rows, validate_y))
    if stream:
        row_indices = stream.select_validation_rows(fitted.target_encoding.output_count)
        table = validate_table(*stream.take_sampled_rows(row_indices).arrays, validate_y)
        return _make_fixed_validation(fitted, table, row_indices)

    table = fitted.table
    if fitted.groups is not None and fitted.groups.shape != (len(table.y),):
        raise ValueError(f"groups must have shape {(len(table.y),)}, not {fitted.groups.shape}.")
    refit_folds = None
    if cv is None or isinstance(cv, numbers.Integral):
        folds = _make_default_folds(fitted, cv, rng)
    else:
        folds = resolve_user_folds(cv, table.X, table.y, fitted.groups, fitted.usable_rows)
        trained_rows = np.unique(np.concatenate([fold.train for fold in folds]))
        if len(trained_rows) < len(fitted.usable_rows):
            # The search starts with the first folds, so they should be the most representative.
            folds.sort(key=lambda fold: -len(fold.train))
            refit_folds = _make_default_folds(fitted, None, rng)
    return Validation(folds, fitted.training, table.y, table.sample_weight, refit_folds=refit_folds)


def _make_default_folds(fitted: FittedTable, cv: object, rng: np.random.Generator) -> list[Fold]:
    """Return ``cv`` shuffled folds or, if it is None, as many as the plan has."""
    if cv is None:
        max_row_count = get_max_held_out_rows(fitted.target_encoding.output_count)
        fold_count = max(fitted.plan.fold_count, len(fitted.usable_rows) // max_row_count)
        split_count = fitted.plan.split_count
    else:
        fold_count = split_count = validate_integer("cv", cv, at_least=2)
    return make_random_folds(
        fitted.usable_rows,
        fitted.training.targets,
        fitted.groups,
        fold_count=fold_count,
        split_count=split_count,
        rng=rng,
    )


def _make_fixed_validation(
    fitted: FittedTable,
    table: LabeledTable,
    streamed_row_indices: IndexArray | None = None,
) -> Validation:
    """Let every member train on all usable rows, and validate on all of ``table``."""
    if not table.frame.row_count:
        raise ValueError("there are no rows.")
    targets, weights = fitted.target_encoding.encode_normalized(table.y, table.sample_weight)
    dataset = EncodedDataset(encode_table(fitted.encoder, table.frame), targets, weights)
    fold = Fold(fitted.usable_rows, np.arange(dataset.row_count))
    folds = [fold] * fitted.plan.split_count
    return Validation(folds, dataset, table.y, table.sample_weight, streamed_row_indices)
