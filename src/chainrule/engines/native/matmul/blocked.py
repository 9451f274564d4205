"""The cache-blocked dense matmul, for the forward pass, the backward pass and weight gradients.

A column block of the right operand is packed into panels that stay in the L2 cache. Each row block
of the result is then accumulated in registers, tile by tile, and passed to the epilogue.

With a reduced-precision microkernel, packing also converts the right operand, and the left operand
is converted one row block at a time.
"""

from typing import Literal

from chainrule.engines.native.abi import BlockField
from chainrule.engines.native.matmul import blocking
from chainrule.engines.native.matmul.operand import MatmulOperand
from chainrule.engines.native.tiling import ColumnBlock, RowBlockEmitter, Tiling, emit_tiled_loops
from chainrule.engines.native.workspace import Workspace
from chainrule.jit.kernel import FrameField, KernelBuilder, KernelCall, kernel_template
from chainrule.jit.microkernels.dense import (
    MAX_TILE_HEIGHT,
    PANEL_WORD_COUNT,
    ROW_OVERRUN,
    Microkernel,
    PanelField,
)
from chainrule.jit.microkernels.packing import COPY_CHUNK_ROWS, compile_packing
from chainrule.jit.microkernels.reduced_precision import ReducedPrecisionMicrokernel
from chainrule.jit.scalars import Bool, Int, IntLike, Pointer
from chainrule.utils.allocation import CACHE_LINE_BYTES, compute_padded_row_stride
from chainrule.utils.arithmetic import ceil_div, round_up

MAX_UNPACKED_BYTES = 16 << 10  # a right operand of this size is never packed
MAX_UNPACKED_ROWS = 18  # a result with this many rows does not amortize packing
UNPACKED_PASS_DEPTH = 48  # the rows of a large unpacked right operand in one pass


def bind_blocked_matmul(
    workspace: Workspace,
    microkernel: Microkernel,
    left: MatmulOperand,
    right: MatmulOperand,
    depth: int | None,
    tiling: Tiling,
    epilogue: KernelCall,
) -> KernelCall:
    """Return the kernel for ``left @ right``. If ``depth`` is None, it is the block's row count."""
    machine = workspace.machine
    lane_count = machine.lane_count
    item_size = machine.item_size
    packs_left = microkernel.terms_per_element > 1
    last_vector_count = blocking.count_last_panel_vectors(microkernel, tiling.width)
    last_panel_start = round_up(tiling.width, lane_count) - last_vector_count * lane_count
    vector_count = microkernel.panel_vector_count if last_panel_start else last_vector_count
    panel_width = vector_count * lane_count

    max_depth = depth or workspace.block_size
    pass_depth = blocking.choose_pass_depth(microkernel, depth) if depth else max_depth
    is_small = max_depth * tiling.width * item_size <= MAX_UNPACKED_BYTES
    unpacked_pass_depth = pass_depth
    if depth and not is_small and not right.is_depth_contiguous:
        unpacked_pass_depth = min(UNPACKED_PASS_DEPTH, pass_depth)
    if right.is_depth_contiguous or packs_left:
        max_unpacked_rows = 0
    else:
        max_unpacked_rows = 2**62 if is_small else MAX_UNPACKED_ROWS

    # The scratch buffer holds the panel descriptor, the sums, the right panels and the left block.
    packed_depth = ceil_div(pass_depth, microkernel.terms_per_element)
    padded_depth = round_up(packed_depth + (1 if packs_left else 0), lane_count)  # with the scales
    padded_width = round_up(tiling.column_block_width + lane_count, CACHE_LINE_BYTES // item_size)
    # Between depth passes, the sums of all rows stay in the scratch buffer.
    pending_rows = workspace.block_size if pass_depth < max_depth else MAX_UNPACKED_ROWS
    sum_row_count = max(tiling.row_block_height, pending_rows) + ROW_OVERRUN + 1
    sums_offset = round_up(PANEL_WORD_COUNT * 8, 128) // item_size
    panels_offset = sums_offset + round_up(sum_row_count * padded_width, 16)
    left_offset = panels_offset + padded_depth * padded_width
    left_size = 0
    packed_left_stride = 0
    conversions = {}
    if isinstance(microkernel, ReducedPrecisionMicrokernel):
        conversions["left_convert"] = microkernel.compile_conversion(left.is_depth_contiguous)
        conversions["right_convert"] = microkernel.compile_conversion(right.is_depth_contiguous)
        # A right panel that needs transposing is first converted to this area too.
        left_rows = max(tiling.row_block_height, last_vector_count * lane_count, panel_width)
        packed_left_stride = round_up(tiling.row_block_height, lane_count)
        if left.is_depth_contiguous:
            packed_left_stride = compute_padded_row_stride(padded_depth + lane_count, item_size)
        left_size = (left_rows + 2 * lane_count + ROW_OVERRUN) * max(
            packed_left_stride, padded_depth
        )
    workspace.reserve_scratch(left_offset + left_size)

    # The sums of full rows of a parameter are laid out like the parameter itself.
    has_full_parameter_rows = tiling.height and tiling.column_block_count == 1
    return _blocked_matmul_kernel(
        machine,
        microkernel,
        **left.get_arguments("left"),
        **right.get_arguments("right"),
        **tiling.get_arguments(epilogue),
        depth=depth or 0,
        padded_depth=padded_depth,
        sums_stride=tiling.width if has_full_parameter_rows else padded_width,
        sums_offset=sums_offset,
        panels_offset=panels_offset,
        left_offset=left_offset,
        packed_left_stride=packed_left_stride,
        pass_depth=pass_depth,
        unpacked_pass_depth=unpacked_pass_depth,
        max_unpacked_rows=max_unpacked_rows,
        last_panel_overhangs=not right.allows_overread(-tiling.width % lane_count * item_size),
        last_panel_start=last_panel_start,
        last_panel_width=last_vector_count * lane_count,
        multiply_last_panel=microkernel.compile_multiply(last_vector_count),
        multiply_panel=microkernel.compile_multiply(vector_count),
        right_pack=compile_packing(machine, right.is_depth_contiguous),
        **conversions,
    )


class _OperandView:
    """One group of an operand, in generated code."""

    def __init__(self, kernel: KernelBuilder, side: Literal["left", "right"], group: Int) -> None:
        self.stride = kernel.get_int(f"{side}_stride")
        self.depth_stride = kernel.get_int(f"{side}_depth_stride")
        self.is_depth_contiguous = kernel.get_bool(f"{side}_is_depth_contiguous")
        self.memory_row_stride = self.is_depth_contiguous.select(self.stride, self.depth_stride)
        group_offset = group * kernel.get_int(f"{side}_group_stride")
        self._origin = kernel.get_pointer(f"{side}_array") + group_offset

    def get_pointer(self, index: Int, depth_index: Int) -> Pointer:
        return self._origin + depth_index * self.depth_stride + index * self.stride


class _Panels:
    """The panels of the right operand in one column block, packed or in place.

    Columns are counted from the start of the column block.
    """

    def __init__(
        self,
        kernel: KernelBuilder,
        source: _OperandView,
        block: ColumnBlock,
        panel_width: int,
        packs_all: Bool,
    ) -> None:
        self._kernel = kernel
        self._source = source
        self._block = block
        self._panel_width = panel_width
        self._packs_all = packs_all
        scratch = kernel.get_frame_pointer(FrameField.SCRATCH)
        self._packed = scratch + kernel.get_int("panels_offset")
        self.last_start = kernel.get_int("last_panel_start") - block.column
        self.includes_last = self.last_start < block.column_count
        self.regular_stop = self.last_start.minimum(block.column_count)

    def _get_width(self, column: Int) -> Int:
        last_width = self._kernel.get_int("last_panel_width")
        return (column < self.last_start).select(self._panel_width, last_width)

    def _is_packed(self, column: Int) -> Bool:
        overhangs = self._kernel.get_bool("last_panel_overhangs")
        return self._packs_all | (overhangs & (column >= self.last_start))

    def _get_packed_pointer(self, column: Int, depth_index: IntLike) -> Pointer:
        panel = self._packed + column * self._kernel.get_int("padded_depth")
        return panel + self._get_width(column) * depth_index

    def pack(self, depth: Int) -> None:
        kernel = self._kernel
        block = self._block
        chunk_depth = self._source.is_depth_contiguous.select(depth, COPY_CHUNK_ROWS)
        start = self._packs_all.select(0, self.regular_stop)
        packs_last = self.includes_last & self._is_packed(self.last_start)
        stop = packs_last.select(self.regular_stop + 1, self.regular_stop)
        with (
            kernel.if_(start < stop),
            kernel.for_range(0, depth, chunk_depth) as depth_index,
            kernel.for_range(start, stop, self._panel_width) as column,
        ):
            width = self._get_width(column)
            column_count = (block.column_count - column).minimum(width)
            step_count = (depth - depth_index).minimum(chunk_depth)
            select = self._source.is_depth_contiguous.select
            kernel.call(
                kernel.get_pointer("right_pack"),
                self._source.get_pointer(block.column + column, block.depth_start + depth_index),
                self._get_packed_pointer(column, depth_index),
                *(self._source.memory_row_stride, width),
                *(select(column_count, step_count), select(step_count, column_count)),
            )

    def convert(self, depth: Int, staging: Pointer) -> None:
        """Pack every panel in reduced precision. A transposed panel passes through ``staging``."""
        kernel = self._kernel
        source = self._source
        stop = self.includes_last.select(self.regular_stop + 1, self.regular_stop)
        with kernel.for_range(0, stop, self._panel_width) as column:
            width = self._get_width(column)
            column_count = (self._block.column_count - column).minimum(width)
            panel = self._get_packed_pointer(column, 0)
            stride = source.is_depth_contiguous.select(kernel.get_int("packed_left_stride"), width)
            kernel.call(
                kernel.get_pointer("right_convert"),
                source.get_pointer(self._block.column + column, self._block.depth_start),
                source.is_depth_contiguous.select_pointer(staging, panel),
                *(source.memory_row_stride, stride, column_count, depth),
            )
            with kernel.if_(source.is_depth_contiguous):
                shape = column_count, depth.ceil_div(2) + 1
                kernel.call(kernel.get_pointer("right_pack"), staging, panel, stride, width, *shape)

    def locate_panel(self, column: Int) -> tuple[Pointer, Int]:
        """Return the address and the depth stride of the panel that starts at ``column``."""
        is_packed = self._is_packed(column)
        in_place = self._source.get_pointer(self._block.column + column, self._block.depth_start)
        panel = is_packed.select_pointer(self._get_packed_pointer(column, 0), in_place)
        return panel, is_packed.select(self._get_width(column), self._source.depth_stride)


@kernel_template
def _blocked_matmul_kernel(kernel: KernelBuilder, microkernel: Microkernel) -> None:
    scratch = kernel.get_frame_pointer(FrameField.SCRATCH)
    descriptor = scratch.cast("i64")
    sums_stride = kernel.get_int("sums_stride")
    panel_width = microkernel.panel_vector_count * kernel.lane_count
    example_count = kernel.get_frame_int(BlockField.ROW_COUNT)
    depth = kernel.get_bool("depth").select(kernel.get_int("depth"), example_count)
    left_stride = kernel.get_int("left_stride")
    left_depth_stride = kernel.get_int("left_depth_stride")
    packed_left_stride = kernel.get_int("packed_left_stride")
    packs_left = microkernel.terms_per_element > 1
    packed_left = scratch + kernel.get_int("left_offset")
    if packs_left:
        is_depth_contiguous = kernel.get_bool("left_is_depth_contiguous")
        left_stride = is_depth_contiguous.select(packed_left_stride, 1)
        left_depth_stride = is_depth_contiguous.select(1, packed_left_stride)
    descriptor[PanelField.LEFT_DEPTH_STRIDE] = left_depth_stride
    descriptor[PanelField.OUTPUT_ROW_STRIDE] = sums_stride
    for row in range(1, MAX_TILE_HEIGHT + 1):
        byte_offset = left_stride * (row * kernel.machine.item_size)
        descriptor[PanelField.LEFT_ROW_OFFSETS + row - 1] = byte_offset

    result_height = kernel.get_bool("height").select(kernel.get_int("height"), example_count)
    packs_right = result_height > kernel.get_int("max_unpacked_rows")
    pass_depth = packs_right.select(
        kernel.get_int("pass_depth"), kernel.get_int("unpacked_pass_depth")
    )

    def enter_column_block(block: ColumnBlock) -> RowBlockEmitter:
        left = _OperandView(kernel, "left", block.group)
        right = _OperandView(kernel, "right", block.group)
        panels = _Panels(kernel, right, block, panel_width, packs_right)
        current_depth = (depth - block.depth_start).minimum(pass_depth)
        descriptor[PanelField.DEPTH] = current_depth.ceil_div(microkernel.terms_per_element)
        descriptor[PanelField.ACCUMULATES] = block.depth_start
        if packs_left:
            panels.convert(current_depth, packed_left)
        else:
            panels.pack(current_depth)

        def emit_row_block(row: Int, row_count: Int) -> tuple[Pointer, Int]:
            left_block = left.get_pointer(row, block.depth_start)
            if packs_left:
                strides = left.memory_row_stride, packed_left_stride
                convert = kernel.get_pointer("left_convert")
                kernel.call(convert, left_block, packed_left, *strides, row_count, current_depth)
                left_block = packed_left
            pending_offset = (pass_depth < depth).select((row - block.row_start) * sums_stride, 0)
            sums = scratch + kernel.get_int("sums_offset") + pending_offset

            def multiply(function_name: str, column: Int) -> None:
                panel, depth_stride = panels.locate_panel(column)
                descriptor[PanelField.RIGHT_DEPTH_STRIDE] = depth_stride
                function = kernel.get_pointer(function_name)
                kernel.call(function, left_block, panel, sums + column, row_count, descriptor)

            # The last panel goes first: in contiguous sums it overwrites the start of the next row.
            with kernel.if_(panels.includes_last):
                multiply("multiply_last_panel", panels.last_start)
            with kernel.for_range(0, panels.regular_stop, panel_width) as column:
                multiply("multiply_panel", column)
            return sums, sums_stride

        return emit_row_block

    emit_tiled_loops(kernel, enter_column_block, depth, pass_depth)
