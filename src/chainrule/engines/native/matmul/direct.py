"""The forward and backward matmuls of layers whose weights fit the cache whole.

One kernel holds every loop, with no cache blocking and no calls for each tile. A short epilogue is
applied to the sums while they are in registers. Columns that would leave most of a vector empty, as
in a width of 3, 10 or 25, are computed as dot products.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from chainrule.engines.native.abi import BlockField, ResultField
from chainrule.engines.native.epilogues import TracedUnitEpilogue, UnitEmitter
from chainrule.engines.native.matmul.operand import MatmulOperand
from chainrule.engines.native.tracing import Instructions
from chainrule.engines.native.workspace import MIN_ROW_GRANULARITY, Workspace
from chainrule.jit.elementary import SimdMath
from chainrule.jit.kernel import FrameField, KernelBuilder, KernelCall, kernel_template
from chainrule.jit.microkernels.inline import Tile, emit_dot_product_tile, emit_outer_product_tile
from chainrule.jit.microkernels.packing import compile_packing
from chainrule.jit.scalars import Bool, Int, Pointer
from chainrule.jit.target import Machine
from chainrule.utils.allocation import compute_padded_row_stride
from chainrule.utils.arithmetic import ceil_div, round_up

MAX_WEIGHT_BYTES = 64 << 10  # of one group
MAX_NARROW_WEIGHT_BYTES = 256 << 10
MAX_NARROW_VECTORS = 5
MAX_UNPACKED_BYTES = 16 << 10  # larger weights are packed, if there are enough rows
MIN_PACKING_ROWS = 24
ROW_BLOCK_BYTES = 12 << 10  # of results that wait in the L1 cache for a long epilogue


class _PanelLayout(NamedTuple):
    """The compile-time part of the split of a width into panels."""

    vector_counts: tuple[int, ...]  # the distinct panel widths, in order
    dot_column_count: int


def is_suitable(machine: Machine, depth: int, width: int) -> bool:
    """Return whether the direct kernels are the fastest for weights of this shape."""
    is_narrow = width <= MAX_NARROW_VECTORS * machine.lane_count
    max_bytes = MAX_NARROW_WEIGHT_BYTES if is_narrow else MAX_WEIGHT_BYTES
    return depth * width * machine.item_size <= max_bytes


def count_dot_columns(machine: Machine, depth: int, width: int) -> int:
    """Return how many of the last columns are computed as dot products.

    This changes the order of their sums, so it must depend on nothing but the weights' shape.
    """
    remainder = width % machine.lane_count
    if not is_suitable(machine, depth, width):
        return 0
    # Costs are in vector multiply-adds for one row; the second term sums the lanes.
    dot_cost = 1.2 * remainder * ceil_div(depth, machine.lane_count) + (2 * remainder + 3)
    padded_cost = depth * ceil_div(width, machine.lane_count)
    return remainder if depth - dot_cost >= 0.1 * padded_cost else 0


def bind_direct_matmul(
    workspace: Workspace,
    left: MatmulOperand,
    right: MatmulOperand,
    depth: int,
    group_count: int,
    epilogue: TracedUnitEpilogue,
) -> KernelCall:
    """Return the kernel for this thread's rows of ``left @ right``."""
    machine = workspace.machine
    lane_count = machine.lane_count
    width = right.size
    dot_column_count = count_dot_columns(machine, depth, width)
    total_vectors = ceil_div(width - dot_column_count, lane_count)
    panel_count = ceil_div(total_vectors, 3 if machine.target.register_count == 16 else 5)
    panel_widths = [(total_vectors + index) // panel_count for index in range(panel_count)]
    vector_counts = tuple(sorted(set(panel_widths), reverse=True))
    layout = _PanelLayout(vector_counts, dot_column_count)
    stops = {}
    for index, vector_count in enumerate(vector_counts):
        vectors = sum(count for count in panel_widths if count >= vector_count)
        stops[f"panels_stop{index}"] = vectors * lane_count

    overhang = -width % lane_count
    overhang_bytes = overhang * machine.item_size
    if right.is_depth_contiguous:
        min_packing_rows = 0
    elif depth * width * machine.item_size > MAX_UNPACKED_BYTES:
        min_packing_rows = MIN_PACKING_ROWS
    else:
        min_packing_rows = 2**62

    # The scratch buffer holds each group's panels, and then a row block of results.
    padded_depth = round_up(depth, lane_count)
    packed_group_size = padded_depth * round_up(width, lane_count)
    results_offset = packed_group_size * group_count
    results_stride = compute_padded_row_stride(width * group_count + lane_count, machine.item_size)
    fitting_rows = ROW_BLOCK_BYTES // (results_stride * machine.item_size)
    row_block_height = round_up(max(fitting_rows, 1), MIN_ROW_GRANULARITY)
    is_fused = epilogue.is_short and (group_count == 1 or width % lane_count == 0)
    workspace.reserve_scratch(
        results_offset + (0 if is_fused else row_block_height * results_stride)
    )
    return _direct_kernel(
        machine,
        layout,
        epilogue.instructions if is_fused else None,
        **(epilogue.arguments if is_fused else {"epilogue": epilogue.bind()}),
        **left.get_arguments("left"),
        **right.get_arguments("right"),
        **stops,
        right_row_stride=right.memory_row_stride,
        depth=depth,
        padded_depth=padded_depth,
        group_count=group_count,
        packed_group_size=packed_group_size,
        readable_width=width + overhang if right.allows_overread(overhang_bytes) else width,
        min_packing_rows=min_packing_rows,
        results_offset=results_offset,
        results_stride=results_stride,
        row_block_height=workspace.block_size if is_fused else row_block_height,
        pack_panel=compile_packing(machine, right.is_depth_contiguous),
        pack_columns=compile_packing(machine, not right.is_depth_contiguous),
    )


class _Weights:
    """The panels and dot-product columns of the right operand, packed or in place."""

    def __init__(self, kernel: KernelBuilder, layout: _PanelLayout, row_count: Int) -> None:
        self._kernel = kernel
        self._layout = layout
        self._packs_all = row_count >= kernel.get_int("min_packing_rows")
        self._width = kernel.get_int("right_size")
        self._padded_depth = kernel.get_int("padded_depth")
        self.dot_start = self._width - layout.dot_column_count

    @contextmanager
    def for_each_panel(self, index: int) -> Iterator[Int]:
        """Emit a loop over the panels of ``layout.vector_counts[index]``; yield their columns."""
        kernel = self._kernel
        start = kernel.get_int(f"panels_stop{index - 1}") if index else 0
        stop = kernel.get_int(f"panels_stop{index}")
        step = self._layout.vector_counts[index] * kernel.lane_count
        with kernel.for_range(start, stop, step) as column:
            yield column

    def _get_source(self, group: Int, column: Int) -> Pointer:
        kernel = self._kernel
        origin = kernel.get_pointer("right_array") + group * kernel.get_int("right_group_stride")
        return origin + column * kernel.get_int("right_stride")

    def _get_packed(self, group: Int, column: Int) -> Pointer:
        scratch = self._kernel.get_frame_pointer(FrameField.SCRATCH)
        group_offset = group * self._kernel.get_int("packed_group_size")
        return scratch + group_offset + column * self._padded_depth

    def _is_packed(self, column: Int, panel_width: int) -> Bool:
        return self._packs_all | (column + panel_width > self._kernel.get_int("readable_width"))

    def _call_packing(self, name: str, group: Int, column: Int, count: Int, stride: Int) -> None:
        kernel = self._kernel
        depth = kernel.get_int("depth")
        select = kernel.get_bool("right_is_depth_contiguous").select
        kernel.call(
            kernel.get_pointer(name),
            *(self._get_source(group, column), self._get_packed(group, column)),
            *(kernel.get_int("right_row_stride"), stride),
            *(select(count, depth), select(depth, count)),
        )

    def pack(self, group: Int) -> None:
        kernel = self._kernel
        for index, vector_count in enumerate(self._layout.vector_counts):
            panel_width = vector_count * kernel.lane_count
            with (
                self.for_each_panel(index) as column,
                kernel.if_(self._is_packed(column, panel_width)),
            ):
                count = (self._width - column).minimum(panel_width)
                self._call_packing("pack_panel", group, column, count, kernel.to_int(panel_width))
        if self._layout.dot_column_count:
            count = kernel.to_int(self._layout.dot_column_count)
            self._call_packing("pack_columns", group, self.dot_start, count, self._padded_depth)

    def locate_panel(self, group: Int, column: Int, panel_width: int) -> tuple[Pointer, Int]:
        """Return the address and the depth stride of a panel."""
        is_packed = self._is_packed(column, panel_width)
        packed = self._get_packed(group, column)
        panel = is_packed.select_pointer(packed, self._get_source(group, column))
        return panel, is_packed.select(panel_width, self._kernel.get_int("right_depth_stride"))

    def locate_dot_columns(self, group: Int) -> list[Pointer]:
        first = self._get_packed(group, self.dot_start)
        return [first + self._padded_depth * n for n in range(self._layout.dot_column_count)]


@kernel_template
def _direct_kernel(
    kernel: KernelBuilder, layout: _PanelLayout, instructions: Instructions | None
) -> None:
    """Emit the matmul with the epilogue's ``instructions``, or else with a call to its kernel."""
    simd = SimdMath(kernel)
    depth = kernel.get_int("depth")
    width = kernel.get_int("right_size")
    group_count = kernel.get_int("group_count")
    row_start = kernel.get_frame_int(BlockField.THREAD_START)
    row_stop = kernel.get_frame_int(BlockField.THREAD_STOP)
    block_height = kernel.get_int("row_block_height")
    results = kernel.get_frame_pointer(FrameField.SCRATCH) + kernel.get_int("results_offset")
    results_stride = kernel.get_int("results_stride")
    weights = _Weights(kernel, layout, row_stop - row_start)
    with kernel.if_(row_start < row_stop), kernel.for_range(0, group_count) as group:
        weights.pack(group)
    emitter = UnitEmitter(kernel, simd, kernel.to_int(0), width * group_count)

    @contextmanager
    def for_each_tile(height: int) -> Iterator[tuple[list[Int], list[Pointer]]]:
        """Emit a loop over the tiles of one step; yield their row indices and left rows."""
        left = kernel.get_pointer("left_array") + group * kernel.get_int("left_group_stride")
        with kernel.for_range(step_row, step_stop, height) as first_row:
            rows = [first_row + offset for offset in range(height)]
            yield rows, [left + row * kernel.get_int("left_stride") for row in rows]

    def finish_tile(tile: Tile, rows: list[Int], column: Int) -> None:
        for row, vectors in zip(rows, tile, strict=True):
            for index, value in enumerate(vectors):
                if instructions is None:
                    pointer = (
                        results + (row - block_row) * results_stride + (group * width + column)
                    )
                    simd.store(pointer + index * kernel.lane_count, value)
                else:
                    emitter.apply(instructions, [value], [row], group * width + column, index)

    with kernel.for_range(row_start, row_stop, block_height) as block_row:
        block_stop = (block_row + block_height).minimum(row_stop)
        with (
            kernel.for_range(block_row, block_stop, MIN_ROW_GRANULARITY) as step_row,
            kernel.for_range(0, group_count) as group,
        ):
            step_stop = (step_row + MIN_ROW_GRANULARITY).minimum(block_stop)
            for index, vector_count in enumerate(layout.vector_counts):
                with weights.for_each_panel(index) as column:
                    panel = weights.locate_panel(group, column, vector_count * kernel.lane_count)
                    with for_each_tile(8 if vector_count == 1 else 4) as (rows, left_rows):
                        tile = emit_outer_product_tile(
                            simd, left_rows, 1, *panel, vector_count, depth
                        )
                        finish_tile(tile, rows, column)
            if layout.dot_column_count:
                max_height = (kernel.machine.target.register_count - 4) // layout.dot_column_count
                height = min(1 << (max_height.bit_length() - 1), MIN_ROW_GRANULARITY)
                with for_each_tile(height) as (rows, left_rows):
                    columns = weights.locate_dot_columns(group)
                    tile = emit_dot_product_tile(simd, left_rows, columns, depth)
                    finish_tile(tile, rows, weights.dot_start)
        if instructions is None:
            frame = kernel.frame
            frame[ResultField.ROW] = block_row
            frame[ResultField.ROW_COUNT] = block_stop - block_row
            frame[ResultField.COLUMN] = 0
            frame[ResultField.COLUMN_COUNT] = width * group_count
            frame[ResultField.VALUES] = results
            frame[ResultField.ROW_STRIDE] = results_stride
            kernel.call_kernel(kernel.get_pointer("epilogue"))
