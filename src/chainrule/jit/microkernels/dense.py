"""The dense microkernel, which multiplies rows of the left operand by one panel of the right.

A *panel* is a few vectors of columns of the right operand. A *tile* is the block of results that
is accumulated in registers. `Microkernel` describes the tile shapes, the packing and the precision;
a subclass overrides what differs for another number format.
"""

import functools
import sys
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import ClassVar

from chainrule.jit.compiler import CompiledFunction
from chainrule.jit.function import FunctionBuilder, Variable
from chainrule.jit.scalars import Bool, Int, Pointer
from chainrule.jit.simd import SimdBuilder
from chainrule.jit.target import Machine
from chainrule.jit.vectors import FloatVector

MAX_TILE_HEIGHT = 8
ROW_OVERRUN = MAX_TILE_HEIGHT - 1  # rows past the last one that a microkernel may read and write
_PREFETCH_DISTANCE = 12  # in depth steps


class PanelField(IntEnum):
    """Word indices in the descriptor that a microkernel reads. Strides count floats."""

    DEPTH = 0
    LEFT_DEPTH_STRIDE = auto()
    RIGHT_DEPTH_STRIDE = auto()
    OUTPUT_ROW_STRIDE = auto()
    ACCUMULATES = auto()  # positive if the sums start from the output's current values
    LEFT_ROW_OFFSETS = auto()  # the byte offsets of rows 1 to MAX_TILE_HEIGHT of the left operand


PANEL_WORD_COUNT = PanelField.LEFT_ROW_OFFSETS + MAX_TILE_HEIGHT


@dataclass(frozen=True)
class Microkernel:
    """A matmul in the machine's own precision, with fused multiply-adds."""

    machine: Machine

    terms_per_element: ClassVar[int] = 1
    """The terms of a sum that one packed float holds. Above 1, both operands must be packed."""

    has_scales: ClassVar[bool] = False
    """Whether each packed row and column is followed, along the depth, by its scale."""

    max_pass_depth: ClassVar[int] = sys.maxsize
    """The most terms that one call may sum."""

    min_dimension: ClassVar[int] = 1
    """A matmul with a shorter dimension does not amortize converting the operands."""

    speedup: ClassVar[float] = 1.0
    """The estimated speed relative to this base class, including conversions."""

    @property
    def panel_vector_count(self) -> int:
        """The panel width for which six rows of sums and one of operands fill the registers."""
        return 2 if self.machine.target.register_count == 16 else 4

    def get_tile_heights(self, vector_count: int) -> tuple[int, ...]:
        """Return the tile heights for a panel. A tile needs 8 sums to hide the FMA latency."""
        if vector_count <= self.panel_vector_count // 2:
            return (8,)
        return (6, 4) if vector_count <= self.panel_vector_count else (4,)

    def multiply_add(self, left: FloatVector, right: FloatVector, sums: FloatVector) -> FloatVector:
        """Emit one depth step for one vector of sums."""
        return sums.simd.fma(left, right, sums)

    def scale_sums(
        self, sums: FloatVector, left_scale: FloatVector, right_scales: FloatVector
    ) -> FloatVector:
        """Return the float value of one pass's ``sums``. It is used only if ``has_scales``."""
        raise NotImplementedError

    def compile_multiply(self, vector_count: int) -> CompiledFunction:
        """Return ``multiply(left, panel, output, row_count, descriptor)``.

        It computes ``output[i, :] = Σₚ left[i, p] · panel[p, :]`` for ``vector_count`` vectors of
        columns. Each sum runs over p in order, so its result does not depend on the tile shape.
        Rows are stored in order, so the output's row stride may be less than the panel's width.
        """
        return _compile_multiply(self, vector_count)


@functools.cache
def _compile_multiply(microkernel: Microkernel, vector_count: int) -> CompiledFunction:
    builder = FunctionBuilder(microkernel.machine, f"multiply_panel_{vector_count}")
    left = Variable(builder.add_pointer_parameter())
    panel = builder.add_pointer_parameter()
    output = Variable(builder.add_pointer_parameter())
    remaining_rows = Variable(builder.add_int_parameter())
    descriptor = builder.add_pointer_parameter("i64")

    for height in microkernel.get_tile_heights(vector_count):
        with builder.while_(functools.partial(_should_use_tile, height, remaining_rows)):
            _emit_tile(
                microkernel, height, vector_count, left.get(), panel, output.get(), descriptor
            )
            left.set(_add_bytes(left.get(), descriptor[PanelField.LEFT_ROW_OFFSETS + height - 1]))
            output.set(output.get() + descriptor[PanelField.OUTPUT_ROW_STRIDE] * height)
            remaining_rows.set(remaining_rows.get() - height)
    return builder.compile()


def _should_use_tile(height: int, counter: Variable[Int]) -> Bool:
    remaining_rows = counter.get()
    if height != 6:
        return remaining_rows > 0
    fits_two_short_tiles = (remaining_rows - 1).round_down(2).equals(6)  # 7 or 8 rows
    return (remaining_rows > 4) & ~fits_two_short_tiles


def _add_bytes(pointer: Pointer, byte_count: Int) -> Pointer:
    return (pointer.cast("i8") + byte_count).cast(pointer.element_type)


def _emit_tile(
    microkernel: Microkernel,
    height: int,
    vector_count: int,
    left: Pointer,
    panel: Pointer,
    output: Pointer,
    descriptor: Pointer,
) -> None:
    builder = left.builder
    simd = SimdBuilder(builder)
    cells = [(row, vector) for row in range(height) for vector in range(vector_count)]

    def get_output_pointer(row: int, vector: int) -> Pointer:
        return output + descriptor[PanelField.OUTPUT_ROW_STRIDE] * row + vector * simd.lane_count

    # The offsets are loaded from memory so that LLVM cannot replace them with a chain of additions.
    row_offsets = [descriptor[PanelField.LEFT_ROW_OFFSETS + row] for row in range(height - 1)]
    sums = {cell: Variable(simd.make_constant(0)) for cell in cells}
    if not microkernel.has_scales:
        with builder.if_(descriptor[PanelField.ACCUMULATES] > 0):
            for cell in cells:
                sums[cell].set(simd.load(get_output_pointer(*cell)))

    def get_left_pointer(column: Pointer, row: int) -> Pointer:
        return _add_bytes(column, row_offsets[row - 1]) if row else column

    left_stride = descriptor[PanelField.LEFT_DEPTH_STRIDE]
    right_stride = descriptor[PanelField.RIGHT_DEPTH_STRIDE]
    panel_end = panel + descriptor[PanelField.DEPTH] * right_stride
    left_cursor = Variable(left)
    right_cursor = Variable(panel)
    has_more_steps = Variable(builder.to_bool(True))
    with builder.while_(has_more_steps.get):
        left_column = left_cursor.get()
        right_row = right_cursor.get()
        if microkernel.terms_per_element == 1:  # otherwise both operands are packed
            # In a weight gradient each step is on another page, where hardware prefetching stops.
            later_column = left_column + (left_stride * _PREFETCH_DISTANCE + (height - 1))
            later_column.prefetch(cache_level=1)
            # For an unpacked right operand, this is the panel after the next.
            (right_row + 2 * vector_count * simd.lane_count).prefetch(cache_level=1)
        right_vectors = [
            simd.load(right_row + vector * simd.lane_count) for vector in range(vector_count)
        ]
        for row in range(height):
            left_value = simd.broadcast(get_left_pointer(left_column, row))
            for vector, right_vector in enumerate(right_vectors):
                total = sums[row, vector]
                total.set(microkernel.multiply_add(left_value, right_vector, total.get()))
        left_cursor.set(left_column + left_stride)
        right_cursor.set(right_row + right_stride)
        has_more_steps.set((right_row + right_stride).differs_from(panel_end))

    if microkernel.has_scales:
        for row, vector in cells:
            left_scale = simd.broadcast(get_left_pointer(left_cursor.get(), row))
            right_scales = simd.load(panel_end + vector * simd.lane_count)
            total = sums[row, vector]
            total.set(microkernel.scale_sums(total.get(), left_scale, right_scales))
        with builder.if_(descriptor[PanelField.ACCUMULATES] > 0):
            for cell in cells:
                sums[cell].set(sums[cell].get() + simd.load(get_output_pointer(*cell)))

    pointers = [get_output_pointer(row, 0) for row in range(height)]
    for row, vector in cells:
        simd.store(pointers[row] + vector * simd.lane_count, sums[row, vector].get())
