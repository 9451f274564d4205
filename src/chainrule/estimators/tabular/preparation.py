"""From the arguments of ``fit`` to a validated table with fitted encodings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from chainrule.data.errors import remap_row_errors
from chainrule.data.out_of_core import open_dataset
from chainrule.data.out_of_core.dataset import PartitionedDataset
from chainrule.data.out_of_core.partition import get_column_names, make_partition
from chainrule.data.validation import validate_sample_weights
from chainrule.estimators.tabular.derived_features import add_derived_features
from chainrule.estimators.tabular.inputs import (
    EncodedDataset,
    LabeledTable,
    encode_table,
    warn_about_table,
)
from chainrule.estimators.tabular.portfolio import SearchPlan, TableShape
from chainrule.estimators.tabular.streaming import SampledDataset
from chainrule.estimators.tabular.targets import TargetEncoding
from chainrule.tables.aggregates import find_aggregate_rows
from chainrule.tables.encoder import TableEncoder
from chainrule.tables.frames import FrameAdapter, replace_masked_values
from chainrule.utils.array_types import IndexArray

MAX_LINEAR_FEATURE_CELLS = 1 << 22

type TargetValidator = Callable[[Any], NDArray[Any]]


class FitArguments(NamedTuple):
    """The data arguments of ``fit``, as the user passed them."""

    X: Any
    y: Any
    sample_weight: Any
    groups: Any
    X_val: Any
    y_val: Any


class TargetHandler(Protocol):
    """The part of the preparation that differs between classification and regression."""

    def validate(self, y: Any) -> NDArray[Any]:
        """Return y as an array without missing values."""

    def fit_encoding(
        self, table: LabeledTable, dataset: PartitionedDataset | None
    ) -> TargetEncoding:
        """Return the encoding of y. If there is a ``dataset``, ``table`` is a sample of it."""


@dataclass(frozen=True)
class FittedTable:
    """A validated table, and the encodings that were fitted on it.

    Attributes
    ----------
    table : LabeledTable
        All rows or, if there is a ``stream``, its sample.
    usable_rows : ndarray of int
        The indices of the rows of ``table`` whose weight is above zero.
    groups : ndarray or None
    """

    table: LabeledTable
    encoder: TableEncoder
    target_encoding: TargetEncoding
    training: EncodedDataset
    usable_rows: IndexArray
    groups: NDArray[Any] | None
    stream: SampledDataset | None
    plan: SearchPlan


def validate_table(X: Any, y: Any, sample_weight: Any, validate_y: TargetValidator) -> LabeledTable:
    """Check that X, y and the weights are valid and have the same number of rows."""
    frame = FrameAdapter(X)
    y = validate_y(replace_masked_values(y))
    if frame.row_count != len(y):
        raise ValueError(f"X has {frame.row_count} rows, but y has {len(y)}.")
    weights = validate_sample_weights(sample_weight, frame.row_count, np.float64)
    return LabeledTable(X, frame, y, weights)


def extract_named_columns(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """Move the columns that ``y`` and ``sample_weight`` name out of a frame."""
    columns = list(getattr(X, "columns", ()))

    def is_name(value: Any) -> bool:
        # A short list of strings may also be labels.
        names = get_column_names(value)
        return isinstance(value, str) or (bool(names) and all(name in columns for name in names))

    if is_name(y) or is_name(sample_weight):
        return make_partition(X, y, sample_weight).arrays
    return X, y, sample_weight


def _extract_groups(X: Any, groups: Any) -> tuple[Any, NDArray[Any] | None]:
    """Return X and the array of groups. A column that ``groups`` names is moved out of X."""
    if isinstance(groups, str):
        X, groups, _ = make_partition(X, groups, None).arrays
    return X, None if groups is None else np.asarray(groups)


def _exclude_aggregate_rows(table: LabeledTable) -> LabeledTable:
    """Give weight 0 to the totals and means that a frame from a spreadsheet may contain."""
    rows = find_aggregate_rows(table.frame, table.y)
    if not rows:
        return table
    warn_about_table(
        f"{len(rows):,} row(s) hold totals or means of other rows, and are neither trained on nor "
        f"scored. The first is row {rows[0]}."
    )
    weights = np.ones(len(table.y)) if table.sample_weight is None else table.sample_weight.copy()
    weights[rows] = 0
    return table._replace(sample_weight=weights)


def fit_table(
    arguments: FitArguments,
    handler: TargetHandler,
    categorical: Any,
    make_plan: Callable[[TableShape], SearchPlan],
) -> FittedTable:
    """Validate the training table, fit the encodings of X and y, and apply them."""
    stream = None
    original_rows: IndexArray | int = 0
    if dataset := open_dataset(arguments.X, arguments.y, arguments.sample_weight):
        sampled = SampledDataset.draw(dataset)
        X, y, sample_weight = sampled.sample.arrays
        stream = None if sampled.is_complete else sampled
        original_rows = sampled.sample_row_indices
    else:
        X, y, sample_weight = extract_named_columns(*arguments[:3])
    X, groups = _extract_groups(X, arguments.groups)
    with remap_row_errors(original_rows):
        table = validate_table(X, y, sample_weight, handler.validate)
        frame = table.frame
        if frame.row_count < 2:
            raise ValueError(f"X has {frame.row_count} sample(s), but at least 2 are required.")
        if dataset is None:
            table = _exclude_aggregate_rows(table)
        target_encoding = handler.fit_encoding(table, stream.dataset if stream else None)
        targets, weights = target_encoding.encode_normalized(table.y, table.sample_weight)
        usable_rows = np.arange(frame.row_count) if weights is None else np.flatnonzero(weights)
        if len(usable_rows) < 2:
            raise ValueError("At least 2 rows must have a weight above zero.")
        has_unusable_rows = len(usable_rows) < frame.row_count
        usable_frame = frame.select_rows(usable_rows) if has_unusable_rows else frame
        encoder = TableEncoder.fit(usable_frame, targets[usable_rows], categorical)
        row_count = stream.dataset.row_count if stream else len(usable_rows)
        plan = make_plan(
            TableShape(row_count, target_encoding.output_count, encoder.has_weighted_slots)
        )
        if stream:
            plan = replace(plan, use_linear_model=False)
        if plan.use_derived_features:
            cell_count = frame.row_count * len(encoder.numeric_features)
            for_linear_model = plan.use_linear_model and cell_count <= MAX_LINEAR_FEATURE_CELLS
            encoder = add_derived_features(encoder, usable_frame, for_linear_model=for_linear_model)
        training = EncodedDataset(encode_table(encoder, frame), targets, weights)
    return FittedTable(table, encoder, target_encoding, training, usable_rows, groups, stream, plan)
