"""Data in the form that the engines read, and the description of one run over it."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

import numpy as np

from chainrule.backprop.engine import BatchSetting, InputLayout
from chainrule.utils.array_types import Float64Array, FloatArray, IndexArray

type InputMatrix = Any
"""A (rows, columns) NumPy array, SciPy CSR matrix or PyTorch tensor."""


def is_tensor(value: object) -> bool:
    """Return whether ``value`` is a PyTorch tensor, without importing PyTorch."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def to_host_array(values: Any) -> Any:
    """Convert a tensor on any device to a NumPy array. Return any other value unchanged."""
    if not is_tensor(values):
        return values
    if values.is_floating_point() and values.itemsize < 4:  # NumPy has no bfloat16
        values = values.float()
    return values.to_dense().numpy(force=True)


class CheckedCsrMatrix:
    """A SciPy CSR matrix whose indices are in range, so that generated code may follow them.

    The index arrays are private copies: if the caller changed the originals during a run, a kernel
    would otherwise access memory out of bounds. The values are shared with ``matrix``.
    """

    def __init__(self, matrix: InputMatrix) -> None:
        self.matrix = matrix
        self.shape = matrix.shape
        self.dtype = matrix.dtype
        self.values = np.ascontiguousarray(matrix.data)
        self.row_offsets = np.array(matrix.indptr, np.int64)
        column_indices = np.array(matrix.indices)
        row_lengths = self.row_offsets[1:] - self.row_offsets[:-1]
        if (
            matrix.format != "csr"
            or len(row_lengths) != self.shape[0]
            or self.row_offsets[0] < 0
            or row_lengths.min(initial=0) < 0
            or self.row_offsets[-1] > min(len(self.values), len(column_indices))
            or column_indices.min(initial=0) < 0
            or column_indices.max(initial=0) >= min(self.shape[1], 2**31)
        ):
            raise ValueError("The sparse matrix is not valid CSR: its indices are out of range.")
        self.column_indices = column_indices.astype(np.int32, copy=False)
        # A power of two, so that similar matrices share a compiled program.
        self.max_row_length = 1 << int(row_lengths.max(initial=0)).bit_length()


class Examples:
    """Input matrices with optional targets and sample weights.

    Every array must be contiguous and have the model's dtype. Values are neither copied nor
    validated. The PyTorch engines upload each `Examples` object only once.

    Parameters
    ----------
    inputs : sequence of InputMatrix
        One matrix for each input layer. Only the PyTorch engines accept tensors.
    targets : ndarray, optional
        Class indices of shape (rows,), or values of shape (rows, targets).
    sample_weights : ndarray of shape (rows,) or (rows, outputs), optional

    Attributes
    ----------
    arrays : list
        The inputs, targets and sample weights as matrices, in the order of `Engine.load_input`.
    """

    def __init__(
        self,
        inputs: Sequence[InputMatrix],
        targets: FloatArray | None = None,
        sample_weights: FloatArray | None = None,
    ) -> None:
        self.inputs = inputs
        self.targets = targets
        self.sample_weights = sample_weights
        self.row_count: int = inputs[0].shape[0] if inputs else 1
        self.arrays: list[Any] = []
        sparse_bounds = []
        for matrix in inputs:
            if isinstance(matrix, np.ndarray) or is_tensor(matrix):
                self.arrays.append(matrix)
                sparse_bounds.append(0)
            else:
                self.arrays.append(CheckedCsrMatrix(matrix))
                sparse_bounds.append(self.arrays[-1].max_row_length)
        for array in targets, sample_weights:
            if array is not None:
                self.arrays.append(array[:, None] if array.ndim == 1 else array)
        has_class_indices = targets is not None and targets.ndim == 1
        has_output_weights = sample_weights is not None and sample_weights.ndim == 2
        self.layout = InputLayout(
            tuple(sparse_bounds), has_class_indices, sample_weights is not None, has_output_weights
        )


def sum_sample_weights(examples: Examples, rows: IndexArray | None = None) -> float:
    """Return the total sample weight of ``rows`` or of all rows.

    An unweighted row counts as 1, and a row with a weight for each output as its largest weight.
    """
    if examples.sample_weights is None:
        return examples.row_count if rows is None else len(rows)
    weights = examples.sample_weights if rows is None else examples.sample_weights[rows]
    if weights.ndim == 2:
        # NumPy reduces a short last axis slowly.
        weights = reduce(np.maximum, weights.T) if weights.shape[1] < 8 else weights.max(axis=1)
    return float(weights.sum(dtype=np.float64))


@dataclass(slots=True)
class Job:
    """One run of a program over ``examples``, ``batch_size`` rows at a time."""

    examples: Examples

    settings: Float64Array
    """Shape (batches, len(BatchSetting))."""

    batch_size: int

    row_order: IndexArray | None = None
    """The indices of the rows to process. None processes all rows in order."""

    outputs: Sequence[FloatArray] = ()
    """The destinations of `Engine.store_output`."""

    @property
    def row_count(self) -> int:
        """The number of rows to process."""
        return self.examples.row_count if self.row_order is None else len(self.row_order)


type FastPredictor = Callable[[FloatArray, int | None], FloatArray | None]
"""Maps (X, n_threads) to predictions, or to None if X is not finite or needs conversion."""


class Program(Protocol):
    """A compiled `ExecutionPlan`. It owns scratch buffers, so it is not reentrant."""

    @property
    def completed_row_count(self) -> int:
        """The number of rows that the last run processed, even if it was interrupted."""

    def run(self, job: Job, n_threads: int | None) -> list[float]:
        """Run the plan, and return the total of each `CostTerm`."""


def make_single_batch_settings(
    loss_scale: float = 1.0, l2: float = 0.0, noise_key: int = 0
) -> Float64Array:
    """Return the `Job.settings` of a run that is a single batch and updates no parameter."""
    settings = np.ones((1, len(BatchSetting)))
    settings[0, BatchSetting.LOSS_SCALE] = loss_scale
    settings[0, BatchSetting.L2] = l2
    settings[0, BatchSetting.NOISE_KEY] = noise_key
    return settings
