"""Features of one column: piecewise-linear scalings for dense inputs, lookups for one-hot ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from chainrule.tables.interpolation import interpolate
from chainrule.tables.raw_columns import Factorized
from chainrule.utils.array_types import Float64Array, IndexArray
from chainrule.utils.versioned_pickle import VersionedPickle

type DatePart = Literal["value", "time of day", "weekday", "time of year"]
type SlotArray = NDArray[np.int32]
"""For each row, the index of its one-hot input within a lookup, or -1 for none."""

MAX_KNOT_COUNT = 256
OUTPUT_STANDARD_DEVIATION = 0.75

SECONDS_PER_DAY = 86400.0


class DateCycle(NamedTuple):
    """A periodic part of a date. All fields are in seconds."""

    period: float
    step: float


DATE_CYCLES: dict[DatePart, DateCycle] = {
    "time of day": DateCycle(SECONDS_PER_DAY, 1.0),
    "weekday": DateCycle(7 * SECONDS_PER_DAY, SECONDS_PER_DAY),
    "time of year": DateCycle(365.2425 * SECONDS_PER_DAY, SECONDS_PER_DAY),
}


def extract_date_part(seconds: Float64Array, date_part: DatePart) -> Float64Array:
    """Return ``floor((seconds mod period) / step)`` of a cycle, or ``seconds`` for "value"."""
    if date_part == "value":
        return seconds
    cycle = DATE_CYCLES[date_part]
    return np.asarray(np.floor(seconds % cycle.period / cycle.step))


def _standardize(values: Float64Array, weights: IndexArray) -> Float64Array:
    centered = values - np.average(values, weights=weights)
    return np.asarray(centered / np.sqrt(np.average(centered**2, weights=weights)))


def _compute_midranks(weights: Float64Array) -> Float64Array:
    return np.asarray((np.cumsum(weights) - weights / 2) / weights.sum())


@dataclass(frozen=True, eq=False)
class PiecewiseLinearFeature(VersionedPickle):
    """A monotonic scaling of a number: linear between the knots, and constant beyond them.

    Attributes
    ----------
    column_index : int
        The source column.
    date_part : str
        "value" for the number itself, or the cycle of `DATE_CYCLES` to extract first.
    knots, values : ndarray of shape (knot_count,)
        The sorted inputs, and the outputs at those inputs.
    missing_value : float
        The output for NaN.
    subtracted_column_index : int or None
        If set, the input is the source column minus this column.
    """

    column_index: int
    date_part: DatePart
    knots: Float64Array
    values: Float64Array
    missing_value: float
    subtracted_column_index: int | None = None

    @classmethod
    def fit(cls, column_index: int, date_part: DatePart, x: Float64Array) -> Self:
        """Fit the mean of two scalings to ``x``, which has no NaN and at least two distinct values.

        The rank spreads out dense regions, whatever the skew. The distance from the median, in
        interquartile ranges and softly clipped, keeps the distances that ranks discard.
        """
        distinct_values, counts = np.unique(x, return_counts=True)
        if len(distinct_values) == 2:
            mean = float(np.diff(counts)[0] / len(x))
            return cls(column_index, date_part, distinct_values, np.array([-1.0, 1.0]), mean)
        lower_quartile, median, upper_quartile = np.quantile(x, [0.25, 0.5, 0.75])
        span = distinct_values[-1] - distinct_values[0]
        # An outer knot on each side lets the output continue a little beyond the data.
        knots = np.r_[distinct_values[0] - span, distinct_values, distinct_values[-1] + span]
        weights = np.pad(counts, 1)
        distances = (knots - median) / (upper_quartile - lower_quartile or span / 2)
        clipped_distances = _standardize(distances / np.hypot(1, distances / 3), weights)
        # Ties count by the root of their size, or many zeros would compress all other ranks.
        ranks = _standardize(np.r_[0, _compute_midranks(np.sqrt(counts)), 1], weights)
        values = OUTPUT_STANDARD_DEVIATION * _standardize(clipped_distances + ranks, weights)
        missing_value = float(np.interp(median, knots, values))
        if len(knots) > MAX_KNOT_COUNT:
            # Knots that are evenly spaced in the output bound the interpolation error.
            levels = np.linspace(values[1], values[-2], MAX_KNOT_COUNT - 2)
            knot_indices = np.unique(np.r_[0, values.searchsorted(levels), len(knots) - 1])
            knots = knots[knot_indices]
            values = values[knot_indices]
        return cls(column_index, date_part, knots, values, missing_value)

    @property
    def is_linear(self) -> bool:
        """Whether there is one segment, as for a column of two values. It needs no embedding."""
        return len(self.knots) == 2

    def select_input(self, columns: Mapping[int, Any]) -> Any:
        """Return the input of the feature from the values of all columns, by column index."""
        if self.subtracted_column_index is None:
            return columns[self.column_index]
        return columns[self.column_index] - columns[self.subtracted_column_index]

    def transform(self, x: Float64Array) -> Float64Array:
        """Return the output for each number, or date in seconds."""
        outputs = interpolate(extract_date_part(x, self.date_part), self.knots, self.values)
        outputs[np.isnan(x)] = self.missing_value
        return outputs


@dataclass(frozen=True, eq=False)
class ValueLookup(VersionedPickle):
    """A one-hot input for each of some exact, sorted ``values``, of which the last may be NaN."""

    column_index: int
    values: Float64Array

    def __len__(self) -> int:
        return len(self.values)

    def transform(self, x: Float64Array) -> SlotArray:
        """Return the slot of each number."""
        if len(self.values) == 1 and np.isnan(self.values[0]):
            return np.isnan(x).astype(np.int32) - 1
        slots = self.values.searchsorted(x)
        nearest_values = self.values.take(slots, mode="clip")
        is_match = (nearest_values == x) | (np.isnan(nearest_values) & np.isnan(x))
        return np.where(is_match, slots, -1).astype(np.int32)


@dataclass(frozen=True, eq=False)
class CategoryLookup(VersionedPickle):
    """A one-hot input for each of the ``labels``. The label of a missing value is ""."""

    column_index: int
    labels: list[str]

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def slots_by_label(self) -> dict[str, int]:
        """The index of each label."""
        return {label: slot for slot, label in enumerate(self.labels)}

    def transform(self, labels: Factorized[str]) -> SlotArray:
        """Return the slot of each row. A rare or unknown label has none."""
        slots = [self.slots_by_label.get(label, -1) for label in labels.values]
        return np.array(slots, np.int32).take(labels.codes)
