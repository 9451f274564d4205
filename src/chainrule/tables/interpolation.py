"""Linear interpolation with the results of `np.interp`, for the sizes at which that is slow."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from chainrule.utils.array_types import Float64Array, IndexArray

_MIN_INDEXED_LENGTH = 4096
_INDEXED_KNOT_COUNTS = range(8, 257)  # a segment index takes one byte
_BUCKET_SHIFT = 15  # a bucket is the sign, the exponent and 8 mantissa bits of a float32
_BUCKETS_PER_SIGN = 1 << (31 - _BUCKET_SHIFT)


def _compute_slopes(knots: Float64Array, values: Float64Array) -> Float64Array:
    """Return the slope after each knot: 0 after the last, and where knots coincide."""
    with np.errstate(all="ignore"):
        slopes = np.append(np.diff(values) / np.diff(knots), 0.0)
    return np.where(np.isfinite(slopes), slopes, 0.0)


def _compute_buckets(x: Float64Array, center: float) -> NDArray[np.uint32]:
    """Return a bucket on a logarithmic scale around ``center``, which suits any skew."""
    with np.errstate(over="ignore"):
        return (x - center).astype(np.float32).view(np.uint32) >> _BUCKET_SHIFT


def _find_segments(x: Float64Array, knots: Float64Array) -> IndexArray:
    """Return the index of the last knot that is at most ``x``, without a binary search for most."""
    center = knots[len(knots) // 2]
    buckets = _compute_buckets(knots, center).astype(np.intp)
    # The buckets of negative numbers follow those of positive numbers, in descending order.
    bucket_count = 2 * _BUCKETS_PER_SIGN
    is_negative = buckets >= _BUCKETS_PER_SIGN
    ranks = np.where(is_negative, bucket_count - 1 - buckets, buckets + _BUCKETS_PER_SIGN)
    knot_indices = np.r_[0, np.arange(len(knots))].astype(np.uint8)
    lower_bounds = np.repeat(knot_indices, np.diff(np.r_[0, ranks + 1, bucket_count]))
    table = np.concatenate(
        [lower_bounds[_BUCKETS_PER_SIGN:], lower_bounds[_BUCKETS_PER_SIGN - 1 :: -1]]
    )

    segments = table.take(_compute_buckets(x, center)).astype(np.intp)
    next_knots = np.append(knots[1:], np.inf)
    segments += x >= next_knots.take(segments)  # the bucket may contain one knot
    unresolved = np.flatnonzero(x >= next_knots.take(segments))
    segments[unresolved] = knots.searchsorted(x[unresolved], "right") - 1
    return segments


def interpolate(x: Float64Array, knots: Float64Array, values: Float64Array) -> Float64Array:
    """Return ``np.interp(x, knots, values)``, about three times faster for a long ``x``."""
    if len(x) < _MIN_INDEXED_LENGTH or len(knots) not in _INDEXED_KNOT_COUNTS:
        return np.interp(x, knots, values)
    if np.count_nonzero(x[1:257] == x[:256]) > 128:  # NumPy tries the previous segment first
        return np.interp(x, knots, values)
    outputs: Float64Array = np.clip(x, knots[0], knots[-1])
    segments = _find_segments(outputs, knots)
    outputs -= knots.take(segments)
    outputs *= _compute_slopes(knots, values).take(segments)
    outputs += values.take(segments)
    return outputs


class StackedInterpolator:
    """Interpolate many functions at once, each at a few inputs.

    Parameters
    ----------
    knots, values : sequence of ndarray
        One array of each for each function.
    """

    def __init__(self, knots: Sequence[Float64Array], values: Sequence[Float64Array]) -> None:
        self._knots = np.concatenate([[], *knots])
        self._values = np.concatenate([[], *values])
        self._slopes = np.concatenate([[], *map(_compute_slopes, knots, values, strict=True)])
        self._minima = np.array([function_knots[0] for function_knots in knots])
        self._maxima = np.array([function_knots[-1] for function_knots in knots])
        # NumPy orders complex numbers lexicographically, so one search serves all functions.
        self._function_keys = np.arange(len(knots), dtype=complex)
        function_keys = np.repeat(self._function_keys, list(map(len, knots)))
        # Without the first key, the search returns the index of the knot below.
        self._keys = (function_keys + 1j * self._knots)[1:]

    def evaluate(self, x: Float64Array) -> Float64Array:
        """Return the outputs for ``x`` of shape (row_count, function_count); any value for NaN."""
        clipped = np.fmin(np.fmax(x, self._minima), self._maxima)
        segments = self._keys.searchsorted(self._function_keys + 1j * clipped, "right")
        offsets = clipped - self._knots.take(segments)
        return np.asarray(self._slopes.take(segments) * offsets + self._values.take(segments))
