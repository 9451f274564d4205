"""Detection of columns that determine the target on their own, which suggests a leak."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainrule.tables.encoder import TableEncoder
from chainrule.tables.frames import FrameAdapter

MIN_ROW_COUNT = 30
MAX_SAMPLE_ROW_COUNT = 5_000
MIN_EXPLAINED_FRACTION = 0.95
# Below this expected variation between neighbors, a leak cannot be told from coincidence.
MIN_EXPECTED_VARIATION = 10


def find_leaks(
    encoder: TableEncoder, X: Any, y: NDArray[Any], *, is_classification: bool
) -> dict[str, float]:
    """Return the columns that nearly determine the target on their own.

    Sorted by such a column, neighboring rows have nearly the same target. So the variation of the
    target between neighbors is compared with that between random rows, as in Chatterjee's
    correlation. This suits numbers, dates, categories and missing values, and any relation.

    Parameters
    ----------
    encoder : TableEncoder
        Fitted on `X`. Only the columns that it uses are examined.
    X : data frame or array
    y : ndarray of shape (row_count,) or (row_count, output_count)
        Labels, class indices or values, with none missing.
    is_classification : bool

    Returns
    -------
    dict of str to float
        The name of each such column, and the fraction of the variation that it explains. Of
        several outputs, it is that of the best explained.
    """
    if len(y) < MIN_ROW_COUNT:
        return {}
    # The sample is in random order, so that ties in a column do not inherit the file's order.
    sample_size = min(len(y), MAX_SAMPLE_ROW_COUNT)
    rows = np.random.default_rng(0).choice(len(y), sample_size, replace=False)
    columns = encoder.parse(FrameAdapter(X).select_rows(rows))
    outputs = [
        _RankedTarget(output, is_classification) for output in y[rows].reshape(sample_size, -1).T
    ]
    leaks = {}
    for column_index, values in sorted(columns.items()):
        order = np.argsort(_to_sortable(values), kind="stable")
        fraction = max(output.compute_explained_fraction(order) for output in outputs)
        if fraction >= MIN_EXPLAINED_FRACTION:
            leaks[encoder.columns[column_index].name] = fraction
    return leaks


class _RankedTarget:
    """One output of the target, as class indices or as average ranks."""

    def __init__(self, y: NDArray[Any], is_classification: bool) -> None:
        _, indices, counts = np.unique(y, return_inverse=True, return_counts=True)
        self._is_classification = is_classification
        pair_count = len(y) - 1
        if is_classification:
            self._ranks = indices.astype(np.float64)
            # Even a perfect column leaves one change between each class and the next.
            self._min_variation = len(counts) - 1
            self._random_variation = pair_count * (1 - np.square(counts / len(y)).sum())
        else:
            self._ranks = (counts.cumsum() - counts / 2)[indices]
            self._min_variation = 0
            self._random_variation = pair_count * 2 * self._ranks.var()

    def compute_explained_fraction(self, order: NDArray[np.intp]) -> float:
        """Return about 1 if `order` sorts or groups the target, and about 0 if it is random."""
        variation_range = self._random_variation - self._min_variation
        if variation_range < MIN_EXPECTED_VARIATION:
            return 0.0
        steps = np.diff(self._ranks[order])
        variation = np.count_nonzero(steps) if self._is_classification else steps @ steps
        return float(1 - (variation - self._min_variation) / variation_range)


def _to_sortable(values: NDArray[Any]) -> NDArray[Any]:
    """Return numbers unchanged, and labels as integer codes."""
    if values.dtype != object:
        return values
    codes: dict[object, int] = {}
    return np.array([codes.setdefault(label, len(codes)) for label in values.tolist()])
