"""Routines that copy or transpose a matrix into the layout that a microkernel reads.

Their signature is ``(source, destination, source_stride, destination_stride, row_count,
column_count)``, with strides in floats. They read exactly the source's elements. A copy writes
full vectors, and a transposition writes full squares of ``lane_count`` by ``lane_count``.
"""

import functools

from chainrule.jit.compiler import CompiledFunction
from chainrule.jit.function import FunctionBuilder
from chainrule.jit.scalars import Int, IntLike, Pointer
from chainrule.jit.simd import SimdBuilder
from chainrule.jit.target import Machine

COPY_CHUNK_ROWS = 16  # callers copy this many rows of each panel, then the next chunk


@functools.cache
def compile_packing(machine: Machine, transposes: bool) -> CompiledFunction:
    """Return the routine that transposes, or else the one that copies."""
    builder = FunctionBuilder(machine, "transpose_matrix" if transposes else "copy_matrix")
    source = builder.add_pointer_parameter()
    destination = builder.add_pointer_parameter()
    sizes = [builder.add_int_parameter() for _ in range(4)]
    emit_body = emit_transposition if transposes else _emit_copy
    emit_body(SimdBuilder(builder), source, destination, *sizes)
    return builder.compile()


def _emit_copy(
    simd: SimdBuilder,
    source: Pointer,
    destination: Pointer,
    source_stride: Int,
    destination_stride: IntLike,
    row_count: Int,
    column_count: Int,
) -> None:
    builder = simd.builder

    def copy_columns(column: Int, count: Int | None) -> None:
        with builder.for_range(first_row, (first_row + COPY_CHUNK_ROWS).minimum(row_count)) as row:
            (source + column + (row + COPY_CHUNK_ROWS) * source_stride).prefetch(cache_level=1)
            vector = simd.load_partial(source + column + row * source_stride, count)
            simd.store(destination + column + row * destination_stride, vector)

    with builder.for_range(0, row_count, COPY_CHUNK_ROWS) as first_row:
        builder.for_each_vector(column_count, copy_columns)


def emit_transposition(
    simd: SimdBuilder,
    source: Pointer,
    destination: Pointer,
    source_stride: Int,
    destination_stride: IntLike,
    row_count: Int,
    column_count: Int,
) -> None:
    """Emit the body of the routine that transposes."""
    builder = simd.builder
    lane_count = simd.lane_count

    def transpose_square(column: Int, count: Int | None) -> None:
        square = [simd.load_partial(source + offset + column, count) for offset in row_offsets]
        pointer = destination + column * destination_stride + first_row
        for vector in simd.transpose(square):
            simd.store(pointer, vector)
            pointer += destination_stride

    # The last rows go first, so the destination's stride may be less than its padded width.
    with builder.for_range(0, row_count, lane_count) as completed_rows:
        first_row = (row_count - 1).round_down(lane_count) - completed_rows
        rows = [(first_row + lane).minimum(row_count - 1) for lane in range(lane_count)]
        row_offsets = [row * source_stride for row in rows]
        builder.for_each_vector(column_count, transpose_square)
