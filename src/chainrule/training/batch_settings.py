"""The table of run-time settings that a program reads: one row for each batch.

Some columns depend on the batch's rows, and the others on the step number. They are computed as two
tables with zeros in each other's columns, whose sum is the result.
"""

import functools

import numpy as np

from chainrule.backprop.engine import BatchSetting
from chainrule.formulas.noise import hash_int32
from chainrule.training.config import TrainingConfig
from chainrule.training.state import TrainingState
from chainrule.utils.arithmetic import ceil_div
from chainrule.utils.array_types import Float64Array, FloatArray

LOOKAHEAD_STEPS = 256
MAX_LOOKAHEAD_STEPS = 2048
_MAX_CACHED_BATCHES = 1024


def compute_cost_settings(
    config: TrainingConfig,
    row_count: int,
    batch_size: int,
    sample_weights: FloatArray | None,
    total_row_count: float,
    total_weight: float,
) -> Float64Array:
    """Return the columns that scale the loss and the penalty. The result may be shared.

    Parameters
    ----------
    config : TrainingConfig
    row_count, batch_size : int
        Those of one block.
    sample_weights : ndarray of shape (row_count,) or None
        In training order. They are used only with ``config.normalize_per_batch``.
    total_row_count, total_weight : float
        The totals of the epoch.

    Returns
    -------
    ndarray of shape (batch_count, len(BatchSetting))
    """
    totals = None if config.normalize_per_batch else (total_row_count, total_weight)
    if totals is None and sample_weights is not None:
        return _build_cost_table(row_count, batch_size, config.l2, totals, sample_weights)
    is_small = row_count <= _MAX_CACHED_BATCHES * batch_size
    build_table = _get_cached_cost_table if is_small else _build_cost_table
    return build_table(row_count, batch_size, config.l2, totals)


def _build_cost_table(
    row_count: int,
    batch_size: int,
    l2: float,
    totals: tuple[float, float] | None,
    sample_weights: FloatArray | None = None,
) -> Float64Array:
    table = np.zeros((ceil_div(row_count, batch_size), len(BatchSetting)))
    batch_sizes: float | Float64Array = float(row_count)  # a scalar is faster for one batch
    if len(table) > 1:
        batch_sizes = np.full(len(table), float(batch_size))
        batch_sizes[-1] = (row_count - 1) % batch_size + 1
    table[:, BatchSetting.ROW_COUNT] = batch_sizes
    if totals is not None:
        total_row_count, total_weight = totals
        table[:, BatchSetting.LOSS_SCALE] = total_row_count / total_weight / batch_sizes
        table[:, BatchSetting.L2] = l2 / total_weight
        return table
    batch_weights = batch_sizes
    if sample_weights is not None:
        batch_starts = np.arange(0, row_count, batch_size)
        sums = np.add.reduceat(sample_weights, batch_starts, dtype=np.float64)
        batch_weights = np.where(sums > 0, sums, np.inf)  # zero weight gives zero gradient
    table[:, BatchSetting.LOSS_SCALE] = 1 / batch_weights
    table[:, BatchSetting.L2] = l2 / batch_weights
    return table


_get_cached_cost_table = functools.lru_cache(maxsize=32)(_build_cost_table)


class StepSettings:
    """The columns that depend on the step number: rates, schedules and dropout keys.

    They are computed at least `LOOKAHEAD_STEPS` ahead, because a short epoch or a single update
    takes less time than the NumPy calls that compute them.
    """

    def __init__(self, has_dropout: bool) -> None:
        self._has_dropout = has_dropout
        self._key: object = None
        self._first_step = 0
        self._table = np.zeros((0, len(BatchSetting)))

    def get_rows(
        self, config: TrainingConfig, state: TrainingState, step_range: range, step_count: int
    ) -> Float64Array:
        """Return the rows of the ``step_count`` steps after ``state.step``. They may be shared.

        Schedules progress from 0 to 1 over ``step_range``.
        """
        if config.has_custom_schedule:  # it may not be a pure function
            return self._build_table(config, state, step_range, step_count)
        schedule_key = (config, step_range) if config.has_schedule else None
        key = config.optimizer, config.seed, state.learning_rate_factor, schedule_key
        offset = state.step - self._first_step
        is_same_key = key == self._key
        if not is_same_key or not 0 <= offset <= len(self._table) - step_count:
            # A learning rate that changes in every call would waste the lookahead.
            lookahead = max(LOOKAHEAD_STEPS, min(4 * step_count, MAX_LOOKAHEAD_STEPS))
            row_count = step_count + (lookahead if is_same_key else 0)
            self._table = self._build_table(config, state, step_range, row_count)
            self._key = key
            self._first_step = state.step
            offset = 0
        return self._table[offset : offset + step_count]

    def _build_table(
        self, config: TrainingConfig, state: TrainingState, step_range: range, step_count: int
    ) -> Float64Array:
        table = np.zeros((step_count, len(BatchSetting)))
        steps = np.arange(state.step + 1.0, state.step + step_count + 1)
        progress = None
        if config.has_schedule:
            progress = np.minimum((steps - (step_range.start + 0.5)) / len(step_range), 1.0)
        optimizer = config.optimizer
        base_rate = optimizer.learning_rate * state.learning_rate_factor
        learning_rate = base_rate * config.schedule(progress)
        table[:, BatchSetting.LEARNING_RATE] = optimizer.apply_bias_correction(learning_rate, steps)
        if optimizer.weight_decay:
            weight_decay = optimizer.weight_decay * config.decay_schedule(progress)
            table[:, BatchSetting.WEIGHT_DECAY] = learning_rate * weight_decay
        if self._has_dropout:
            step_indices = np.arange(state.step, state.step + step_count).astype(np.int32)
            seed_hash = hash_int32(np.array([config.seed % 2**31], np.int32))
            table[:, BatchSetting.NOISE_KEY] = hash_int32(hash_int32(step_indices) + seed_hash)
            table[:, BatchSetting.DROPOUT_FACTOR] = config.dropout_schedule(progress)
        return table
