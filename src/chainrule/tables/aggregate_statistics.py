"""Comparison of one row with the statistics of other rows. Arrays have one row for each column."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from chainrule.utils.array_types import Float64Array

_MAX_TOTAL_DEVIATION = 0.01  # published totals are often computed before rounding
_MAX_GROUP_COUNT = 500
_MAX_GROUP_ROW_COUNT = 4096
_MAX_GROUP_COINCIDENCE_PROBABILITY = 1e-5


@dataclass(frozen=True)
class ColumnStatistics:
    """Statistics of the non-missing values in a run of rows, one for each compared column."""

    count: Float64Array
    total: Float64Array
    sum_of_squares: Float64Array
    minimum: Float64Array
    maximum: Float64Array

    @classmethod
    def compute(cls, values: Float64Array) -> Self:
        """Compute them from ``values`` of shape (column_count, row_count)."""
        is_filled = ~np.isnan(values)
        filled_values = values if is_filled.all() else np.where(is_filled, values, 0)
        return cls(
            is_filled.sum(axis=1, dtype=np.float64),
            filled_values.sum(axis=1),
            np.einsum("ij,ij->i", filled_values, filled_values),
            np.fmin.reduce(values, axis=1, initial=np.inf),
            np.fmax.reduce(values, axis=1, initial=-np.inf),
        )

    def extend(self, values: Float64Array) -> Self:
        """Return the statistics with the additional rows of ``values``."""
        other = self.compute(values)
        return type(self)(
            self.count + other.count,
            self.total + other.total,
            self.sum_of_squares + other.sum_of_squares,
            np.minimum(self.minimum, other.minimum),
            np.maximum(self.maximum, other.maximum),
        )

    @property
    def mean(self) -> Float64Array:
        """The mean of each column."""
        return self.total / self.count

    @property
    def standard_deviation(self) -> Float64Array:
        """The sample standard deviation of each column."""
        return np.sqrt(
            np.maximum(self.sum_of_squares - self.total * self.mean, 0) / (self.count - 1)
        )


def _compute_rounding_errors(row: Float64Array) -> Float64Array:
    """Return half a unit of the last decimal place of each value."""
    errors = np.zeros(len(row))
    for decimal_count in range(9, -1, -1):
        errors[np.round(row, decimal_count) == row] = 0.5 * 10.0**-decimal_count
    return np.asarray(np.maximum(errors, 1e-9 * np.abs(row)))


def _is_majority(is_match: NDArray[np.bool_], row: Float64Array) -> bool:
    """Return whether half of the numbers in ``row`` match: an id or a ratio has no total."""
    return bool(is_match.any() and 2 * is_match.sum() >= np.count_nonzero(~np.isnan(row)))


def _is_outlier(row: Float64Array, statistics: ColumnStatistics) -> NDArray[np.bool_]:
    span = statistics.maximum - statistics.minimum
    is_above = row > statistics.maximum + 2 * span
    is_below = row < statistics.minimum - 2 * span
    return (is_above | is_below) & (span > 0)


def estimate_outlier_coincidence(row: Float64Array, statistics: ColumnStatistics) -> float:
    """Estimate the probability that an ordinary row's outliers are this close to the sums.

    Its other values are ignored, because a total row may have any number of ratios.
    """
    is_outlier = _is_outlier(row, statistics) & (statistics.count >= 5)
    deviations = np.maximum(np.abs(row - statistics.total), _compute_rounding_errors(row))
    deviations /= np.abs(row)
    is_close = is_outlier & (deviations <= _MAX_TOTAL_DEVIATION)
    if is_close.any():
        # Proportional columns have about equal deviations, and count once.
        exponents = np.unique(np.log10(2 * deviations[is_close]).round(1))
        return float(10 ** exponents[:3].sum())
    # After a split into training and test rows, a total exceeds the sum. Only its label can tell.
    exceeds_total = (row > statistics.total) & (row > 10 * statistics.maximum)
    is_dominant = is_outlier & exceeds_total & (statistics.count >= 30)
    return 0.5 if _is_majority(is_dominant, row) else np.inf


def estimate_coincidence(
    row: Float64Array, statistics: ColumnStatistics, sample: Float64Array
) -> float:
    """Estimate the probability that an ordinary row matches the sums or means as ``row`` does.

    ``sample`` has the values of some ordinary rows.
    """
    errors = _compute_rounding_errors(row)
    # The total of rounded decimals may have been computed before they were rounded.
    sum_errors = errors * np.where(errors < 0.5, 1 + 2 * np.sqrt(statistics.count), 1)
    is_sum = (np.abs(row - statistics.total) <= sum_errors) & (statistics.count > 1)
    is_mean = (np.abs(row - statistics.mean) <= errors) & (statistics.count > 1)
    if not _is_majority(is_sum | is_mean, row):
        return estimate_outlier_coincidence(row, statistics)
    # Among multiples of 100, equality is as likely as among small integers.
    for step in 10, 100, 1000, 10_000:
        is_multiple = ~(np.nan_to_num(sample) % step).any(axis=1)
        errors = np.where(is_multiple, step / 2, errors)
    frequencies = (sample == row[:, None]).mean(axis=1)
    probabilities = np.fmin(np.fmax(errors / statistics.standard_deviation, frequencies), 1)
    probabilities = np.where(is_sum & _is_outlier(row, statistics), 1e-6, probabilities)
    # Columns may be correlated, so only the three best count. Imputed means recur together.
    is_match = is_sum | is_mean
    joint_frequency = (sample[is_match] == row[is_match, None]).all(axis=0).mean()
    return float(max(np.sort(probabilities[is_match])[:3].prod(), joint_frequency / 10))


def matches_any_statistic(
    row: Float64Array, statistics: ColumnStatistics, body: Float64Array
) -> bool:
    """Return whether ``row`` is a statistic of the ``body``, such as its minimum or median."""
    candidates = [
        statistics.total,
        statistics.mean,
        statistics.minimum,
        statistics.maximum,
        statistics.count,
        statistics.standard_deviation,
        np.ma.median(np.ma.masked_invalid(body), axis=1).filled(np.nan),
    ]
    errors = _compute_rounding_errors(row)
    return any(_is_majority(np.abs(row - candidate) <= errors, row) for candidate in candidates)


def find_running_sums(window: Float64Array, initial_totals: Float64Array) -> list[int]:
    """Return the rows in which half of the nonzero values about equal the sum of those before."""
    filled_window = np.nan_to_num(window)
    totals = filled_window.cumsum(axis=1) - filled_window + initial_totals[:, None]
    is_nonzero = filled_window != 0
    match_counts = (is_nonzero & (np.abs(window - totals) <= 1e-3 * np.abs(totals))).sum(axis=0)
    is_candidate = (match_counts > 0) & (2 * match_counts >= is_nonzero.sum(axis=0))
    return np.flatnonzero(is_candidate).tolist()


def starts_with_subtotal(values: Float64Array) -> bool:
    """Return whether the first or second row about equals the sum of some rows right below it."""
    head = np.nan_to_num(values[:, :_MAX_GROUP_ROW_COUNT])
    for index, row in enumerate(head.T[:2, :, None]):
        is_match = np.abs(head[:, index + 1 :].cumsum(axis=1) - row) < 1e-3 * np.abs(row)
        if (2 * is_match.sum(axis=0) >= max(np.count_nonzero(row), 1)).any():
            return True
    return False


def find_dominant_rows(values: Float64Array, earlier_statistics: ColumnStatistics) -> list[int]:
    """Return the rows that have, in some column, over twice the magnitude of all others so far."""
    magnitudes: Float64Array = np.asarray(np.fmax(np.abs(values), 0))
    positions = np.arange(len(values)), magnitudes.argmax(axis=1)
    peaks = magnitudes[positions]
    magnitudes[positions] = 0
    earlier_peaks = np.maximum(earlier_statistics.maximum, -earlier_statistics.minimum)
    is_dominant = peaks > 2 * np.maximum(magnitudes.max(axis=1), earlier_peaks)
    return sorted(set(positions[1][is_dominant].tolist()))


def find_group_totals(values: Float64Array) -> list[int]:
    """Return the largest rows if they add up to one, two or three times the sum of all others.

    In any order of rows, each level of subtotals adds that sum once, and so does a grand total.
    """
    max_row_count = min(values.shape[1] // 4, _MAX_GROUP_COUNT)
    if max_row_count < 2:
        return []
    values = np.where(np.isnan(values), 0, values)
    for column, total in zip(values, values.sum(axis=1), strict=True):
        if max_row_count * column.max() < total / 2:
            continue
        largest_values = -np.sort(np.partition(-column, max_row_count)[:max_row_count])
        running_sums = largest_values.cumsum()
        for level_count in 1, 2, 3:
            is_match = _are_equal(running_sums, level_count * (total - running_sums))
            if not is_match.any():
                continue
            is_total = column >= largest_values[is_match.argmax()]
            probability = _estimate_group_coincidence(values, is_total, level_count)
            if 1 < is_total.sum() <= max_row_count and (
                probability <= _MAX_GROUP_COINCIDENCE_PROBABILITY
            ):
                return np.flatnonzero(is_total).tolist()
    return []


def _are_equal(first_sums: Float64Array, second_sums: Float64Array) -> NDArray[np.bool_]:
    return np.abs(first_sums - second_sums) < 1e-12 * np.abs(first_sums)


def _estimate_group_coincidence(
    values: Float64Array, is_total: NDArray[np.bool_], level_count: int
) -> float:
    """Estimate the probability that ordinary rows add up as those of ``is_total`` do."""
    sums = values[:, is_total].sum(axis=1)
    is_match = _are_equal(sums, level_count * values[:, ~is_total].sum(axis=1))
    # Proportional columns have equal probabilities, and count once.
    probabilities = set()
    for column in np.abs(values[is_match]):
        scale = 10.0 ** (9 - np.ceil(np.log10(column.max())))
        integers = np.round(column * scale).astype(np.int64)
        step = np.gcd.reduce(integers)
        probabilities.add(step / max(integers[is_total].min(), step))
    return float(np.prod(sorted(probabilities)[:3]))
