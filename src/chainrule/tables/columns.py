"""Selection of the features of one parsed column, or of the reason to leave it out."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainrule.tables.features import (
    DATE_CYCLES,
    SECONDS_PER_DAY,
    CategoryLookup,
    DatePart,
    PiecewiseLinearFeature,
    ValueLookup,
    extract_date_part,
)
from chainrule.tables.names import is_row_index_name
from chainrule.tables.raw_columns import Factorized
from chainrule.tables.schema import ColumnSchema
from chainrule.tables.target_statistics import (
    Targets,
    are_features_informative,
    has_target_drift,
    is_target_discontinuous,
)
from chainrule.tables.text import TextFeature
from chainrule.utils.array_types import Float64Array, IndexArray

type SparseFeature = ValueLookup | CategoryLookup | TextFeature
type SummaryKind = Literal["number", "boolean", "date", "category", "text", "left out"]

MAX_KNOT_SAMPLE_SIZE = 100_000
MIN_ROWS_PER_SLOT = 3  # from fewer rows, the network would only memorize the target

_MAX_TEXT_SAMPLE_SIZE = 10_000
_MIN_PROSE_WORD_COUNT = 4
_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|idx|index|key|row|rowid|rownumber|serial|no)\W*$|^unnamed)|[a-z]I[Dd]$"
)
# The time from the first to the last of the dates that cover one cycle: a year of monthly dates
# ends on the first of December.
_MIN_CYCLE_SPANS: dict[DatePart, float] = {
    "time of day": SECONDS_PER_DAY,
    "weekday": 7 * SECONDS_PER_DAY,
    "time of year": 334 * SECONDS_PER_DAY,
}


class ColumnSummary(NamedTuple):
    """How a column was read.

    Attributes
    ----------
    name : str
        The column name.
    kind : {"number", "boolean", "date", "category", "text", "left out"}
        What the column was read as.
    missing : int
        The number of missing values.
    detail : str
        The range or the number of the values, or the reason why the column was left out.
    """

    name: str
    kind: SummaryKind
    missing: int
    detail: str


@dataclass
class ColumnFeatures:
    """The summary and the features of one column."""

    summary: ColumnSummary
    dense_features: list[PiecewiseLinearFeature] = field(default_factory=list)
    sparse_features: list[SparseFeature] = field(default_factory=list)

    @property
    def slot_count(self) -> int:
        """The number of sparse inputs."""
        return sum(map(len, self.sparse_features))


def leave_out(name: str, missing_count: int, reason: str) -> ColumnFeatures:
    """Return a column without features."""
    return ColumnFeatures(ColumnSummary(name, "left out", missing_count, reason))


def _select_frequent_values(counts: NDArray[Any], max_slot_count: int) -> IndexArray:
    """Return the sorted indices of the values that are frequent enough for a slot."""
    min_row_count = MIN_ROWS_PER_SLOT if len(counts) > 16 else 1
    slot_count = min(int(np.count_nonzero(counts >= min_row_count)), max_slot_count)
    return np.sort(np.argsort(-counts, kind="stable")[:slot_count])


def _fit_category(
    column_index: int, name: str, labels: Factorized[str], max_slot_count: int
) -> ColumnFeatures:
    label_counts: Counter[str] = Counter()
    for label, row_count in zip(labels.values, labels.count_rows().tolist(), strict=True):
        label_counts[label] += row_count
    missing_count = label_counts[""]
    filled_count = len(labels.codes) - missing_count
    distinct_count = len(label_counts) - ("" in label_counts)
    if not distinct_count:
        return leave_out(name, missing_count, "empty")
    if distinct_count == 1 and missing_count < MIN_ROWS_PER_SLOT:
        return leave_out(name, missing_count, "constant")
    if distinct_count == filled_count > 10:
        return leave_out(name, missing_count, "looks like an id")
    sorted_labels = sorted(label_counts)
    counts = np.array([label_counts[label] for label in sorted_labels])
    frequent_labels = [sorted_labels[i] for i in _select_frequent_values(counts, max_slot_count)]
    if sum(label_counts[label] for label in frequent_labels if label) < filled_count / 20:
        return leave_out(name, missing_count, "looks like an id")
    detail = "1 value" if distinct_count == 1 else f"{distinct_count:,} values"
    if rare_count := len(sorted_labels) - len(frequent_labels):
        detail += f", {rare_count:,} of them rare"
    summary = ColumnSummary(name, "category", missing_count, detail)
    return ColumnFeatures(summary, [], [CategoryLookup(column_index, frequent_labels)])


def _fit_text(
    column_index: int,
    name: str,
    strings: Factorized[str],
    targets: Targets | None,
    max_slot_count: int,
) -> ColumnFeatures:
    """Use the n-grams of prose, and of shorter strings if they are related to the target."""
    category = _fit_category(column_index, name, strings, max_slot_count // 2)
    stride = 1 + len(strings.codes) // _MAX_TEXT_SAMPLE_SIZE
    sample = [strings.values[code] for code in strings.codes[::stride]]
    word_counts = [len(string.split()) for string in sample if string]
    is_prose = bool(word_counts) and np.median(word_counts) >= _MIN_PROSE_WORD_COUNT
    if not is_prose:
        # Serial numbers reveal the row order, which may follow the target.
        is_wordy = any(" " in string or len(string) >= 20 for string in sample[:100])
        if targets is None or not is_wordy or _ID_NAME.search(name):
            return category
        trial_feature = TextFeature.fit(column_index, sample, max_slot_count)
        ngrams = trial_feature.transform(Factorized(sample, np.arange(len(sample))))
        if not are_features_informative(ngrams, targets[::stride]):
            return category
    feature = TextFeature.fit(column_index, strings.values, max_slot_count - category.slot_count)
    if not len(feature):
        return category
    detail = f"{len(feature):,} word and character n-grams"
    summary = ColumnSummary(name, "text", category.summary.missing, detail)
    return ColumnFeatures(summary, [], [*category.sparse_features, feature])


def _is_identifier(name: str, x: Float64Array, targets: Targets | None) -> bool:
    """Return whether distinct integers are named like an id, or are an uninformative counter."""
    if _ID_NAME.search(name):
        return True
    is_counter = len(x) >= 50 and np.ptp(x) < 2 * len(x)
    return bool(is_counter and targets is not None and not has_target_drift(x, targets))


def _fit_date_cycles(column_index: int, seconds: Float64Array) -> list[PiecewiseLinearFeature]:
    """Return a feature for each cycle that the dates cover and vary in."""
    features = []
    for date_part in DATE_CYCLES:
        if np.ptp(seconds) >= _MIN_CYCLE_SPANS[date_part]:
            values = extract_date_part(seconds, date_part)
            if np.ptp(values):
                features.append(PiecewiseLinearFeature.fit(column_index, date_part, values))
    return features


def _fit_number(
    column_index: int,
    schema: ColumnSchema,
    x: Float64Array,
    targets: Targets | None,
    max_slot_count: int,
) -> ColumnFeatures:
    """Fit a number, a boolean or a date in seconds."""
    name = schema.name
    is_missing = np.isnan(x)
    missing_count = int(np.count_nonzero(is_missing))
    if missing_count:
        x = x[~is_missing]
        targets = None if targets is None else targets[~is_missing]
    if not len(x):
        return leave_out(name, missing_count, "empty")
    minimum = x.min()
    maximum = x.max()
    has_missing_slot = missing_count >= MIN_ROWS_PER_SLOT
    if minimum == maximum and not has_missing_slot:
        return leave_out(name, missing_count, "constant")
    if max(-minimum, maximum) > 1e300:
        raise ValueError(f"Column {name!r} has numbers beyond ±1e300: scale it down.")
    lookup_values = np.array([np.nan] if has_missing_slot else [])
    detail = f"{_format_bound(minimum)} to {_format_bound(maximum)}"
    if schema.kind == "boolean":
        detail = "true or false"
    if schema.kind == "number" and (x == np.floor(x)).all():
        if is_row_index_name(name):
            return leave_out(name, missing_count, "looks like an id")
        distinct_values, counts = np.unique(x, return_counts=True)
        if len(distinct_values) == len(x) > 10 and _is_identifier(name, x, targets):
            return leave_out(name, missing_count, "looks like an id")
        if targets is not None and is_target_discontinuous(x, targets):
            codes = distinct_values[_select_frequent_values(counts, max_slot_count)]
            lookup_values = np.r_[codes, lookup_values]
            detail += ", also read as codes"
    if len(x) > MAX_KNOT_SAMPLE_SIZE:
        x = np.r_[minimum, maximum, np.random.default_rng(0).choice(x, MAX_KNOT_SAMPLE_SIZE)]
    features = [PiecewiseLinearFeature.fit(column_index, "value", x)] if minimum < maximum else []
    if schema.kind == "date":
        cycles = _fit_date_cycles(column_index, x)
        features += cycles
        first_day, last_day = np.array([minimum, maximum]).astype("M8[s]").astype("M8[D]")
        detail = ", ".join([f"{first_day} to {last_day}", *(cycle.date_part for cycle in cycles)])
    kind: Any = schema.kind
    lookups: list[SparseFeature] = (
        [ValueLookup(column_index, lookup_values)] if len(lookup_values) else []
    )
    return ColumnFeatures(ColumnSummary(name, kind, missing_count, detail), features, lookups)


def fit_column_features(
    column_index: int,
    schema: ColumnSchema,
    values: Float64Array | Factorized[str],
    targets: Targets | None,
    max_slot_count: int,
) -> ColumnFeatures:
    """Choose and fit the features of one column.

    Parameters
    ----------
    column_index : int
        The index of the column in the table.
    schema : ColumnSchema
        Its name and kind.
    values : ndarray of shape (row_count,) or Factorized
        The parsed column, with dates in seconds.
    targets : ndarray or None
        For the tests of `target_statistics`.
    max_slot_count : int
        The largest number of sparse inputs.
    """
    if not isinstance(values, Factorized):
        return _fit_number(column_index, schema, values, targets, max_slot_count)
    if schema.kind == "text":
        return _fit_text(column_index, schema.name, values, targets, max_slot_count)
    return _fit_category(column_index, schema.name, values, max_slot_count)


def _format_bound(value: float) -> str:
    """Format one end of a column's range, with an exponent only if it is extreme."""
    if 1e5 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    if 1e-6 <= abs(value) < 1e5:
        return np.format_float_positional(value, 6, fractional=False, trim="-")
    return f"{value:.6g}"
