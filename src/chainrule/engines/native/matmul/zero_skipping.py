"""Matmuls that skip the zeros of one operand.

ReLU and dropout zero half of the activations and of their error signals, and many inputs are mostly
zero, so each of a layer's three matmuls can have a sparse operand. For a weight gradient whose
*right* operand is the sparse one, the kernel computes the transposed result and transposes it back.
"""

import math
import os
from dataclasses import dataclass

import numpy as np

from chainrule.engines.native.abi import BlockField
from chainrule.engines.native.matmul.operand import MatmulOperand
from chainrule.engines.native.tiling import (
    ColumnBlock,
    RowBlockEmitter,
    Tiling,
    emit_tiled_loops,
)
from chainrule.engines.native.workspace import Workspace
from chainrule.jit.function import Variable
from chainrule.jit.kernel import (
    FrameField,
    KernelBuilder,
    KernelCall,
    kernel_template,
)
from chainrule.jit.microkernels.dense import Microkernel
from chainrule.jit.microkernels.fixed_point import FixedPointMicrokernel
from chainrule.jit.microkernels.packing import compile_packing
from chainrule.jit.microkernels.zero_skipping import (
    MASK_BITS,
    MAX_VECTOR_COUNT,
    MIN_VECTOR_COUNT,
    ZeroSkippingMicrokernel,
)
from chainrule.jit.scalars import Int, IntLike, Pointer
from chainrule.utils.allocation import CACHE_LINE_BYTES, compute_padded_row_stride
from chainrule.utils.arithmetic import ceil_div, round_up

MIN_WORK = 100_000  # vector multiply-adds; a smaller matmul does not amortize measuring the density
MIN_SIZE = 24  # of each dimension, including the examples that a thread has at run time
MAX_USEFUL_COST = 0.8  # at density 0.25, relative to the dense kernel
GRADIENT_BLOCK_BYTES = 128 << 10  # of sums, which stay in the L2 cache


@dataclass(frozen=True)
class ZeroSkippingVariant:
    """One way to compute a matmul by skipping the zeros of the operand ``sparse``.

    Its estimated time, relative to the dense kernel, is ``fixed_cost + density * density_cost``.
    """

    microkernel: ZeroSkippingMicrokernel
    sparse: MatmulOperand
    dense: MatmulOperand
    transposes_result: bool
    depth: int
    fixed_cost: float
    density_cost: float


def plan_variant(
    dense_microkernel: Microkernel,
    sparse: MatmulOperand,
    dense: MatmulOperand,
    depth: int,
    transposes_result: bool = False,
) -> ZeroSkippingVariant | None:
    """Return the best variant that skips the zeros of ``sparse``, or None if it cannot pay."""
    machine = dense_microkernel.machine
    is_fixed_point = dense_microkernel.has_scales and machine.target.vector_bytes > 16
    microkernel_type = FixedPointMicrokernel if is_fixed_point else ZeroSkippingMicrokernel
    float_vectors = ceil_div(dense.size, machine.lane_count)
    total_vectors = ceil_div(float_vectors, microkernel_type.columns_per_lane)
    if min(sparse.size, dense.size, depth) < MIN_SIZE:
        return None
    if sparse.size * depth * float_vectors < MIN_WORK:
        return None

    def estimate_nonzero_cost(vector_count: int) -> float:
        """Count the loads, which limit the kernel: the panel's, and one for the left value."""
        return ceil_div(total_vectors, vector_count) * max(vector_count + 1.5, MIN_VECTOR_COUNT)

    # The columns of a gradient's sparse operand share the L1 cache with the panel.
    has_spare_cache = sparse.is_depth_contiguous and machine.target.vector_bytes < 64
    max_count = MAX_VECTOR_COUNT if has_spare_cache else MIN_VECTOR_COUNT
    vector_count = min(range(1, max_count + 1), key=estimate_nonzero_cost)
    microkernel = microkernel_type(machine, vector_count, sparse.is_depth_contiguous)
    # All costs are in vector multiply-adds, for one element of the sparse operand.
    dense_cost = float_vectors / 0.9
    nonzero_cost = estimate_nonzero_cost(vector_count)
    pass_cost = 5 * nonzero_cost / min(depth, microkernel.pass_depth)  # loads and stores the sums
    mask_cost = 4 / machine.lane_count
    transposition_cost = 5 * float_vectors / depth if transposes_result else 0
    fixed_cost = (
        microkernel.pass_overhead * (pass_cost + mask_cost) + transposition_cost
    ) / dense_cost
    density_cost = nonzero_cost / dense_cost
    if fixed_cost + 0.25 * density_cost > MAX_USEFUL_COST:
        return None
    return ZeroSkippingVariant(
        microkernel, sparse, dense, transposes_result, depth, fixed_cost, density_cost
    )


def create_unit_tiling(variant: ZeroSkippingVariant, column_split_max_rows: int) -> Tiling:
    """Return the tiling of a result with a row for each example: one panel by all rows."""
    width = variant.dense.size
    panel_width = variant.microkernel.panel_width
    panel_count = ceil_div(width, panel_width)
    return Tiling(
        width,
        panel_width,
        panel_count,
        variant.sparse.size,
        column_split_max_rows=column_split_max_rows if panel_count > 1 else 0,
    )


def create_gradient_tiling(variant: ZeroSkippingVariant) -> Tiling:
    """Return the tiling of a weight gradient, in blocks that fit L2 and divide among the cores."""
    machine = variant.microkernel.machine
    panel_width = variant.microkernel.panel_width
    panel_count = ceil_div(variant.dense.size, panel_width)
    max_panel_count = 4 // variant.microkernel.columns_per_lane
    # Long rows of the parameter make its update faster, so the other dimension gets the panel.
    panels_per_block = 1 if variant.transposes_result else min(panel_count, max_panel_count)
    dense_block_count = ceil_div(panel_count, panels_per_block)
    dense_block_size = ceil_div(panel_count, dense_block_count) * panel_width
    sparse_size = variant.sparse.size
    sparse_block_count = ceil_div(
        sparse_size * dense_block_size * machine.item_size, GRADIENT_BLOCK_BYTES
    )
    core_count = os.cpu_count() or 1
    while sparse_size // (sparse_block_count + 1) >= 64:
        task_count = sparse_block_count * dense_block_count
        if task_count >= 0.9 * round_up(task_count, core_count):
            break
        sparse_block_count += 1
    line_size = CACHE_LINE_BYTES // machine.item_size
    sparse_block_size = round_up(math.ceil(sparse_size / sparse_block_count), line_size)
    if variant.transposes_result:
        height = variant.dense.size
        return Tiling.create_uniform(sparse_size, sparse_block_size, dense_block_size, height)
    width = variant.dense.size
    return Tiling.create_uniform(width, dense_block_size, sparse_block_size, sparse_size)


def bind_zero_skipping_matmul(
    workspace: Workspace, variant: ZeroSkippingVariant, tiling: Tiling, epilogue: KernelCall
) -> KernelCall:
    """Return the kernel of ``variant``. If ``tiling`` has a height, the depth is the examples."""
    machine = workspace.machine
    microkernel = variant.microkernel
    sparse_block_size = tiling.row_block_height
    dense_block_size = tiling.column_block_width
    if variant.transposes_result:
        sparse_block_size, dense_block_size = dense_block_size, sparse_block_size
    line_size = CACHE_LINE_BYTES // machine.item_size
    sparse_block_size = round_up(sparse_block_size, line_size)

    # The scratch buffer holds a panel with its scales and a transposed part, the sparse operand's
    # masks, scales and packed values, and the sums twice.
    mask_size = np.dtype(np.int64).itemsize // machine.item_size
    pass_count = ceil_div(variant.depth, microkernel.pass_depth)
    masks_offset = (MASK_BITS + 2) * microkernel.panel_stride + 2 * MASK_BITS * machine.lane_count
    masks_offset = round_up(masks_offset, line_size)
    scales_offset = masks_offset + pass_count * sparse_block_size * mask_size
    packed_offset = scales_offset + pass_count * sparse_block_size + line_size
    packed_depth = pass_count * MASK_BITS if microkernel.packs_left else 0
    sums_offset = packed_offset + packed_depth * sparse_block_size
    transposed_offset = sums_offset + sparse_block_size * dense_block_size
    transposed_stride = compute_padded_row_stride(sparse_block_size, machine.item_size)
    transposed_size = dense_block_size * transposed_stride if variant.transposes_result else 0
    workspace.reserve_scratch(transposed_offset + transposed_size)
    return _zero_skipping_kernel(
        machine,
        microkernel.packs_left,
        microkernel.packs_right,
        variant.transposes_result,
        **variant.sparse.get_arguments("sparse"),
        **variant.dense.get_arguments("dense"),
        **tiling.get_arguments(epilogue),
        sparse_row_stride=variant.sparse.memory_row_stride,
        dense_row_stride=variant.dense.memory_row_stride,
        depth=0 if tiling.height else variant.depth,
        pass_depth=microkernel.pass_depth,
        panel_width=microkernel.panel_width,
        panel_stride=microkernel.panel_stride,
        masks_offset=masks_offset,
        scales_offset=scales_offset,
        packed_offset=packed_offset,
        masks_stride=sparse_block_size,
        sums_offset=sums_offset,
        sums_stride=dense_block_size,
        transposed_offset=transposed_offset,
        transposed_stride=transposed_stride,
        compute_masks=microkernel.compile_masks(),
        multiply=microkernel.compile_multiply(),
        pack=microkernel.compile_panel_packing(variant.dense.is_depth_contiguous),
        transpose=compile_packing(machine, True),
    )


def _get_operand_pointer(
    kernel: KernelBuilder, name: str, index: Int, depth_index: IntLike
) -> Pointer:
    origin = kernel.get_pointer(f"{name}_array") + index * kernel.get_int(f"{name}_stride")
    return origin + depth_index * kernel.get_int(f"{name}_depth_stride")


@kernel_template
def _zero_skipping_kernel(
    kernel: KernelBuilder, packs_sparse: bool, packs_dense: bool, transposes_result: bool
) -> None:
    scratch = kernel.get_frame_pointer(FrameField.SCRATCH)
    all_masks = (scratch + kernel.get_int("masks_offset")).cast("i64")
    sums = scratch + kernel.get_int("sums_offset")
    sums_stride = kernel.get_int("sums_stride")
    pass_depth = kernel.get_int("pass_depth")
    panel_width = kernel.get_int("panel_width")
    panel_stride = kernel.get_int("panel_stride")
    sparse_row_stride = kernel.get_int("sparse_row_stride")
    dense_row_stride = kernel.get_int("dense_row_stride")
    example_count = kernel.get_frame_int(BlockField.ROW_COUNT)
    depth = kernel.get_bool("depth").select(kernel.get_int("depth"), example_count)
    masked_start = Variable(kernel.to_int(-1))  # the sparse block that all_masks describes

    def multiply_block(
        sparse_start: Int, sparse_count: Int, dense_start: Int, dense_count: Int
    ) -> None:
        with kernel.for_range(0, dense_count, panel_width) as column:
            with kernel.for_range(0, depth.ceil_div(pass_depth)) as pass_index:
                depth_start = pass_index * pass_depth
                current_depth = (depth - depth_start).minimum(pass_depth)
                left = _get_operand_pointer(kernel, "sparse", sparse_start, depth_start)
                first_mask = pass_index * kernel.get_int("masks_stride")
                masks = all_masks + first_mask
                packed = scratch + kernel.get_int("packed_offset") + first_mask * MASK_BITS
                scales = scratch + kernel.get_int("scales_offset") + first_mask
                with kernel.if_(~masked_start.get().equals(sparse_start)):
                    kernel.call(
                        kernel.get_pointer("compute_masks"),
                        *(left, sparse_row_stride, sparse_count, current_depth),
                        *(masks, scales, packed),
                    )
                source = _get_operand_pointer(kernel, "dense", dense_start + column, depth_start)
                if packs_dense:
                    count = (dense_count - column).minimum(panel_width)
                    select = kernel.get_bool("dense_is_depth_contiguous").select
                    shape = select(count, current_depth), select(current_depth, count)
                    pack = kernel.get_pointer("pack")
                    kernel.call(pack, source, scratch, dense_row_stride, panel_stride, *shape)
                upcoming = (depth_start + pass_depth < depth).select_pointer(
                    source + pass_depth * kernel.get_int("dense_depth_stride"),
                    _get_operand_pointer(kernel, "dense", dense_start + column + panel_width, 0),
                )
                kernel.call(
                    kernel.get_pointer("multiply"),
                    *((packed, MASK_BITS) if packs_sparse else (left, sparse_row_stride)),
                    *(sparse_count, masks, scales),
                    *((scratch, panel_stride) if packs_dense else (source, dense_row_stride)),
                    *(sums + column, sums_stride, pass_index),
                    *(upcoming, dense_row_stride),
                )
            masked_start.set(sparse_start)

    def enter_column_block(block: ColumnBlock) -> RowBlockEmitter:
        def emit_row_block(row: Int, row_count: Int) -> tuple[Pointer, Int]:
            if not transposes_result:
                multiply_block(row, row_count, block.column, block.column_count)
                return sums, sums_stride
            multiply_block(block.column, block.column_count, row, row_count)
            result = scratch + kernel.get_int("transposed_offset")
            stride = kernel.get_int("transposed_stride")
            transpose = kernel.get_pointer("transpose")
            kernel.call(transpose, sums, result, sums_stride, stride, block.column_count, row_count)
            return result, stride

        return emit_row_block

    emit_tiled_loops(kernel, enter_column_block)
