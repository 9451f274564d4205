"""The rows and units of a trace that the page shows."""

import numpy as np

from chainrule.formulas.losses import LinkedLoss
from chainrule.network.trace import Trace
from chainrule.utils.array_types import FloatArray, IndexArray

MAX_COMPLETE_COUNT = 8  # up to this many rows, or units of a layer, are all shown
EXCERPT_ROW_COUNT = 4
EXCERPT_UNIT_COUNT = 5


def select_rows(trace: Trace) -> IndexArray:
    """Return all rows that have a weight or, of many, the first."""
    rows = np.arange(len(trace.X))
    if trace.sample_weight is not None:
        rows = np.flatnonzero(trace.sample_weight.reshape(len(rows), -1).any(axis=1))
    return rows if len(rows) <= MAX_COMPLETE_COUNT else rows[:EXCERPT_ROW_COUNT]


def select_units(trace: Trace, rows: IndexArray) -> list[IndexArray]:
    """Return, for the input and each layer, all units or those that matter most to ``rows``."""
    signals = [trace.X[rows] * trace.dX[rows], *(layer.delta[rows] for layer in trace.layers)]
    if isinstance(trace.loss, LinkedLoss):  # show each row's true class, however small its error
        signals[-1] = abs(signals[-1]) + trace.Y[rows]
    units = [_select_strongest(signal) for signal in signals]
    for number, layer in enumerate(trace.layers, 1):
        if layer.has_skip_connection:  # it adds unit j to unit j, so both must be shown
            units[number] = units[number - 1]
    return units


def _select_strongest(signal: FloatArray) -> IndexArray:
    """Return all columns or, of many, the largest of each row and then the largest overall."""
    if signal.shape[1] <= MAX_COMPLETE_COUNT:
        return np.arange(signal.shape[1])
    magnitudes = np.nan_to_num(abs(signal))
    overall_ranking = np.argsort(-magnitudes.sum(axis=0), kind="stable")[:EXCERPT_UNIT_COUNT]
    ranking = dict.fromkeys([*magnitudes.argmax(axis=1), *overall_ranking])
    return np.sort(list(ranking)[:EXCERPT_UNIT_COUNT])
