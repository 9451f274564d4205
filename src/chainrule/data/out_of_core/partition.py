"""Consecutive rows of a large dataset, as the user supplied them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainrule.data.blocks import is_in_sorted, list_matrices, stack_matrices, take_rows
from chainrule.data.errors import prefix_errors, remap_row_errors
from chainrule.engines.job import Examples
from chainrule.utils.array_types import Float64Array, IndexArray

type EncodeFunction = Callable[[Any, Any, Any], Examples]
"""Validates X, y and the sample weights of some rows, and converts them for the engines."""

MAX_CLASS_COUNT = 100_000
_MAX_LISTED_COLUMNS = 20


class Partition(NamedTuple):
    """Consecutive rows. X is a matrix or a frame; y and ``sample_weight`` are arrays or None."""

    X: Any
    y: Any
    sample_weight: Any
    start_row: int = 0  # in the dataset
    file_name: str = ""
    file_start_row: int = 0  # the number of rows in earlier files

    @property
    def arrays(self) -> tuple[Any, Any, Any]:
        """X, y and ``sample_weight``."""
        return self.X, self.y, self.sample_weight

    @property
    def row_count(self) -> int:
        return int(self.X.shape[0])

    @property
    def row_indices(self) -> IndexArray:
        """The index of each row in the dataset."""
        return np.arange(self.start_row, self.start_row + self.row_count)


def get_column_names(value: object) -> list[str]:
    """Return the columns that a ``y`` or ``sample_weight`` argument names. Values name none."""
    items: list[Any] = value if isinstance(value, list) and len(value) else [value]
    if not all(isinstance(item, str) for item in items):
        return []
    return items if len(set(items)) == len(items) else []  # strings that repeat are labels


def make_partition(X: Any, y: Any, sample_weight: Any, start_row: int = 0) -> Partition:
    """Return a partition. Columns that ``y`` or ``sample_weight`` names are moved out of X."""
    named_columns = get_column_names(y) + get_column_names(sample_weight)
    feature_names = _list_feature_names(X, named_columns) if named_columns else None
    return Partition(
        X if feature_names is None else X[feature_names],
        _extract_values(X, "y", y),
        _extract_values(X, "sample_weight", sample_weight),
        start_row,
    )


def apply_to_partition[T](function: Callable[[Partition], T], partition: Partition) -> T:
    """Return ``function(partition)``. An error names the file, and the row within the file."""
    prefix = f"In {partition.file_name}: " if partition.file_name else ""
    with prefix_errors(prefix), remap_row_errors(partition.start_row - partition.file_start_row):
        return function(partition)


def encode_subset(encode: EncodeFunction, X: Any, y: Any, sample_weight: Any) -> Examples:
    """Encode some rows of a dataset. Unlike in a whole dataset, all weights may be zero."""
    if sample_weight is None or np.any(np.asarray(sample_weight)):
        return encode(X, y, sample_weight)
    examples = encode(X, y, np.ones(np.shape(sample_weight)))
    return Examples(examples.inputs, examples.targets, np.zeros_like(examples.sample_weights))


def encode_partition(
    encode: EncodeFunction, excluded_rows: IndexArray, partition: Partition
) -> Examples:
    """Return the encoded rows of ``partition``, except the sorted ``excluded_rows``."""
    examples = encode_subset(encode, *partition.arrays)
    if not len(excluded_rows):
        return examples
    included_rows = np.flatnonzero(~is_in_sorted(partition.row_indices, excluded_rows))
    return take_rows(list_matrices(examples), included_rows)


def count_partition_labels(partition: Partition) -> tuple[NDArray[Any], Float64Array]:
    """Return the distinct values of y and their total weights.

    Missing labels are omitted, since encoding reports them with their row.
    """
    y = partition.y.ravel()
    if y.dtype == object:  # hashing is faster than sorting, and accepts None
        index_by_label: dict[object, int] = {}
        indices = np.array([index_by_label.setdefault(label, len(index_by_label)) for label in y])
        labels = np.array(list(index_by_label), object)
        is_present = [label is not None and (label == label) is True for label in index_by_label]
    else:
        labels, indices = np.unique(y, return_inverse=True)
        is_present = labels == labels
    require_class_count(labels)
    totals = np.bincount(indices, partition.sample_weight, len(labels)).astype(np.float64)
    return labels[is_present], totals[is_present]


def require_class_count(labels: NDArray[Any]) -> None:
    """Raise ValueError if there are more than `MAX_CLASS_COUNT` distinct ``labels``."""
    if len(labels) > MAX_CLASS_COUNT:
        raise ValueError(
            f"y has more than {MAX_CLASS_COUNT:,} distinct values, the limit for the classes of "
            "streamed data. To predict a number, use MLPRegressor or TabularRegressor."
        )


def select_rows(row_indices: IndexArray, partition: Partition) -> Partition:
    """Return those of the dataset's sorted ``row_indices`` that lie in ``partition``."""
    bounds = partition.start_row, partition.start_row + partition.row_count
    start, stop = row_indices.searchsorted(bounds)
    local_indices = row_indices[start:stop] - partition.start_row
    X, y, sample_weight = (
        None if values is None else getattr(values, "iloc", values)[local_indices]
        for values in partition.arrays
    )
    return Partition(X, y, sample_weight)


def select_first_row(partition: Partition) -> Partition:
    """Return the first row of ``partition``."""
    return select_rows(np.array([partition.start_row]), partition)


def concatenate_partitions(partitions: Sequence[Partition]) -> Partition:
    """Concatenate the rows of ``partitions``."""
    inputs, targets, weights = zip(*(partition.arrays for partition in partitions), strict=True)
    X = _concatenate_frames(inputs) if hasattr(inputs[0], "columns") else stack_matrices(inputs)
    return Partition(X, stack_matrices(targets), stack_matrices(weights))


def _concatenate_frames(frames: Sequence[Any]) -> Any:
    import narwhals

    wrapped_frames = [narwhals.from_native(frame) for frame in frames]
    result = narwhals.concat(wrapped_frames)
    result_schema = result.schema
    # pandas drops the categorical dtype if the partitions have different categories.
    lost_categoricals = [
        narwhals.col(name).cast(narwhals.Categorical)
        for name, dtype in wrapped_frames[0].schema.items()
        if dtype in (narwhals.Categorical, narwhals.Enum) and result_schema[name] != dtype
    ]
    return (result.with_columns(lost_categoricals) if lost_categoricals else result).to_native()


def _list_feature_names(X: Any, named_columns: list[str]) -> list[str]:
    columns = list(getattr(X, "columns", ()))
    for name in named_columns:
        if name not in columns:
            listed_columns = ", ".join(map(repr, columns[:_MAX_LISTED_COLUMNS])) or "not named"
            raise ValueError(f"X has no column {name!r}. Its columns are {listed_columns}.")
    feature_names = [name for name in columns if name not in named_columns]
    if not feature_names:
        listed_columns = ", ".join(map(repr, named_columns))
        raise ValueError(f"X has no column to learn from, only {listed_columns}.")
    return feature_names


def _extract_values(X: Any, parameter: str, value: Any) -> NDArray[Any] | None:
    if value is None:
        return None
    array: NDArray[Any] = np.asanyarray(X[value] if get_column_names(value) else value)
    if array.shape[:1] != X.shape[:1]:
        raise ValueError(f"X has {X.shape[0]} rows, but {parameter} has shape {array.shape}.")
    return array
