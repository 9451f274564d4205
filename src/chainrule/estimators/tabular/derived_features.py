"""Features that the ensemble adds to those of the table encoder. None uses the target.

Rank-based scaling suits networks, but it destroys linear relations between columns. Differences
restore the most useful of them for the networks, and the linear model gets the unscaled numbers.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from chainrule.estimators.tabular.architecture import MAX_EMBEDDED_FEATURES
from chainrule.tables.encoder import TableEncoder
from chainrule.tables.features import PiecewiseLinearFeature
from chainrule.tables.frames import FrameAdapter
from chainrule.utils.array_types import Float64Array

logger = logging.getLogger(__name__)

MAX_SAMPLE_CELLS = 1 << 22
MAX_SAMPLE_ROWS = 30_000
PAIR_SAMPLE_ROWS = 500
MAX_DIFFERENCE_COUNT = 32
MAX_RELATIVE_SPREAD = 0.4
"""Two columns are nearly equal if their difference spreads less than this fraction of either."""

MAX_EXTRAPOLATED_SPANS = 100.0
"""A trend continues for this many times the range of the training dates."""

type ParsedColumns = Mapping[int, Float64Array]


def _compute_medians(matrix: Float64Array) -> Float64Array:
    """Return the upper median of each row, ignoring NaN. ``np.nanmedian`` loops over the rows."""
    middles = np.count_nonzero(~np.isnan(matrix), axis=1, keepdims=True) // 2
    return np.take_along_axis(np.sort(matrix, axis=1), middles, axis=1)


def _compute_spreads(matrix: Float64Array) -> Float64Array:
    """Return the median absolute deviation of each row."""
    return _compute_medians(np.abs(matrix - _compute_medians(matrix)))[:, 0]


def _find_nearly_equal_pairs(columns: ParsedColumns) -> list[tuple[int, int]]:
    """Return the pairs of column indices whose difference has the smallest relative spread."""
    indices = list(columns)
    stride = max(len(columns[indices[0]]) // PAIR_SAMPLE_ROWS, 1)
    matrix = np.array([values[::stride] for values in columns.values()])
    spreads = _compute_spreads(matrix)
    scored_pairs = []
    for first in range(len(indices)):
        smaller_spreads = np.minimum(spreads[first], spreads)
        # The spread of a difference is at least about the difference of the spreads.
        is_candidate = np.abs(spreads - spreads[first]) < smaller_spreads
        candidates = first + 1 + np.flatnonzero(is_candidate[first + 1 :])
        ratios = _compute_spreads(matrix[first] - matrix[candidates]) / smaller_spreads[candidates]
        scored_pairs += [
            (ratio, indices[first], indices[second])
            for ratio, second in zip(ratios.tolist(), candidates.tolist(), strict=True)
            if ratio < MAX_RELATIVE_SPREAD
        ]
    return [(first, second) for _, first, second in sorted(scored_pairs)]


def _fit_differences(columns: ParsedColumns, max_count: int) -> list[PiecewiseLinearFeature]:
    features: list[PiecewiseLinearFeature] = []
    if len(columns) < 2 or max_count < 1:
        return features
    for first, second in _find_nearly_equal_pairs(columns):
        differences = columns[first] - columns[second]
        differences = differences[~np.isnan(differences)]
        rounding_error = 1e-12 * np.nanmax(np.abs(columns[first]))
        if np.ptp(differences) > rounding_error:
            feature = PiecewiseLinearFeature.fit(first, "value", differences)
            features.append(replace(feature, subtracted_column_index=second))
        if len(features) == max_count:
            break
    return features


def _get_training_range(feature: PiecewiseLinearFeature) -> Float64Array:
    """Return the lowest and highest input of a fitted feature, which its outer knots exclude."""
    span = (feature.knots[-1] - feature.knots[0]) / 3
    return np.array([feature.knots[0] + span, feature.knots[-1] - span])


def _clamp_to_training_range(feature: PiecewiseLinearFeature) -> PiecewiseLinearFeature:
    knots = np.unique(np.clip(feature.knots, *_get_training_range(feature)))
    return replace(feature, knots=knots, values=np.interp(knots, feature.knots, feature.values))


def _make_standardized_feature(
    feature: PiecewiseLinearFeature, values: Float64Array
) -> PiecewiseLinearFeature:
    """Return a straight line over the knots of ``feature``, with mean 0 and variance 1."""
    knots = feature.knots[[0, -1]]
    span = knots[1] - knots[0]
    fractions = np.append((values[~np.isnan(values)] - knots[0]) / span, [0.5])
    outputs = (np.array([0.0, 1.0]) - fractions.mean()) / (fractions.std() or 1)
    return replace(feature, knots=knots, values=outputs, missing_value=0.0)


def _make_extrapolation_feature(date: PiecewiseLinearFeature) -> PiecewiseLinearFeature:
    """Return the distance of a date beyond the knots of ``date``, in units of their range."""
    first, last = date.knots[[0, -1]]
    reach = (last - first) * MAX_EXTRAPOLATED_SPANS
    knots = np.array([first - reach, first, last, last + reach])
    values = np.array([-1.0, 0.0, 0.0, 1.0]) * MAX_EXTRAPOLATED_SPANS
    return replace(date, knots=knots, values=values, missing_value=0.0)


def is_extrapolation_feature(feature: PiecewiseLinearFeature) -> bool:
    """Return whether one of `TableEncoder.linear_features` is 0 within the training dates."""
    return not feature.is_linear


def add_derived_features(
    encoder: TableEncoder, frame: FrameAdapter, *, for_linear_model: bool
) -> TableEncoder:
    """Return an encoder with more features, fitted on the training rows ``frame``.

    The differences of nearly equal columns join the numeric features. The linear features get the
    extrapolation distance of each date, which networks then see clamped to its training range;
    and, ``for_linear_model``, each standardized number.
    """

    def is_date_value(feature: PiecewiseLinearFeature) -> bool:
        return feature.date_part == "value" and encoder.columns[feature.column_index].kind == "date"

    numeric_features = [
        _clamp_to_training_range(feature) if is_date_value(feature) else feature
        for feature in encoder.numeric_features
    ]
    linear_features = list(
        map(_make_extrapolation_feature, filter(is_date_value, numeric_features))
    )
    value_features = [feature for feature in numeric_features if feature.date_part == "value"]
    difference_count = min(
        len(value_features), MAX_DIFFERENCE_COUNT, MAX_EMBEDDED_FEATURES - len(numeric_features)
    )
    if value_features and (for_linear_model or difference_count > 0):
        row_count = min(MAX_SAMPLE_ROWS, max(MAX_SAMPLE_CELLS // frame.column_count, 100))
        if frame.row_count > row_count:
            rows = np.random.default_rng(0).choice(frame.row_count, row_count, replace=False)
            frame = frame.select_rows(np.sort(rows))
        parsed = encoder.parse(frame)
        columns = {feature.column_index: parsed[feature.column_index] for feature in value_features}
        if for_linear_model:
            linear_features += [
                _make_standardized_feature(feature, columns[feature.column_index])
                for feature in value_features
            ]
        differences = _fit_differences(columns, difference_count)
        logger.info("Adding %d differences of nearly equal columns.", len(differences))
        numeric_features += differences
    return replace(encoder, numeric_features=numeric_features, linear_features=linear_features)
