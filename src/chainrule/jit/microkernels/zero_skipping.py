"""The microkernel that skips the zeros of its left operand.

A tile is one row of results by many vectors. A 64-bit mask marks the nonzeros of each left row in
one depth pass, and the kernel visits its set bits in order. Each sum therefore has the same terms
in the same order as in the dense kernel, less those that are zero, and is bit-identical to it
unless the right operand holds NaN or infinity.

Every multiply-add loads a vector of the panel, so a depth pass of the panel must fit the L1 cache.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from chainrule.jit.compiler import CompiledFunction
from chainrule.jit.function import FunctionBuilder, Variable
from chainrule.jit.microkernels.packing import compile_packing
from chainrule.jit.scalars import Bool, Int, IntLike, Pointer
from chainrule.jit.simd import SimdBuilder
from chainrule.jit.target import Machine
from chainrule.jit.vectors import FloatVector, Mask
from chainrule.utils.allocation import CACHE_LINE_BYTES
from chainrule.utils.arithmetic import ceil_div

MASK_BITS = 64
MIN_VECTOR_COUNT = 8  # fewer independent sums do not hide the FMA latency
MAX_VECTOR_COUNT = 13
_MAX_PANEL_BYTES = 26 << 10
_PREFETCH_ROWS = 3

type Encoder = Callable[[FloatVector], tuple[FloatVector, Mask]]
"""Maps values of the left operand to their packed form, and to whether each is nonzero."""

type ValueLoop = Callable[[Callable[[FloatVector], None]], None]
"""Emits a call of its argument for each vector of one depth pass."""


class OutputRow(NamedTuple):
    """The destination of one row of sums, and the scales of a format that has them."""

    pointer: Pointer
    accumulates: Bool
    row_scale: Pointer
    column_scales: Pointer


@dataclass(frozen=True)
class ZeroSkippingMicrokernel:
    """The tile width in vectors, and the layout of the left operand.

    A subclass overrides what differs for another number format.
    """

    machine: Machine
    vector_count: int
    is_depth_contiguous: bool  # otherwise the left operand's rows are columns in memory

    is_exact: ClassVar[bool] = True
    """If not, both operands must be packed."""

    columns_per_lane: ClassVar[int] = 1

    pass_overhead: ClassVar[float] = 1.0
    """The estimated time to start and finish a pass, relative to this base class."""

    @property
    def panel_stride(self) -> int:
        """The floats in each row of a packed panel."""
        return self.vector_count * self.machine.lane_count

    @property
    def panel_width(self) -> int:
        return self.panel_stride * self.columns_per_lane

    @property
    def pass_depth(self) -> int:
        """The depth of one pass, a multiple of the lane count."""
        fitting_depth = _MAX_PANEL_BYTES // (self.panel_stride * self.machine.item_size)
        return min(MASK_BITS, fitting_depth - fitting_depth % self.machine.lane_count)

    @property
    def packs_left(self) -> bool:
        return not (self.is_exact and self.is_depth_contiguous)

    @property
    def packs_right(self) -> bool:
        """Whether the panel is packed. A weight gradient can read its batch buffer in place."""
        return self.is_depth_contiguous or not self.is_exact

    def create_encoder(
        self, simd: SimdBuilder, for_each_value: ValueLoop, scales: Pointer, is_one_row: bool
    ) -> Encoder:
        """Return the encoder of one left row, or of one for each lane. It may write ``scales``."""
        return lambda values: (values, values != 0)

    def start_sums(self, simd: SimdBuilder, output: OutputRow) -> list[Variable[FloatVector]]:
        """Emit the initial sums of a tile."""
        sums = [Variable(simd.make_constant(0)) for _ in range(self.vector_count)]
        with simd.builder.if_(output.accumulates):
            for index, total in enumerate(sums):
                total.set(simd.load(output.pointer + index * simd.lane_count))
        return sums

    def multiply_add(self, left: FloatVector, right: FloatVector, sums: FloatVector) -> FloatVector:
        """Emit one depth step for one vector of sums."""
        return sums.simd.fma(left, right, sums)

    def store_sums(self, sums: list[FloatVector], output: OutputRow) -> None:
        """Emit the stores of a finished tile."""
        for index, total in enumerate(sums):
            total.simd.store(output.pointer + index * total.simd.lane_count, total)

    def compile_panel_packing(self, transposes: bool) -> CompiledFunction:
        """Return the routine that packs a panel, with the signature of `compile_packing`."""
        return compile_packing(self.machine, transposes)

    def compile_masks(self) -> CompiledFunction:
        """Return the routine that computes the masks of one pass, and packs ``left`` if needed.

        The parameters are ``(left, left_stride, row_count, depth, masks, scales, packed)``, where
        ``left_stride`` is that of the dimension that is not contiguous. Each row has `MASK_BITS`
        floats of ``packed``. If the rows are columns in memory, each cache line of them has that
        many consecutive cache lines, and ``row_count`` is rounded up to the lane count.
        """
        compile_routine = _compile_row_masks if self.is_depth_contiguous else _compile_column_masks
        return compile_routine(type(self)(self.machine, 1, self.is_depth_contiguous))

    def compile_multiply(self) -> CompiledFunction:
        """Return the routine for one depth pass over one panel.

        ``left`` is the packed copy, if there is one. The parameters are
        ``(left, left_stride, row_count, masks, scales, panel, panel_stride, output,
        output_stride, accumulates, upcoming, upcoming_stride)``. With each row of results, it
        prefetches one panel's width from a row of ``upcoming``.
        """
        return _compile_multiply(self)


def _get_packed_column_pointer(packed: Pointer, row: Int, depth_index: IntLike) -> Pointer:
    line_size = CACHE_LINE_BYTES // packed.builder.machine.item_size
    first_line = packed + row.round_down(line_size) * MASK_BITS + (row & (line_size - 1))
    return first_line + depth_index * line_size


class _MaskParameters:
    """The parameters that `ZeroSkippingMicrokernel.compile_masks` lists."""

    def __init__(self, builder: FunctionBuilder) -> None:
        self.left = builder.add_pointer_parameter()
        self.stride = builder.add_int_parameter()
        self.row_count = builder.add_int_parameter()
        self.depth = builder.add_int_parameter()
        self.masks = builder.add_pointer_parameter("i64")
        self.scales = builder.add_pointer_parameter()
        self.packed = builder.add_pointer_parameter()


@functools.cache
def _compile_row_masks(microkernel: ZeroSkippingMicrokernel) -> CompiledFunction:
    builder = FunctionBuilder(microkernel.machine, "compute_row_masks")
    simd = SimdBuilder(builder)
    parameters = _MaskParameters(builder)
    depth = parameters.depth
    lane_count = builder.lane_count

    def emit_rows(is_full_pass: bool) -> None:
        with builder.for_range(0, parameters.row_count) as row:
            source = parameters.left + row * parameters.stride
            (source + _PREFETCH_ROWS * parameters.stride).prefetch(cache_level=1)

            def for_each_vector(visit: Callable[[IntLike, FloatVector], None]) -> None:
                if is_full_pass:
                    for offset in range(0, MASK_BITS, lane_count):
                        visit(offset, simd.load(source + offset))
                    return
                with builder.for_range(0, depth, lane_count) as start:
                    visit(start, simd.load_partial(source + start, depth - start))

            def pack_vector(start: IntLike, values: FloatVector) -> None:
                packed_values, is_nonzero = encode_values(values)
                mask.set(mask.get() | simd.to_bitmask(is_nonzero) << start)
                if microkernel.packs_left:
                    simd.store(parameters.packed + row * MASK_BITS + start, packed_values)

            encode_values = microkernel.create_encoder(
                simd,
                lambda visit: for_each_vector(lambda _, values: visit(values)),
                parameters.scales + row,
                is_one_row=True,
            )
            mask = Variable(builder.to_int(0))
            for_each_vector(pack_vector)
            parameters.masks[row] = mask.get()

    with builder.if_(depth.equals(MASK_BITS)):
        emit_rows(is_full_pass=True)
    with builder.if_(depth < MASK_BITS):
        emit_rows(is_full_pass=False)
    return builder.compile()


@functools.cache
def _compile_column_masks(microkernel: ZeroSkippingMicrokernel) -> CompiledFunction:
    builder = FunctionBuilder(microkernel.machine, "compute_column_masks")
    simd = SimdBuilder(builder)
    parameters = _MaskParameters(builder)
    depth = parameters.depth

    def for_each_value(visit: Callable[[FloatVector], None]) -> None:
        with builder.for_range(0, depth) as depth_index:
            visit(simd.load(parameters.left + row + depth_index * parameters.stride))

    with builder.for_range(0, parameters.row_count, builder.lane_count) as row:
        scales = parameters.scales + row
        encode_values = microkernel.create_encoder(simd, for_each_value, scales, is_one_row=False)
        packed = _get_packed_column_pointer(parameters.packed, row, 0)
        # A lane has as many bits as a float, so a mask may take two rounds.
        mask = simd.make_constant(0).bitcast_to_int().zero_extend(MASK_BITS)
        for start in range(0, MASK_BITS, simd.bit_count):
            bits = Variable(simd.make_constant(0).bitcast_to_int())
            stop = depth.minimum(start + simd.bit_count)
            with builder.for_range(start, stop) as step:  # last to first
                depth_index = stop - 1 + start - step
                pointer = parameters.left + row + depth_index * parameters.stride
                (pointer + 4 * builder.lane_count).prefetch(cache_level=1)
                values, is_nonzero = encode_values(simd.load(pointer))
                line_size = CACHE_LINE_BYTES // builder.machine.item_size
                simd.store(packed + depth_index * line_size, values)
                bits.set((bits.get() << 1) + simd.to_int(is_nonzero))
            mask |= bits.get().zero_extend(MASK_BITS) << start
        builder.emit_void(f"store {mask.ir_type} {mask}, ptr {parameters.masks + row}, align 8")
    return builder.compile()


@functools.cache
def _compile_multiply(microkernel: ZeroSkippingMicrokernel) -> CompiledFunction:
    machine = microkernel.machine
    builder = FunctionBuilder(machine, f"multiply_nonzeros_{microkernel.vector_count}")
    simd = SimdBuilder(builder)
    left = builder.add_pointer_parameter()
    left_stride = builder.add_int_parameter()
    row_count = builder.add_int_parameter()
    masks = builder.add_pointer_parameter("i64")
    row_scales = builder.add_pointer_parameter()
    panel = builder.add_pointer_parameter()
    panel_stride: IntLike = builder.add_int_parameter()
    output = builder.add_pointer_parameter()
    output_stride = builder.add_int_parameter()
    accumulates = builder.add_int_parameter() > 0
    upcoming = builder.add_pointer_parameter()
    upcoming_stride = builder.add_int_parameter()
    line_size = CACHE_LINE_BYTES // machine.item_size
    if microkernel.packs_right:
        panel_stride = microkernel.panel_stride
    column_scales = panel + MASK_BITS * panel_stride

    def get_left_pointer(row: Int, depth_index: IntLike) -> Pointer:
        if microkernel.is_depth_contiguous:
            return left + row * left_stride + depth_index
        return _get_packed_column_pointer(left, row, depth_index)

    def prefetch_for_later_rows(row: Int) -> None:
        lines_per_row = ceil_div(microkernel.pass_depth, line_size)
        for line in range(lines_per_row):
            if microkernel.is_depth_contiguous:
                pointer = get_left_pointer(row + _PREFETCH_ROWS, line * line_size)
            else:  # line_size consecutive rows share cache lines, and each requests its share
                depth_index = (row & (line_size - 1)) * lines_per_row + line
                pointer = get_left_pointer(row + line_size, depth_index)
            pointer.prefetch(cache_level=1)
        with builder.if_(row < microkernel.pass_depth):
            for column in range(0, microkernel.panel_width, line_size):
                (upcoming + row * upcoming_stride + column).prefetch()

    with builder.for_range(0, row_count) as row:
        prefetch_for_later_rows(row)
        output_pointer = output + row * output_stride
        output_row = OutputRow(output_pointer, accumulates, row_scales + row, column_scales)
        sums = microkernel.start_sums(simd, output_row)
        left_row = get_left_pointer(row, 0)
        left_step = 1 if microkernel.is_depth_contiguous else line_size
        remaining_bits = Variable(masks[row])
        with builder.while_(lambda: ~remaining_bits.get().equals(0)):
            bits = remaining_bits.get()
            depth_index = bits.count_trailing_zeros()
            remaining_bits.set(bits & (bits - 1))
            left_value = simd.broadcast(left_row + depth_index * left_step)
            panel_row = panel + depth_index * panel_stride
            for index, total in enumerate(sums):
                right_values = simd.load(panel_row + index * machine.lane_count)
                total.set(microkernel.multiply_add(left_value, right_values, total.get()))
        microkernel.store_sums([total.get() for total in sums], output_row)
    return builder.compile()
