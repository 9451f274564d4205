"""A program's device memory. Its addresses never change, so a CUDA graph can refer to them."""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from chainrule.backprop.engine import BatchBuffer, BatchSetting, CostTerm
from chainrule.engines.job import CheckedCsrMatrix, Examples
from chainrule.utils.array_types import FloatArray

MAX_STAGED_VALUES = 1 << 23  # few enough to stay in the GPU's cache between gather and use
MAX_STAGED_BLOCKS = 64
OFFSET_COLUMN = len(BatchSetting)
"""The extra column of the settings, with the index of a block's first row within its batch."""


class Block(NamedTuple):
    """One block of the staged rows."""

    slot_index: int  # its row of `Workspace.settings`
    first_row: int  # within the staging buffers
    row_count: int
    ends_batch: bool


class _ParameterMirror(NamedTuple):
    """A host array and its flat copies."""

    array: FloatArray
    pinned: Tensor  # page-locked, so that transfers are asynchronous
    on_device: Tensor


class DeviceCsrMatrix:
    """A CSR matrix on the device. Its rows are made dense as they are staged."""

    def __init__(self, matrix: CheckedCsrMatrix, device: torch.device) -> None:
        # One more entry, with the value 0, pads the rows that are shorter than the longest.
        column_indices = np.append(matrix.column_indices, np.int64(0))
        self._column_indices = torch.tensor(column_indices, device=device)
        self._values = torch.tensor(np.pad(matrix.values, (0, 1)), device=device)
        self._row_offsets = torch.tensor(matrix.row_offsets, device=device)
        self._positions = torch.arange(matrix.max_row_length, device=device)
        self.shape = matrix.shape
        self.dtype = self._values.dtype

    def gather_rows(self, row_indices: Tensor, out: Tensor) -> None:
        """Write the rows ``row_indices`` to the dense matrix ``out``."""
        entries = self._row_offsets[row_indices, None] + self._positions
        entries = torch.where(entries < self._row_offsets[row_indices + 1, None], entries, -1)
        out.zero_().scatter_add_(1, self._column_indices[entries], self._values[entries])


type DeviceMatrix = Tensor | DeviceCsrMatrix

_uploaded_examples: weakref.WeakKeyDictionary[Examples, dict[torch.device, list[DeviceMatrix]]]
_uploaded_examples = weakref.WeakKeyDictionary()


def upload_examples(examples: Examples, device: torch.device) -> list[DeviceMatrix]:
    """Return ``examples.arrays`` on ``device``. The copies live as long as ``examples``."""
    copies = _uploaded_examples.setdefault(examples, {})
    if device not in copies:
        copies[device] = [_upload_matrix(matrix, device) for matrix in examples.arrays]
    return copies[device]


def _upload_matrix(matrix: Any, device: torch.device) -> DeviceMatrix:
    if isinstance(matrix, CheckedCsrMatrix):
        return DeviceCsrMatrix(matrix, device)
    if isinstance(matrix, np.ndarray):
        return torch.tensor(matrix, device=device)
    return matrix.to(device)


def require_width(staged: Tensor, buffer: BatchBuffer) -> Tensor:
    """Return ``staged``, whose width came from the data, if the plan expects that width."""
    if staged.shape[1] != buffer.width:
        raise ValueError(f"Expected {buffer.width} columns, not {staged.shape[1]}.")
    return staged


class Workspace:
    """Mirrors of the host's parameters, and staging buffers for ``slot_count`` blocks of rows."""

    def __init__(
        self,
        device: torch.device,
        dtype: torch.dtype,
        block_size: int,
        input_widths: Sequence[int],
        output_widths: Sequence[int],
    ) -> None:
        self.device = device
        self.dtype = dtype
        self.block_size = block_size
        values_per_block = block_size * max(sum(input_widths) + sum(output_widths), 1)
        self.slot_count = max(1, min(MAX_STAGED_VALUES // values_per_block, MAX_STAGED_BLOCKS))
        row_count = self.slot_count * block_size
        self.inputs = [self.allocate(row_count, width) for width in input_widths]
        self.outputs = [self.allocate(row_count, width) for width in output_widths]
        self.settings = self._allocate_float64(self.slot_count, OFFSET_COLUMN + 1)
        self.allocate_totals(1)
        self._mirrors: dict[int, _ParameterMirror] = {}  # by host address
        self._written_addresses: set[int] = set()

    def allocate(self, *shape: int) -> Tensor:
        """Return zeros of the program's dtype on the device."""
        return torch.zeros(shape, dtype=self.dtype, device=self.device)

    def _allocate_float64(self, *shape: int) -> Tensor:
        return torch.zeros(shape, dtype=torch.float64, device=self.device)

    def allocate_totals(self, partial_sum_count: int) -> None:
        """Allocate ``totals``, with that many partial sums of each `CostTerm`."""
        self.totals = self._allocate_float64(partial_sum_count, len(CostTerm))

    def get_parameter(self, array: FloatArray, is_written: bool = False) -> Tensor:
        """Return the device's copy of a contiguous host array, or of a slice of a mirrored one."""
        address = array.ctypes.data
        start = self._find_mirror(array) or self._create_mirror(array)
        if is_written:
            self._written_addresses.add(start)
        first_index = (address - start) // array.itemsize
        flat_copy = self._mirrors[start].on_device
        return flat_copy[first_index : first_index + array.size].view(array.shape)

    def _find_mirror(self, array: FloatArray) -> int | None:
        """Return the address of the mirrored array that contains ``array``, if there is one."""
        address = array.ctypes.data
        for start, mirror in self._mirrors.items():
            if start <= address and address + array.nbytes <= start + mirror.array.nbytes:
                return start
        return None

    def _create_mirror(self, array: FloatArray) -> int:
        flat_copy = torch.tensor(array.reshape(-1))
        if flat_copy.dtype != self.dtype or not array.flags.c_contiguous:
            raise ValueError(f"Expected a contiguous array of {self.dtype}.")
        pinned = flat_copy.pin_memory() if self.device.type == "cuda" else flat_copy
        address = array.ctypes.data
        self._mirrors[address] = _ParameterMirror(array, pinned, pinned.to(self.device, copy=True))
        return address

    def upload_parameters(self) -> None:
        """Refresh the mirrors, because users may have written to the host's arrays."""
        for array, pinned, on_device in self._mirrors.values():
            pinned.numpy()[:] = array.reshape(-1)
            on_device.copy_(pinned, non_blocking=True)

    def start_download(self) -> None:
        """Start to copy the arrays that the program writes into pinned memory."""
        for address in self._written_addresses:
            _, pinned, on_device = self._mirrors[address]
            pinned.copy_(on_device, non_blocking=True)

    def finish_download(self) -> None:
        """Copy the downloaded values to the host's arrays. The stream must be synchronized."""
        for address in self._written_addresses:
            array, pinned, _ = self._mirrors[address]
            array.reshape(-1)[:] = pinned.numpy()

    def stage_rows(self, matrices: Sequence[DeviceMatrix], row_indices: Tensor) -> None:
        """Gather the rows ``row_indices`` of each matrix into its staging buffer."""
        row_count = row_indices.shape[0]
        for matrix, staged in zip(matrices, self.inputs, strict=True):
            if isinstance(matrix, DeviceCsrMatrix):
                matrix.gather_rows(row_indices, out=staged[:row_count])
            else:
                torch.index_select(matrix, 0, row_indices, out=staged[:row_count])
