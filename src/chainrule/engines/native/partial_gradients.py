"""Gradients as sums of partial gradients, for blocks with far more activations than weights.

If threads divide the weights, every activation must move between cores. Here the block is split
into shards of rows, the thread that owns a shard computes its partial gradient, and only those move
between cores. The split depends on the shapes and the machine's core count, not on the thread
count, so the results do not depend on the thread count either.
"""

import os
from collections.abc import Callable
from functools import partial

from chainrule.backprop.engine import WeightContext
from chainrule.engines.native.abi import BlockField
from chainrule.engines.native.epilogues import bind_weight_epilogue
from chainrule.engines.native.tiling import (
    ColumnBlock,
    EpilogueBinder,
    RowBlockEmitter,
    Tiling,
    emit_tiled_loops,
)
from chainrule.engines.native.workspace import Workspace
from chainrule.formulas.namespace import Array
from chainrule.jit.function import Variable
from chainrule.jit.kernel import FrameField, KernelBuilder, KernelCall, kernel_template
from chainrule.jit.scalars import Int, Pointer
from chainrule.jit.simd import SimdBuilder
from chainrule.utils.allocation import CACHE_LINE_BYTES
from chainrule.utils.arithmetic import ceil_div, round_up
from chainrule.utils.array_types import FloatArray

type GradientBinder = Callable[[int, EpilogueBinder], KernelCall]
"""Given ``(first_row, bind_epilogue)``, returns the kernel that sums from ``first_row`` on."""


def choose_shard_size(
    workspace: Workspace, useful_thread_count: int, weight_count: int, unit_count: int
) -> int:
    """Return the rows of a shard, or 0 if partial gradients would move more data."""
    shard_count = min(useful_thread_count, os.cpu_count() or 1)
    if shard_count < 2 or 2 * shard_count * weight_count > workspace.block_size * unit_count:
        return 0
    return round_up(ceil_div(workspace.block_size, shard_count), workspace.row_granularity)


def _store_gradient(destination: FloatArray, context: WeightContext, gradient: Array) -> None:
    context[destination] = gradient


def bind_partial_gradients(
    workspace: Workspace, shape: tuple[int, int], bind_gradient: GradientBinder
) -> tuple[list[KernelCall], FloatArray]:
    """Return a kernel for each shard, and the matrix whose rows receive their flat gradients."""
    shard_size = workspace.shard_size
    first_rows = range(0, workspace.block_size, shard_size)
    size = shape[0] * shape[1]
    stride = round_up(size, CACHE_LINE_BYTES)
    gradients = workspace.allocate_floats(len(first_rows) * stride).reshape(-1, stride)

    def bind_shard(first_row: int, gradient: FloatArray) -> KernelCall:
        epilogue = bind_weight_epilogue(workspace, shape, 0, partial(_store_gradient, gradient))
        call = bind_gradient(first_row, lambda tiling: (tiling, epilogue))
        return _shard_kernel(
            workspace.machine, first_row=first_row, shard_size=shard_size, call=call
        )

    return list(map(bind_shard, first_rows, gradients[:, :size], strict=True)), gradients


@kernel_template
def _shard_kernel(kernel: KernelBuilder) -> None:
    """If this thread owns the shard, make a single-threaded call with the shard as its block."""
    first_row = kernel.get_int("first_row")
    row_count = kernel.get_frame_int(BlockField.ROW_COUNT)
    thread_count = kernel.get_frame_int(FrameField.THREAD_COUNT)
    thread_start = kernel.get_frame_int(BlockField.THREAD_START)
    thread_stop = kernel.get_frame_int(BlockField.THREAD_STOP)
    with kernel.if_((thread_start <= first_row) & (first_row < thread_stop)):
        shard_row_count = (row_count - first_row).minimum(kernel.get_int("shard_size"))
        kernel.frame[BlockField.ROW_COUNT] = shard_row_count
        kernel.frame[FrameField.THREAD_COUNT] = 1
        kernel.call_kernel(kernel.get_pointer("call"))
        kernel.frame[BlockField.ROW_COUNT] = row_count
        kernel.frame[FrameField.THREAD_COUNT] = thread_count


def bind_gradient_reduction(
    workspace: Workspace, gradients: FloatArray, tiling: Tiling, epilogue: KernelCall
) -> KernelCall:
    """Return the kernel that adds the block's partial ``gradients`` in order, as one flat row."""
    workspace.reserve_scratch(round_up(tiling.column_block_width, workspace.machine.lane_count))
    return _reduction_kernel(
        workspace.machine,
        gradients=gradients,
        stride=gradients.shape[1],
        shard_size=workspace.shard_size,
        **tiling.get_arguments(epilogue),
    )


@kernel_template
def _reduction_kernel(kernel: KernelBuilder) -> None:
    simd = SimdBuilder(kernel)
    scratch = kernel.get_frame_pointer(FrameField.SCRATCH)
    stride = kernel.get_int("stride")
    shard_count = kernel.get_frame_int(BlockField.ROW_COUNT).ceil_div(kernel.get_int("shard_size"))

    def enter_column_block(block: ColumnBlock) -> RowBlockEmitter:
        def emit_row_block(row: Int, row_count: Int) -> tuple[Pointer, Int]:
            with kernel.for_range(0, block.column_count, kernel.lane_count) as column:
                first_shard = kernel.get_pointer("gradients") + block.column + column
                total = Variable(simd.load(first_shard))
                with kernel.for_range(stride, shard_count * stride, stride) as shard_offset:
                    total.set(total.get() + simd.load(first_shard + shard_offset))
                simd.store(scratch + column, total.get())
            return scratch, block.column_count

        return emit_row_block

    emit_tiled_loops(kernel, enter_column_block)
