"""The zero-skipping microkernel in 16-bit fixed point, for AVX2 and AVX-512.

``pmulhrsw`` multiplies 16-bit integers and keeps the rounded product divided by 2¹⁵. A vector
therefore has twice as many columns as in float32, and unlike ``pmaddwd`` it needs no pair of
adjacent terms, so single zeros can be skipped.

In each depth pass, every left row and every right column is scaled to the Euclidean norm `NORM`.
By the Cauchy-Schwarz inequality no sum overflows. The passes are added in float32.
"""

import functools
import operator
from collections.abc import Callable
from typing import ClassVar

from chainrule.jit.compiler import CompiledFunction
from chainrule.jit.function import FunctionBuilder, Variable
from chainrule.jit.microkernels.int16 import ROUNDING_OFFSET, join_halves
from chainrule.jit.microkernels.packing import emit_transposition
from chainrule.jit.microkernels.zero_skipping import (
    MASK_BITS,
    Encoder,
    OutputRow,
    ValueLoop,
    ZeroSkippingMicrokernel,
)
from chainrule.jit.scalars import Int, Pointer
from chainrule.jit.simd import SimdBuilder
from chainrule.jit.target import Machine
from chainrule.jit.vectors import FloatVector, Mask

NORM = 32700
"""Rounding adds at most 4 to a norm and 32 to a sum, and (32700 + 4)² / 2¹⁵ + 32 < 2¹⁵."""

# Squares that underflow are negligible beside it. A vector of a smaller norm loses precision.
_MIN_NORM = 1e-15
_SCALE_FACTOR = 0.5**0.5 / NORM  # a sum is read as the upper half of a lane, which is 2¹⁶ times it
_INTRINSICS = {32: "avx2.pmul.hr.sw", 64: "avx512.pmul.hr.sw.512"}


def _emit_multiplier(simd: SimdBuilder, squares: FloatVector) -> tuple[FloatVector, FloatVector]:
    """Return the factor that gives a vector the norm `NORM`, and the scale that undoes it.

    If the vector holds NaN or infinity, so does the scale, and then every result.
    """
    norm = simd.sqrt(squares) + _MIN_NORM
    return NORM / norm, norm * _SCALE_FACTOR


def _sum_squares(simd: SimdBuilder, for_each_value: ValueLoop) -> FloatVector:
    total = Variable(simd.make_constant(0))
    for_each_value(lambda values: total.set(simd.fma(values, values, total.get())))
    return total.get()


class FixedPointMicrokernel(ZeroSkippingMicrokernel):
    """Each lane holds column j and column j + lane_count, or a left value twice."""

    is_exact: ClassVar[bool] = False
    columns_per_lane: ClassVar[int] = 2
    pass_overhead: ClassVar[float] = 2.5

    def create_encoder(
        self, simd: SimdBuilder, for_each_value: ValueLoop, scales: Pointer, is_one_row: bool
    ) -> Encoder:
        squares = _sum_squares(simd, for_each_value)
        if is_one_row:
            squares = simd.reduce_lanes(squares, operator.add)
        multiplier, scale = _emit_multiplier(simd, squares)
        simd.store(scales, scale)  # for one row, the later rows overwrite the other lanes

        def encode_values(values: FloatVector) -> tuple[FloatVector, Mask]:
            rounded = simd.fma(values, multiplier, ROUNDING_OFFSET)
            return join_halves(rounded, rounded), rounded != ROUNDING_OFFSET

        return encode_values

    def start_sums(self, simd: SimdBuilder, output: OutputRow) -> list[Variable[FloatVector]]:
        return [Variable(simd.make_constant(0)) for _ in range(self.vector_count)]

    def multiply_add(self, left: FloatVector, right: FloatVector, sums: FloatVector) -> FloatVector:
        builder = sums.builder
        word_type = f"<{2 * builder.lane_count} x i16>"
        left_words, right_words, sum_words = (
            f"{word_type} {builder.emit_pure(f'bitcast {x.ir_type} {x} to {word_type}')}"
            for x in (left, right, sums)
        )
        intrinsic = f"x86.{_INTRINSICS[self.machine.target.vector_bytes]}"
        products = builder.call_intrinsic(word_type, intrinsic, left_words, right_words)
        total = builder.emit_pure(f"add {sum_words}, {products}")
        return sums.with_name(builder.emit_pure(f"bitcast {word_type} {total} to {sums.ir_type}"))

    def store_sums(self, sums: list[FloatVector], output: OutputRow) -> None:
        simd = sums[0].simd
        row_scale = simd.broadcast(output.row_scale)
        for accumulates in False, True:
            with simd.builder.if_(output.accumulates if accumulates else ~output.accumulates):
                for index, total in enumerate(sums):
                    words = total.bitcast_to_int()
                    for half, bits in enumerate([words << 16, words & -0x10000]):
                        column = (2 * index + half) * simd.lane_count
                        column_scales = simd.load(output.column_scales + column)
                        value = simd.to_float(bits) * column_scales * row_scale
                        if accumulates:
                            value = simd.load(output.pointer + column) + value
                        simd.store(output.pointer + column, value)

    def compile_panel_packing(self, transposes: bool) -> CompiledFunction:
        return _compile_panel_conversion(self.machine, transposes)


@functools.cache
def _compile_panel_conversion(machine: Machine, transposes: bool) -> CompiledFunction:
    """Compile the routine that converts a panel, and stores its scales after `MASK_BITS` rows.

    A transposed panel passes through the space after the scales, two vectors of columns at a time.
    """
    builder = FunctionBuilder(
        machine, "convert_transposed_panel" if transposes else "convert_panel"
    )
    simd = SimdBuilder(builder)
    pair_simd = SimdBuilder(builder, 2)
    group_width = pair_simd.lane_count
    source = builder.add_pointer_parameter()
    panel = builder.add_pointer_parameter()
    source_stride = builder.add_int_parameter()
    panel_stride = builder.add_int_parameter()
    depth = builder.add_int_parameter()
    column_count = builder.add_int_parameter()
    if transposes:
        depth, column_count = column_count, depth
    scales = panel + MASK_BITS * panel_stride

    def convert_group(column: Int, load_row: Callable[[Int], FloatVector]) -> None:
        def for_each_value(visit: Callable[[FloatVector], None]) -> None:
            with builder.for_range(0, depth) as row:
                visit(load_row(row))

        multiplier, scale = _emit_multiplier(pair_simd, _sum_squares(pair_simd, for_each_value))
        pair_simd.store(scales + column, scale)
        destination = panel + (column >> 1)
        with builder.for_range(0, depth) as row:
            rounded = pair_simd.fma(load_row(row), multiplier, ROUNDING_OFFSET)
            words = join_halves(simd.extract_part(rounded, 0), simd.extract_part(rounded, 1))
            simd.store(destination + row * panel_stride, words)

    with builder.for_range(0, column_count, group_width) as column:
        count = (column_count - column).minimum(group_width)
        if transposes:
            staging = scales + 2 * panel_stride
            group = source + column * source_stride
            emit_transposition(simd, group, staging, source_stride, group_width, count, depth)
            convert_group(column, lambda row: pair_simd.load(staging + row * group_width))
        else:
            group = source + column
            with builder.if_(count.equals(group_width)):
                convert_group(column, lambda row: pair_simd.load(group + row * source_stride))
            with builder.if_(count < group_width):
                convert_group(
                    column, lambda row: pair_simd.load_partial(group + row * source_stride, count)
                )
    return builder.compile()
