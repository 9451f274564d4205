"""Statistical tests of how the target depends on one column.

Targets are values of shape (row_count, output_count), or class indices of shape (row_count,). The
tests only choose a column's features. No target value enters the encoding, so held-out rows stay
unseen.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainrule.utils.array_types import Float64Array, IndexArray

type Targets = NDArray[Any]

MAX_TESTED_CLASS_COUNT = 16
_PERMUTATION_COUNT = 20


def to_target_matrix(targets: Targets) -> NDArray[Any]:
    """Return values unchanged, and class indices as indicators of the most frequent classes."""
    if targets.ndim == 2:
        return targets
    classes = np.argsort(-np.bincount(targets.astype(np.intp)), kind="stable")
    return np.asarray(targets[:, None] == classes[:MAX_TESTED_CLASS_COUNT])


def _center_targets(targets: Targets) -> Float64Array:
    matrix = to_target_matrix(targets)
    return np.asarray(matrix - matrix.mean(axis=0, dtype=np.float64))


def _compute_group_means(groups: IndexArray, counts: IndexArray, targets: Targets) -> Float64Array:
    """Return the mean of the standardized targets, of shape (group_count, output_count)."""
    centered = _center_targets(targets)
    sums = np.column_stack([np.bincount(groups, output) for output in centered.T])
    return np.asarray(sums / counts[:, None] / (np.sqrt(centered.var(axis=0).sum()) or 1))


def is_target_discontinuous(x: Float64Array, targets: Targets) -> bool:
    """Return whether the mean target jumps between adjacent values of ``x``, as for codes."""
    _, groups, counts = np.unique(x, return_inverse=True, return_counts=True)
    is_repeated = counts >= 3
    if len(counts) <= 32 or is_repeated.sum() < 18:  # the network can separate so few values
        return False
    means = _compute_group_means(groups, counts, targets)[is_repeated]
    variances = 1 / counts[is_repeated]
    curvatures = np.square(means[1:-1] - (means[2:] + means[:-2]) / 2).sum(axis=1)
    # About 1 on average if the target is a smooth function of x plus noise.
    ratios = curvatures / (variances[1:-1] + (variances[2:] + variances[:-2]) / 4)
    return bool(np.minimum(ratios, 50).mean() > min(3, 1.25 + 50 / np.sqrt(len(ratios))))


def has_target_drift(x: Float64Array, targets: Targets) -> bool:
    """Return whether the mean target changes along ``x`` by more than four standard errors."""
    bin_count = int(np.sqrt(len(x)))
    groups = x.argsort().argsort() * bin_count // len(x)
    counts = np.bincount(groups)
    chi_square = (counts[:, None] * _compute_group_means(groups, counts, targets) ** 2).sum()
    return bool(chi_square > bin_count + 4 * np.sqrt(2 * bin_count))


def are_features_informative(features: Any, targets: Targets) -> bool:
    """Return whether rows with similar sparse ``features`` have similar targets.

    The statistic sums, over all pairs of different rows, the inner product of their features
    times that of their targets. Permutations of the targets give its null distribution.
    """
    centered = _center_targets(targets)
    squared_norms = np.asarray(features.multiply(features).sum(axis=1)).ravel()

    def compute_statistic(outputs: Float64Array) -> float:
        all_pairs = np.square(features.T @ outputs).sum()
        return float(all_pairs - squared_norms @ np.square(outputs).sum(axis=1))

    rng = np.random.default_rng(0)
    null_values = [compute_statistic(rng.permutation(centered)) for _ in range(_PERMUTATION_COUNT)]
    return bool(compute_statistic(centered) > np.mean(null_values) + 4 * np.std(null_values))
