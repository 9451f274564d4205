"""Conditional quantiles and prediction intervals, calibrated on out-of-fold residuals.

The q-quantile of y in a row is ``prediction + scale * r``. The scale is what small networks
predict for the row's absolute residual, and r is a conformal quantile of the out-of-fold residuals
divided by their scales (Lei et al., 2018). Because skew and scale errors vary with the prediction,
r is taken separately in bins of the prediction, and interpolated between them.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from chainrule.estimators.output_namespace import OutputNamespace
from chainrule.formulas.namespace import Array
from chainrule.utils.array_types import Float64Array
from chainrule.utils.validation import validate_float

MAX_BIN_COUNT = 10
MIN_BIN_ROWS = 400
MAX_STORED_RESIDUALS = 20_000
MAX_SYMMETRIZED_ROWS = 200
"""Fewer residuals say little about their skew, so both tails are estimated from all of them."""


def to_interval_levels(coverage: float) -> tuple[float, float]:
    """Return the levels of the quantiles that bound a central interval."""
    coverage = validate_float("coverage", coverage, above=0, below=1)
    return (1 - coverage) / 2, (1 + coverage) / 2


def validate_levels(quantiles: Sequence[float]) -> list[float]:
    """Return the ``quantiles`` parameter as a nonempty list of floats between 0 and 1."""
    if np.ndim(quantiles) != 1 or not len(quantiles):
        raise ValueError(f"quantiles must be a list such as [0.1, 0.5, 0.9], not {quantiles!r}.")
    return [validate_float("quantiles", level, above=0, below=1) for level in quantiles]


def symmetrize_residuals(absolute_residuals: Float64Array) -> Float64Array:
    """Mirror sorted absolute residuals about a zero along axis 0.

    The central quantiles of the result are those of split conformal prediction on ``|residual|``.
    """
    zero = np.zeros((1, *absolute_residuals.shape[1:]))
    return np.concatenate([-absolute_residuals[::-1], zero, absolute_residuals])


def bin_residuals(
    predictions: Float64Array, residuals: Float64Array, *, is_symmetric: bool
) -> tuple[Float64Array, Float64Array]:
    """Sort (rows, outputs) ``residuals`` within equal bins of ``predictions``.

    Returns
    -------
    centers : ndarray of shape (bins, outputs)
        The median prediction of each bin.
    residuals : ndarray of shape (bins, residuals per bin, outputs)
    """
    row_count, output_count = residuals.shape
    if is_symmetric or row_count <= MAX_SYMMETRIZED_ROWS:
        stride = 1 + 2 * row_count // MAX_STORED_RESIDUALS
        symmetric = symmetrize_residuals(np.sort(np.abs(residuals), axis=0)[stride - 1 :: stride])
        return np.zeros((1, output_count)), symmetric[None]
    bin_count = min(max(row_count // MIN_BIN_ROWS, 1), MAX_BIN_COUNT)
    bin_size = row_count // bin_count
    # The remainder is dropped before sorting, so that the extreme predictions are not lost.
    used_count = bin_count * bin_size
    order = np.argsort(predictions[:used_count], axis=0, kind="stable")
    shape = (bin_count, bin_size, output_count)
    centers = np.median(np.take_along_axis(predictions, order, axis=0).reshape(shape), axis=1)
    binned = np.sort(np.take_along_axis(residuals, order, axis=0).reshape(shape), axis=1)
    max_size = MAX_STORED_RESIDUALS // bin_count
    if bin_size > max_size:
        binned = binned[:, np.arange(1, max_size + 1) * (bin_size + 1) // (max_size + 1) - 1]
    return centers, binned


def _select_order_statistic(sorted_residuals: Float64Array, level: float) -> Float64Array:
    """Return the conformal quantile along axis 1: rounded away from the median, or infinite."""
    bin_count, residual_count, output_count = sorted_residuals.shape
    position = (residual_count + 1) * level
    rank = math.ceil(position - 1e-9) if level >= 0.5 else math.floor(position + 1e-9)
    if not 1 <= rank <= residual_count:
        return np.full((bin_count, output_count), np.inf if level >= 0.5 else -np.inf)
    return np.asarray(sorted_residuals[:, rank - 1])


def _tabulate_quantiles(binned_residuals: Float64Array, levels: Sequence[float]) -> Float64Array:
    """Return quantiles of shape (bins, outputs, levels), which increase with the level."""
    pooled = np.sort(binned_residuals.reshape(1, -1, binned_residuals.shape[2]), axis=1)
    columns = []
    for level in levels:
        quantiles = _select_order_statistic(binned_residuals, level)
        if np.isinf(quantiles).any():  # too extreme for one bin, but perhaps not for all together
            pooled_quantiles = _select_order_statistic(pooled, level)
            if level >= 0.5:
                quantiles = np.maximum(pooled_quantiles, binned_residuals[:, -1])
            else:
                quantiles = np.minimum(pooled_quantiles, binned_residuals[:, 0])
        columns.append(quantiles)
    return np.stack(columns, axis=-1)


class QuantileModel(NamedTuple):
    """The results of `bin_residuals`, and the lower bound of each output."""

    centers: Float64Array
    binned_residuals: Float64Array
    lower_bounds: Float64Array

    def compute(
        self, xp: OutputNamespace, predictions: Array, scales: Array | None, levels: Sequence[float]
    ) -> Array:
        """Return quantiles of shape (rows, outputs, levels), infinite if residuals are too few.

        ``predictions`` and the optional ``scales`` have shape (rows, outputs). Quantiles cannot
        cross, since every level uses the same convex combination of the bins.
        """
        table = _tabulate_quantiles(self.binned_residuals, levels)
        infinities = np.where(np.isinf(table[0]), table[0], 0.0)
        table = np.where(np.isinf(table), 0.0, table)
        predictions = xp.expand_dims(predictions, axis=2)
        offsets: Array = 0.0
        previous_ramp: Array = 1.0
        for bin_index, (start, stop) in enumerate(pairwise(self.centers[:, :, None])):
            width = np.where(stop > start, stop - start, 1e-300)
            ramp = xp.minimum(xp.maximum(predictions - start, 0.0), width) / width
            offsets = (previous_ramp - ramp) * table[bin_index] + offsets
            previous_ramp = ramp
        offsets = previous_ramp * table[-1] + offsets
        if scales is not None:
            offsets = xp.expand_dims(scales, axis=2) * offsets
        return xp.maximum(predictions + offsets + infinities, self.lower_bounds[:, None])
