"""The memory of one program: batch buffers, scratch sizes, and bindings to the job's arrays."""

from dataclasses import dataclass, field

from chainrule.backprop.engine import BatchBuffer
from chainrule.engines.native.abi import JobField
from chainrule.jit.microkernels.dense import ROW_OVERRUN, Microkernel
from chainrule.jit.target import Machine
from chainrule.utils import allocation
from chainrule.utils.allocation import compute_padded_row_stride
from chainrule.utils.arithmetic import round_up
from chainrule.utils.array_types import FloatArray

MIN_ROW_GRANULARITY = 8  # the tallest tile that writes straight to a batch buffer


@dataclass(frozen=True)
class BufferBinding:
    """An input or output array of a job, and the word of the job record that holds its address.

    A CSR input has a positive ``max_row_length`` and three consecutive addresses.
    """

    width: int
    job_field: int
    max_row_length: int = 0


@dataclass
class Workspace:
    """The memory that the kernels of a program need, collected while its plan is recorded.

    Batch buffers are padded, so that kernels may load and store full vectors and squares. The
    padding holds arbitrary values, which never enter a sum.
    """

    machine: Machine
    block_size: int
    preferred_microkernel: Microkernel  # for large matmuls; it sets their precision
    shard_size: int = 0  # the rows of each partial gradient, or 0 if there are none
    scratch_size: int = 0  # floats for each thread
    parameter_scratch_size: int = 0  # floats for each thread, for padded copies of unit parameters
    total_slot_count: int = 0  # partial sums of each cost term, which are added in a fixed order
    job_word_count: int = JobField.FIRST_ARRAY
    inputs: dict[int, BufferBinding] = field(default_factory=dict)
    outputs: dict[int, BufferBinding] = field(default_factory=dict)
    _matrices: dict[BatchBuffer, FloatArray] = field(default_factory=dict)

    @property
    def row_granularity(self) -> int:
        """The number that each thread's first row is a multiple of."""
        return self.shard_size or max(self.machine.lane_count, MIN_ROW_GRANULARITY)

    def get_matrix(self, buffer: BatchBuffer) -> FloatArray:
        """Return the memory of ``buffer``, of shape (padded rows, row stride).

        It is allocated on first use. A part of a concatenation is a view from its first column.
        """
        if buffer.parent:
            self.get_matrix(buffer.parent)
        if buffer not in self._matrices:
            machine = self.machine
            padded_width = buffer.width + max(machine.lane_count - 1, ROW_OVERRUN)
            row_stride = compute_padded_row_stride(padded_width, machine.item_size)
            row_count = round_up(self.block_size + ROW_OVERRUN, machine.lane_count)
            matrix = self.allocate_floats(row_count * row_stride).reshape(row_count, row_stride)
            self._matrices[buffer] = matrix
            column = 0
            for part in buffer.parts:
                self._matrices[part] = matrix[:, column:]
                column += part.width
        return self._matrices[buffer]

    def get_row_stride(self, buffer: BatchBuffer) -> int:
        return int(self.get_matrix(buffer).strides[0] // self.machine.item_size)

    def allocate_floats(self, count: int) -> FloatArray:
        return allocation.allocate_aligned(count, self.machine.dtype)

    def reserve_scratch(self, float_count: int) -> None:
        """Ensure that each thread's scratch buffer has at least ``float_count`` floats."""
        self.scratch_size = max(self.scratch_size, float_count)

    def reserve_total_slots(self, count: int) -> int:
        """Reserve ``count`` partial sums, and return the index of the first."""
        self.total_slot_count += count
        return self.total_slot_count - count

    def create_binding(self, width: int, max_row_length: int = 0) -> BufferBinding:
        binding = BufferBinding(width, self.job_word_count, max_row_length)
        self.job_word_count += 3 if max_row_length else 1
        return binding

    def validate_parameter(self, array: FloatArray, size: int) -> FloatArray:
        """Return ``array`` if kernels may access it as ``size`` contiguous floats, else raise."""
        if array.size != size or array.dtype != self.machine.dtype or not array.flags.c_contiguous:
            raise ValueError(
                f"Expected a C-contiguous {self.machine.dtype} array of {size} values, "
                f"but got {array.dtype} with shape {array.shape} and strides {array.strides}."
            )
        return array
