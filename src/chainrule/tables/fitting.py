"""Inference of the schema and the features of a table in memory."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from chainrule.tables.columns import ColumnFeatures, fit_column_features, leave_out
from chainrule.tables.frames import FrameAdapter
from chainrule.tables.limits import MAX_COLUMN_COUNT
from chainrule.tables.log import ReadLog, quote_value
from chainrule.tables.names import suggest_name
from chainrule.tables.options import ReadOptions
from chainrule.tables.parsing.column_parser import ParsedColumn
from chainrule.tables.parsing.inference import infer_column_schema
from chainrule.tables.parsing.number_inference import note_possible_sentinel
from chainrule.tables.parsing.parser import TableParser
from chainrule.tables.raw_columns import Factorized
from chainrule.tables.schema import ColumnSchema, TableSchema
from chainrule.tables.target_statistics import Targets
from chainrule.utils.array_types import Float64Array

MAX_SLOT_COUNT = 1 << 17
"""Sparse inputs of a table. The optimizer updates the weights of all of them at every step."""

_MAX_LISTED_COLUMN_COUNT = 10


def convert_dates_to_seconds(values: ParsedColumn) -> Float64Array | Factorized[str]:
    """Return dates as seconds since 1970, and any other parsed column unchanged."""
    if isinstance(values, Factorized):
        return values
    if values.dtype.kind == "M":
        return np.asarray((values - np.datetime64(0, "s")) / np.timedelta64(1, "s"), np.float64)
    return np.asarray(values, np.float64)


def _resolve_categorical(frame: FrameAdapter, categorical: Any) -> set[int]:
    """Return the indices of the columns that ``categorical`` gives by name, index or mask."""
    if isinstance(categorical, Iterable) and not isinstance(categorical, str):
        keys = list(categorical)
    else:
        keys = [] if categorical is None else [categorical]
    if len(keys) == frame.column_count and all(isinstance(key, bool | np.bool_) for key in keys):
        return set(np.flatnonzero(keys).tolist())
    indices_by_name = {name: index for index, name in enumerate(frame.column_names or [])}
    column_indices = set()
    for key in keys:
        if isinstance(key, numbers.Integral) and 0 <= int(key) < frame.column_count:
            column_indices.add(int(key))
        elif str(key) in indices_by_name:
            column_indices.add(indices_by_name[str(key)])
        else:
            suggestion = suggest_name(key, indices_by_name)
            raise ValueError(f"categorical names {key!r}, but X has no such column.{suggestion}")
    return column_indices


def _find_slot_limit(slot_counts: list[int]) -> int:
    """Return a limit for each column under which all columns fit in `MAX_SLOT_COUNT`."""
    slot_limit = MAX_SLOT_COUNT
    while np.minimum(slot_counts, slot_limit).sum() > MAX_SLOT_COUNT and slot_limit > 16:
        slot_limit = slot_limit * 3 // 4
    return slot_limit


def _describe_left_out(columns: list[ColumnFeatures]) -> str:
    summaries = [column.summary for column in columns]
    descriptions = [
        f"{quote_value(summary.name)}: {summary.detail}"
        for summary in summaries[:_MAX_LISTED_COLUMN_COUNT]
    ]
    if len(summaries) > _MAX_LISTED_COLUMN_COUNT:
        descriptions.append(f"{len(summaries) - _MAX_LISTED_COLUMN_COUNT:,} more")
    return "; ".join(descriptions)


def fit_table(
    frame: FrameAdapter, targets: Targets | None, categorical: Any, log: ReadLog
) -> tuple[TableSchema, list[ColumnFeatures]]:
    """Infer the schema of ``frame``, and fit the features of each column.

    A column that is left out has the kind "unused" in the schema, and a note in ``log``.
    """
    if frame.column_count > MAX_COLUMN_COUNT:
        raise ValueError(
            f"X has {frame.column_count:,} columns, and the limit is {MAX_COLUMN_COUNT:,}."
            " Pass a sparse matrix, or select columns."
        )
    category_indices = _resolve_categorical(frame, categorical)
    raw_columns = [
        frame.get_column(index, frame.get_column_name(index)) for index in range(frame.column_count)
    ]
    options = ReadOptions()
    schemas = [
        infer_column_schema(column, options, log, is_category=index in category_indices)
        for index, column in enumerate(raw_columns)
    ]
    parser = TableParser(TableSchema(tuple(schemas)), log, is_training=True)
    columns = [leave_out(schema.name, 0, "holds lists or records") for schema in schemas]
    values_with_slots = {}
    used_columns = [raw_columns[index] for index in parser.column_indices]
    for index, parsed_values in parser.parse(used_columns, range(frame.row_count)):
        values = convert_dates_to_seconds(parsed_values)
        columns[index] = fit_column_features(index, schemas[index], values, targets, MAX_SLOT_COUNT)
        if columns[index].slot_count > 16:
            values_with_slots[index] = values
        if schemas[index].kind == "number":
            note_possible_sentinel(np.asarray(values), log)

    slot_limit = _find_slot_limit([column.slot_count for column in columns])
    for index, values in values_with_slots.items():
        if columns[index].slot_count > slot_limit:
            columns[index] = fit_column_features(index, schemas[index], values, targets, slot_limit)

    left_out = [column for column in columns if column.summary.kind == "left out"]
    if len(left_out) == len(columns):
        raise ValueError(f"No column of X can be learned from ({_describe_left_out(left_out)}).")
    if frame.column_names is None:  # arrays, such as of pixels, commonly have constant columns
        left_out = [column for column in left_out if column.summary.detail != "constant"]
    if left_out:
        log.add_note(f"Left out of training: {_describe_left_out(left_out)}.")
    schemas = [
        ColumnSchema(schema.name, "unused") if column.summary.kind == "left out" else schema
        for schema, column in zip(parser.get_schema().columns, columns, strict=True)
    ]
    return TableSchema(tuple(schemas)), columns
