"""The target columns, and the task that they imply."""

import functools
import operator
from collections.abc import Sequence
from typing import Literal, NamedTuple

import polars as pl

from chainrule.tables.files import ReadLog, TableBlock, quote_value
from chainrule.tables.limits import MAX_CLASS_COUNT

type Task = Literal["classification", "multilabel", "regression"]
type RequestedTask = Literal["classification", "regression"] | None

MAX_INTEGER_CLASS_COUNT = 10  # A column with more distinct integers is a regression target.
MIN_ROWS_PER_INTEGER_CLASS = 5
_YES_NO = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


class InferredTask(NamedTuple):
    """A task, and a clause that describes the target values it was inferred from."""

    task: Task
    reason: str


def find_rows_with_target(
    block: TableBlock, target_names: Sequence[str], log: ReadLog
) -> pl.Series:
    """Return the mask of the rows that have every target, and note the other rows in `log`."""
    masks = (block.frame[name].is_not_null() for name in target_names)
    has_target = functools.reduce(operator.and_, masks)
    missing_lines = block.lines.filter(~has_target).to_list()
    log.add_line_note("Left out because the target is missing", missing_lines)
    return has_target


def convert_yes_no_targets(
    block: TableBlock, target_names: Sequence[str], log: ReadLog
) -> TableBlock:
    """Return `block` with yes/no labels as booleans, if it has several targets.

    Raises
    ------
    FileError
        One of several targets has another label.
    """
    if len(target_names) < 2:
        return block
    columns = []
    for y in block.frame[list(target_names)].select(pl.selectors.string()):
        values = y.str.to_lowercase().replace_strict(_YES_NO, default=None, return_dtype=pl.Boolean)
        for index in (values.is_null() & y.is_not_null()).arg_true():
            raise log.make_error(
                "several targets must be numbers or yes/no values, but column"
                f" {quote_value(y.name)} has the label {quote_value(y[index])}",
                block.lines[index],
            )
        columns.append(values)
    return TableBlock(block.frame.with_columns(columns), block.lines)


def validate_target_range(
    block: TableBlock, target_names: Sequence[str], loss: str | None, log: ReadLog
) -> None:
    """Raise a `FileError` that names the first line whose target ``--loss`` does not allow."""
    if loss not in ("poisson", "gamma", "tweedie"):
        return
    for y in block.frame[list(target_names)].select(pl.selectors.numeric()):
        is_invalid = y <= 0 if loss == "gamma" else y < 0
        if is_invalid.any():
            index = is_invalid.arg_true()[0]
            requirement = "above 0" if loss == "gamma" else "from 0 up"
            advice = ". For zeros, give --loss tweedie" if y[index] == 0 else ""
            raise log.make_error(
                f"{quote_value(y.name)} is {y[index]:g}, but --loss {loss} needs values"
                f" {requirement}{advice}",
                block.lines[index],
            )


def infer_task(targets: pl.DataFrame, requested_task: RequestedTask, log: ReadLog) -> InferredTask:
    """Return the task for `targets`, which have no missing values.

    Raises
    ------
    FileError
        No task suits the targets, or `requested_task` does not.
    """
    for y in targets:
        _validate_target(y, log)
    if targets.width > 1:
        return _infer_multioutput_task(targets, requested_task, log)
    y = targets.to_series()
    name = quote_value(y.name)
    value_count = y.n_unique()
    if y.dtype.is_numeric():
        is_integral = _is_integral(y)
        max_class_count = min(MAX_INTEGER_CLASS_COUNT, len(y) // MIN_ROWS_PER_INTEGER_CLASS)
        has_classes = value_count == 2 or (is_integral and value_count <= max_class_count)
        task: Task = requested_task or ("classification" if has_classes else "regression")
        values = f"{value_count:,} distinct {'integers' if is_integral else 'numbers'}"
    else:
        task = "classification"
        values = f"{value_count:,} labels"
        example = quote_value(_find_example_label(y))
        if requested_task == "regression":
            raise log.make_error(
                f"regression needs numbers, but column {name} has the label {example}"
            )
        if requested_task is None and value_count > max(20, len(y) // 2):
            raise log.make_error(
                f"column {name} has {values}, such as {example}, in {len(y):,} rows."
                " If they are classes and not names or ids, give --task classification"
            )
    if task == "classification" and value_count > MAX_CLASS_COUNT:
        raise log.make_error(
            f"column {name} has {values}, and the limit is {MAX_CLASS_COUNT:,} classes"
        )
    return InferredTask(task, f"{name} has {values}")


def _validate_target(y: pl.Series, log: ReadLog) -> None:
    name = quote_value(y.name)
    if y.is_empty():
        raise log.make_error(f"column {name} has no value, so there is nothing to learn")
    if y.n_unique() == 1:
        raise log.make_error(f"column {name} has one value, so there is nothing to learn")
    if y.dtype.is_temporal():
        raise log.make_error(f"column {name} holds dates, and a target must be numbers or labels")


def _infer_multioutput_task(
    targets: pl.DataFrame, requested_task: RequestedTask, log: ReadLog
) -> InferredTask:
    nonbinary_names = [y.name for y in targets if not y.cast(pl.Float64).is_in([0.0, 1.0]).all()]
    if not nonbinary_names and requested_task != "regression":
        return InferredTask("multilabel", f"the {targets.width} targets are yes/no values")
    if requested_task == "classification":
        raise log.make_error(
            "to classify several targets, each must be yes/no or 0/1, but column"
            f" {quote_value(nonbinary_names[0])} has other values"
        )
    return InferredTask("regression", f"the {targets.width} targets are numbers")


def _find_example_label(y: pl.Series) -> str:
    """Return a label of `y`, preferably one that is not a number."""
    labels = y.unique().cast(pl.String).sort()
    words = labels.filter(labels.cast(pl.Float64, strict=False).is_null())
    return str(words[0] if len(words) else labels[0])


def has_numeral_labels(cells: pl.Series, requested_task: RequestedTask) -> bool:
    """Return whether unparsed `cells` are class labels that a number would alter, like 1.10."""
    if cells.dtype != pl.String or requested_task == "regression":
        return False
    texts = cells.unique().str.strip_chars().str.replace(",", ".", literal=True)
    number_count = texts.cast(pl.Float64, strict=False).drop_nulls().n_unique()
    has_classes = requested_task == "classification" or number_count <= 2
    return has_classes and texts.str.contains(r"^\d+\.\d*[1-9]0+$").any()


def to_class_labels(y: pl.Series) -> pl.Series:
    """Convert floats to a type that classifiers accept: 3.0 to the integer 3, and 0.5 to text."""
    if not y.dtype.is_float():
        return y
    return y.cast(pl.Int64) if _is_integral(y) else y.cast(pl.Float64).cast(pl.String)


def _is_integral(y: pl.Series) -> bool:
    return y.dtype.is_integer() or ((y == y.round()) & (y.abs() < 2.0**53)).all()
