"""The validation that ``--time-column`` and ``--group-column`` ask for."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from chainrule.tables.files import ReadLog, quote_value
from chainrule.utils.array_types import IndexArray
from chainrule.workflow.training_table import ColumnRoles

TIME_SPLIT_COUNT = 5

type Split = tuple[IndexArray, IndexArray]


class ValidationArguments(NamedTuple):
    """The ``cv`` parameter of a tabular estimator, and the ``groups`` argument of its ``fit``."""

    cv: list[Split] | None = None
    groups: IndexArray | None = None


def make_validation_arguments(
    rows: pl.DataFrame, roles: ColumnRoles, log: ReadLog
) -> ValidationArguments:
    """Return the arguments for `rows`, which are sorted by the time column if there is one."""
    name = roles.time or roles.group
    if name is None:
        return ValidationArguments()
    if rows[name].n_unique() < 2:
        raise log.make_error(
            f"column {quote_value(name)} has one value, so no rows can be held out"
        )
    ranks = rows[name].rank("dense").to_numpy().astype(np.int64)
    if roles.time:
        return ValidationArguments(cv=split_by_time(ranks))
    return ValidationArguments(groups=ranks)


def describe_validation(roles: ColumnRoles) -> list[str]:
    """Return a sentence about the validation, unless the folds are simply shuffled."""
    if roles.time:
        return [f"Validation: each period of {quote_value(roles.time)} from the earlier rows."]
    if roles.group:
        return [f"Validation: on values of {quote_value(roles.group)} that training did not see."]
    return []


def split_by_time(times: IndexArray) -> list[Split]:
    """Return splits that each predict one period from all earlier rows.

    They are those of scikit-learn's ``TimeSeriesSplit``, except that rows with equal `times`,
    which must be sorted, are never on both sides of a split.
    """
    row_count = len(times)
    period_count = TIME_SPLIT_COUNT + 1
    boundary_times = times[np.arange(1, period_count) * row_count // period_count]
    second_time_start = times.searchsorted(times[0], side="right")
    starts = np.maximum(times.searchsorted(boundary_times), second_time_start)
    boundaries = [*np.unique(starts), row_count]
    return [(np.arange(start), np.arange(start, stop)) for start, stop in pairwise(boundaries)]
