"""The weight gradient of a small or narrow layer, with both operands read in place.

The tile shape is chosen to fit the weights' shape. If the layer has few outputs, the lanes run over
its inputs instead, and the result is transposed. Neither changes the order of any sum.
"""

import functools
from typing import NamedTuple

from chainrule.engines.native.abi import BlockField
from chainrule.engines.native.matmul.blocking import MIN_ROW_BLOCK_MULTIPLIES, ROW_BLOCK_BYTES
from chainrule.engines.native.matmul.operand import MatmulOperand
from chainrule.engines.native.tiling import ColumnBlock, RowBlockEmitter, Tiling, emit_tiled_loops
from chainrule.engines.native.workspace import Workspace
from chainrule.jit.kernel import FrameField, KernelBuilder, KernelCall, kernel_template
from chainrule.jit.microkernels.inline import emit_outer_product_tile, fits_registers
from chainrule.jit.microkernels.packing import compile_packing
from chainrule.jit.scalars import Int, Pointer
from chainrule.jit.simd import SimdBuilder
from chainrule.jit.target import Machine
from chainrule.utils.arithmetic import ceil_div, round_up

MAX_COLUMN_BLOCK_WIDTH = 384
MAX_TILE_SIDE = 6
_TRANSPOSITION_COST = 5  # for each vector of results, in vector multiply-adds


class GradientTile(NamedTuple):
    """A tile of ``height`` by ``vector_count``. The last panels may be one vector narrower."""

    height: int
    vector_count: int
    is_transposed: bool


@functools.lru_cache(256)
def choose_gradient_tile(machine: Machine, height: int, width: int, depth: int) -> GradientTile:
    """Return the tile that computes a (height, width) gradient with the fewest instructions."""

    def estimate_cost(tile: GradientTile) -> float:
        row_count, column_count = (width, height) if tile.is_transposed else (height, width)
        total_vectors = ceil_div(column_count, machine.lane_count)
        panel_count = ceil_div(total_vectors, tile.vector_count)
        wide_count = max(total_vectors - panel_count * (tile.vector_count - 1), 0)
        cost = 0.0
        for count, vectors in (wide_count, 0), (panel_count - wide_count, 1):
            vector_count = tile.vector_count - vectors
            load_count = tile.height + vector_count
            # A step is limited by its multiply-adds, its loads or the latency of 8 issue slots.
            cost += count * (max(tile.height * vector_count, load_count, 8) + 0.2 * load_count)
        cost *= ceil_div(row_count, tile.height) * depth
        if tile.is_transposed:
            cost += _TRANSPOSITION_COST * round_up(width, machine.lane_count) * total_vectors
        return cost

    sides = range(1, MAX_TILE_SIDE + 1)
    candidates = [
        GradientTile(tile_height, vector_count, is_transposed)
        for is_transposed in (False, True)
        for tile_height in sides
        for vector_count in sides
        if fits_registers(machine.target.register_count, tile_height, vector_count)
    ]
    return min(candidates, key=estimate_cost)


def create_gradient_tiling(
    machine: Machine, tile: GradientTile, height: int, width: int, depth: int, group_count: int
) -> Tiling:
    """Return a tiling whose row blocks fit the L1 cache, and are many enough to balance threads."""
    block_count = ceil_div(width, MAX_COLUMN_BLOCK_WIDTH)
    block_width = round_up(ceil_div(width, block_count), machine.lane_count)
    step = tile.vector_count * machine.lane_count if tile.is_transposed else tile.height
    max_rows = ROW_BLOCK_BYTES // (block_width * machine.item_size)
    min_rows = max(height // 16, 16, 2 * MIN_ROW_BLOCK_MULTIPLIES // (depth * block_width))
    row_block_count = ceil_div(height, max(min(max_rows, min_rows), 1))
    block_height = round_up(ceil_div(height, row_block_count), step)
    block_count = ceil_div(width, block_width)
    return Tiling(width, block_width, block_count, block_height, height, group_count)


def bind_direct_gradient(
    workspace: Workspace,
    tile: GradientTile,
    inputs: MatmulOperand,
    deltas: MatmulOperand,
    tiling: Tiling,
    epilogue: KernelCall,
) -> KernelCall:
    """Return the kernel for ``inputs.T @ deltas`` over the block's rows."""
    machine = workspace.machine
    # Tiles and transposed squares may extend past the row block in both directions.
    padding = MAX_TILE_SIDE * machine.lane_count
    block_size = (tiling.row_block_height + padding) * (tiling.column_block_width + padding)
    workspace.reserve_scratch(2 * block_size)
    return _direct_gradient_kernel(
        machine,
        tile,
        **inputs.get_arguments("inputs"),
        **deltas.get_arguments("deltas"),
        **tiling.get_arguments(epilogue),
        transposed_offset=round_up(block_size - machine.lane_count, machine.lane_count),
        transpose=compile_packing(machine, True),
    )


class _Columns(NamedTuple):
    """A range of columns of a batch buffer."""

    origin: Pointer
    row_stride: Int
    column_count: Int


def _emit_gradient_block(
    kernel: KernelBuilder,
    tile: GradientTile,
    left: _Columns,
    right: _Columns,
    output: Pointer,
    output_stride: Int,
) -> None:
    """Emit ``output = left.T @ right``.

    Panels run from last to first, so that in contiguous rows, what the last one writes past the end
    of a row is overwritten.
    """
    simd = SimdBuilder(kernel)
    lane_count = kernel.lane_count
    depth = kernel.get_frame_int(BlockField.ROW_COUNT)
    total_vectors = right.column_count.ceil_div(lane_count)
    panel_count = total_vectors.ceil_div(tile.vector_count)
    wide_count = (total_vectors - panel_count * (tile.vector_count - 1)).maximum(0)

    def emit_panels(vector_count: int, first_vector: Int, count: Int) -> None:
        with (
            kernel.for_range(0, count) as index,
            kernel.for_range(0, left.column_count, tile.height) as row,
        ):
            column = (first_vector + (count - 1 - index) * vector_count) * lane_count
            left_rows = [left.origin + row + offset for offset in range(tile.height)]
            panel = right.origin + column
            sums = emit_outer_product_tile(
                simd, left_rows, left.row_stride, panel, right.row_stride, vector_count, depth
            )
            for offset, vectors in enumerate(sums):
                output_row = output + (row + offset) * output_stride + column
                for vector, value in enumerate(vectors):
                    simd.store(output_row + vector * lane_count, value)

    if tile.vector_count > 1:
        emit_panels(tile.vector_count - 1, wide_count * tile.vector_count, panel_count - wide_count)
    emit_panels(tile.vector_count, kernel.to_int(0), wide_count)


@kernel_template
def _direct_gradient_kernel(kernel: KernelBuilder, tile: GradientTile) -> None:
    result = kernel.get_frame_pointer(FrameField.SCRATCH)

    def enter_column_block(block: ColumnBlock) -> RowBlockEmitter:
        def select_columns(name: str, start: Int, count: Int) -> _Columns:
            group_offset = block.group * kernel.get_int(f"{name}_group_stride")
            origin = kernel.get_pointer(f"{name}_array") + group_offset + start
            return _Columns(origin, kernel.get_int(f"{name}_depth_stride"), count)

        def emit_row_block(row: Int, row_count: Int) -> tuple[Pointer, Int]:
            inputs = select_columns("inputs", row, row_count)
            deltas = select_columns("deltas", block.column, block.column_count)
            width = block.column_count  # contiguous rows let the epilogue use full vectors
            if not tile.is_transposed:
                _emit_gradient_block(kernel, tile, inputs, deltas, result, width)
                return result, width
            sums = result + kernel.get_int("transposed_offset")
            stride = kernel.get_int("row_block_height")
            _emit_gradient_block(kernel, tile, deltas, inputs, sums, stride)
            kernel.call(
                kernel.get_pointer("transpose"), sums, result, stride, width, width, row_count
            )
            return result, width

        return emit_row_block

    emit_tiled_loops(kernel, enter_column_block)
