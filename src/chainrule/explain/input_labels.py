"""The name and the unscaled value of each input that a table encoder produces."""

import math

import numpy as np

from chainrule.explain.walkthrough.annotations import format_raw_value
from chainrule.tables.cells import to_label
from chainrule.tables.encoder import TableEncoder
from chainrule.tables.features import CategoryLookup, ValueLookup


def list_input_names(encoder: TableEncoder) -> list[str]:
    """Return the names of the numeric, the binary and then the sparse inputs."""
    column_names = [column.name for column in encoder.columns]
    names = []
    for feature in *encoder.numeric_features, *encoder.binary_features:
        suffix = "" if feature.date_part == "value" else f" {feature.date_part}"
        names.append(column_names[feature.column_index] + suffix)
    if encoder.sparse_matrix_feature:
        return names + [column_names[index] for index in encoder.sparse_column_indices]
    for lookup in encoder.lookups:
        column_name = column_names[lookup.column_index]
        if isinstance(lookup, CategoryLookup):
            names += [f"{column_name}={label or 'missing'}" for label in lookup.labels]
        elif isinstance(lookup, ValueLookup):
            names += [f"{column_name}={to_label(value) or 'missing'}" for value in lookup.values]
        else:
            names += [f"{column_name} n-gram {number}" for number in range(1, len(lookup) + 1)]
    return names


def format_raw_inputs(encoder: TableEncoder, X: object) -> list[list[str]] | None:
    """Return the cell behind each input of each row of ``X``, or "" for a sparse input."""
    features = [*encoder.numeric_features, *encoder.binary_features]
    if not features:
        return None
    columns = encoder.parse(X)
    feature_cells = []
    for feature in features:
        kind = encoder.columns[feature.column_index].kind
        feature_cells.append([_format_cell(value, kind) for value in columns[feature.column_index]])
    sparse_cells = [""] * int(encoder.lookup_offsets[-1])
    return [[*cells, *sparse_cells] for cells in zip(*feature_cells, strict=True)]


def _format_cell(value: float, column_kind: str) -> str:
    if column_kind == "date" and math.isfinite(value):
        timestamp = np.datetime_as_string(np.datetime64(int(value), "s"), unit="auto")
        return str(timestamp).replace("T", " ")
    if column_kind == "boolean" and not math.isnan(value):
        return "true" if value else "false"
    return format_raw_value(value)
