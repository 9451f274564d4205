"""The forward and backward matmuls of a few rows, whose cost is reading the weights.

A register tile would compute absent rows, and read the weights by columns or transpose them. These
kernels read them in memory order. In the forward one each sum still runs in order, so it is
bit-identical to the tiled kernel's.
"""

import os

from chainrule.engines.native.matmul.blocking import MIN_COLUMN_SPLIT_WEIGHTS
from chainrule.engines.native.matmul.operand import MatmulOperand
from chainrule.engines.native.tiling import ColumnBlock, RowBlockEmitter, Tiling, emit_tiled_loops
from chainrule.engines.native.workspace import Workspace
from chainrule.jit.kernel import FrameField, KernelBuilder, KernelCall, kernel_template
from chainrule.jit.microkernels.inline import emit_dot_product_tile
from chainrule.jit.scalars import Int, Pointer
from chainrule.jit.simd import SimdBuilder
from chainrule.utils.allocation import CACHE_LINE_BYTES, compute_padded_row_stride
from chainrule.utils.arithmetic import ceil_div, round_up

MAX_DEPTH_UNROLL = 8  # rows of weights that are added for each load and store of the sums
MAX_INPUT_REGISTERS = 12
COLUMN_BLOCK_BYTES = 12 << 10  # of sums, which stay in the L1 cache


def bind_few_rows_matmul(
    workspace: Workspace,
    left: MatmulOperand,
    right: MatmulOperand,
    group_count: int,
    epilogue: KernelCall,
) -> KernelCall:
    """Return the kernel for ``left @ right``, where ``right`` is the weights or their transpose."""
    width = right.size
    row_count = workspace.block_size
    item_size = workspace.machine.item_size
    can_split = group_count == 1 and right.array.size >= MIN_COLUMN_SPLIT_WEIGHTS
    core_count = (os.cpu_count() or 1) if can_split else 1
    block_count = round_up(ceil_div(row_count * width * item_size, COLUMN_BLOCK_BYTES), core_count)
    block_width = round_up(ceil_div(width, block_count), CACHE_LINE_BYTES // item_size)
    block_width = max(block_width, 4 * CACHE_LINE_BYTES // item_size)
    block_count = ceil_div(width, block_width)
    sums_stride = compute_padded_row_stride(block_width + workspace.machine.lane_count, item_size)
    workspace.reserve_scratch(row_count * sums_stride)
    tiling = Tiling(
        width,
        block_width,
        block_count,
        row_block_height=row_count,
        group_count=group_count,
        column_split_max_rows=row_count if core_count > 1 and block_count > 1 else 0,
    )
    kernel = _backward_kernel if right.is_depth_contiguous else _forward_kernel
    return kernel(
        workspace.machine,
        row_count,
        left=left.array,
        left_stride=left.stride,
        weights=right.array,
        depth=left.group_stride,
        sums_stride=sums_stride,
        **tiling.get_arguments(epilogue),
    )


@kernel_template
def _forward_kernel(kernel: KernelBuilder, row_count: int) -> None:
    simd = SimdBuilder(kernel)
    sums = kernel.get_frame_pointer(FrameField.SCRATCH)
    sums_stride = kernel.get_int("sums_stride")
    depth = kernel.get_int("depth")
    width = kernel.get_int("width")
    depth_unroll = min(MAX_INPUT_REGISTERS // row_count, MAX_DEPTH_UNROLL)

    def add_weight_rows(block: ColumnBlock, depth_index: Int, count: int) -> None:
        first_row = block.group * depth + depth_index
        inputs = kernel.get_pointer("left") + first_row
        input_values = [
            [simd.broadcast(inputs + kernel.get_int("left_stride") * row + n) for n in range(count)]
            for row in range(row_count)
        ]
        weights = kernel.get_pointer("weights") + first_row * width + block.column
        weight_rows = [weights + width * offset for offset in range(count)]
        sum_rows = [sums + sums_stride * row for row in range(row_count)]

        def add_vector(column: Int, column_count: Int | None) -> None:
            weight_values = [simd.load_partial(row + column, column_count) for row in weight_rows]
            for sum_row, row_values in zip(sum_rows, input_values, strict=True):
                total = simd.load(sum_row + column)
                for input_value, weight in zip(row_values, weight_values, strict=True):
                    total = simd.fma(input_value, weight, total)
                simd.store(sum_row + column, total)

        kernel.for_each_vector(block.column_count, add_vector)

    def enter_column_block(block: ColumnBlock) -> RowBlockEmitter:
        def emit_row_block(first_row: Int, block_row_count: Int) -> tuple[Pointer, Int]:
            with kernel.for_range(0, sums_stride * row_count, kernel.lane_count) as offset:
                simd.store(sums + offset, simd.make_constant(0))
            unrolled_depth = depth - depth % depth_unroll
            with kernel.for_range(0, unrolled_depth, depth_unroll) as depth_index:
                add_weight_rows(block, depth_index, depth_unroll)
            with kernel.for_range(unrolled_depth, depth) as depth_index:
                add_weight_rows(block, depth_index, 1)
            return sums, sums_stride

        return emit_row_block

    emit_tiled_loops(kernel, enter_column_block)


@kernel_template
def _backward_kernel(kernel: KernelBuilder, row_count: int) -> None:
    """Each result is the dot product of a left row with a row of the weights."""
    simd = SimdBuilder(kernel)
    sums = kernel.get_frame_pointer(FrameField.SCRATCH)
    sums_stride = kernel.get_int("sums_stride")
    depth = kernel.get_int("depth")
    tile_width = min(kernel.lane_count, 8 if row_count == 1 else 4)

    def enter_column_block(block: ColumnBlock) -> RowBlockEmitter:
        left = kernel.get_pointer("left") + block.group * depth
        left_rows = [left + kernel.get_int("left_stride") * row for row in range(row_count)]
        first_weight_row = block.group * kernel.get_int("width") + block.column
        weights = kernel.get_pointer("weights") + first_weight_row * depth

        def emit_row_block(first_row: Int, block_row_count: Int) -> tuple[Pointer, Int]:
            with kernel.for_range(0, block.column_count, tile_width) as column:
                columns = [(column + n).minimum(block.column_count - 1) for n in range(tile_width)]
                weight_rows = [weights + index * depth for index in columns]
                tile = emit_dot_product_tile(simd, left_rows, weight_rows, depth)
                for row, (values,) in enumerate(tile):  # the next tile overwrites the spare lanes
                    simd.store(sums + sums_stride * row + column, values)
            return sums, sums_stride

        return emit_row_block

    emit_tiled_loops(kernel, enter_column_block)
