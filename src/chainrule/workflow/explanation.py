"""The walkthrough of one row of a table file through a saved model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from chainrule.explain.models import explain_model
from chainrule.explain.walkthrough.document import Walkthrough
from chainrule.tables.cells import to_label
from chainrule.tables.files import ReadOptions, TableFile
from chainrule.workflow.model_file import ModelFile

MAX_LISTED_CLASSES = 20


class RowExplanation(NamedTuple):
    """A walkthrough, and the notes on how the table was read."""

    walkthrough: Walkthrough
    read_notes: list[str]


def explain_row(
    model_path: Path,
    table_path: Path,
    read_options: ReadOptions,
    row_number: int,
    target_name: str | None = None,
    truth: str | None = None,
) -> RowExplanation:
    """Backpropagate one row of a table through a saved model.

    Parameters
    ----------
    row_number : int
        The data row, counted from 1.
    target_name : str, optional
        The column of true values. By default, the columns that the model was trained on.
    truth : str, optional
        The row's true value itself. Commas separate the values of several outputs.
    """
    model_file = ModelFile(model_path)
    file = model_file.open_table(table_path, read_options, [target_name] if target_name else [])
    target_names = [target_name] if target_name else model_file.target_names
    fields = list(filter(None, map(file.find_column, target_names)))
    if truth is None and not 0 < len(fields) == len(target_names):
        if target_name:
            file.require_column(target_name)  # raises, with a suggestion
        raise ValueError(
            "An error needs a true value: name its column with --target, or give it with --truth."
        )

    features, cells = _read_row(model_file, file, row_number, fields, reads_targets=truth is None)
    if None in cells:
        raise file.log.make_error(f"row {row_number} has no true value; give one with --truth")
    target: Any = _parse_target(model_file, cells if truth is None else [truth])
    X = model_file.to_model_input(features)
    walkthrough = explain_model(model_file.estimator, X, [target], target_names)
    title = f"{model_path.name} on row {row_number} of {table_path.name}"
    return RowExplanation(replace(walkthrough, title=title), list(file.log.notes))


def _read_row(
    model_file: ModelFile,
    file: TableFile,
    row_number: int,
    target_fields: Sequence[str],
    *,
    reads_targets: bool,
) -> tuple[pl.DataFrame, Sequence[object]]:
    """Return a frame with the features of one row, and the row's target cells."""
    read_fields = target_fields if reads_targets else []
    row_count = 0
    for block in model_file.iter_blocks(file, read_fields, ignored_fields=target_fields):
        row_index = row_number - 1 - row_count
        if row_index < len(block.features):
            cells = block.labels.frame.row(row_index) if reads_targets else ()
            return block.features.slice(row_index, 1), cells
        row_count += len(block.features)
    raise file.log.make_error(f"it has {row_count:,} rows, so there is no row {row_number:,}")


def _parse_target(model_file: ModelFile, cells: Sequence[object]) -> object:
    """Return one of the model's classes, or one number for each of its outputs."""
    fitted = model_file.fitted
    if fitted.classes is not None and fitted.task == "classification":
        classes = {to_label(label): label for label in fitted.classes.tolist()}
        if to_label(cells[0]) not in classes:
            listed_classes = ", ".join(list(classes)[:MAX_LISTED_CLASSES])
            raise ValueError(f"{cells[0]!r} is none of the classes {listed_classes}.")
        return classes[to_label(cells[0])]
    text = ",".join(str(int(cell) if isinstance(cell, bool) else cell) for cell in cells)
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"The true value must be a number, not {text!r}.") from None
    return numbers if len(numbers) > 1 else numbers[0]
