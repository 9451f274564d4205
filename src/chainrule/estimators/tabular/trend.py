"""The continuation of a steady trend beyond the training dates.

Networks see dates clamped to the training range. A linear member adds a slope times the distance
beyond that range, so it changes no prediction within it. The slope is that of the ensemble's
partial dependence on the date, which accounts for seasons and for the other columns.
"""

import logging
from collections.abc import Callable

import numpy as np

from chainrule.engines.model import Model
from chainrule.estimators.tabular.derived_features import is_extrapolation_feature
from chainrule.estimators.tabular.inputs import BranchMatrices, count_rows, take_rows
from chainrule.estimators.tabular.linear import build_linear_member
from chainrule.formulas.losses import Loss
from chainrule.tables.encoder import TableEncoder
from chainrule.tables.features import PiecewiseLinearFeature
from chainrule.utils.array_types import Float64Array, FloatArray

logger = logging.getLogger(__name__)

GRID_SIZE = 24
MAX_SAMPLE_ROWS = 128
SEGMENT_COUNT = 3
MIN_SLOPE_RATIO = 0.3
"""A trend is steady if the slope of every segment is at least this fraction of the overall one."""

type OutputFunction = Callable[[BranchMatrices], FloatArray]


def _compute_partial_dependence(
    encoder: TableEncoder,
    extrapolation: PiecewiseLinearFeature,
    sample: BranchMatrices,
    compute_outputs: OutputFunction,
) -> Float64Array:
    """Return (grid, outputs) mean raw outputs, with every row's date set to each grid point."""
    row_count = min(count_rows(sample), MAX_SAMPLE_ROWS)
    matrices = dict(take_rows(sample, np.tile(np.arange(row_count), GRID_SIZE)))
    dates = np.linspace(extrapolation.knots[1], extrapolation.knots[2], GRID_SIZE).repeat(row_count)
    for name, features in (
        ("numeric", encoder.numeric_features),
        ("linear", encoder.linear_features),
    ):
        for index, feature in enumerate(features):
            is_same_column = feature.column_index == extrapolation.column_index
            is_plain_value = (
                feature.date_part == "value" and feature.subtracted_column_index is None
            )
            if is_same_column and is_plain_value:
                matrices[name][:, index] = feature.transform(dates)
    matrices["periodic"] = matrices["steps"] = matrices["numeric"]
    outputs = compute_outputs(matrices).reshape(GRID_SIZE, row_count, -1)
    return np.asarray(outputs.mean(axis=1, dtype=np.float64))


def _estimate_steady_slopes(dependence: Float64Array) -> Float64Array:
    """Return each output's slope per range of dates, or 0 if it is not steady."""
    positions = np.linspace(0, 1, GRID_SIZE)
    overall_slopes = np.polyfit(positions, dependence, 1)[0]
    segments = np.split(np.arange(GRID_SIZE), SEGMENT_COUNT)
    slopes = np.array([np.polyfit(positions[rows], dependence[rows], 1)[0] for rows in segments])
    is_steady = (slopes * overall_slopes >= MIN_SLOPE_RATIO * overall_slopes**2).all(axis=0)
    return np.asarray(np.where(is_steady, overall_slopes, 0.0))


def fit_trend_member(
    encoder: TableEncoder, sample: BranchMatrices, compute_outputs: OutputFunction, loss: Loss
) -> Model | None:
    """Return the member to add with weight 1, or None if no date has a steady trend."""
    slopes_by_feature = {}
    for index, feature in enumerate(encoder.linear_features):
        if is_extrapolation_feature(feature):
            dependence = _compute_partial_dependence(encoder, feature, sample, compute_outputs)
            slopes = _estimate_steady_slopes(dependence)
            logger.info(
                "The trend of %r is %s.", encoder.columns[feature.column_index].name, slopes
            )
            if slopes.any():
                slopes_by_feature[index] = slopes
    if not slopes_by_feature:
        return None
    weights = np.zeros((len(encoder.linear_features), len(slopes)))
    weights[list(slopes_by_feature)] = list(slopes_by_feature.values())
    return build_linear_member({"linear": weights}, np.zeros(len(slopes)), loss)
