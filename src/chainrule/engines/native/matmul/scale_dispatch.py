"""The run-time check of whether raw inputs may be rounded to a format with one scale per row.

If their columns differ by orders of magnitude, that scale would round the small ones to zero.
"""

import functools
import math

from chainrule.engines.native.abi import BlockField
from chainrule.engines.native.matmul.operand import MatmulOperand
from chainrule.engines.native.tiling import emit_column_split_barrier
from chainrule.engines.native.workspace import MIN_ROW_GRANULARITY, Workspace
from chainrule.jit.function import Variable
from chainrule.jit.kernel import KernelBuilder, KernelCall, kernel_template
from chainrule.jit.simd import SimdBuilder
from chainrule.jit.vectors import FloatVector
from chainrule.utils.allocation import compute_padded_row_stride
from chainrule.utils.arithmetic import ceil_div

MAX_MAGNITUDE_RATIO = 16  # between columns; the smallest then keeps 7 of 11 bits


def bind_scale_dispatch(
    workspace: Workspace, inputs: MatmulOperand, rounded_call: KernelCall, exact_call: KernelCall
) -> KernelCall:
    """Return the kernel that makes ``rounded_call`` if the nonzero columns have similar scales.

    A column's scale is its largest magnitude in the whole block, so no rare value is missed, and
    the choice does not depend on the thread count.
    """
    width = inputs.group_stride
    maxima_stride = compute_padded_row_stride(width, workspace.machine.item_size)
    group_count = ceil_div(workspace.block_size, MIN_ROW_GRANULARITY)
    return _scale_dispatch_kernel(
        workspace.machine,
        matrix=inputs.array,
        stride=inputs.stride,
        width=width,
        maxima=workspace.allocate_floats(group_count * maxima_stride),
        maxima_stride=maxima_stride,
        column_split_max_rows=workspace.block_size,
        rounded_call=rounded_call,
        exact_call=exact_call,
    )


def _take_larger(x: FloatVector, y: FloatVector) -> FloatVector:
    return x.simd.where(x > y, x, y)  # one instruction, unlike a maximum that propagates NaN


@kernel_template
def _scale_dispatch_kernel(kernel: KernelBuilder) -> None:
    simd = SimdBuilder(kernel)
    lane_count = kernel.lane_count
    width = kernel.get_int("width")
    maxima_stride = kernel.get_int("maxima_stride")
    row_start = kernel.get_frame_int(BlockField.THREAD_START)
    row_stop = kernel.get_frame_int(BlockField.THREAD_STOP)

    # Each thread reduces its own rows in groups, so that only their maxima move between cores.
    with kernel.for_range(row_start, row_stop, MIN_ROW_GRANULARITY) as first_row:
        indices = [(first_row + n).minimum(row_stop - 1) for n in range(MIN_ROW_GRANULARITY)]
        rows = [kernel.get_pointer("matrix") + row * kernel.get_int("stride") for row in indices]
        maxima = kernel.get_pointer("maxima") + first_row // MIN_ROW_GRANULARITY * maxima_stride
        with kernel.for_range(0, width, lane_count) as start:
            column = start.minimum(width - lane_count)
            magnitudes = [simd.abs(simd.load(row + column)) for row in rows]
            simd.store(maxima + column, functools.reduce(_take_larger, magnitudes))
    emit_column_split_barrier(kernel)

    group_count = kernel.get_frame_int(BlockField.ROW_COUNT).ceil_div(MIN_ROW_GRANULARITY)
    largest = Variable(simd.make_constant(0))
    smallest = Variable(simd.make_constant(math.inf))
    with kernel.for_range(0, width, lane_count) as start:
        first_group = kernel.get_pointer("maxima") + start.minimum(width - lane_count)
        scale = Variable(simd.make_constant(0))
        with kernel.for_range(0, group_count * maxima_stride, maxima_stride) as offset:
            scale.set(_take_larger(simd.load(first_group + offset), scale.get()))
        largest.set(_take_larger(scale.get(), largest.get()))
        nonzero_scale = simd.where(scale.get() > 0, scale.get(), math.inf)
        smallest.set(simd.minimum(smallest.get(), nonzero_scale))
    limit = simd.reduce_lanes(smallest.get(), simd.minimum) * MAX_MAGNITUDE_RATIO
    needs_exact_call = simd.reduce_any(largest.get() > limit)
    kernel.call_kernel(
        needs_exact_call.select_pointer(
            kernel.get_pointer("exact_call"), kernel.get_pointer("rounded_call")
        )
    )
