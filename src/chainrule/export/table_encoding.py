"""A `TableEncoder` as ONNX nodes: from one input for each column to the encoded matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainrule.export.forward import OneHotIndices
from chainrule.export.graph import Graph, ValueSpec
from chainrule.formulas.namespace import Array
from chainrule.tables.encoder import TableEncoder
from chainrule.tables.features import (
    DATE_CYCLES,
    CategoryLookup,
    DatePart,
    PiecewiseLinearFeature,
    ValueLookup,
)
from chainrule.utils.array_types import Float64Array

_INPUT_DESCRIPTIONS = {
    "number": "a number; NaN if missing",
    "boolean": "1 for true, 0 for false; NaN if missing",
    "date": "seconds since 1970 by the local clock; NaN if missing",
    "category": "a label; empty if missing",
}
# ONNX Runtime calls str() on each element of an object array, which gives these for missing values.
_MISSING_VALUE_STRINGS = ("nan", "None", "<NA>")


def make_table_inputs(encoder: TableEncoder, X: Any) -> dict[str, NDArray[Any]]:
    """Parse the table ``X`` into one array of shape (rows,) for each input of the graph."""
    input_names = _get_input_names(encoder)
    return {input_names[index]: values for index, values in encoder.parse(X).items()}


def record_table_encoding(graph: Graph, encoder: TableEncoder) -> dict[str, Array | OneHotIndices]:
    """Add an input for each used column. Return the nonempty fields of `EncodedTable`, by name."""
    _require_expressible(encoder)
    columns = {}
    for index, name in _get_input_names(encoder).items():
        kind = encoder.columns[index].kind
        spec = ValueSpec(name, (), _INPUT_DESCRIPTIONS[kind])
        columns[index] = graph.add_input(spec, object if kind == "category" else np.float64)

    fields = {}
    dense_fields = {
        "numbers": encoder.numeric_features,
        "flags": encoder.binary_features,
        "linear": encoder.linear_features,
    }
    for field, features in dense_fields.items():
        if features:
            values = [
                _extract_date_part(graph, feature.select_input(columns), feature.date_part)
                for feature in features
            ]
            encoded = _interpolate_features(graph, features, graph.stack(values, axis=0))
            fields[field] = graph.transpose(graph.to_float(encoded), 1, 0)

    indices = []
    for lookup, offset in zip(encoder.lookups, encoder.lookup_offsets[:-1].tolist(), strict=True):
        column = columns[lookup.column_index]
        if isinstance(lookup, CategoryLookup):
            indices.append(_look_up_labels(graph, lookup, column, offset))
        elif isinstance(lookup, ValueLookup):
            indices.append(_look_up_values(graph, lookup, column, offset))
    if indices:
        fields["slots"] = OneHotIndices(graph.stack(indices, axis=1))
    return fields


def _require_expressible(encoder: TableEncoder) -> None:
    """Raise `ValueError` if the encoder hashes free text or passes a sparse matrix through."""
    if not encoder.has_weighted_slots:
        return
    text_names = [repr(column.name) for column in encoder.columns if column.kind == "text"]
    source = f"the free text in {', '.join(text_names)}" if text_names else "a sparse matrix"
    raise ValueError(
        f"ONNX cannot express the encoding of {source}. Train without it, or predict in Python."
    )


def _get_input_names(encoder: TableEncoder) -> dict[int, str]:
    """Map the index of each used column to its input name, which must not be empty in ONNX."""
    placeholder = "_" * (1 + max(len(column.name) for column in encoder.columns))
    return {
        index: column.name or placeholder
        for index, column in enumerate(encoder.columns)
        if column.kind != "left out"
    }


def _extract_date_part(graph: Graph, seconds: Array, date_part: DatePart) -> Array:
    if date_part == "value":
        return seconds
    period, step = DATE_CYCLES[date_part]
    remainder = seconds - graph.add_node("Floor", seconds / period) * period
    return graph.add_node("Floor", remainder / step)


def _pad_rows(rows: Sequence[Float64Array], fill_value: float) -> Float64Array:
    """Stack 1-D arrays of different lengths into a matrix whose width is a power of two."""
    max_length = max(2, *map(len, rows))
    width = 1 << (max_length - 1).bit_length()
    matrix = np.full((len(rows), width), fill_value, np.float64)
    for matrix_row, values in zip(matrix, rows, strict=True):
        matrix_row[: len(values)] = values
    return matrix


def _take_along_rows(graph: Graph, matrix: Array, indices: Array) -> Array:
    return graph.add_node("GatherElements", matrix, indices, axis=1)


def _search_sorted_rows(graph: Graph, sorted_rows: Float64Array, x: Array) -> Array:
    """Return, for each ``x[i, j]``, the last index at which ``sorted_rows[i]`` is at most that.

    The result is 0 if there is none. ONNX has no searchsorted, so this is an unrolled binary
    search, and the width of ``sorted_rows`` must be a power of two.
    """
    stored_rows = graph.add_constant(sorted_rows)
    step = sorted_rows.shape[1] // 2
    indices = graph.astype(x >= sorted_rows[:, step, None], np.int64) * step
    while step > 1:
        step //= 2
        is_beyond = x >= _take_along_rows(graph, stored_rows, indices + step)
        indices = indices + graph.astype(is_beyond, np.int64) * step
    return indices


def _interpolate_features(
    graph: Graph, features: Sequence[PiecewiseLinearFeature], x: Array
) -> Array:
    """Apply each feature to its row of ``x``, of shape (features, rows), in float64."""
    first_knots = np.array([[feature.knots[0]] for feature in features])
    last_knots = np.array([[feature.knots[-1]] for feature in features])
    clipped = graph.minimum(graph.maximum(x, first_knots), last_knots)
    segment_starts = _pad_rows([feature.knots[:-1] for feature in features], np.inf)
    segment_indices = _search_sorted_rows(graph, segment_starts, clipped)

    def select_segment(rows: Sequence[Float64Array]) -> Array:
        return _take_along_rows(graph, _pad_rows(rows, 0), segment_indices)

    # Knots that rounding made equal leave a segment of width 0, which must not be divided by.
    widths = [np.diff(feature.knots) for feature in features]
    width = select_segment([np.where(row == 0, np.inf, row) for row in widths])
    fraction = (clipped - _take_along_rows(graph, segment_starts, segment_indices)) / width
    start_value = select_segment([feature.values[:-1] for feature in features])
    increment = select_segment([np.diff(feature.values) for feature in features])
    missing_values = np.array([[feature.missing_value] for feature in features])
    return graph.where(x == x, start_value + fraction * increment, missing_values)


def _look_up_values(graph: Graph, lookup: ValueLookup, x: Array, offset: int) -> Array:
    """Return the one-hot index of each number in ``x``, or -1 if the lookup lacks it."""
    known_values = lookup.values[~np.isnan(lookup.values)]
    indices = graph.add_constant(-1, np.int64)
    if len(known_values):
        sorted_row = _pad_rows([known_values], np.nan)
        x_row = graph.expand_dims(x, axis=0)
        positions = _search_sorted_rows(graph, sorted_row, x_row)
        is_known = _take_along_rows(graph, sorted_row, positions) == x_row
        indices = graph.squeeze(graph.where(is_known, positions + offset, -1), axis=0)
    if len(known_values) < len(lookup):  # the last index stands for NaN
        indices = graph.where(x == x, indices, offset + len(known_values))
    return indices


def _look_up_labels(graph: Graph, lookup: CategoryLookup, x: Array, offset: int) -> Array:
    """Return the one-hot index of each label in ``x``, or -1 if the lookup lacks it."""
    indices = {label: index for index, label in enumerate(lookup.labels, offset)}
    for label, index in list(indices.items()):
        if label.removeprefix("-").isdigit():  # pandas stores integers with NaN as floats
            indices.setdefault(f"{label}.0", index)
    if "" in indices:
        indices = dict.fromkeys(_MISSING_VALUE_STRINGS, indices[""]) | indices
    return graph.add_node(
        "LabelEncoder",
        x,
        dtype=np.int64,
        domain="ai.onnx.ml",
        keys_strings=list(indices),
        values_int64s=list(indices.values()),
        default_int64=-1,
    )
