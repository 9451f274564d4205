"""The array engine, which executes the step eagerly with NumPy. It is the reference for the others.

Its matmuls and sums use only operations that arrays and tensors share, so the eager PyTorch engine
inherits them.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from chainrule.backprop.engine import (
    BatchBuffer,
    BatchSetting,
    CostTerm,
    ExecutionPlan,
    RowEpilogue,
    UnitEpilogue,
    WeightEpilogue,
)
from chainrule.engines.job import CheckedCsrMatrix, Job
from chainrule.formulas.namespace import Array, NumpyNamespace
from chainrule.utils.array_types import FloatArray


def split_groups(matrix: Array, group_count: int) -> Array:
    """Return a view of a (rows, group_count·n) matrix with shape (group_count, rows, n)."""
    return matrix.reshape(len(matrix), group_count, -1).swapaxes(0, 1)


def _multiply_groups(left: Array, matrices: Array) -> Array:
    """Multiply each column group of ``left`` by its matrix in (groups, inputs, outputs)."""
    if len(matrices) == 1:
        return left @ matrices[0]
    products = split_groups(left, len(matrices)) @ matrices
    return products.swapaxes(0, 1).reshape(len(left), -1)


class ArrayEngine:
    """The `Engine` for the block of rows from ``start`` to ``stop``.

    It is also the context of every epilogue, which it applies to whole arrays.
    """

    def __init__(self, job: Job, start: int, stop: int, xp: Any, totals: list[float]) -> None:
        self.xp = xp
        self._job = job
        self._block = slice(start, stop)
        self._totals = totals
        self._batch_index, self._offset_in_batch = divmod(start, job.batch_size)
        self._matrices: dict[BatchBuffer, Array] = {}
        self._shape = (stop - start, 0)  # of the matrix that the current epilogue is applied to

    def __getitem__(self, key: BatchBuffer | FloatArray) -> Array:
        if not isinstance(key, BatchBuffer):
            return key
        if key.parts:
            return np.concatenate([self[part] for part in key.parts], axis=1)
        return self._matrices[key]

    def __setitem__(self, key: BatchBuffer | FloatArray, value: Array) -> None:
        if isinstance(key, BatchBuffer):
            self._matrices[key] = self._broadcast_result(value)
        else:
            key[...] = value

    def _broadcast_result(self, value: Array) -> Array:
        """Expand a formula's result, which may be a constant, a condition or a column."""
        value = np.asarray(value, self.xp.dtype)
        return value if value.shape == self._shape else np.broadcast_to(value, self._shape)

    def get_setting(self, setting: BatchSetting) -> float:
        return float(self._job.settings[self._batch_index, setting])

    def accumulate(self, term: CostTerm, value: Array) -> None:
        if term is CostTerm.LOSS:
            value = self._broadcast_result(value)
        self._totals[term] += float(value.sum(dtype=np.float64))

    def get_column_index(self) -> Array:
        return np.arange(self._shape[1])

    def get_noise_position(self, row_stride: int, start: int) -> tuple[Array, Array]:
        row_indices = np.arange(self._shape[0])[:, None] + self._offset_in_batch
        positions = start + row_indices * row_stride + self.get_column_index()
        return positions.astype(np.int32), int(self.get_setting(BatchSetting.NOISE_KEY))

    def is_first_block(self) -> bool:
        return self._offset_in_batch == 0

    def parallelize_rows(self) -> AbstractContextManager[None]:
        return nullcontext()

    def parallelize_weights(self) -> AbstractContextManager[None]:
        return nullcontext()

    def load_input(self, input_index: int, destination: BatchBuffer) -> None:
        array = self._job.examples.arrays[input_index]
        matrix = array.matrix if isinstance(array, CheckedCsrMatrix) else array
        row_order = self._job.row_order
        row_selector = self._block if row_order is None else row_order[self._block]
        self._matrices[destination] = matrix[row_selector]

    def store_output(self, source: BatchBuffer, output_index: int) -> None:
        self._job.outputs[output_index][self._block] = self[source]

    def _apply_unit_epilogue(self, value: Array, epilogue: UnitEpilogue) -> None:
        self._shape = value.shape
        epilogue(self, value)

    def matmul(
        self, left: BatchBuffer, weights: FloatArray, group_count: int, epilogue: UnitEpilogue
    ) -> None:
        matrices = self[weights].reshape(group_count, -1, weights.shape[1])
        self._apply_unit_epilogue(_multiply_groups(self[left], matrices), epilogue)

    def matmul_transposed(
        self, left: BatchBuffer, weights: FloatArray, group_count: int, epilogue: UnitEpilogue
    ) -> None:
        matrices = self[weights].reshape(group_count, -1, weights.shape[1])
        self._apply_unit_epilogue(_multiply_groups(self[left], matrices.mT), epilogue)

    def map_elements(self, source: BatchBuffer, epilogue: UnitEpilogue) -> None:
        self._apply_unit_epilogue(self[source], epilogue)

    def map_rows(self, sources: Sequence[BatchBuffer], epilogue: RowEpilogue) -> None:
        self._shape = self.xp.shape = self[sources[0]].shape
        epilogue(self)

    def sum_outer_products(
        self, left: BatchBuffer, right: BatchBuffer, group_count: int, epilogue: WeightEpilogue
    ) -> None:
        if group_count == 1:
            epilogue(self, self[left].T @ self[right])
            return
        products = split_groups(self[left], group_count).mT @ split_groups(self[right], group_count)
        epilogue(self, products.reshape(left.width, -1))

    def sum_columns(self, source: BatchBuffer, epilogue: WeightEpilogue) -> None:
        epilogue(self, self[source].sum(axis=0))

    def map_weights(self, array: FloatArray, epilogue: WeightEpilogue) -> None:
        epilogue(self, self[array])


class ArrayProgram:
    """The `Program` that interprets a plan with an `ArrayEngine` for each block."""

    def __init__(self, plan: ExecutionPlan, dtype: np.dtype[Any]) -> None:
        self._plan = plan
        self._xp = NumpyNamespace(dtype)
        self.completed_row_count = 0

    def run(self, job: Job, n_threads: int | None) -> list[float]:
        totals = [0.0] * len(CostTerm)
        self.completed_row_count = 0
        with np.errstate(all="ignore"):  # formulas evaluate both branches of every xp.where
            while self.completed_row_count < job.row_count:
                start = self.completed_row_count
                batch_stop = min(start - start % job.batch_size + job.batch_size, job.row_count)
                stop = min(start + self._plan.block_size, batch_stop)
                engine = ArrayEngine(job, start, stop, self._xp, totals)
                self._plan.run_block(engine)
                if stop == batch_stop:
                    self._plan.finish_batch(engine)
                self.completed_row_count = stop
        return totals
